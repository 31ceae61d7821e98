//! What the command prints, and how it exits.

use std::io::{IsTerminal, Write};

use subject_ledger::{Error, Invalid, Outcome, Record, State};
use subject_store::OpenError;

#[derive(Clone, Copy)]
pub enum Exit {
    Done = 0,
    Trouble = 1,
    Usage = 2,
    Unknown = 3,
    Refused = 4,
    Errored = 5,
    Failed = 6,
    NotSent = 7,
}

pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> Self {
        Self {
            exit: Exit::Usage,
            message: message.into(),
        }
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self {
            exit: Exit::Refused,
            message: message.into(),
        }
    }

    pub fn trouble(message: impl Into<String>) -> Self {
        Self {
            exit: Exit::Trouble,
            message: message.into(),
        }
    }
}

impl From<Invalid> for Failure {
    fn from(error: Invalid) -> Self {
        Self::usage(error.to_string())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match error {
            Error::Store(_) | Error::Corrupt => Exit::Trouble,
            Error::NotSent(_) => Exit::NotSent,
            _ => Exit::Refused,
        };
        Self {
            exit,
            message: error.to_string(),
        }
    }
}

impl From<OpenError> for Failure {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Url => Self::usage(error.to_string()),
            OpenError::NewerSchema { .. } | OpenError::Missing { .. } => {
                Self::trouble(error.to_string())
            }
            // The driver's words can name the host and the user.
            OpenError::Unavailable(_) | OpenError::Tls(_) => Self::trouble(
                "the database could not be opened; `ledger migrate` shows what its driver says",
            ),
        }
    }
}

/// The result goes to standard output, and the state and the diagnostics to standard error.
pub fn outcome(
    Outcome {
        record,
        diagnostics,
    }: Outcome,
) -> Result<Exit, Failure> {
    let (exit, advice) = match record.state {
        State::Done => (Exit::Done, ""),
        State::Errored => (Exit::Errored, "; the tool reported an error"),
        State::Failed => (Exit::Failed, "; a new call needs a new id"),
        State::Unknown => (
            Exit::Unknown,
            "; it will not be sent again, so `ledger reconcile` or `ledger resolve` it",
        ),
    };
    diagnostics.iter().for_each(note);
    if record.pruned {
        note("the result has been pruned");
    }
    note(format!("{}{advice}", record.state.as_str()));
    print(&record.result.unwrap_or_default())?;
    Ok(exit)
}

pub fn record(record: &Record) -> Result<(), Failure> {
    line(serde_json::json!(record))
}

pub fn line(mut line: serde_json::Value) -> Result<(), Failure> {
    line["format"] = 1.into();
    print(format!("{line}\n").as_bytes())
}

/// A closed standard error must not stop the program, as `eprintln!` would.
pub fn note(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "ledger: {message}");
}

/// A pipe or a file gets the exact bytes. A terminal gets text, since a peer's bytes could be its
/// commands.
fn print(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    let written = if stdout.is_terminal() && !bytes.is_empty() {
        let text = String::from_utf8_lossy(bytes);
        writeln!(
            stdout,
            "{}",
            text.trim_end()
                .replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
        )
    } else {
        stdout.write_all(bytes)
    };
    written
        .and_then(|()| stdout.flush())
        .map_err(|error| Failure::trouble(format!("cannot print: {error}")))
}
