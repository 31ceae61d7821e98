//! Splits a stream into MCP's messages, each of which is one line.

use bytes::{Bytes, BytesMut};

/// The most of one message that is held.
const LONGEST: usize = 64 * 1024 * 1024;

/// How the Language Server Protocol frames its messages. Their bodies end in no newline, so they
/// would be waited for for ever.
const HEADER: &[u8] = b"content-length:";

/// The lines that it gives, and then its rest, are just the bytes that it was given.
#[derive(Debug, Default)]
pub struct Lines {
    buffer: BytesMut,
    /// How much of the buffer is known to have no newline.
    searched: usize,
    has_begun: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unspoken {
    #[error("a message is over 64 MiB, which is the most that this link takes")]
    TooLong,
    #[error("a message has a Content-Length header, but MCP on stdio is one JSON message a line")]
    Headers,
}

impl Lines {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The next whole line, with its newline.
    pub fn next_line(&mut self) -> Result<Option<Bytes>, Unspoken> {
        let newline = memchr::memchr(b'\n', &self.buffer[self.searched..]);
        self.searched = newline.map_or(self.buffer.len(), |at| self.searched + at + 1);
        if self.searched > LONGEST {
            return Err(Unspoken::TooLong);
        } else if newline.is_none() {
            return Ok(None);
        }
        let line = self.buffer.split_to(std::mem::take(&mut self.searched));
        let start = line.get(..HEADER.len()).filter(|_| !self.has_begun);
        self.has_begun = true;
        if start.is_some_and(|start| start.eq_ignore_ascii_case(HEADER)) {
            return Err(Unspoken::Headers);
        }
        Ok(Some(line.freeze()))
    }

    /// At the stream's end: a last line with no newline.
    pub fn rest(&mut self) -> Option<Bytes> {
        self.searched = 0;
        Some(self.buffer.split().freeze()).filter(|rest| !rest.is_empty())
    }
}
