//! What a trial needs to know of its scenario. How to run each program is the runtime's business.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use atmostonce_model::Rules;

use crate::activity::Heartbeats;
use crate::elapsed::Elapsed;

/// The default length of a pause, and of an outage where waiting costs real time.
pub const SHORT_STALL: Duration = Duration::from_secs(3);
/// The real time that a stall waits for its caller's timeout. Stripe's is 80 s.
pub const LONGEST_REAL_STALL: Duration = Duration::from_secs(90);

pub struct TrialSpec {
    pub jobs: Vec<JobSpec>,
    pub services: Vec<ServiceSpec>,
    pub observers: Observers,
    pub rules: Rules,
    /// Nothing is recovered or restarted in a baseline, and only it can show a heartbeat.
    pub is_baseline: bool,
    pub heartbeats: Arc<Heartbeats>,
    /// Whether idle time costs nothing.
    pub skips: bool,
    pub stall: Duration,
    /// On the real clock, a stall goes on for up to this long while its caller has a timer.
    pub longest_stall: Duration,
    /// What the first baseline's jobs took, on the trial's clock.
    pub baseline_length: Arc<OnceLock<Elapsed>>,
    pub linger: Option<Duration>,
    /// The user's own, which is a check.
    pub timeout: Option<Duration>,
    pub default_timeout: Duration,
    /// How long a write that hangs is waited for.
    pub longest_drain: Duration,
}

#[derive(Clone)]
pub struct JobSpec {
    pub name: String,
    pub recovers: bool,
    pub attempts: u32,
    pub after: Option<String>,
    pub deadline: Option<Duration>,
    pub grace: Duration,
    pub pause: Option<Duration>,
}

pub struct ServiceSpec {
    pub name: String,
    pub grace: Duration,
    /// Completes "waiting for ...", in an error.
    pub sign_of_life: &'static str,
}

/// What there is to read.
#[derive(Default)]
pub struct Observers {
    pub claims: bool,
    pub effects: bool,
    /// Effects are inferred from what the databases hold.
    pub contents: bool,
    /// Claims and effects are also read before the jobs start.
    pub seeded_claims: bool,
    pub seeded_effects: bool,
    /// The links cannot tell one write from the next, so a trial has not settled while the reading
    /// of effects still changes.
    pub show_work: bool,
}

impl Observers {
    pub(crate) fn find_effects(&self) -> bool {
        self.effects || self.contents
    }
}

impl TrialSpec {
    pub(crate) fn job(&self, name: &str) -> Option<&JobSpec> {
        self.jobs.iter().find(|job| job.name == name)
    }
}
