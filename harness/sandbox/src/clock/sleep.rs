//! What a command's processes are waiting for, on either clock. A trial asks this to
//! tell a blocked program from a slow one.

use super::blocked::Blocked;
use super::census::{Census, Quiet};
use crate::Probe;

/// Every thread of some commands, asleep. Two that are equal show that none ran in between.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Sleep {
    quiet: Quiet,
    /// Whether one may wake by itself. If not, only another process can move them.
    pub has_timer: bool,
}

#[derive(Default)]
pub struct SleepSampler(Census);

impl SleepSampler {
    /// `None` if a thread is at work. A thread with a signal to take is, from the moment that it is
    /// sent.
    pub fn sample(&mut self, probes: &[Probe]) -> Option<Sleep> {
        let (quiet, sleepers) = self.0.take(probes)?;
        let has_timer = sleepers
            .iter()
            .any(|sleeper| matches!(sleeper.blocked, Blocked::Timed | Blocked::Hidden));
        Some(Sleep { quiet, has_timer })
    }
}
