//! Why something was not done. The same type crosses HTTP in both directions.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "problem", content = "detail", rename_all = "kebab-case")]
pub enum Problem {
    #[error("the bearer token is missing or wrong")]
    Unauthorized,
    #[error("{0}")]
    Invalid(String),
    /// The request does not fit what is stored.
    #[error("{0}")]
    Conflict(String),
    #[error("another execution has the workspace's lease")]
    Busy,
    #[error("the next raw write must come at offset {0}")]
    Offset(u64),
    /// Going on could hide the truth about a command, or let two commands share a workspace.
    #[error("blocked: {0}")]
    Blocked(String),
    #[error("a newer client owns the session")]
    Replaced,
    #[error("the turn was cancelled; run it again to go on")]
    Cancelled,
    #[error("it is not known whether the model got this turn's request, so it is not sent again")]
    ModelUnknown,
    /// The peer or the database answered that it cannot work now.
    #[error("unavailable: {0}")]
    Unavailable(String),
    /// No answer came. The request may have taken effect.
    #[error("no answer: {0}")]
    Unanswered(String),
}

impl Problem {
    pub(crate) fn invalid(why: impl ToString) -> Self {
        Self::Invalid(why.to_string())
    }

    pub(crate) fn conflict(why: impl ToString) -> Self {
        Self::Conflict(why.to_string())
    }

    pub(crate) fn blocked(why: impl ToString) -> Self {
        Self::Blocked(why.to_string())
    }

    pub(crate) fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Busy | Self::Unavailable(_) | Self::Unanswered(_)
        )
    }
}

impl From<subject_store::Error> for Problem {
    fn from(error: subject_store::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

/// Repeats a step that is safe to repeat, for `patience` after its first passing problem.
pub(crate) async fn persist<T, Step>(
    patience: Duration,
    mut step: impl FnMut() -> Step,
) -> Result<T, Problem>
where
    Step: Future<Output = Result<T, Problem>>,
{
    let mut since = None;
    let mut pause = Duration::from_millis(20);
    loop {
        match step().await {
            Err(problem)
                if problem.may_pass()
                    && since.get_or_insert_with(Instant::now).elapsed() < patience => {}
            result => return result,
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(2));
    }
}
