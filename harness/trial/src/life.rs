//! A trial from beginning to end: the order of its stages, and what may cut it short.

use std::future::pending;
use std::rc::Rc;

use atmostonce_links::{Injector, Redactor};
use atmostonce_model::{Event, Plan};
use tracing::debug;

use crate::control::Control;
use crate::runtime::{Broken, Context, Runtime};
use crate::spec::TrialSpec;
use crate::trial::Trial;
use crate::{jobs, observe, services, settling};

pub struct Life<R: Runtime>(Rc<Trial<R>>);

impl<R: Runtime> Life<R> {
    pub fn new(
        spec: TrialSpec,
        plan: &Plan,
        redactor: Redactor,
        runtime: impl FnOnce(Context) -> R,
    ) -> Self {
        Life(Rc::new_cyclic(|trial| {
            let control = Rc::new(Control(trial.clone()));
            let several = spec.jobs.len() + spec.services.len() > 1;
            let injector = Injector::new(plan, control, several, redactor);
            Trial::new(spec, plan, injector, runtime)
        }))
    }

    pub fn runtime(&self) -> &Rc<R> {
        &self.0.runtime
    }

    /// Runs the trial until it is over, broken or out of time. The world ends what still runs.
    pub fn run(&self) -> impl Future<Output = ()> + use<R> {
        let trial = self.0.clone();
        async move {
            let now = || trial.runtime.timeout_now();
            let sleep = async |length| trial.runtime.timeout_sleep(length).await;
            tokio::select! {
                biased;
                () = trial.injector.broken() => debug!("the trial cannot be judged"),
                result = play(&trial) => trial.record_failure(result),
                event = trial.timeout.expired(now, sleep) => {
                    debug!("the trial has timed out");
                    trial.injector.record(event);
                }
            }
        }
    }

    /// Nothing is started after this.
    pub fn take_events(&self) -> Vec<Event> {
        self.0.is_over.set(true);
        let spec = &self.0.spec;
        let mut events = self.0.injector.take_events();
        if spec.linger.is_none() {
            spec.heartbeats.discount(&mut events, spec.is_baseline);
        }
        events
    }
}

async fn play<R: Runtime>(trial: &Rc<Trial<R>>) -> Result<(), Broken> {
    set_up(trial).await?;
    trial.injector.watch(true);
    services::start(trial);
    services::until_ready(trial).await;
    if trial.race.is_some() {
        trial.injector.record(Event::Reordered);
    }
    jobs::run_all(trial).await;
    if trial.spec.is_baseline {
        (trial.spec.baseline_length).get_or_init(|| trial.runtime.elapsed());
    }
    // A fault can still fire in what the jobs set going, and then that needs its time too.
    loop {
        let unfired = trial.injector.unfired();
        let is_calm = || trial.second_runs.get() == 0 && trial.real_stalls.get() == 0;
        trial.changes.until(is_calm).await;
        debug!(unfired, "the jobs have ended; settling");
        let finished = settling::let_background_finish(trial).await;
        observe::claims_and_effects(trial).await?;
        if finished.is_err() || trial.injector.unfired() == unfired {
            break;
        }
    }
    trial.injector.watch(false);
    trial.runtime.check().await
}

async fn set_up<R: Runtime>(trial: &Rc<Trial<R>>) -> Result<(), Broken> {
    debug!("setting up");
    // Services start after set-up, which may make what they need, unless it calls one.
    let serve = async {
        trial.readiness.called_too_soon().await;
        services::start(trial);
        pending().await
    };
    tokio::select! {
        biased;
        result = trial.runtime.set_up() => result?,
        never = serve => never,
    }
    // An observer that needs a service has nothing to tell before the services start.
    tokio::select! {
        biased;
        seeded = observe::seeds(trial) => seeded,
        () = trial.readiness.called_too_soon() => Ok(()),
    }
}
