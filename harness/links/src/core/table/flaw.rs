//! What is wrong with a value in a file. The `scenario` crate shows it with its line.

use std::ops::Range;

use atmostonce_model::words;

/// What is wrong, and at which bytes of the file.
#[derive(Debug)]
pub struct Flaw {
    pub span: Option<Range<usize>>,
    pub message: String,
}

impl Flaw {
    pub fn general(message: impl Into<String>) -> Flaw {
        Flaw {
            span: None,
            message: message.into(),
        }
    }
}

impl From<toml::de::Error> for Flaw {
    fn from(error: toml::de::Error) -> Flaw {
        let message = error.message();
        // Serde gives the key and the choices only as prose, each between backticks.
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        let message = match quoted.split_first() {
            Some((key, choices)) if message.starts_with("unknown field") => {
                format!("unknown key `{key}`; {}", words::suggest(key, choices))
            }
            Some((key, _)) if message.starts_with("missing field") => {
                format!("this table needs the key `{key}`")
            }
            _ => message
                .replace("a sequence", "a list in [brackets]")
                .replace("a nonzero u32", "a whole number from 1")
                .replace("usize", "a whole number")
                .replace("u32", "a whole number")
                .replace("u16", "a status")
                .replace("u8", "an exit code from 0 to 255"),
        };
        Flaw {
            span: error.span(),
            message,
        }
    }
}
