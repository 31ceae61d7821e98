//! What a program says of its effects.

use std::fmt;

use atmostonce_model as model;

pub(crate) const FAILED_EXIT: i32 = 2;

/// What a program says of one effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    /// It has happened.
    Done,
    /// Nothing that was sent so far takes effect.
    Failed,
    /// It may or may not happen.
    Unknown,
}

impl Claim {
    pub(crate) fn to_model(self) -> model::Claim {
        match self {
            Claim::Done => model::Claim::Done,
            Claim::Failed => model::Claim::Failed,
            Claim::Unknown => model::Claim::Unknown,
        }
    }

    pub(crate) fn of_model(claim: model::Claim) -> Claim {
        match claim {
            model::Claim::Done => Claim::Done,
            model::Claim::Failed => Claim::Failed,
            model::Claim::Unknown => Claim::Unknown,
        }
    }
}

/// How a run ends, which is its claim about the effects that its job has in the baseline.
///
/// `()` and `Ok` convert to done, and `Err` to unknown. Timelines show done as exit 0, unknown as 1
/// and failed as 2.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exit {
    pub(crate) code: i32,
    pub(crate) message: Option<String>,
}

impl Exit {
    /// The effects have happened. No recovery follows.
    pub fn done() -> Exit {
        Exit {
            code: 0,
            message: None,
        }
    }

    /// The run did not finish, and claims nothing.
    pub fn unknown(why: impl fmt::Display) -> Exit {
        Exit {
            code: 1,
            message: Some(why.to_string()),
        }
    }

    /// Nothing that was sent takes effect. This is false if all the job's effects happened.
    pub fn failed(why: impl fmt::Display) -> Exit {
        Exit {
            code: FAILED_EXIT,
            message: Some(why.to_string()),
        }
    }
}

impl From<()> for Exit {
    fn from((): ()) -> Exit {
        Exit::done()
    }
}

impl<T, E: fmt::Debug> From<Result<T, E>> for Exit {
    fn from(result: Result<T, E>) -> Exit {
        result.map_or_else(
            |error| Exit::unknown(format_args!("{error:?}")),
            |_| Exit::done(),
        )
    }
}
