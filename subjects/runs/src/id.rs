//! Names of runs, owners, sources and requests.

use std::{fmt, str::FromStr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use subject_store::{Error, MAX_KEY_CHARS, Row, Value};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// Text that every database can index and every terminal can show.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Id(String);

/// Text that cannot be an [`Id`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an id has 1 to {MAX_KEY_CHARS} characters, and no control character")]
pub struct InvalidId;

impl Id {
    pub(crate) fn in_path(&self) -> impl fmt::Display {
        utf8_percent_encode(&self.0, ESCAPED)
    }

    /// For ids that the program composes from short, printable parts.
    pub(crate) fn composed(text: String) -> Self {
        Self(text)
    }

    pub(crate) fn read(row: &Row, index: usize) -> Result<Self, Error> {
        row.get(index).map(Self)
    }

    /// A valid id that is as like a damaged one as can be.
    pub(crate) fn salvage(row: &Row, index: usize) -> Self {
        let bytes =
            || String::from_utf8_lossy(&row.get::<Vec<u8>>(index).unwrap_or_default()).into_owned();
        let text = row
            .get(index)
            .unwrap_or_else(|_| bytes())
            .replace(char::is_control, "\u{fffd}");
        let text: String = text.chars().take(MAX_KEY_CHARS).collect();
        text.try_into().unwrap_or_else(|_| Self("\u{fffd}".into()))
    }
}

impl TryFrom<String> for Id {
    type Error = InvalidId;

    fn try_from(text: String) -> Result<Self, InvalidId> {
        let fits = (1..=MAX_KEY_CHARS).contains(&text.chars().count());
        (fits && !text.contains(char::is_control))
            .then_some(Self(text))
            .ok_or(InvalidId)
    }
}

impl FromStr for Id {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<&Id> for Value {
    fn from(id: &Id) -> Self {
        Self::from(&id.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_in_any_script_is_one_path_segment() {
        assert_eq!(
            "é /..".parse::<Id>().unwrap().in_path().to_string(),
            "%C3%A9%20%2F%2E%2E"
        );
    }

    #[test]
    fn empty_overlong_and_control_ids_are_refused() {
        for text in ["", &"x".repeat(192), "a\u{1b}[2J", "a\0"] {
            assert_eq!(text.parse::<Id>(), Err(InvalidId));
        }
    }
}
