//! The packets with which a session begins, and what the two sides agree on in them.

use super::packet::Fields;
use super::password::Challenge;
use crate::core::relay::Unspoken;

/// A server that lacks this is MariaDB, and has more capabilities elsewhere in its greeting.
const IS_MYSQL: usize = 1;
const WITH_DATABASE: usize = 1 << 3;
const COMPRESS: usize = 1 << 5;
const PROTOCOL_41: usize = 1 << 9;
const TLS: usize = 1 << 11;
const COUNTED_PROOF: usize = 1 << 15;
const PLUGINS: usize = 1 << 19;
const LONG_PROOF: usize = 1 << 21;
const DEPRECATE_EOF: usize = 1 << 24;
const OPTIONAL_METADATA: usize = 1 << 25;
const ZSTD: usize = 1 << 26;
const QUERY_ATTRIBUTES: usize = 1 << 27;

/// With any of these, the link could not follow the stream.
const DECLINED: usize = COMPRESS | OPTIONAL_METADATA | ZSTD;

/// A response begins with capabilities, a limit, a character set and padding. A request for TLS is
/// only those.
const FIXED_PART: usize = 32;

pub(super) const NO_GREETING: Unspoken = Unspoken("it does not begin with a greeting");
pub(super) const NO_RESPONSE: Unspoken = Unspoken("it does not answer the server's greeting");

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flags(pub usize);

impl Flags {
    /// Result sets end with an OK packet, and have no EOF packets.
    pub fn deprecate_eof(self) -> bool {
        self.0 & DEPRECATE_EOF != 0
    }

    /// Named values come before a query's text, and parameters have names.
    pub fn query_attributes(self) -> bool {
        self.0 & QUERY_ATTRIBUTES != 0
    }

    fn has(self, flag: usize) -> bool {
        self.0 & flag != 0
    }

    /// Makes the server's greeting the link's, which has TLS and lacks what the link declines.
    pub fn offer(greeting: &mut [u8]) -> Result<(Flags, Challenge), Unspoken> {
        // After the version come a connection id, the start of the nonce and a zero.
        let version_end = memchr::memchr(0, greeting).filter(|_| greeting[0] == 10);
        let after_id = version_end.and_then(|end| greeting.get_mut(end + 5..));
        let Some((nonce, [_, low_0, low_1, _, _, _, high_0, high_1, rest @ ..])) =
            after_id.and_then(|rest| rest.split_at_mut_checked(8))
        else {
            return Err(NO_GREETING);
        };
        let servers = u32::from_le_bytes([*low_0, *low_1, *high_0, *high_1]) as usize;
        let offered = Flags(servers & !DECLINED | TLS);
        [*low_0, *low_1, *high_0, *high_1] = (offered.0 as u32).to_le_bytes();
        if let Some(mariadb) = rest.get_mut(7..11).filter(|_| !offered.has(IS_MYSQL)) {
            mariadb.fill(0);
        }

        let mut rest = Fields(rest.get(11..).unwrap_or_default());
        let nonce = [nonce, rest.terminated()].concat();
        Ok((offered, Challenge::new(rest.terminated(), &nonce)))
    }

    /// Those of the offer that the caller's response takes up.
    pub fn accepted_by(self, response: &[u8]) -> Result<Flags, Unspoken> {
        let asked = Flags::of(response);
        if !asked.has(PROTOCOL_41) || !asked.has(COUNTED_PROOF | LONG_PROOF) {
            Err(Unspoken("it asks for the protocol of before MySQL 4.1"))
        } else if asked.has(DECLINED) {
            Err(Unspoken(
                "it insists on compression, or on optional result set metadata",
            ))
        } else {
            Ok(Flags(self.0 & asked.0))
        }
    }

    fn of(response: &[u8]) -> Flags {
        Flags(Fields(response).integer(4).unwrap_or(0))
    }
}

pub(super) fn asks_for_tls(response: &[u8]) -> bool {
    response.len() == FIXED_PART && Flags::of(response).has(TLS)
}

/// A response to the greeting, or a change of user, in the parts that the link may replace.
pub(super) struct LoginRequest {
    start: Vec<u8>,
    pub user: Vec<u8>,
    /// With its length.
    proof: Vec<u8>,
    pub database: Option<Vec<u8>>,
    character_set: Vec<u8>,
    pub plugin: Option<Vec<u8>>,
    attributes: Vec<u8>,
}

impl LoginRequest {
    /// As it is to go to the server, which is spoken to without TLS.
    pub fn of_response(response: &[u8]) -> Option<LoginRequest> {
        let asked = Flags::of(response);
        let mut fields = Fields(response);
        let mut start = fields.bytes(FIXED_PART)?.to_vec();
        start[..4].copy_from_slice(&((asked.0 & !TLS) as u32).to_le_bytes());
        Some(LoginRequest {
            start,
            user: fields.terminated().to_vec(),
            proof: proof(&mut fields)?,
            database: (asked.has(WITH_DATABASE)).then(|| fields.terminated().to_vec()),
            character_set: Vec::new(),
            plugin: asked.has(PLUGINS).then(|| fields.terminated().to_vec()),
            attributes: fields.0.to_vec(),
        })
    }

    pub fn of_change(command: &[u8], agreed: Flags) -> Option<LoginRequest> {
        let mut fields = Fields(command);
        Some(LoginRequest {
            start: fields.bytes(1)?.to_vec(),
            user: fields.terminated().to_vec(),
            proof: proof(&mut fields)?,
            database: Some(fields.terminated().to_vec()),
            character_set: fields.bytes(2).unwrap_or_default().to_vec(),
            plugin: (agreed.has(PLUGINS) && !fields.0.is_empty())
                .then(|| fields.terminated().to_vec()),
            attributes: fields.0.to_vec(),
        })
    }

    pub fn has_password(&self) -> bool {
        !matches!(self.proof[..], [0] | [1, 0])
    }

    /// `scramble` is short, so its length is one byte in every form.
    pub fn prove(&mut self, plugin: &[u8], scramble: &[u8]) {
        self.proof = [&[scramble.len() as u8], scramble].concat();
        if let Some(named) = &mut self.plugin {
            plugin.clone_into(named);
        }
    }

    pub fn payload(&self) -> Vec<u8> {
        let terminated = |text: &Vec<u8>| [text, &b"\0"[..]].concat();
        [
            self.start.clone(),
            terminated(&self.user),
            self.proof.clone(),
            self.database.iter().flat_map(terminated).collect(),
            self.character_set.clone(),
            self.plugin.iter().flat_map(terminated).collect(),
            self.attributes.clone(),
        ]
        .concat()
    }
}

fn proof(fields: &mut Fields) -> Option<Vec<u8>> {
    let whole = fields.0;
    fields.string()?;
    Some(whole[..whole.len() - fields.0.len()].to_vec())
}
