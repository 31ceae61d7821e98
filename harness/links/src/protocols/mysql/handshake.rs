//! What the two sides agree on before the first command.

use super::packet::Fields;
use crate::core::relay::Unspoken;

/// A server that lacks this is MariaDB, and has more capabilities elsewhere in its greeting.
const IS_MYSQL: usize = 1;
const COMPRESS: usize = 1 << 5;
const PROTOCOL_41: usize = 1 << 9;
const TLS: usize = 1 << 11;
const DEPRECATE_EOF: usize = 1 << 24;
const OPTIONAL_METADATA: usize = 1 << 25;
const ZSTD: usize = 1 << 26;
const QUERY_ATTRIBUTES: usize = 1 << 27;

/// With any of these, the link could not follow the stream.
const DECLINED: usize = COMPRESS | TLS | OPTIONAL_METADATA | ZSTD;

/// The longest answer to a greeting: 64 KiB of attributes, and a few names.
const LONGEST_RESPONSE: usize = 66_000;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flags(usize);

impl Flags {
    /// Result sets end with an OK packet, and have no EOF packets.
    pub fn deprecate_eof(self) -> bool {
        self.0 & DEPRECATE_EOF != 0
    }

    /// Named values come before a query's text, and parameters have names.
    pub fn query_attributes(self) -> bool {
        self.0 & QUERY_ATTRIBUTES != 0
    }

    /// Takes what the link declines out of the server's greeting, and returns what is left.
    pub fn offer(greeting: &mut [u8]) -> Result<Self, Unspoken> {
        // After the version come a connection id and 9 bytes for authentication.
        let version_end = greeting
            .iter()
            .position(|&byte| byte == 0)
            .filter(|_| greeting[0] == 10);
        let Some([low_0, low_1, _, _, _, high_0, high_1, rest @ ..]) =
            version_end.and_then(|end| greeting.get_mut(end + 14..))
        else {
            return Err(Unspoken::Other("it does not begin with a greeting"));
        };
        let offered = u32::from_le_bytes([*low_0, *low_1, *high_0, *high_1]) as usize & !DECLINED;
        [*low_0, *low_1, *high_0, *high_1] = (offered as u32).to_le_bytes();
        if let Some(mariadb) = rest.get_mut(7..11).filter(|_| offered & IS_MYSQL == 0) {
            mariadb.fill(0);
        }
        Ok(Flags(offered))
    }

    /// Those of the offer that the caller's response takes up.
    pub fn accepted_by(self, response: &[u8]) -> Result<Self, Unspoken> {
        let asked = Fields(response).integer(4).unwrap_or(0);
        if asked & TLS != 0 {
            Err(Unspoken::Tls)
        } else if asked & PROTOCOL_41 == 0 {
            Err(Unspoken::Other(
                "it asks for the protocol of before MySQL 4.1",
            ))
        } else if asked & DECLINED != 0 {
            Err(Unspoken::Other(
                "it insists on compression, or on optional result set metadata",
            ))
        } else {
            Ok(Flags(self.0 & asked))
        }
    }
}

/// Fails on the header of something other than a response, whose end might never come.
pub(super) fn check_response_header(length: usize, sequence: u8) -> Result<(), Unspoken> {
    match length.to_le_bytes() {
        _ if sequence == 1 && length <= LONGEST_RESPONSE => Ok(()),
        [0x16, 3, ..] => Err(Unspoken::Tls),
        _ => Err(Unspoken::Other("it does not answer the server's greeting")),
    }
}
