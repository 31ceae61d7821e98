//! Runs whatever can run at one instant, then moves the clock as far as is safe.
//!
//! tokio does not tell when a runtime's next timer is due, but it will run its own clock up to it.
//! One machine, the leader, is left to do that. The others are then set to the same time, so a
//! timer of theirs may fire late by one stride. The stride is a fraction of the time since any task
//! last ran, and so of that timer's length.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use atmostonce_links::LocalFuture;
use atmostonce_model::{Event, Role};
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::Trial;
use super::runs::Run;
use crate::clock::TICK;
use crate::machine::Machine;
use crate::network::Node;

const STRIDES_IN_IDLE_TIME: u32 = 32;
/// Hosts that answer each other without end at one instant must not keep the clock from moving.
const ROUNDS_AT_ONE_INSTANT: u32 = 1_000;
const MOST_POLLS: u64 = 5_000_000;

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

struct Driver<'a> {
    trial: &'a Trial,
    tasks: FuturesUnordered<LocalFuture<'static>>,
    woken: Arc<Flag>,
    /// The runs that are neither over nor paused.
    running: Vec<Rc<Run>>,
    /// Something may have been sent since the network was last asked.
    unsent: bool,
    last_activity: Duration,
    polls: u64,
}

/// Returns when `director` has.
pub(super) fn drive(trial: &Trial, director: impl Future<Output = ()> + 'static) {
    let over = Rc::new(Cell::new(false));
    let ends = over.clone();
    trial.spawn(async move {
        director.await;
        ends.set(true);
    });
    let (tasks, woken) = (
        FuturesUnordered::new(),
        Arc::new(Flag(AtomicBool::new(true))),
    );
    let mut driver = Driver {
        trial,
        tasks,
        woken,
        running: vec![],
        unsent: false,
        last_activity: Duration::ZERO,
        polls: 0,
    };
    loop {
        let settled = (0..ROUNDS_AT_ONE_INSTANT).any(|_| !driver.round() || over.get());
        if over.get() {
            return;
        }
        driver.advance(settled);
        if driver.polls > MOST_POLLS {
            trial.injector.record(Event::Error(format!(
                "the trial polled tasks {MOST_POLLS} times and has not ended; look for a loop that never waits, or set \
                 a `timeout`"
            )));
            return;
        }
    }
}

impl Driver<'_> {
    /// Gives everything that can run one turn. Returns whether anything did.
    fn round(&mut self) -> bool {
        if std::mem::take(&mut self.unsent) {
            self.trial
                .network
                .borrow_mut()
                .carry(self.trial.clock.now());
        }
        self.run_machines(|machine| machine.is_woken() && !machine.is_spinning());
        self.run_harness();
        self.unsent
    }

    fn run_harness(&mut self) {
        if !self.woken.0.swap(false, Relaxed) {
            return;
        }
        self.trial.network.borrow().enter(Node::LINKS);
        let waker = Waker::from(self.woken.clone());
        loop {
            self.tasks.extend(self.trial.spawned.take());
            let finished_one = self.tasks.poll_next_unpin(&mut Context::from_waker(&waker))
                == Poll::Ready(Some(()));
            if !finished_one && self.trial.spawned.borrow().is_empty() {
                break;
            }
        }
        self.running.clear();
        self.running.extend(
            self.trial
                .runs
                .borrow()
                .iter()
                .filter(|run| run.is_alive() && !run.paused.get())
                .cloned(),
        );
        self.unsent = true;
    }

    /// Runs the chosen machines in a seeded order. Returns the ids of those in which a task ran.
    fn run_machines(&mut self, chosen: impl Fn(&Machine) -> bool) -> Vec<usize> {
        let (trial, mut active) = (self.trial, Vec::new());
        if self
            .running
            .iter()
            .filter(|run| run.machine.borrow().as_ref().is_some_and(&chosen))
            .count()
            > 1
        {
            trial.random.borrow_mut().shuffle(&mut self.running);
        }
        for run in &self.running {
            let mut machine = run.machine.borrow_mut();
            let Some(machine) = machine.as_mut().filter(|machine| chosen(machine)) else {
                continue;
            };
            trial.network.borrow().enter(run.node);
            let polls = machine.run(trial.clock.now());
            self.polls += u64::from(polls);
            active.extend((polls > 0).then_some(run.id));
        }
        if !active.is_empty() {
            (self.unsent, self.last_activity) = (true, trial.clock.now());
            trial.changed.notify_waiters();
        }
        active
    }

    fn advance(&mut self, settled: bool) {
        let (trial, before) = (self.trial, self.trial.clock.now());
        let arrival = trial.network.borrow().next_arrival();
        trial.was_quiet.set(arrival.is_none() && settled);
        let mut limit = [arrival, trial.clock.next_timer()]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or_default();
        let is_busy = |machine: &Machine| {
            machine.is_woken() || (machine.has_threads() && before == self.last_activity)
        };
        let is_busy = |run: &Rc<Run>| run.machine.borrow().as_ref().is_some_and(is_busy);
        if !settled || self.running.iter().any(is_busy) {
            limit = before;
        } else if self.running.len() > 1 {
            let stride = (before - self.last_activity) / STRIDES_IN_IDLE_TIME;
            limit = limit.min(before + Duration::from_millis(stride.as_millis() as u64));
        }
        let leader = self
            .running
            .iter()
            .min_by_key(|run| (run.role == Role::Service, run.id))
            .map(|run| run.id);
        let now = self.wait(leader, limit.max(before + TICK));

        trial.clock.set(now);
        if arrival.is_some_and(|arrival| arrival <= now) {
            trial.network.borrow_mut().carry(now);
            self.unsent = true;
        }
        if self
            .run_machines(|_| true)
            .into_iter()
            .any(|id| Some(id) != leader)
        {
            trial.slack.set(trial.slack.get() + (now - before - TICK));
        }
    }

    /// Lets the leader's clock run towards `limit`, and returns the time reached.
    ///
    /// tokio holds a clock still while blocking tasks run, but only a clock that it runs itself. So
    /// every machine that may have started one takes the next tick that way.
    fn wait(&mut self, leader: Option<usize>, limit: Duration) -> Duration {
        let (before, mut reached) = (self.trial.clock.now(), limit);
        for run in &self.running {
            let mut machine = run.machine.borrow_mut();
            let Some(machine) = machine.as_mut() else {
                continue;
            };
            self.trial.network.borrow().enter(run.node);
            if before == self.last_activity && machine.has_threads() {
                machine.wait(before + TICK);
                self.unsent = true;
            } else if Some(run.id) == leader && limit > before + TICK {
                reached = machine.wait(limit);
            }
        }
        reached
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        self.trial.injector.watch(false);
        for run in self.trial.runs.take() {
            self.trial.halt(&run);
        }
        self.trial.network.borrow().enter(Node::LINKS);
        self.tasks.clear();
        drop(self.trial.spawned.take());
    }
}
