//! The values that are known to be credentials. The redactor adds those that it learns, and
//! searches each decoding of a text for them.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

/// A credential that was only seen in passing is looked for from this length on. Hiding `x` would
/// ruin every line.
pub(super) const SHORTEST: usize = 5;

/// This much of a credential is hidden without the rest, as where output is cut or a line is
/// wrapped.
const FRAGMENT: usize = 12;

/// A program may get a new token for every request. Beyond this many entries, only whole values are
/// added.
const ROOM_FOR_FRAGMENTS: usize = 200_000;

#[derive(Debug, Default)]
pub(super) struct Known {
    /// Credentials, and their fragments.
    values: BTreeSet<Vec<u8>>,
    /// Whether any value starts with these two bytes, which saves a search at nearly every place in
    /// a text.
    starts: Vec<bool>,
    /// The credentials that went through a link.
    pub sent: BTreeSet<String>,
}

impl Known {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Adds a value, however short or ordinary.
    pub fn insert(&mut self, value: &str) {
        if self.values.contains(value.as_bytes()) {
            return;
        }
        self.add(value.as_bytes());
        // Names are put on one line, and a variable that was read from a file may end with a line
        // end.
        let on_one_line = value.split_whitespace().collect::<Vec<_>>().join(" ");
        if on_one_line.len() >= SHORTEST {
            self.add(on_one_line.as_bytes());
        }
        let room = ROOM_FOR_FRAGMENTS.saturating_sub(self.values.len());
        let fragments = value.as_bytes().windows(FRAGMENT);
        let telling = fragments.filter(|fragment| is_telling(fragment));
        for fragment in telling.take(room.min(ROOM_FOR_FRAGMENTS / 20)) {
            self.add(fragment);
        }
    }

    fn add(&mut self, value: &[u8]) {
        self.starts.resize(1 << 16, false);
        match *value {
            [] => return,
            [only] => self.starts[start(only, 0)..=start(only, u8::MAX)].fill(true),
            [first, second, ..] => self.starts[start(first, second)] = true,
        }
        self.values.insert(value.to_vec());
    }

    /// The longest value that starts at each place.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        if self.is_empty() {
            return Vec::new();
        }
        let may_start =
            |at: &usize| self.starts[start(text[*at], text.get(at + 1).copied().unwrap_or(0))];
        (0..text.len())
            .filter(may_start)
            .filter_map(|at| Some(at..at + self.longest_prefix(&text[at..])?))
            .collect()
    }

    /// A prefix of the text sorts before it, and is also a prefix of whatever sorts between them.
    fn longest_prefix(&self, mut text: &[u8]) -> Option<usize> {
        loop {
            let up_to = (Bound::Unbounded, Bound::Included(text));
            let before = self.values.range::<[u8], _>(up_to).next_back()?;
            let shared = before.iter().zip(text).take_while(|(a, b)| a == b).count();
            if shared == before.len() {
                return Some(shared);
            }
            text = &text[..shared];
        }
    }
}

fn start(first: u8, second: u8) -> usize {
    usize::from(u16::from_be_bytes([first, second]))
}

/// A credential may have plain words or an address in it, which also stand in ordinary text.
fn is_telling(fragment: &[u8]) -> bool {
    let is_camel = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    let is_in_token = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=_-.".contains(byte);
    fragment.iter().all(is_in_token)
        && (fragment.windows(2).any(is_camel) || fragment.iter().any(u8::is_ascii_digit))
}
