//! Cuts a stream into payloads, and reads the fields that they are made of.

use std::hash::{DefaultHasher, Hasher};

use crate::core::relay::HEAD;

/// A length of three bytes, and a sequence number.
pub(super) const HEADER: usize = 4;
/// A packet of this length is continued by the next.
pub(super) const FULL: usize = 0xFF_FFFF;

pub(super) struct Payload<'a> {
    /// Its first `HEAD` bytes.
    pub head: &'a [u8],
    pub length: usize,
    /// Of its last packet.
    pub sequence: u8,
    /// A hash of what follows the head, if anything does.
    pub rest: Option<u64>,
}

#[derive(Default)]
pub(super) struct Framer {
    header: [u8; HEADER],
    /// How much of the header has come.
    have: usize,
    left: usize,
    /// The packet before was full.
    continued: bool,
    length: usize,
    head: Vec<u8>,
    rest: Option<DefaultHasher>,
}

impl Framer {
    fn packet_length(&self) -> usize {
        u32::from_le_bytes([self.header[0], self.header[1], self.header[2], 0]) as usize
    }

    /// Uses bytes up to the end of a packet.
    pub fn feed(&mut self, bytes: &[u8]) -> (usize, Option<Payload<'_>>) {
        let mut used = 0;
        if self.have < HEADER {
            used = bytes.len().min(HEADER - self.have);
            self.header[self.have..][..used].copy_from_slice(&bytes[..used]);
            self.have += used;
            if self.have < HEADER {
                return (used, None);
            }
            self.left = self.packet_length();
            if !self.continued {
                self.head.clear();
                self.rest = None;
                self.length = 0;
            }
        }
        let body = &bytes[used..][..self.left.min(bytes.len() - used)];
        let (kept, rest) = body.split_at(body.len().min(HEAD - self.head.len()));
        self.head.extend_from_slice(kept);
        if !rest.is_empty() {
            self.rest.get_or_insert_default().write(rest);
        }
        self.left -= body.len();
        self.length += body.len();
        used += body.len();
        if self.left > 0 {
            return (used, None);
        }
        self.have = 0;
        self.continued = self.packet_length() == FULL;
        let rest = self.rest.as_ref().map(Hasher::finish);
        let payload = Payload {
            head: &self.head,
            length: self.length,
            sequence: self.header[3],
            rest,
        };
        (used, (!self.continued).then_some(payload))
    }
}

/// One packet. The payload must be shorter than `FULL`.
pub(super) fn build(sequence: u8, parts: &[&[u8]]) -> Vec<u8> {
    let payload = parts.concat();
    [
        &(payload.len() as u32).to_le_bytes()[..3],
        &[sequence],
        &payload,
    ]
    .concat()
}

/// The unread part of a payload. Each method gives `None` if it is too short.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn integer(&mut self, width: usize) -> Option<usize> {
        Some(
            self.bytes(width)?
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | usize::from(byte)),
        )
    }

    /// An integer whose first byte says how wide it is.
    pub fn encoded(&mut self) -> Option<usize> {
        match self.integer(1)? {
            0xFC => self.integer(2),
            0xFD => self.integer(3),
            0xFE => self.integer(8),
            small => Some(small),
        }
    }

    /// Up to a zero byte, or to the end.
    pub fn terminated(&mut self) -> &'a [u8] {
        let text = self.0.split(|byte| *byte == 0).next().unwrap_or_default();
        self.0 = self.0.get(text.len() + 1..).unwrap_or_default();
        text
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.encoded()?;
        self.bytes(length)
    }
}
