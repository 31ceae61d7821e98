//! Cuts a stream into messages, and builds the few that the link sends itself.

use std::hash::{DefaultHasher, Hasher};

use crate::core::relay::{HEAD, Unspoken};

/// A tag and a length.
pub(super) const HEADER: usize = 5;

pub(super) struct Message<'a> {
    pub tag: u8,
    /// The body, or its first `HEAD` bytes.
    pub head: &'a [u8],
    /// Of the whole body.
    pub length: usize,
    /// A hash of what follows the head, if anything does.
    pub rest: Option<u64>,
}

#[derive(Default)]
pub(super) struct Framer {
    header: [u8; HEADER],
    /// How much of the header has come.
    have: usize,
    length: usize,
    left: usize,
    head: Vec<u8>,
    rest: Option<DefaultHasher>,
}

impl Framer {
    pub fn is_between_messages(&self) -> bool {
        self.have == 0
    }

    /// Uses bytes up to the end of a message, whose tag must be one of `tags`.
    pub fn feed(
        &mut self,
        bytes: &[u8],
        tags: &[u8],
    ) -> Result<(usize, Option<Message<'_>>), Unspoken> {
        let mut used = 0;
        if self.have < HEADER {
            used = bytes.len().min(HEADER - self.have);
            self.header[self.have..][..used].copy_from_slice(&bytes[..used]);
            self.have += used;
            let [tag, length @ ..] = self.header;
            if self.have > 0 && !tags.contains(&tag) {
                return Err(Unspoken("a message is of no known type"));
            }
            if self.have < HEADER {
                return Ok((used, None));
            }
            let length = usize::try_from(i32::from_be_bytes(length))
                .ok()
                .and_then(|length| length.checked_sub(4));
            self.length = length.ok_or(Unspoken("a message's length is impossible"))?;
            self.left = self.length;
            self.head.clear();
        }
        let tag = self.header[0];
        let body = &bytes[used..][..self.left.min(bytes.len() - used)];
        // Nothing looks at rows.
        if !matches!(tag, b'D' | b'd') {
            let (kept, rest) = body.split_at(body.len().min(HEAD - self.head.len()));
            self.head.extend_from_slice(kept);
            if !rest.is_empty() {
                self.rest.get_or_insert_default().write(rest);
            }
        }
        self.left -= body.len();
        if self.left > 0 {
            return Ok((used + body.len(), None));
        }
        self.have = 0;
        let rest = self.rest.take().map(|hasher| hasher.finish());
        Ok((
            used + body.len(),
            Some(Message {
                tag,
                head: &self.head,
                length: self.length,
                rest,
            }),
        ))
    }
}

/// Splits off a string that ends with a zero byte, or with the input.
pub(super) fn string(bytes: &[u8]) -> (&[u8], &[u8]) {
    let end = bytes
        .iter()
        .position(|&byte| byte == 0)
        .unwrap_or(bytes.len());
    (&bytes[..end], bytes.get(end + 1..).unwrap_or_default())
}

pub(super) fn build(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), &body].concat()
}
