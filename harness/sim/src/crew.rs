//! The threads that run a search's trials. Traces come back in the order of their plans, so the
//! result does not depend on how many there are.

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::rc::Rc;
use std::thread::{self, Scope};

use atmostonce_model::Plan;
use flume::{Receiver, Sender};

use crate::scenario::Scenario;
use crate::trial::{Checked, Learnt, Trials};

/// Plans are handed over so many at a time, since waking a thread costs a part of a trial.
const BATCH: usize = 16;
/// For each thread, the batches that may be run ahead of the one that is being judged.
const AHEAD: usize = 4;

/// With no threads, the caller runs the trials itself.
#[derive(Default)]
pub(crate) struct Crew {
    threads: usize,
    orders: Option<Sender<Batch>>,
}

struct Batch {
    /// Each with whether to run it twice.
    plans: Vec<(Plan, bool)>,
    seed: u64,
    learnt: Learnt,
    done: Sender<thread::Result<Vec<Checked>>>,
}

impl Crew {
    /// The threads end when the crew is dropped.
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        threads: usize,
        describe: &'scope (dyn Fn() -> Scenario + Sync),
    ) -> Crew {
        let (orders, queue) = flume::unbounded();
        for queue in std::iter::repeat_n(queue, threads) {
            // Named as the test is, so that a panic's message says whose it was.
            let name = thread::current().name().unwrap_or_default().to_owned();
            let thread = thread::Builder::new().name(name);
            let started = thread.spawn_scoped(scope, move || work(&queue, describe));
            started.expect("a thread can be started");
        }
        let orders = Some(orders);
        Crew { threads, orders }
    }

    pub fn run<'a>(
        &'a self,
        here: &'a Trials,
        seed: u64,
        mut plans: impl ExactSizeIterator<Item = (Plan, bool)> + 'a,
    ) -> Box<dyn Iterator<Item = Checked> + 'a> {
        let Some(orders) = self.orders.as_ref().filter(|_| plans.len() > 1) else {
            return Box::new(plans.map(move |(plan, twice)| here.checked(&plan, seed, twice)));
        };
        let size = (plans.len() / (self.threads * AHEAD)).clamp(1, BATCH);
        let mut awaited = VecDeque::new();
        let next_batch = move || {
            while plans.len() > 0 && awaited.len() < self.threads * AHEAD {
                let (done, result) = flume::bounded(1);
                let batch = Batch {
                    plans: plans.by_ref().take(size).collect(),
                    seed,
                    learnt: here.learnt.clone(),
                    done,
                };
                orders.send(batch).expect("the threads outlive the crew");
                awaited.push_back(result);
            }
            let result = awaited.pop_front()?.recv();
            let result = result.expect("a thread answers each batch");
            Some(result.unwrap_or_else(|panic| resume_unwind(panic)))
        };
        Box::new(std::iter::from_fn(next_batch).flatten())
    }
}

fn work(queue: &Receiver<Batch>, describe: &dyn Fn() -> Scenario) {
    let mut scenario = None;
    // A search that has failed fast no longer waits for what it had ordered.
    for batch in queue.iter().filter(|batch| !batch.done.is_disconnected()) {
        let run = || {
            let scenario = scenario.get_or_insert_with(|| Rc::new(describe()));
            let trials = Trials {
                scenario: scenario.clone(),
                learnt: batch.learnt,
            };
            let run = |(plan, twice): &(Plan, bool)| trials.checked(plan, batch.seed, *twice);
            batch.plans.iter().map(run).collect()
        };
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
        let _ = batch.done.send(result);
    }
}
