//! The live world, as links see it.

use std::any::Any;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use atmostonce_links::{Caller, LocalFuture, ProcessFault, TrialControl};

use super::{LONGEST_DRAIN, Trial};
use crate::clock::{Clock, Hold};
use crate::pool::Tether;

/// The trial owns the injector that owns this, so the way back is weak.
pub(super) struct LiveStage {
    pub trial: Weak<Trial>,
    pub clock: Rc<Clock>,
}

/// Work that a process outside the trial is doing for it. Meanwhile the trial is neither idle nor
/// asleep.
pub(super) struct Outside {
    tether: Arc<Tether>,
    _hold: Hold,
}

impl Trial {
    pub(super) fn outside(&self) -> Outside {
        self.tether.in_flight.fetch_add(1, Ordering::Relaxed);
        Outside {
            tether: self.tether.clone(),
            _hold: self.clock.hold(),
        }
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        self.tether.in_flight.fetch_sub(1, Ordering::Relaxed);
    }
}

impl TrialControl for LiveStage {
    fn now(&self) -> Duration {
        self.clock.now()
    }

    fn sleep(&self, length: Duration) -> LocalFuture<'_> {
        Box::pin(self.clock.sleep(length))
    }

    fn stall(&self) -> Duration {
        self.clock.stall()
    }

    /// As long as possible, so that the request is truly late, but never so long that waiting for
    /// it is a finding.
    fn patience(&self) -> Duration {
        let Some(trial) = self.trial.upgrade() else {
            return Duration::ZERO;
        };
        let scenario = &trial.rig.scenario;
        let of_trial = if self.clock.skips() {
            self.stall()
        } else {
            scenario.timeout.unwrap_or(trial.rig.timeout) / 2
        };
        scenario
            .jobs
            .iter()
            .filter_map(|job| job.deadline)
            .map(|deadline| deadline / 2)
            .fold(of_trial, Duration::min)
    }

    fn strike<'a>(
        &'a self,
        blow: ProcessFault,
        caller: &'a Caller,
        link: &'a str,
    ) -> LocalFuture<'a, bool> {
        Box::pin(async move {
            let Some(trial) = self.trial.upgrade() else {
                return false;
            };
            let lives = trial.strike(blow, caller, link).await;
            lives.unwrap_or_else(|why| {
                trial.record_failure(Err(why));
                false
            })
        })
    }

    fn blocked<'a>(&'a self, link: &'a str) -> LocalFuture<'a> {
        Box::pin(async move {
            let Some(trial) = self.trial.upgrade() else {
                return;
            };
            if trial
                .links
                .named(link)
                .and_then(|link| link.managed())
                .is_some()
            {
                return trial.databases.blocked(link).await;
            }
            let probes: Vec<_> = trial
                .runs
                .borrow()
                .iter()
                .map(|running| running.run.probe())
                .collect();
            // With no job left to wait for, a silent server is only slow, and the last reading must
            // not miss its effect.
            let length = if trial.a_job_runs() {
                Duration::from_secs(1)
            } else {
                LONGEST_DRAIN
            };
            trial.rest(&probes, length).await;
        })
    }

    fn observe_effects(&self) -> LocalFuture<'_> {
        Box::pin(async move {
            // In mid-run there may be nothing to read yet. The readings that follow each run do
            // report errors.
            if let Some(trial) = self.trial.upgrade() {
                let _ = trial.observe_effects().await;
            }
        })
    }

    fn in_flight(&self, link: &str) -> Option<Box<dyn Any>> {
        let trial = self.trial.upgrade().filter(|trial| {
            trial
                .links
                .named(link)
                .is_some_and(|link| link.leads_outside())
        })?;
        Some(Box::new(trial.outside()))
    }
}
