//! One simulated trial. `atmostonce-trial` says what happens when, and [`Tasks`] does it.
//!
//! ```text
//!   driver     runs whatever can run, then moves the clock
//!     ├─ a Machine for each run of a job or service (the program's tasks)
//!     └─ the harness's own tasks, which need no runtime:
//!          the trial's life, links (connections), calls (points, effects, transactions)
//! ```

mod calls;
mod cluster;
mod driver;
mod links;
mod task_run;
mod tasks;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use atmostonce_links::redactor;
use atmostonce_model::{Event, FaultKind, Plan, Trace};
use atmostonce_trial::{
    Elapsed, Heartbeats, JobSpec, Life, Observers, Runtime, ServiceSpec, TrialSpec,
};
use tokio::sync::mpsc;

use self::cluster::Cluster;
use self::tasks::Tasks;
use crate::network::Network;
use crate::record::first_difference;
use crate::scenario::Scenario;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(6 * 60 * 60);
/// How long the tasks of a cancelled run may go on.
const GRACE: Duration = Duration::from_secs(5);
/// Waiting costs nothing here, so a write that hangs gets a whole stall if that is longer.
const LONGEST_DRAIN: Duration = Duration::from_secs(10);

/// Runs the trials of one scenario.
pub(crate) struct Trials {
    pub scenario: Rc<Scenario>,
    pub learnt: Learnt,
}

/// What a baseline has shown, and later trials go by.
#[derive(Clone, Default)]
pub(crate) struct Learnt {
    heartbeats: Arc<Heartbeats>,
    baseline_length: Arc<OnceLock<Elapsed>>,
}

/// A trace, and the first difference if a second run of its plan had one.
pub(crate) type Checked = (Trace, Option<String>);

impl Trials {
    pub fn new(scenario: Rc<Scenario>) -> Trials {
        let learnt = Learnt::default();
        Trials { scenario, learnt }
    }

    pub fn checked(&self, plan: &Plan, seed: u64, is_run_twice: bool) -> Checked {
        let trace = self.run(plan, seed);
        let again = is_run_twice.then(|| self.run(plan, seed));
        let leak = again.and_then(|again| first_difference(plan, &trace.events, &again.events));
        (trace, leak)
    }

    /// A baseline that finds a heartbeat takes longer than any other, and is run again.
    pub fn run(&self, plan: &Plan, seed: u64) -> Trace {
        let known = self.learnt.heartbeats.count();
        let once = || self.once(plan, seed, plan.depth() == 0).0;
        let trace = once();
        if self.learnt.heartbeats.count() > known {
            once()
        } else {
            trace
        }
    }

    /// Also gives the virtual time that it took.
    pub fn once(&self, plan: &Plan, seed: u64, is_baseline: bool) -> (Trace, Duration) {
        let began = Instant::now();
        let scenario = &self.scenario;
        let mut trace = Trace::default();
        let state = match (scenario.setup)() {
            Ok(state) => state,
            Err(error) => {
                trace.events.push(Event::Error(error));
                return (trace, Duration::ZERO);
            }
        };
        // The links have a node, and so has each process. A fault may start a run beside those, and
        // a pause two.
        let pauses = plan.faults().filter(|fault| fault.kind == FaultKind::Pause);
        let nodes = 1 + scenario.processes.len() + plan.depth() + pauses.count();
        let mut random = fastrand::Rng::with_seed(seed);
        let network = Network::new(nodes, scenario.latency_ms.clone(), random.u64(..));
        let (requests, inbox) = mpsc::unbounded_channel();
        let link_names = scenario.links.iter().map(|link| link.name.clone());
        let spec = self.spec(is_baseline);
        let life = Life::new(spec, plan, redactor().clone(), |context| Tasks {
            scenario: scenario.clone(),
            plan: plan.clone(),
            state,
            context,
            link_names: link_names.collect(),
            requests,
            runs: RefCell::default(),
            output: RefCell::default(),
            cluster: Rc::new(Cluster::new(random, network)),
        });
        let tasks = life.runtime();
        tasks.spawn(calls::serve(tasks.clone(), inbox));
        links::open(tasks);
        driver::drive(tasks, life.run());
        trace.events = life.take_events();
        trace.output = tasks.output.take();
        trace.took = began.elapsed();
        (trace, tasks.now())
    }

    fn spec(&self, is_baseline: bool) -> TrialSpec {
        let scenario = &self.scenario;
        let jobs = scenario.jobs().map(|(name, job)| JobSpec {
            name: name.to_owned(),
            recovers: job.recover.is_some(),
            attempts: job.attempts,
            after: job.after.clone(),
            deadline: job.deadline,
            grace: GRACE,
            pause: job.pause,
        });
        let services = scenario.processes.iter().filter(|each| each.job.is_none());
        let services = services.map(|service| ServiceSpec {
            name: service.name.clone(),
            grace: GRACE,
            sign_of_life: "it to start again",
        });
        TrialSpec {
            jobs: jobs.collect(),
            services: services.collect(),
            observers: Observers {
                claims: scenario.claims.is_some(),
                effects: scenario.effects.is_some(),
                seeded_effects: true,
                show_work: true,
                ..Observers::default()
            },
            rules: scenario.rules.clone(),
            is_baseline,
            heartbeats: self.learnt.heartbeats.clone(),
            skips: true,
            stall: scenario.stall,
            longest_stall: scenario.stall,
            baseline_length: self.learnt.baseline_length.clone(),
            linger: scenario.linger,
            timeout: scenario.timeout,
            default_timeout: DEFAULT_TIMEOUT,
            longest_drain: scenario.stall.max(LONGEST_DRAIN),
        }
    }
}
