//! Where a message's body ends (RFC 9112, sections 6 and 7). The bytes themselves are not changed.

use std::io;

use bytes::{Bytes, BytesMut};
use tokio::io::AsyncRead;

use super::wire::fill;

const LONGEST_LINE: usize = 16 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    /// This many bytes are left.
    Length(u64),
    Chunked(Chunk),
    UntilClose,
}

/// What comes next in a chunked body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Chunk {
    Size,
    Data(u64),
    DataEnd,
    Trailer,
}

impl Framing {
    pub const DONE: Framing = Framing::Length(0);

    pub fn is_done(self) -> bool {
        self == Framing::DONE
    }

    /// Moves over as much of `input` as belongs to the body, and returns how much that is.
    /// `payload` is given each run of the body's own bytes, with its offset in `input`.
    pub fn advance(
        &mut self,
        input: &[u8],
        mut payload: impl FnMut(usize, &[u8]),
    ) -> io::Result<usize> {
        let mut used = 0;
        while used < input.len() && !self.is_done() {
            let rest = &input[used..];
            let step = match *self {
                Framing::UntilClose => rest.len(),
                Framing::Length(left) | Framing::Chunked(Chunk::Data(left)) => {
                    left.min(rest.len() as u64) as usize
                }
                Framing::Chunked(expected) => match memchr::memchr(b'\n', rest) {
                    Some(end) if end <= LONGEST_LINE => {
                        *self = after_line(expected, &rest[..end])?;
                        used += end + 1;
                        continue;
                    }
                    None if rest.len() <= LONGEST_LINE => break,
                    _ => return Err(malformed()),
                },
            };
            payload(used, &rest[..step]);
            used += step;
            *self = match *self {
                Framing::Length(left) => Framing::Length(left - step as u64),
                Framing::Chunked(Chunk::Data(left)) if left == step as u64 => {
                    Framing::Chunked(Chunk::DataEnd)
                }
                Framing::Chunked(Chunk::Data(left)) => {
                    Framing::Chunked(Chunk::Data(left - step as u64))
                }
                other => other,
            };
        }
        Ok(used)
    }

    /// Takes the next bytes of the body as they were on the wire, waiting for them if need be.
    /// `None` at its end.
    pub async fn take(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        buffer: &mut BytesMut,
        mut payload: impl FnMut(usize, &[u8]),
    ) -> io::Result<Option<Bytes>> {
        loop {
            let used = self.advance(buffer, &mut payload)?;
            if used > 0 || self.is_done() {
                return Ok((used > 0).then(|| buffer.split_to(used).freeze()));
            }
            let room = if let Framing::Length(left) = *self {
                left.min(256 * 1024) as usize
            } else {
                64 * 1024
            };
            if !fill(stream, buffer, room).await? {
                if *self != Framing::UntilClose {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                *self = Framing::DONE;
            }
        }
    }
}

fn after_line(expected: Chunk, line: &[u8]) -> io::Result<Framing> {
    let line = line.trim_ascii();
    Ok(match expected {
        Chunk::Size => {
            let digits = line
                .split(|byte| *byte == b';')
                .next()
                .unwrap_or_default()
                .trim_ascii();
            let size = str::from_utf8(digits)
                .ok()
                .and_then(|digits| u64::from_str_radix(digits, 16).ok());
            Framing::Chunked(match size.ok_or_else(malformed)? {
                0 => Chunk::Trailer,
                size => Chunk::Data(size),
            })
        }
        Chunk::DataEnd if line.is_empty() => Framing::Chunked(Chunk::Size),
        Chunk::Trailer if line.is_empty() => Framing::DONE,
        Chunk::Trailer => Framing::Chunked(Chunk::Trailer),
        Chunk::DataEnd | Chunk::Data(_) => return Err(malformed()),
    })
}

fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a malformed chunk")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_chunked_body_reads_the_same_however_it_is_split(
            chunks in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..40), 0..5),
            stride in 1_usize..30,
        ) {
            let mut wire = Vec::new();
            for chunk in &chunks {
                wire.extend(format!("{:x};ext=1\r\n", chunk.len()).bytes());
                wire.extend(chunk.iter().chain(b"\r\n"));
            }
            wire.extend(b"0\r\nTrailer: x\r\n\r\nNEXT");

            let mut framing = Framing::Chunked(Chunk::Size);
            let mut pending = Vec::new();
            let mut body: Vec<u8> = Vec::new();
            for part in wire.chunks(stride) {
                pending.extend(part);
                let used = framing.advance(&pending, |_, bytes| body.extend(bytes)).unwrap();
                pending.drain(..used);
            }
            prop_assert!(framing.is_done());
            prop_assert_eq!((body, pending), (chunks.concat(), b"NEXT".to_vec()));
        }

        #[test]
        fn arbitrary_bytes_are_never_read_past_their_end(input in "[0-9a-f;\r\nx]{0,60}") {
            let used = Framing::Chunked(Chunk::Size).advance(input.as_bytes(), |_, _| ());
            prop_assert!(used.is_err() || used.unwrap() <= input.len());
        }
    }
}
