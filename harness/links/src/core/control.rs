//! What links need from the world that they run in.

use std::any::Any;
use std::pin::Pin;
use std::time::Duration;

use crate::Caller;
use crate::protocols::script::Phase;

pub type LocalFuture<'a, T = ()> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// The part of a fault that strikes something other than the connection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProcessFault {
    /// Over once the caller's process group is dead.
    Crash,
    CrashOne,
    /// Over once the calling process has ended, or has taken the signal and waits for its reply.
    Cancel,
    /// Over once a second copy of the job has ended or is blocked.
    Overlap,
    /// Over once the caller runs again. The length is the fault's own, if it has one.
    Pause(Option<Duration>),
    /// Over once the caller's rivals have had their turn.
    Race,
    /// At a race's `until`. Over once the job that was held has had its turn.
    GiveWay,
    /// Over once the link's server accepts connections again.
    Restart,
    Action(String),
}

/// Why a stall ended although its caller still waited.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StallEnd {
    /// The plan gave it a length.
    AsPlanned,
    /// After this long, the caller is taken to have no timeout.
    NoTimeout(Duration),
    /// The caller has a timer, which may be a timeout.
    TooSoon {
        after: Duration,
        was_shortened: bool,
    },
}

pub trait TrialControl {
    /// The time since the trial began, on its own clock.
    fn now(&self) -> Duration;

    fn sleep(&self, length: Duration) -> LocalFuture<'_>;

    /// Ends once the trial's programs have slept for this long, so it means the same under any load.
    fn rest(&self, length: Duration) -> LocalFuture<'_> {
        self.sleep(length)
    }

    /// How long a stall or an outage lasts when its fault does not say.
    fn stall(&self) -> Duration;

    /// Ends when a stall must. `length` is the plan's own, if it has one.
    fn outwait(&self, length: Option<Duration>) -> LocalFuture<'_, StallEnd> {
        Box::pin(async move {
            self.sleep(length.unwrap_or(self.stall())).await;
            length.map_or(StallEnd::NoTimeout(self.stall()), |_| StallEnd::AsPlanned)
        })
    }

    /// How long a late request waits for jobs that show no sign of waiting for it.
    fn patience(&self) -> Duration {
        self.stall()
    }

    /// Deals a blow, and says when it is over whether the process that made the call lives on.
    fn strike<'a>(
        &'a self,
        blow: ProcessFault,
        caller: &'a Caller,
        link: &'a str,
    ) -> LocalFuture<'a, bool>;

    /// Ends once a request that is now with this link's server must be taken to be waiting for
    /// something.
    fn blocked<'a>(&'a self, _link: &'a str) -> LocalFuture<'a> {
        self.sleep(Duration::from_millis(300))
    }

    /// Records `[effects]` as they are now, so that those of a late request can be told from the
    /// rest.
    fn observe_effects(&self) -> LocalFuture<'_> {
        Box::pin(async {})
    }

    /// Ends once the trial is ready for the caller to go on to this phase.
    fn enter<'a>(&'a self, _phase: Phase, _caller: &'a Caller) -> LocalFuture<'a> {
        Box::pin(async {})
    }

    /// Called as a request goes to this link's server. The value is dropped when the server is
    /// done.
    fn in_flight(&self, _link: &str, _blocks_for: Duration) -> Option<Box<dyn Any>> {
        None
    }
}
