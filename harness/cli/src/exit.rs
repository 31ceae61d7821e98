//! Exit codes, and the errors that end a command.

use atmostonce_model::Verdict;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Held = 0,
    Found = 1,
    Error = 2,
    Inconclusive = 3,
}

impl Exit {
    /// The code of the worst verdict.
    pub fn of(verdicts: impl IntoIterator<Item = Verdict>) -> Exit {
        match verdicts.into_iter().max() {
            Some(Verdict::Holds) => Exit::Held,
            Some(Verdict::Fails) => Exit::Found,
            Some(Verdict::Inconclusive) => Exit::Inconclusive,
            Some(Verdict::Error) | None => Exit::Error,
        }
    }
}

/// Bad usage, a bad scenario or a missing dependency. The message names the cause and the fix.
#[derive(Debug)]
pub struct Failure(pub String);

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure(error.to_string())
    }
}
