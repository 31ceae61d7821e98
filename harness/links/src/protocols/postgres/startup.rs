//! The first packets of a connection, which have a length and a code in place of a tag.

use crate::Match;
use crate::core::relay::{Described, Request, Unspoken};

const CANCEL: u32 = 1234 << 16 | 5678;
const TLS: u32 = 1234 << 16 | 5679;
const GSS_ENCRYPTION: u32 = 1234 << 16 | 5680;
/// The server's own limit.
const LONGEST: usize = 10_000;
const HEADER: usize = 8;

pub(super) fn recognise(bytes: &[u8]) -> Match {
    match Startup::default().feed(bytes) {
        Err(_) => Match::No,
        Ok(_) if bytes.len() < HEADER => Match::Perhaps,
        // Kafka's clients begin with a length too, and their request 3 has a version after it.
        Ok(_) if bytes[4..6] == [0, 3] && bytes.get(HEADER) == Some(&0) => Match::No,
        Ok(_) => Match::Yes,
    }
}

#[derive(Default)]
pub(super) struct Startup {
    header: Vec<u8>,
    /// Of the packet, header included.
    have: usize,
    declined: bool,
}

impl Startup {
    /// A whole request that is not a point is a cancel request.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(usize, Request), Unspoken> {
        self.header
            .extend_from_slice(&bytes[..bytes.len().min(HEADER - self.header.len())]);
        let (length, code) = match self.header[..] {
            [0x16, ..] => return Err(Unspoken::Tls),
            [1..=u8::MAX, ..] => {
                return Err(Unspoken::Other("it does not begin with a startup packet"));
            }
            [a, b, c, d, e, f, g, h] => (
                u32::from_be_bytes([a, b, c, d]) as usize,
                u32::from_be_bytes([e, f, g, h]),
            ),
            _ => {
                self.have += bytes.len();
                return Ok((bytes.len(), Request::Partial));
            }
        };
        let request = match code {
            _ if !(HEADER..=LONGEST).contains(&length) => {
                Err("its startup packet's length is impossible")
            }
            TLS | GSS_ENCRYPTION => Ok(Request::Declined(b"N")),
            CANCEL => Ok(Request::Whole(None)),
            _ if code >> 16 == 3 => Ok(Request::Whole(Some(Described::named("connect")))),
            _ => Err("it asks for a protocol version other than 3"),
        };
        let request = request.map_err(Unspoken::Other)?;
        let used = bytes.len().min(length - self.have);
        self.have += used;
        if self.have < length {
            return Ok((used, Request::Partial));
        }
        *self = Startup {
            declined: code == TLS,
            ..Startup::default()
        };
        Ok((used, request))
    }

    pub fn has_just_declined_tls(&self) -> bool {
        self.declined && self.have == 0
    }
}
