//! One run of a job or a service, from its start to its end: what struck it, its deadline and its
//! grace.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Cause, Exit, Role};
use tokio::sync::Notify;

use crate::elapsed::SETTLED;
use crate::runtime::{RunHandle, Runtime};

pub(crate) struct Running<R: Runtime> {
    runtime: Rc<R>,
    pub run: Rc<R::Run>,
    pub process: String,
    pub role: Role,
    pub started: Duration,
    /// The number of the trial's events that came before it.
    pub earlier_events: usize,
    /// What has struck it. It ends by itself unless something does.
    pub cause: Cell<Cause>,
    pub grace_begins: Notify,
    /// `crash-one` has killed its first process, and spared the rest.
    pub orphaned: Cell<bool>,
    /// How many faults hold it now, and since when.
    held: Cell<Option<(u32, Duration)>>,
    /// The time for which faults held it before.
    excused: Cell<Duration>,
}

impl<R: Runtime> Running<R> {
    pub fn new(runtime: &Rc<R>, run: Rc<R::Run>, process: &str, role: Role, at: usize) -> Self {
        Running {
            runtime: runtime.clone(),
            run,
            process: process.to_owned(),
            role,
            started: runtime.now(),
            earlier_events: at,
            cause: Cell::new(Cause::Itself),
            grace_begins: Notify::new(),
            orphaned: Cell::new(false),
            held: Cell::default(),
            excused: Cell::default(),
        }
    }

    pub fn has_exited(&self) -> bool {
        self.run.exit().is_some()
    }

    pub fn is_struck(&self) -> bool {
        self.cause.get() != Cause::Itself
    }

    pub fn programs(&self) -> Vec<String> {
        let processes = self.run.processes().into_iter();
        let mut names: Vec<String> = processes.map(|(_, name)| name).collect();
        names.sort();
        names.dedup();
        names
    }

    pub async fn rest(&self, length: Duration) {
        let runs = std::slice::from_ref(&self.run);
        self.runtime.rest(runs, length).await;
    }

    /// The time since it started, without that for which faults have held it.
    pub fn own_time(&self) -> Duration {
        let held_since = self.held.get().map(|(_, since)| since);
        let counted_to = held_since.unwrap_or(self.runtime.now());
        counted_to.saturating_sub(self.started + self.excused.get())
    }

    /// Keeps the time that `fault` takes from counting against the deadline.
    pub async fn holding<T>(&self, fault: impl Future<Output = T>) -> T {
        let (holds, since) = self.held.get().unwrap_or((0, self.runtime.now()));
        self.held.set(Some((holds + 1, since)));
        let result = fault.await;
        match self.held.take() {
            Some((holds @ 2.., since)) => self.held.set(Some((holds - 1, since))),
            _ => self.excused.update(|all| all + self.runtime.now() - since),
        }
        result
    }

    /// Waits for the run to end. Returns how, and what had to be killed after its grace although
    /// its first process had ended.
    pub async fn end(
        &self,
        overrun: impl Future<Output = Cause>,
        grace: Duration,
    ) -> (Exit, Vec<String>) {
        let mut left_behind = Vec::new();
        let ended = async {
            self.run.exited().await;
            if self.is_struck() && !self.orphaned.get() {
                self.run.group_gone().await;
            }
        };
        tokio::select! {
            biased;
            () = ended => {}
            () = self.outlast(grace) => {
                if self.has_exited() {
                    left_behind = self.programs();
                }
                self.run.kill_group();
                self.run.group_gone().await;
            }
            cause = overrun => {
                self.cause.set(cause);
                self.run.kill_all();
                self.run.gone().await;
            }
        }
        (self.run.exited().await, left_behind)
    }

    async fn outlast(&self, grace: Duration) {
        self.grace_begins.notified().await;
        self.runtime.sleep(grace).await;
        // What is left now would be a leak, so it must not be merely waiting for a core.
        if self.has_exited() {
            self.rest(SETTLED).await;
        }
    }

    pub async fn outrun(&self, deadline: Duration) {
        const SHORTEST_WAIT: Duration = Duration::from_millis(20);
        let lateness = self.runtime.lateness();
        loop {
            let allowed = deadline.saturating_add(self.runtime.lateness() - lateness);
            let left = allowed.saturating_sub(self.own_time());
            // A cancelled run is bounded by its grace instead.
            if left.is_zero() && !self.is_struck() {
                return;
            }
            self.runtime.sleep(left.max(SHORTEST_WAIT)).await;
        }
    }
}
