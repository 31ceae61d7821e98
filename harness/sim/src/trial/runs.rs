//! The life of one run of a job or a service.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_links::{Caller, Peer};
use atmostonce_model::{self as model, Cause, Event, Role};
use tokio::task::{AbortHandle, JoinHandle};

use super::Trial;
use crate::host::Line;
use crate::machine::Machine;
use crate::network::{FIRST_PORT, Node};
use crate::outside::panic_message;
use crate::scenario::Program;
use crate::{Exit, Listener};

/// How long the tasks of a cancelled run may go on.
const GRACE: Duration = Duration::from_secs(5);
const KILLED: model::Exit = model::Exit::Signal(9);
const TERMINATED: model::Exit = model::Exit::Signal(15);
const PANICKED: model::Exit = model::Exit::Code(101);

pub(super) struct Run {
    pub id: usize,
    pub process: usize,
    pub role: Role,
    pub node: Node,
    /// `None` once the run has ended.
    pub machine: RefCell<Option<Machine>>,
    pub paused: Cell<bool>,
    /// How many faults are holding it now.
    holds: Cell<u32>,
    /// The time for which faults have held it. That does not count against its deadline.
    excused: Cell<Duration>,
    root: AbortHandle,
}

impl Run {
    pub fn is_alive(&self) -> bool {
        self.machine.borrow().is_some()
    }

    pub fn has_tasks(&self) -> bool {
        self.machine
            .borrow()
            .as_ref()
            .is_some_and(Machine::has_tasks)
    }
}

pub(super) struct Started(pub Rc<Run>, JoinHandle<Exit>);

impl Trial {
    pub(super) fn name_of(&self, run: &Run) -> &str {
        &self.scenario.processes[run.process].name
    }

    pub(super) fn caller(&self, run: &Run) -> Caller {
        Caller {
            process: Some(self.name_of(run).to_owned()),
            copy: run.role == Role::Copy,
            peer: Peer::Pid(run.id as u32),
        }
    }

    /// Runs `work` on a node, from a task of the harness.
    fn on<T>(&self, node: Node, work: impl FnOnce() -> T) -> T {
        self.network.borrow().enter(node);
        let done = work();
        self.network.borrow().enter(Node::LINKS);
        done
    }

    /// Starts a run. `None` means that the trial is broken.
    pub(super) fn start(&self, process: usize, role: Role, program: &Program) -> Option<Started> {
        let (id, earlier, node) = {
            let runs = self.runs.borrow();
            let is_free = |node: &Node| runs.iter().all(|run| run.node != *node || !run.is_alive());
            // A dead run's last packets may still be on their way, so no other process ever gets
            // its node.
            let spare = (self.scenario.processes.len() + 1..)
                .map(Node)
                .find(|node| runs.iter().all(|run| run.node != *node));
            let node = Some(Node(process + 1)).filter(is_free).or(spare)?;
            (
                runs.len(),
                runs.iter().filter(|run| run.process == process).count() as u32,
                node,
            )
        };
        let failed = |error| {
            format!(
                "`{}` could not be started: {error}",
                self.scenario.processes[process].name
            )
        };
        let mut listener = None;
        if role == Role::Service {
            // The last run's connections may linger on its port.
            let address = node.address(FIRST_PORT + earlier as u16);
            listener =
                Some(self.or_break(self.on(node, || Listener::bind(address)).map_err(failed))?);
            self.addresses.borrow_mut()[process] = Some(address);
        }
        let machine = self.or_break(
            Machine::new(self.clock.now(), self.random.borrow_mut().u64(..)).map_err(failed),
        )?;
        let (dial, links, requests) = (
            self.clock.dial.clone(),
            self.link_names.clone(),
            self.requests.clone(),
        );
        let root = machine.spawn(program(
            Line {
                run: id,
                earlier,
                dial,
                links,
                requests,
            },
            &*self.state,
            listener,
        ));
        let (machine, (paused, holds, excused)) = (RefCell::new(Some(machine)), Default::default());
        let run = Rc::new(Run {
            id,
            process,
            role,
            node,
            machine,
            paused,
            holds,
            excused,
            root: root.abort_handle(),
        });
        self.runs.borrow_mut().push(run.clone());
        self.injector.record(Event::Started {
            process: self.name_of(&run).to_owned(),
            role,
        });
        self.changed.notify_waiters();
        Some(Started(run, root))
    }

