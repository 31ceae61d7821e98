//! One trial.
//!
//! ```text
//!   driver     runs whatever can run, then moves the clock
//!     ├─ a Machine for each run of a job or service (the program's tasks)
//!     └─ the harness's own tasks, which need no runtime:
//!          director (starts, recovers, observes), links (HTTP), calls (points, effects, transactions)
//! ```

mod calls;
mod director;
mod driver;
mod links;
mod runs;
mod stage;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use atmostonce_links::{Injector, LocalFuture, redactor};
use atmostonce_model::{Event, FaultKind, Plan, Printed, Trace};
use tokio::sync::{Notify, mpsc};

use self::runs::Run;
use crate::clock::Clock;
use crate::host::{Reply, Request};
use crate::network::Network;
use crate::scenario::Scenario;

pub(crate) struct Finished {
    pub trace: Trace,
    /// In virtual time.
    pub elapsed: Duration,
}

struct Trial {
    scenario: Rc<Scenario>,
    plan: Plan,
    state: Box<dyn Any>,
    clock: Rc<Clock>,
    injector: Rc<Injector>,
    random: RefCell<fastrand::Rng>,
    link_names: Arc<[String]>,
    requests: mpsc::UnboundedSender<(usize, Request, Reply)>,
    /// Every run so far. A run's index is its id.
    runs: RefCell<Vec<Rc<Run>>>,
    /// For each process, where it listens just now.
    addresses: RefCell<Vec<Option<SocketAddr>>>,
    /// The harness's tasks that the driver has yet to take.
    spawned: RefCell<Vec<LocalFuture<'static>>>,
    output: RefCell<Vec<Printed>>,
    /// The sum of how late the hosts' timers may have fired.
    slack: Cell<Duration>,
    /// Nothing was on the network when the clock last moved.
    was_quiet: Cell<bool>,
    changed: Notify,
    /// Last, since whatever holds a socket must be dropped before it.
    network: RefCell<Network>,
}

pub(crate) fn run(scenario: &Rc<Scenario>, plan: &Plan, seed: u64) -> Finished {
    let began = Instant::now();
    let state = match (scenario.setup)() {
        Ok(state) => state,
        Err(error) => {
            let trace = Trace {
                events: vec![Event::Error(error)],
                ..Trace::default()
            };
            return Finished {
                trace,
                elapsed: Duration::ZERO,
            };
        }
    };
    let (requests, inbox) = mpsc::unbounded_channel();
    let trial = Trial::new(scenario, plan, seed, state, requests);
    trial.spawn(calls::serve(trial.clone(), inbox));
    driver::drive(&trial, director::direct(trial.clone()));
    let (events, output, elapsed) = (
        trial.injector.take_events(),
        trial.output.take(),
        trial.clock.now(),
    );
    drop(trial);
    Finished {
        trace: Trace {
            events,
            output,
            took: began.elapsed(),
        },
        elapsed,
    }
}

impl Trial {
    fn new(
        scenario: &Rc<Scenario>,
        plan: &Plan,
        seed: u64,
        state: Box<dyn Any>,
        requests: mpsc::UnboundedSender<(usize, Request, Reply)>,
    ) -> Rc<Trial> {
        let (clock, processes) = (Rc::new(Clock::default()), scenario.processes.len());
        let mut random = fastrand::Rng::with_seed(seed);
        // The links have a node, and so has each process. A fault may start a run beside those, and
        // a pause two.
        let beside = plan.depth()
            + plan
                .faults()
                .filter(|fault| fault.kind == FaultKind::Pause)
                .count();
        let network = Network::new(
            1 + processes + beside,
            scenario.latency_ms.clone(),
            random.u64(..),
        );
        Rc::new_cyclic(|trial: &Weak<Trial>| {
            let stage = Rc::new(stage::Scene::new(
                trial.clone(),
                clock.clone(),
                scenario.stall,
            ));
            Trial {
                scenario: scenario.clone(),
                plan: plan.clone(),
                state,
                clock,
                injector: Injector::new(plan, stage, processes > 1, redactor().clone()),
                random: RefCell::new(random),
                link_names: scenario
                    .links
                    .iter()
                    .map(|link| link.name.clone())
                    .collect(),
                requests,
                runs: RefCell::default(),
                addresses: RefCell::new(vec![None; processes]),
                spawned: RefCell::default(),
                output: RefCell::default(),
                slack: Cell::default(),
                was_quiet: Cell::new(false),
                changed: Notify::new(),
                network: RefCell::new(network),
            }
        })
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.spawned.borrow_mut().push(Box::pin(task));
    }

    /// Ends once `condition` holds. It is asked again whenever a run has started, done something or
    /// ended.
    async fn until(&self, condition: impl Fn() -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition() {
                return;
            }
            changed.await;
        }
    }

    /// Ends the trial with an error if `result` is one.
    fn or_break<T>(&self, result: Result<T, String>) -> Option<T> {
        result
            .map_err(|error| self.injector.record(Event::Error(error)))
            .ok()
    }

    fn print(&self, source: &str, line: &str) {
        const MOST_BYTES: usize = 16 * 1024;
        let mut output = self.output.borrow_mut();
        let at = output
            .iter()
            .position(|printed| printed.source == source)
            .unwrap_or_else(|| {
                output.push(Printed {
                    source: source.to_owned(),
                    text: String::new(),
                });
                output.len() - 1
            });
        let text = &mut output[at].text;
        text.push_str(&self.injector.redactor().text(line));
        text.push('\n');
        if text.len() > MOST_BYTES {
            let (head, tail) = (MOST_BYTES / 4, text.len() - MOST_BYTES / 2);
            text.replace_range(
                text.floor_char_boundary(head)..text.ceil_char_boundary(tail),
                "\n...\n",
            );
        }
    }
}
