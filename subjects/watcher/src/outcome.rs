//! How a handler's run ended, and what follows from it.

use serde::{Deserialize, Serialize};

/// The version of results, receipts and journals.
pub(crate) const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    Answered,
    /// Anyone else may have the task.
    Declined,
    /// Nobody else may have the task.
    Failed,
    TimedOut,
    /// The handler may have started, and nobody saw it end.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Decision {
    Publish,
    FallThrough,
    /// Another owner has the task, and speaks for it.
    Yield,
}

impl Outcome {
    /// A handler that a signal killed had no chance to say that the task may fall through.
    pub fn of_exit(code: Option<i32>) -> Self {
        match code {
            Some(0) => Self::Answered,
            Some(4) | None => Self::Failed,
            Some(_) => Self::Declined,
        }
    }

    pub fn decide(self, ours: bool) -> Decision {
        match (self, ours) {
            (Self::Answered, _) => Decision::Publish,
            (Self::TimedOut, _) => Decision::Publish,
            (Self::Failed, true) => Decision::Publish,
            (Self::Failed, false) => Decision::Yield,
            (Self::Unknown, true) => Decision::Publish,
            (Self::Declined, true) => Decision::FallThrough,
            (Self::Unknown | Self::Declined, false) => Decision::Yield,
        }
    }
}

/// The first line of a result, and the whole of a receipt.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub format: u32,
    pub outcome: Outcome,
    pub run: u32,
}
