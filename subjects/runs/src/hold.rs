//! Waiting for the store to come back, within every limit that a turn has.

use std::{pin::Pin, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

use crate::{Access, Ending, Owner, Remote};

const LONGEST_HOLD: Duration = Duration::from_secs(60);
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Resolves when the caller wants the run to stop. It is not polled again after that.
pub(crate) type Cancelled<'a> = Pin<&'a mut (dyn Future<Output = ()> + Send + 'a)>;

/// The moment after which a turn may not be sent, and how the run ends then.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub at: Instant,
    pub ending: Ending,
}

impl Limit {
    pub(crate) fn or_sooner(self, at: Instant, ending: Ending) -> Self {
        if at < self.at {
            Self { at, ending }
        } else {
            self
        }
    }

    /// The limit of a hold that starts now.
    pub(crate) fn of_hold(self) -> Self {
        self.or_sooner(Instant::now() + LONGEST_HOLD, Ending::StorageFailure)
    }

    /// Runs `work` unless, or until, the limit passes or the run is cancelled.
    pub(crate) async fn guard<T>(
        self,
        cancelled: &mut Cancelled<'_>,
        work: impl Future<Output = T>,
    ) -> Result<T, Ending> {
        tokio::select! {
            biased;
            () = cancelled => Err(Ending::Cancelled),
            () = sleep_until(self.at) => Err(self.ending),
            done = work => Ok(done),
        }
    }
}

/// Returns once the store answers. It has no bound of its own: run it under [`Limit::guard`].
pub(crate) async fn store_returns(store: &Remote, owner: &Owner) -> Result<(), Ending> {
    loop {
        sleep(CHECK_INTERVAL).await;
        match store.access(&owner.run, owner.generation).await {
            Ok(Access::Allowed) => return Ok(()),
            Ok(Access::Revoked) => return Err(Ending::Revoked),
            Ok(Access::Fenced) => return Err(Ending::LeaseLost),
            Err(_) => {}
        }
    }
}
