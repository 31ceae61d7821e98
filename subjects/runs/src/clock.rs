//! The time that processes share: leases and deadlines cross the network as Unix milliseconds.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

/// A wall clock. Skew between machines can refuse a write or end a lease early, and never repeats
/// one.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Duration + Send + Sync>);

impl Clock {
    /// The machine's clock.
    pub fn system() -> Self {
        Self::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    /// Another source of the time since the epoch.
    pub fn new(since_epoch: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        Self(Arc::new(since_epoch))
    }

    pub(crate) fn now_ms(&self) -> i64 {
        millis((self.0)())
    }

    pub(crate) fn after(&self, wait: Duration) -> i64 {
        self.now_ms().saturating_add(millis(wait))
    }

    /// `None` once the moment has come.
    pub(crate) fn until(&self, moment_ms: i64) -> Option<Duration> {
        let left = u64::try_from(moment_ms.saturating_sub(self.now_ms())).ok()?;
        (left > 0).then(|| Duration::from_millis(left))
    }
}

pub(crate) fn millis(length: Duration) -> i64 {
    i64::try_from(length.as_millis()).unwrap_or(i64::MAX)
}
