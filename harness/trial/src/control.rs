//! The trial, as its links see it.

use std::any::Any;
use std::rc::{Rc, Weak};
use std::time::Duration;

use atmostonce_links::protocols::script::Phase;
use atmostonce_links::{Caller, LocalFuture, ProcessFault, StallEnd, TrialControl};
use atmostonce_model::Role;

use crate::runtime::Runtime;
use crate::trial::Trial;
use crate::{faults, observe, phases, stall};

/// The trial owns the injector that owns this, so the way back is weak.
pub(crate) struct Control<R: Runtime>(pub Weak<Trial<R>>);

impl<R: Runtime> Control<R> {
    fn ask<T: Default>(&self, question: impl FnOnce(Rc<Trial<R>>) -> T) -> T {
        self.0.upgrade().map(question).unwrap_or_default()
    }

    fn run<'a, T: Default>(
        &'a self,
        work: impl AsyncFnOnce(Rc<Trial<R>>) -> T + 'a,
    ) -> LocalFuture<'a, T> {
        Box::pin(async move {
            match self.0.upgrade() {
                Some(trial) => work(trial).await,
                None => T::default(),
            }
        })
    }
}

impl<R: Runtime> TrialControl for Control<R> {
    fn now(&self) -> Duration {
        self.ask(|trial| trial.runtime.now())
    }

    fn sleep(&self, length: Duration) -> LocalFuture<'_> {
        self.run(async move |trial| trial.runtime.sleep(length).await)
    }

    fn rest(&self, length: Duration) -> LocalFuture<'_> {
        self.run(async move |trial| trial.runtime.rest(&trial.runtime.runs(), length).await)
    }

    fn stall(&self) -> Duration {
        self.ask(|trial| trial.spec.stall)
    }

    fn outwait(&self, length: Option<Duration>) -> LocalFuture<'_, StallEnd> {
        Box::pin(async move {
            match self.0.upgrade() {
                Some(trial) => stall::outwait(&trial, length).await,
                None => StallEnd::AsPlanned,
            }
        })
    }

    /// As long as possible, so that the request is truly late, but never so long that waiting for
    /// it is a finding.
    fn patience(&self) -> Duration {
        self.ask(|trial| {
            let spec = &trial.spec;
            let timeout = spec.timeout.unwrap_or(spec.default_timeout);
            let of_trial = if spec.skips { spec.stall } else { timeout / 2 };
            let of_jobs = spec.jobs.iter().filter_map(|job| Some(job.deadline? / 2));
            of_jobs.fold(of_trial, Duration::min)
        })
    }

    fn strike<'a>(
        &'a self,
        fault: ProcessFault,
        caller: &'a Caller,
        link: &'a str,
    ) -> LocalFuture<'a, bool> {
        self.run(async move |trial| {
            let struck = faults::strike(&trial, fault, caller, link).await;
            let lives = struck == Ok(true);
            trial.record_failure(struck.map(drop));
            lives
        })
    }

    fn blocked<'a>(&'a self, link: &'a str) -> LocalFuture<'a> {
        self.run(async move |trial| {
            if trial.runtime.until_server_blocks(link).await {
                return;
            }
            // With no job left to wait for, a silent server is only slow, and the last reading must
            // not miss its effect.
            let jobs = trial.runs_where(|each| each.role != Role::Service && !each.has_exited());
            let length = if jobs.is_empty() {
                trial.spec.longest_drain
            } else {
                Duration::from_secs(1)
            };
            trial.runtime.rest(&trial.runtime.runs(), length).await;
        })
    }

    /// In mid-run there may be nothing to read yet. The readings after each run do report errors.
    fn observe_effects(&self) -> LocalFuture<'_> {
        self.run(async |trial| drop(observe::effects(&trial).await))
    }

    fn enter<'a>(&'a self, phase: Phase, caller: &'a Caller) -> LocalFuture<'a> {
        self.run(async move |trial| {
            let entered = phases::enter(&trial, phase, caller).await;
            trial.record_failure(entered);
        })
    }

    fn in_flight(&self, link: &str, blocks_for: Duration) -> Option<Box<dyn Any>> {
        self.ask(|trial| trial.runtime.in_flight(link, blocks_for))
    }
}
