//! What every trial of a scenario is run with. The baseline settles it, and then it does not
//! change.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use atmostonce_model::Plan;
use atmostonce_scenario::{Job, Scenario, Service};
use atmostonce_trial::{
    Elapsed, Heartbeats, JobSpec, LONGEST_REAL_STALL, Observers, ServiceSpec, TrialSpec,
};

use crate::clock::{Clock, Skipping};
use crate::databases::Templates;
use crate::discoveries::Discoveries;
use crate::names::Naming;
use crate::session::Session;
use crate::trial::Checkpoints;
use crate::views::Views;

/// The default timeout, unless ten times the baseline is longer.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

/// A write that hangs for longer than this is not worth the whole trial.
const LONGEST_DRAIN: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct TrialConfig {
    pub session: Arc<Session>,
    pub scenario: Arc<Scenario>,
    pub templates: Arc<Templates>,
    /// The default timeout, which is used if the scenario has none.
    pub timeout: Duration,
    pub baseline_length: Arc<OnceLock<Elapsed>>,
    pub skipping: Skipping,
    pub naming: Arc<Naming>,
    pub heartbeats: Arc<Heartbeats>,
    pub views: Arc<Views>,
    pub discoveries: Arc<Discoveries>,
    pub checkpoints: Arc<Checkpoints>,
}

impl TrialConfig {
    /// As it is before any baseline.
    pub fn new(
        session: &Arc<Session>,
        scenario: &Arc<Scenario>,
        views: &Arc<Views>,
        templates: Templates,
    ) -> TrialConfig {
        TrialConfig {
            session: session.clone(),
            scenario: scenario.clone(),
            templates: Arc::new(templates),
            timeout: TIMEOUT,
            baseline_length: Arc::default(),
            skipping: Skipping::Never,
            naming: Arc::default(),
            heartbeats: Arc::default(),
            views: views.clone(),
            discoveries: Arc::default(),
            checkpoints: Arc::new(Checkpoints::new()),
        }
    }

    pub fn spec(&self, plan: &Plan, clock: &Clock) -> TrialSpec {
        let scenario = &self.scenario;
        let job = |job: &Job| JobSpec {
            name: job.name.clone(),
            recovers: job.recover.is_some(),
            attempts: job.attempts,
            after: job.after.clone(),
            deadline: job.deadline,
            grace: job.grace,
            pause: job.pause,
        };
        let service = |service: &Service| ServiceSpec {
            name: service.name.clone(),
            grace: service.grace,
            sign_of_life: match service.ready {
                Some(_) => "its `ready` command to exit 0",
                None => "it to listen on $PORT, or on the port of its link's `host`",
            },
        };
        TrialSpec {
            jobs: scenario.jobs.iter().map(job).collect(),
            services: scenario.services.iter().map(service).collect(),
            observers: Observers {
                claims: scenario.claims.is_some(),
                effects: scenario.effects.is_some(),
                contents: scenario.links_to_read().next().is_some(),
                seeded_claims: scenario.readings.seeded_claims,
                seeded_effects: scenario.readings.seeded_effects,
                show_work: false,
            },
            rules: scenario.settings.rules.clone(),
            is_baseline: plan.depth() == 0,
            heartbeats: self.heartbeats.clone(),
            skips: clock.skips(),
            stall: clock.stall(),
            longest_stall: scenario.stall.unwrap_or(LONGEST_REAL_STALL),
            baseline_length: self.baseline_length.clone(),
            linger: scenario.linger,
            timeout: scenario.timeout,
            default_timeout: self.timeout,
            longest_drain: LONGEST_DRAIN,
        }
    }
}
