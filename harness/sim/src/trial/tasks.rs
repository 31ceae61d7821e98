//! The simulation as a [`Runtime`]: machines in place of processes, on a virtual clock.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use atmostonce_model::{self as model, Event, Plan, Printed, Role};
use atmostonce_trial::{Broken, Changes, Context, Elapsed, RunHandle, Runtime, StoredClaims};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinHandle;

use super::cluster::Cluster;
use super::task_run::TaskRun;
use crate::clock::TICK;
use crate::line::{Line, Reply, Request};
use crate::machine::Machine;
use crate::network::{FIRST_PORT, Node};
use crate::outside::panic_message;
use crate::scenario::Scenario;
use crate::{Exit, Listener, Record};

/// Other hosts may never stop talking, so the wait for silence ends after this many hops of the
/// longest latency.
const QUIET_HOPS: u32 = 20;
const TERMINATED: model::Exit = model::Exit::Signal(15);
const PANICKED: model::Exit = model::Exit::Code(101);

pub(super) struct Tasks {
    pub scenario: Rc<Scenario>,
    pub plan: Plan,
    pub state: Box<dyn Any>,
    pub context: Context,
    pub link_names: Arc<[String]>,
    pub requests: UnboundedSender<(usize, Request, Reply)>,
    pub runs: RefCell<Vec<Rc<TaskRun>>>,
    pub output: RefCell<Vec<Printed>>,
    /// Last, since the state may hold a socket.
    pub cluster: Rc<Cluster>,
}

impl Tasks {
    /// Ends the trial, which cannot be judged.
    pub fn fail(&self, why: String) {
        self.context.injector.record(Event::Error(why));
    }

    pub fn print(&self, source: &str, line: &str) {
        const MOST_BYTES: usize = 16 * 1024;
        let mut output = self.output.borrow_mut();
        let known = output.iter().position(|printed| printed.source == source);
        let at = known.unwrap_or_else(|| {
            output.push(Printed {
                source: source.to_owned(),
                text: String::new(),
            });
            output.len() - 1
        });
        let text = &mut output[at].text;
        text.push_str(&self.context.injector.redactor().text(line));
        text.push('\n');
        if text.len() > MOST_BYTES {
            let head = text.floor_char_boundary(MOST_BYTES / 4);
            let tail = text.ceil_char_boundary(text.len() - MOST_BYTES / 2);
            text.replace_range(head..tail, "\n...\n");
        }
    }

    /// A dead run's last packets may still be on their way, so no other process ever gets its node.
    fn free_node(&self, index: usize) -> Node {
        let runs = self.runs.borrow();
        let process = &self.scenario.processes[index].name;
        let is_free = |node: &Node| {
            let mut users = runs.iter().filter(|run| run.node == *node);
            users.all(|run| run.is_gone() && run.process == *process)
        };
        let spares = self.scenario.processes.len() + 1..;
        let mut nodes = [index + 1].into_iter().chain(spares).map(Node);
        nodes.find(is_free).expect("the spares have no end")
    }

    /// Ends a run when its own future does. The tasks of one that was cancelled go on.
    async fn follow(self: Rc<Self>, run: Rc<TaskRun>, root: JoinHandle<Exit>) {
        let injector = &self.context.injector;
        match root.await.map_err(|error| error.try_into_panic()) {
            Ok(Exit { code, message }) => {
                message.inspect(|message| self.print(&run.process, message));
                run.end(model::Exit::Code(code));
            }
            Err(Ok(panic)) => {
                let message = injector.redactor().text(panic_message(&*panic));
                let why = format!("`{}` panicked: {message}", run.process);
                injector.record(Event::Rejected(why));
                run.end(PANICKED);
            }
            Err(Err(_dropped)) => {
                let is_done = || !run.has(Machine::has_tasks);
                self.cluster.changes.until(is_done).await;
                run.end(TERMINATED);
            }
        }
    }
}

impl Runtime for Tasks {
    type Run = TaskRun;

    fn now(&self) -> Duration {
        self.cluster.clock.now()
    }

    async fn sleep(&self, length: Duration) {
        self.cluster.clock.sleep(length).await;
    }

    fn elapsed(&self) -> Elapsed {
        Elapsed {
            time: self.now(),
            turns: self.cluster.busy_instants.get(),
            real: Duration::ZERO,
        }
    }

