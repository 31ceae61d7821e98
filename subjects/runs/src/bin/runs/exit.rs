//! Exit codes, which tell "failed" from "unknown".

use std::{fmt::Display, process::ExitCode};

use subject_runs::{Ending, GrantError, Stopped, WriteError};

/// Why the command did not end with 0.
pub struct Exit {
    code: u8,
    message: String,
}

impl Exit {
    pub fn failed(message: impl Display) -> Self {
        Self {
            code: 1,
            message: message.to_string(),
        }
    }

    pub fn usage(message: impl Display) -> Self {
        Self {
            code: 2,
            message: message.to_string(),
        }
    }

    pub fn unknown(message: impl Display) -> Self {
        Self {
            code: 3,
            message: message.to_string(),
        }
    }

    pub fn of_ending(ending: Ending) -> Result<(), Self> {
        Err(match ending {
            Ending::Answered => return Ok(()),
            Ending::InDoubt => Self::unknown(
                "the last turn may have reached the provider; look there, then `runs resolve`",
            ),
            Ending::Resolved => Self::unknown("an operator ended the run"),
            Ending::ProviderRefused => Self::failed("the provider refused the last turn"),
            Ending::Unreachable => {
                Self::failed("the gate or the provider is unreachable; the last turn was not sent")
            }
            Ending::StorageFailure => Self::failed("storage failure: the last turn was not sent"),
            Ending::Revoked => {
                Self::failed("the run may not read its source; the last turn was not sent")
            }
            Ending::LeaseLost => Self::failed("the run lost its lease; the last turn was not sent"),
            Ending::Deadline => Self::failed("the deadline passed; the last turn was not sent"),
            Ending::Cancelled => Self::failed("the run was cancelled; the last turn was not sent"),
        })
    }

    pub fn report(self) -> ExitCode {
        eprintln!("runs: {}", self.message);
        self.code.into()
    }
}

impl From<GrantError> for Exit {
    fn from(error: GrantError) -> Self {
        match error {
            GrantError::NotSent(_) => Self::failed(error),
            GrantError::Unknown(_) => Self::unknown(error),
        }
    }
}

impl From<Stopped> for Exit {
    fn from(error: Stopped) -> Self {
        if error == Stopped::Conflict {
            Self::usage(error)
        } else {
            Self::unknown(error)
        }
    }
}

impl From<WriteError> for Exit {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Failed(_) => Self::failed(error),
            WriteError::Unknown(_) | WriteError::Held | WriteError::Journal => Self::unknown(error),
        }
    }
}
