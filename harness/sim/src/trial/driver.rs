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
use atmostonce_model::Role;
use atmostonce_trial::RunHandle;
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::cluster::Cluster;
use super::task_run::TaskRun;
use super::tasks::Tasks;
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
    trial: &'a Tasks,
    cluster: &'a Cluster,
    tasks: FuturesUnordered<LocalFuture<'static>>,
    woken: Arc<Flag>,
    /// The runs that are neither over nor paused.
    running: Vec<Rc<TaskRun>>,
    /// Something may have been sent since the network was last asked.
    unsent: bool,
    last_activity: Duration,
    polls: u64,
}

/// Returns when `life` has.
pub(super) fn drive(trial: &Tasks, life: impl Future<Output = ()> + 'static) {
    let over = Rc::new(Cell::new(false));
    let ends = over.clone();
    trial.cluster.spawn(async move {
        life.await;
        ends.set(true);
    });
    let mut driver = Driver {
        trial,
        cluster: &trial.cluster,
        tasks: FuturesUnordered::new(),
        woken: Arc::new(Flag(AtomicBool::new(true))),
        running: vec![],
        unsent: false,
        last_activity: Duration::ZERO,
        polls: 0,
    };
    while driver.polls <= MOST_POLLS {
        let settled = (0..ROUNDS_AT_ONE_INSTANT).any(|_| !driver.round() || over.get());
        if over.get() {
            return;
        }
        driver.advance(settled);
    }
    trial.fail(format!(
        "the trial polled tasks {MOST_POLLS} times and has not ended; look for a loop that never \
         waits, or set a `timeout`"
    ));
}

impl Driver<'_> {
    /// Gives everything that can run one turn. Returns whether anything did.
    fn round(&mut self) -> bool {
        if std::mem::take(&mut self.unsent) {
            let now = self.cluster.clock.now();
            self.cluster.network.borrow_mut().carry(now);
        }
        self.run_machines(|machine| machine.is_woken() && !machine.is_spinning());
        self.run_harness();
        self.unsent
    }

    fn run_harness(&mut self) {
        if !self.woken.0.swap(false, Relaxed) {
            return;
        }
        self.cluster.enter(Node::LINKS);
        let waker = Waker::from(self.woken.clone());
        loop {
            self.tasks.extend(self.cluster.spawned.take());
            let polled = self.tasks.poll_next_unpin(&mut Context::from_waker(&waker));
            if polled != Poll::Ready(Some(())) && self.cluster.spawned.borrow().is_empty() {
                break;
            }
        }
        let can_run = |run: &Rc<TaskRun>| !run.is_gone() && !run.paused.get();
        self.running.clone_from(&self.trial.runs.borrow());
        self.running.retain(can_run);
        self.unsent = true;
    }

    /// Runs the chosen machines in a seeded order. Returns the ids of those in which a task ran.
    fn run_machines(&mut self, chosen: impl Fn(&Machine) -> bool) -> Vec<usize> {
        let cluster = self.cluster;
        let now = cluster.clock.now();
        let mut active = Vec::new();
        if self.running.iter().filter(|run| run.has(&chosen)).count() > 1 {
            cluster.random.borrow_mut().shuffle(&mut self.running);
        }
        for run in &self.running {
            let mut machine = run.machine.borrow_mut();
            let Some(machine) = machine.as_mut().filter(|machine| chosen(machine)) else {
                continue;
            };
            cluster.enter(run.node);
            let polls = u64::from(machine.run(now));
            self.polls += polls;
            run.polls.update(|all| all + polls);
            active.extend((polls > 0).then_some(run.id));
        }
        if !active.is_empty() {
            self.unsent = true;
            if std::mem::replace(&mut self.last_activity, now) < now {
                cluster.busy_instants.update(|count| count + 1);
            }
            cluster.changes.announce();
        }
        active
    }

    fn advance(&mut self, settled: bool) {
        let cluster = self.cluster;
        let before = cluster.clock.now();
        let arrival = cluster.network.borrow().next_arrival();
        cluster.was_quiet.set(arrival.is_none() && settled);
        let due = arrival.into_iter().chain(cluster.clock.next_timer());
        let mut limit = due.min().unwrap_or_default();
        let is_busy = |machine: &Machine| {
            machine.is_woken() || (machine.has_threads() && before == self.last_activity)
        };
        if !settled || self.running.iter().any(|run| run.has(is_busy)) {
            limit = before;
        } else if self.running.len() > 1 {
            let stride = (before - self.last_activity) / STRIDES_IN_IDLE_TIME;
            limit = limit.min(before + Duration::from_millis(stride.as_millis() as u64));
        }
        let rank = |run: &Rc<TaskRun>| (run.role == Role::Service, run.id);
        let leader = self.running.iter().map(rank).min().map(|(_, id)| id);
        let now = self.wait(leader, limit.max(before + TICK));

        cluster.clock.set(now);
        if arrival.is_some_and(|arrival| arrival <= now) {
            cluster.network.borrow_mut().carry(now);
            self.unsent = true;
        }
        let active = self.run_machines(|_| true);
        if active.into_iter().any(|id| Some(id) != leader) {
            cluster.slack.update(|slack| slack + (now - before - TICK));
        }
    }

    /// Lets the leader's clock run towards `limit`, and returns the time reached.
    ///
    /// tokio holds a clock still while blocking tasks run, but only a clock that it runs itself. So
    /// every machine that may have started one takes the next tick that way.
    fn wait(&mut self, leader: Option<usize>, limit: Duration) -> Duration {
        let before = self.cluster.clock.now();
        let mut reached = limit;
        for run in &self.running {
            let mut machine = run.machine.borrow_mut();
            let Some(machine) = machine.as_mut() else {
                continue;
            };
            self.cluster.enter(run.node);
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
        self.trial.context.injector.watch(false);
        for run in self.trial.runs.take() {
            run.kill_all();
        }
        self.cluster.enter(Node::LINKS);
        self.tasks.clear();
        drop(self.cluster.spawned.take());
    }
}
