//! What is remembered of a request's body as it streams by.

use memchr::memmem;
use xxhash_rust::xxh3::Xxh3;

/// How much of each end of a body is kept.
const END: usize = 64 * 1024;

/// A body's length, hash and two ends.
#[derive(Clone, Default)]
pub(super) struct Outline {
    length: u64,
    hasher: Box<Xxh3>,
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl Outline {
    pub fn add(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.hasher.update(bytes);
        self.head.extend(&bytes[..bytes.len().min(END - self.head.len())]);
        // Only the very end is compared, so a little of it is enough, and cheap to keep up.
        self.tail.extend(&bytes[bytes.len().saturating_sub(256)..]);
        self.tail.drain(..self.tail.len().saturating_sub(256));
    }

    pub fn hash(&self) -> u64 {
        self.hasher.digest()
    }

    /// Whether this body is a proper part of that one: its start, its end, something between, or nothing.
    pub fn is_part_of(&self, whole: &Outline) -> bool {
        let within = self.length <= END as u64 && memmem::find(&whole.head, &self.head).is_some();
        self.length < whole.length && (within || whole.head.starts_with(&self.head) || whole.tail.ends_with(&self.tail))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(bytes: &[u8]) -> Outline {
        let mut outline = Outline::default();
        bytes.chunks(1000).for_each(|chunk| outline.add(chunk));
        outline
    }

    #[test]
    fn a_start_an_end_or_nothing_is_a_part_and_the_whole_or_another_body_is_not() {
        let whole: Vec<u8> = (0..100_000_u32).flat_map(u32::to_le_bytes).collect();
        for part in [&whole[..0], &whole[..10], &whole[..300_000], &whole[100_001..], &whole[50..90]] {
            assert!(outline(part).is_part_of(&outline(&whole)));
        }
        assert!(!outline(&whole).is_part_of(&outline(&whole)));
        assert!(!outline(b"something else").is_part_of(&outline(&whole)));
    }
}
