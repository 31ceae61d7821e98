//! A job that has its set-up and its teardown in it, as a test has, and says when each begins.
//! Only what lies between them meets faults and is judged.

use std::cell::Cell;

use atmostonce_links::Caller;
use atmostonce_links::protocols::script::Phase;

use crate::runtime::{Broken, Runtime};
use crate::trial::Trial;
use crate::{observe, settling};

#[derive(Default)]
pub(crate) struct Phases {
    /// `None` until the job names one.
    current: Cell<Option<Phase>>,
    /// What was done from then on is under test, even if more set-up follows.
    has_begun: Cell<bool>,
}

impl Phases {
    /// Teardown may empty the very tables in which the effects are.
    pub fn allow_readings(&self) -> bool {
        self.current.get() != Some(Phase::Teardown)
    }
}

/// The job waits until this ends.
pub(crate) async fn enter<R: Runtime>(
    trial: &Trial<R>,
    phase: Phase,
    caller: &Caller,
) -> Result<(), Broken> {
    let is_the_job = |name: &String| matches!(&trial.spec.jobs[..], [only] if only.name == *name);
    if caller.copy || !caller.process.as_ref().is_some_and(is_the_job) {
        return Err(
            "`atmostonce phase` holds for the whole trial, so only the job of a scenario with one \
             job and no `overlap` may call it"
                .to_owned(),
        );
    }
    let phases = &trial.phases;
    // What the job has sent so far belongs to the phase that ends here.
    trial.runtime.catch_up().await;
    let was = phases.current.get();
    match phase {
        Phase::Setup => {}
        Phase::Test => {
            let is_first = !phases.has_begun.replace(true);
            if is_first && was == Some(Phase::Setup) {
                observe::seeds(trial).await?;
            }
        }
        Phase::Teardown if was == Some(Phase::Teardown) => {}
        Phase::Teardown => conclude(trial).await?,
    }
    phases.current.set(Some(phase));
    trial.injector.watch(phase == Phase::Test);
    Ok(())
}

/// Does now what the end of a trial would, while the job's own servers are still there.
async fn conclude<R: Runtime>(trial: &Trial<R>) -> Result<(), Broken> {
    if trial.spec.services.is_empty() {
        trial.injector.lift_lasting_faults();
        trial.injector.land_late_requests().await;
        trial.drain(None).await;
        return observe::claims_and_effects(trial).await;
    }
    loop {
        let unfired = trial.injector.unfired();
        let finished = settling::let_background_finish(trial).await;
        if finished.is_err() || trial.injector.unfired() == unfired {
            return observe::claims_and_effects(trial).await;
        }
    }
}
