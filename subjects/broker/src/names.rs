//! Names and digests, checked once where they come in.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::Problem;

/// The name of a session, turn, call or workspace. It is safe in a path, a URL and a terminal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

/// A SHA-256 in lower-case hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

/// Which call of which turn an execution serves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub session: Name,
    pub turn: Name,
    pub call: Name,
}

impl Identity {
    /// The execution's id. It is derived, so a client that has lost its memory asks for the same
    /// execution again.
    pub fn execution(&self) -> Digest {
        Digest::of(format!("{}/{}/{}", self.session, self.turn, self.call))
    }
}

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::finish(Sha256::new_with_prefix(bytes))
    }

    pub(crate) fn finish(hash: Sha256) -> Self {
        Self(hex::encode(hash.finalize()))
    }
}

impl TryFrom<String> for Name {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        let plain = text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if plain && (1..=128).contains(&text.len()) && !text.starts_with('.') {
            return Ok(Self(text));
        }
        Err(Problem::invalid(
            "a name is 1 to 128 of A-Z, a-z, 0-9, `.`, `_` and `-`, and does not start with `.`",
        ))
    }
}

impl TryFrom<String> for Digest {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        let well_formed = text.len() == 64
            && text
                .bytes()
                .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        well_formed
            .then_some(Self(text))
            .ok_or_else(|| Problem::invalid("a digest is 64 lower-case hex digits"))
    }
}

macro_rules! checked_text {
    ($($type:ty),*) => {$(
        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = Problem;

            fn from_str(text: &str) -> Result<Self, Problem> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(&self.0)
            }
        }

        impl From<&$type> for subject_store::Value {
            fn from(text: &$type) -> Self {
                text.as_str().into()
            }
        }
    )*};
}

checked_text!(Name, Digest);
