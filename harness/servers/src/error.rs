//! What went wrong, in words for the user.

use std::fmt::{self, Display};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Never holds a password.
#[derive(Debug, Clone)]
pub struct Error {
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
}

impl Error {
    pub fn new(message: impl Display) -> Error {
        Error {
            message: message.to_string(),
            hint: None,
        }
    }

    pub(crate) fn hint(self, hint: impl Display) -> Error {
        Error {
            hint: Some(hint.to_string()),
            ..self
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "\n{hint}"))
    }
}

impl std::error::Error for Error {}

pub(crate) trait Context<T> {
    /// Puts what was being done in front of the cause.
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T> Context<T> for Result<T> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Error {
            message: format!("{doing}: {}", error.message),
            ..error
        })
    }
}

impl<T> Context<T> for std::io::Result<T> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Error::new(format!("{doing}: {error}")))
    }
}

pub(crate) fn with_log(what: &str, log: &str) -> Error {
    const LOG_LINES: usize = 15;
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    match &lines[lines.len().saturating_sub(LOG_LINES)..] {
        [] => Error::new(format!("{what}, and its log is empty")),
        last => Error::new(format!("{what}. Its log ends:\n  {}", last.join("\n  "))),
    }
}
