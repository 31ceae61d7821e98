//! The first packets of a connection, which have a length and a code in place of a tag.

use super::message::string;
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
}

impl Startup {
    /// A whole request that is not a point is a cancel request.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(usize, Request), Unspoken> {
        self.header
            .extend_from_slice(&bytes[..bytes.len().min(HEADER - self.header.len())]);
        let (length, code) = match self.header[..] {
            [1..=u8::MAX, ..] => {
                return Err(Unspoken("it does not begin with a startup packet"));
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
            TLS => Ok(Request::StartsTls(b"S")),
            GSS_ENCRYPTION => Ok(Request::Declined(b"N")),
            CANCEL => Ok(Request::Whole(None)),
            _ if code >> 16 == 3 => Ok(Request::Whole(Some(Described::connect()))),
            _ => Err("it asks for a protocol version other than 3"),
        };
        let request = request.map_err(Unspoken)?;
        let used = bytes.len().min(length - self.have);
        self.have += used;
        if self.have < length {
            return Ok((used, Request::Partial));
        }
        *self = Startup::default();
        Ok((used, request))
    }
}

/// The names and values in a whole startup packet.
pub(super) struct Parameters {
    version: [u8; 4],
    pairs: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Parameters {
    /// `None` if it is no login, as a cancel request is not.
    pub fn of(packet: &[u8]) -> Option<Parameters> {
        let (&version, mut rest) = packet.get(4..)?.split_first_chunk()?;
        let mut pairs = Vec::new();
        while let (name @ [_, ..], after_name) = string(rest) {
            let (value, after_value) = string(after_name);
            pairs.push((name.to_vec(), value.to_vec()));
            rest = after_value;
        }
        version
            .starts_with(&[0, 3])
            .then_some(Parameters { version, pairs })
    }

    /// Of several, the server takes the last. A missing one is empty.
    pub fn get(&self, name: &str) -> &[u8] {
        let pair = self.pairs.iter().rfind(|pair| pair.0 == name.as_bytes());
        pair.map_or(&[], |(_, value)| value)
    }

    pub fn set(&mut self, name: &str, value: &[u8]) {
        self.pairs.retain(|pair| pair.0 != name.as_bytes());
        self.pairs.push((name.into(), value.to_vec()));
    }

    pub fn packet(&self) -> Vec<u8> {
        let mut body = self.version.to_vec();
        for (name, value) in &self.pairs {
            body.extend([name, &b"\0"[..], value, b"\0"].concat());
        }
        body.push(0);
        [&(body.len() as u32 + 4).to_be_bytes(), &body[..]].concat()
    }
}
