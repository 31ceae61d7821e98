//! What is remembered of a request's body as it streams by.

use memchr::memmem;
use xxhash_rust::xxh3::Xxh3;

use super::head::RequestHead;
use super::multipart::{self, Parts, Stripper};

/// How much of each end of a body is kept.
const END: usize = 64 * 1024;

/// A body's length, hash and two ends. Those of a multipart body are without its boundaries.
#[derive(Clone, Default)]
pub(super) struct Outline {
    multipart: Option<Stripper>,
    parts: Parts,
    length: u64,
    hasher: Box<Xxh3>,
    head: Vec<u8>,
    /// Only its last `END` bytes count. Trimming it after every read would cost more than the read.
    recent: Vec<u8>,
}

impl Outline {
    pub fn new(head: &RequestHead) -> Outline {
        Outline {
            multipart: multipart::delimiter(head).map(Stripper::new),
            ..Outline::default()
        }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        let mut starts = Vec::new();
        let stripped = self
            .multipart
            .as_mut()
            .map(|stripper| stripper.strip(bytes, |at| starts.push(at)));
        if let Some(stripped) = &stripped {
            let mut done = 0;
            for start in starts {
                self.parts.add(&stripped[done..start]);
                self.parts.end_one();
                done = start;
            }
            self.parts.add(&stripped[done..]);
        }
        let bytes = stripped.as_deref().unwrap_or(bytes);
        self.length += bytes.len() as u64;
        self.hasher.update(bytes);
        self.head
            .extend(&bytes[..bytes.len().min(END - self.head.len())]);
        if self.recent.len() >= 2 * END {
            self.recent.drain(..self.recent.len() - END);
        }
        self.recent.extend(end_of(bytes));
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn hash(&self) -> u64 {
        self.hasher.digest()
    }

    /// Whether this body is a proper part of that one: its start, its end, something between, or
    /// nothing.
    pub fn is_part_of(&self, whole: &Outline) -> bool {
        if self.parts.are_spent(&whole.parts) {
            return true;
        }
        if self.length >= whole.length {
            return false;
        }
        let within = self.length <= END as u64 && memmem::find(&whole.head, &self.head).is_some();
        within
            || self.fits(whole, 0)
            || self.fits(whole, whole.length - self.length)
            || self.is_emptied(whole)
    }

    /// Whether the two agree in all that was kept of both, if this one starts at that offset of the
    /// whole.
    fn fits(&self, whole: &Outline, offset: u64) -> bool {
        let agree = |(at, ours): (u64, &[u8]), (other, theirs): (u64, &[u8])| {
            let start = (at + offset).max(other);
            let ours = ours
                .get((start - at - offset) as usize..)
                .unwrap_or_default();
            let theirs = theirs.get((start - other) as usize..).unwrap_or_default();
            ours.starts_with(theirs) || theirs.starts_with(ours)
        };
        self.ends()
            .into_iter()
            .all(|ours| whole.ends().into_iter().all(|theirs| agree(ours, theirs)))
    }

    /// A client that builds a multipart body around a spent file sends all but a stretch in the
    /// middle.
    fn is_emptied(&self, whole: &Outline) -> bool {
        let before = self
            .head
            .iter()
            .zip(&whole.head)
            .take_while(|(ours, theirs)| ours == theirs)
            .count();
        let tails = end_of(&self.recent)
            .iter()
            .rev()
            .zip(end_of(&whole.recent).iter().rev());
        let after = tails.take_while(|(ours, theirs)| ours == theirs).count();
        self.multipart.is_some() && (before + after) as u64 >= self.length
    }

    /// Each with its offset.
    fn ends(&self) -> [(u64, &[u8]); 2] {
        let tail = end_of(&self.recent);
        [(0, &self.head), (self.length - tail.len() as u64, tail)]
    }
}

fn end_of(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.len().saturating_sub(END)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(bytes: &[u8]) -> Outline {
        let mut outline = Outline::default();
        bytes.chunks(1000).for_each(|chunk| outline.add(chunk));
        outline
    }

    fn long_body() -> Vec<u8> {
        (0..100_000_u32).flat_map(u32::to_le_bytes).collect()
    }

    #[test]
    fn a_start_an_end_or_nothing_is_a_part_and_the_whole_or_another_body_is_not() {
        let whole = long_body();
        for part in [
            &whole[..0],
            &whole[..10],
            &whole[..300_000],
            &whole[100_001..],
            &whole[1..],
            &whole[50..90],
        ] {
            assert!(outline(part).is_part_of(&outline(&whole)));
        }
        assert!(!outline(&whole).is_part_of(&outline(&whole)));
        assert!(!outline(b"something else").is_part_of(&outline(&whole)));
    }

    #[test]
    fn a_body_that_is_shorter_only_by_a_digit_of_its_time_is_not_a_part() {
        for rest in [&long_body()[..1000], &long_body()[..]] {
            let first: &[u8] = b"at=17.125&";
            let retry: &[u8] = b"at=18.25&";
            assert!(
                !outline(&[retry, rest].concat()).is_part_of(&outline(&[first, rest].concat()))
            );
            assert!(
                !outline(&[rest, retry].concat()).is_part_of(&outline(&[rest, first].concat()))
            );
        }
    }

    #[test]
    fn only_the_ends_of_a_long_body_are_kept() {
        let mut outline = Outline::default();
        (0..9).for_each(|_| outline.add(&vec![b'x'; END]));
        assert_eq!(outline.head.len(), END);
        assert!(outline.recent.len() <= 3 * END);
    }
}