    fn lateness(&self) -> Duration {
        self.cluster.slack.get()
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.cluster.spawn(task);
    }

    async fn start(self: &Rc<Self>, name: &str, role: Role) -> Result<Rc<TaskRun>, Broken> {
        let cluster = &self.cluster;
        let mut processes = self.scenario.processes.iter().enumerate();
        let found = processes.find(|(_, process)| process.name == name);
        let (index, process) = found.ok_or_else(|| format!("there is no `{name}`"))?;
        let recover = process.job.as_ref().and_then(|job| job.recover.as_ref());
        let program = recover.filter(|_| role == Role::Recovery);
        let mut runs = self.runs();
        let id = runs.len();
        runs.retain(|run| run.process == name);
        let node = self.free_node(index);
        // The last run's connections may linger on its port.
        let address = node.address(FIRST_PORT + runs.len() as u16);
        let failed = |error| format!("`{name}` could not be started: {error}");
        let listen = || cluster.on(node, || Listener::bind(address));
        let listener = (role == Role::Service).then(listen).transpose();
        let listener = listener.map_err(failed)?;
        let seed = cluster.random.borrow_mut().u64(..);
        let machine = Machine::new(self.now(), seed).map_err(failed)?;
        let line = Line {
            run: id,
            earlier: runs.len() as u32,
            dial: cluster.clock.dial.clone(),
            links: self.link_names.clone(),
            requests: self.requests.clone(),
        };
        let program = program.unwrap_or(&process.program);
        let root = machine.spawn(program(line, &*self.state, listener));
        let run = Rc::new(TaskRun {
            id,
            process: name.to_owned(),
            role,
            node,
            address,
            root: root.abort_handle(),
            machine: RefCell::new(Some(machine)),
            exit: Cell::new(None),
            ended: Changes::default(),
            paused: Cell::new(false),
            polls: Cell::new(0),
            cluster: cluster.clone(),
        });
        self.runs.borrow_mut().push(run.clone());
        self.spawn(self.clone().follow(run.clone(), root));
        Ok(run)
    }

    /// Drops the run's own future. The tasks that it spawned go on.
    async fn cancel(&self, run: &TaskRun, _grace: Duration) {
        run.root.abort();
        self.sleep(TICK).await;
    }

    async fn act(&self, name: &str) -> Result<(), Broken> {
        let actions = self.scenario.actions.iter();
        let mut named = actions.filter(|(other, _)| other == name);
        named.try_for_each(|(_, action)| action(&*self.state))
    }

    fn runs(&self) -> Vec<Rc<TaskRun>> {
        self.runs.borrow().clone()
    }

    async fn catch_up(&self) {
        let cluster = &self.cluster;
        let hop = Duration::from_millis(*self.scenario.latency_ms.end()).max(TICK);
        let silence = async {
            self.sleep(TICK).await;
            while !cluster.was_quiet.get() {
                let arrival = cluster.network.borrow().next_arrival().unwrap_or_default();
                let left = arrival.saturating_sub(self.now());
                self.sleep(left.max(TICK)).await;
            }
        };
        tokio::select! {
            biased;
            () = silence => {}
            () = self.sleep(hop * QUIET_HOPS) => {}
        }
    }

    async fn read_claims(&self) -> Result<StoredClaims, Broken> {
        let Some(read) = &self.scenario.claims else {
            return Ok(StoredClaims::new());
        };
        let stored = read(&*self.state)?.into_iter();
        let claims = stored.map(|(name, claim)| (name, Ok(claim.to_model())));
        Ok(claims.collect())
    }

    async fn read_effects(&self) -> Result<Vec<String>, Broken> {
        let read = self.scenario.effects.as_ref();
        read.map_or(Ok(Vec::new()), |read| read(&*self.state))
    }

    async fn check(&self) -> Result<(), Broken> {
        let injector = &self.context.injector;
        let record =
            std::cell::LazyCell::new(|| Record::of(&self.plan, &injector.events(), self.now()));
        for verifier in &self.scenario.verifiers {
            if let Err(why) = verifier(&*self.state, &record)? {
                injector.record(Event::Rejected(why));
            }
        }
        Ok(())
    }
}