    /// Waits for a run to end, and says whether it calls for recovery.
    pub(super) async fn see_out(&self, Started(run, root): Started) -> bool {
        let deadline = self.scenario.processes[run.process]
            .job
            .as_ref()
            .and_then(|job| job.deadline);
        let ended = tokio::select! {
            biased;
            ended = root => ended,
            deadline = self.outrun(&run, deadline) => {
                self.end(&run, KILLED, Cause::Deadline(deadline));
                return false;
            }
        };
        match ended.map_err(|error| error.try_into_panic()) {
            Ok(Exit { code, message }) => {
                message.inspect(|message| self.print(self.name_of(&run), message));
                self.end(&run, model::Exit::Code(code), Cause::Itself);
                code != 0
            }
            Err(Ok(panic)) => {
                let message = self.injector.redactor().text(panic_message(&*panic));
                self.injector.record(Event::Rejected(format!(
                    "`{}` panicked: {message}",
                    self.name_of(&run)
                )));
                self.end(&run, PANICKED, Cause::Itself);
                true
            }
            Err(Err(_dropped)) => {
                self.clock
                    .within(GRACE, self.until(|| !run.has_tasks()))
                    .await;
                self.end(&run, TERMINATED, Cause::Cancelled);
                true
            }
        }
    }

    /// Ends once the deadline has passed for certain. Time that a late timer may have cost is not
    /// the program's, nor is time for which it was held.
    async fn outrun(&self, run: &Run, deadline: Option<Duration>) -> Duration {
        let Some(deadline) = deadline else {
            return pending().await;
        };
        let (started, slack_before) = (self.clock.now(), self.slack.get());
        // Each extension for late timers is a fraction of the one before.
        loop {
            self.until(|| run.holds.get() == 0).await;
            let allowed =
                deadline.saturating_add(self.slack.get() - slack_before + run.excused.get());
            let left = allowed.saturating_sub(self.clock.now() - started);
            if left.is_zero() {
                return deadline;
            }
            self.clock.sleep(left).await;
        }
    }

    /// Keeps the time that `fault` takes from counting against the run's deadline.
    pub(super) async fn holding(&self, run: &Run, fault: impl Future<Output = ()>) {
        let since = self.clock.now();
        run.holds.set(run.holds.get() + 1);
        fault.await;
        run.holds.set(run.holds.get() - 1);
        run.excused
            .set(run.excused.get() + (self.clock.now() - since));
        self.changed.notify_waiters();
    }

    pub(super) fn crash(&self, run: &Run) {
        self.end(run, KILLED, Cause::Crashed);
    }

    /// Drops the run's own future. The tasks that it spawned go on.
    pub(super) fn cancel(&self, run: &Run) {
        self.stop_listening(run);
        run.root.abort();
    }

    fn end(&self, run: &Run, exit: model::Exit, cause: Cause) {
        if self.halt(run) {
            self.injector.record(Event::Ended {
                process: self.name_of(run).to_owned(),
                role: run.role,
                exit,
                cause,
            });
            self.changed.notify_waiters();
        }
    }

    /// Drops every task of the run. Returns whether it was alive.
    pub(super) fn halt(&self, run: &Run) -> bool {
        self.stop_listening(run);
        run.machine
            .take()
            .map(|machine| self.on(run.node, || machine.halt()))
            .is_some()
    }

    fn stop_listening(&self, run: &Run) {
        if run.is_alive() {
            self.addresses.borrow_mut()[run.process] = None;
        }
    }
}
