//! A world on tokio's paused clock, whose programs are functions.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_links::protocols::script::{self, Phase, Request};
use atmostonce_links::{
    Caller, Close, Exchange, Gate, LocalFuture, Operation, Peer, Redactor, Ticket, carry,
};
use atmostonce_model::{Capabilities, Capability, Event, Exit, Role, Rules};
use tokio::io::AsyncWriteExt;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep};

use crate::*;

pub const SECOND: Duration = Duration::from_secs(1);
pub const API: Capabilities = Capabilities::new(&[
    Capability::Loss,
    Capability::Server,
    Capability::Connection,
    Capability::PromptAnswers,
]);

pub fn job(name: &str) -> JobSpec {
    JobSpec {
        name: name.into(),
        recovers: true,
        attempts: 2,
        after: None,
        deadline: None,
        grace: SECOND,
        pause: None,
    }
}

/// One job, `job`, on a clock that does not skip.
pub fn spec() -> TrialSpec {
    TrialSpec {
        jobs: vec![job("job")],
        services: Vec::new(),
        observers: Observers::default(),
        rules: Rules::default(),
        is_baseline: false,
        heartbeats: Default::default(),
        skips: false,
        stall: 100 * SECOND,
        longest_stall: 100 * SECOND,
        baseline_length: Default::default(),
        linger: None,
        timeout: None,
        default_timeout: 10_000 * SECOND,
        longest_drain: SECOND,
    }
}

pub fn with_a_service() -> TrialSpec {
    let relay = ServiceSpec {
        name: "relay".into(),
        grace: SECOND,
        sign_of_life: "nothing",
    };
    TrialSpec {
        services: vec![relay],
        ..spec()
    }
}

/// What a test sets beforehand, and reads afterwards.
#[derive(Default)]
pub struct Outside {
    /// Waits take real time.
    pub is_real: bool,
    /// What each reading of claims finds. The last stays.
    pub claims: RefCell<VecDeque<StoredClaims>>,
    pub effects: Vec<String>,
    pub exact_polls: Cell<Option<ExactPolls>>,
}

impl Outside {
    /// Every run is of `program`, which returns its exit code.
    pub async fn trial(
        self: &Rc<Self>,
        spec: TrialSpec,
        plan: &str,
        program: impl AsyncFn(Process) -> i32 + 'static,
    ) -> Vec<Event> {
        let plan = plan.split_terminator("; ").map(|it| it.parse().unwrap());
        let program = Rc::new(program);
        let life = Life::new(spec, &plan.collect(), Redactor::default(), |context| {
            World {
                context,
                outside: self.clone(),
                began: Instant::now(),
                runs: RefCell::default(),
                program: Box::new(move |process| {
                    let program = program.clone();
                    Box::pin(async move { program(process).await })
                }),
            }
        });
        life.run().await;
        life.runtime().runs().iter().for_each(|run| run.kill_all());
        life.take_events()
    }
}

pub async fn trial(
    spec: TrialSpec,
    plan: &str,
    program: impl AsyncFn(Process) -> i32 + 'static,
) -> Vec<Event> {
    Rc::<Outside>::default().trial(spec, plan, program).await
}

/// A run, as its program sees it.
pub struct Process {
    pub name: String,
    pub role: Role,
    pub run: Rc<Run>,
    gate: Gate,
}

impl Process {
    /// Whether it had an answer. An operation is a write unless it is a `GET`.
    pub async fn call(&self, name: &str) -> bool {
        let operation = Operation::new(&API, name.into(), !name.starts_with("GET"));
        let mut call = Call { is_answered: false };
        carry(&self.gate, operation, &mut call).await.unwrap();
        call.is_answered
    }

    pub async fn enter(&self, phase: Phase) {
        let (near, mut far) = tokio::io::duplex(64);
        far.write_all(Request::Phase(phase).encode().as_bytes())
            .await
            .unwrap();
        script::serve(self.gate.clone(), near, 1).await.unwrap();
    }

    /// Starts a process that lives for so long, whatever becomes of this one.
    pub fn leave(&self, length: Duration) {
        let run = self.run.clone();
        run.has_leftover.set(true);
        spawn_local(async move {
            sleep(length).await;
            run.has_leftover.set(false);
            run.changes.announce();
        });
    }
}

struct Call {
    is_answered: bool,
}

impl Exchange for Call {
    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        ticket.answer("ok", true);
        Ok(())
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        self.is_answered = true;
        Ok(())
    }

    async fn hung_up(&mut self) {
        std::future::pending().await
    }

    async fn close(&mut self, _: Close) {}
}

#[derive(Default)]
pub struct Run {
    /// It does not count as asleep.
    pub is_busy: Cell<bool>,
    exit: Cell<Option<Exit>>,
    has_leftover: Cell<bool>,
    task: OnceCell<JoinHandle<()>>,
    changes: Changes,
}

impl Run {
    fn end(&self, exit: Exit) {
        self.exit.update(|earlier| earlier.or(Some(exit)));
        self.changes.announce();
    }
}

impl RunHandle for Run {
    fn exit(&self) -> Option<Exit> {
        self.exit.get()
    }

    async fn exited(&self) -> Exit {
        self.changes.until(|| self.exit().is_some()).await;
        self.exit().unwrap()
    }

    async fn gone(&self) {
        self.changes.until(|| self.is_gone()).await;
    }

    fn is_gone(&self) -> bool {
        self.processes().is_empty()
    }

    fn processes(&self) -> Vec<(u32, String)> {
        let first = self.exit().is_none().then(|| (1, "first".into()));
        let leftover = self.has_leftover.get().then(|| (2, "leftover".into()));
        first.into_iter().chain(leftover).collect()
    }

    fn caller(&self, _: Peer) -> Option<u32> {
        None
    }

    fn kill_all(&self) {
        self.task.get().inspect(|task| task.abort());
        self.has_leftover.set(false);
        self.end(Exit::Signal(9));
    }

    /// It is in the call that the pause holds.
    fn pause(&self) {}

    async fn resume(&self) {}

    fn is_asleep(&self) -> bool {
        !self.is_busy.get()
    }

    fn sampler(&self) -> impl FnMut() -> Option<Sleeping> {
        || {
            self.is_asleep().then_some(Sleeping {
                wakes: 0,
                has_timer: true,
            })
        }
    }
}

pub struct World {
    context: Context,
    outside: Rc<Outside>,
    began: Instant,
    runs: RefCell<Vec<Rc<Run>>>,
    program: Box<dyn Fn(Process) -> LocalFuture<'static, i32>>,
}

impl World {
    /// One that runs no trial, and only has a clock.
    pub fn idle() -> Rc<World> {
        let life = Life::new(
            spec(),
            &Default::default(),
            Redactor::default(),
            |context| World {
                context,
                outside: Rc::default(),
                began: Instant::now(),
                runs: RefCell::default(),
                program: Box::new(|_| Box::pin(async { 0 })),
            },
        );
        life.runtime().clone()
    }
}

impl Runtime for World {
    type Run = Run;

    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    async fn sleep(&self, length: Duration) {
        sleep(length).await;
    }

    async fn sleep_past_polls(&self, length: Duration, exact: ExactPolls) {
        self.outside.exact_polls.set(Some(exact));
        sleep(length).await;
    }

    fn elapsed(&self) -> Elapsed {
        let time = self.now();
        Elapsed {
            time,
            turns: 0,
            real: time * u32::from(self.outside.is_real),
        }
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        spawn_local(task);
    }

    async fn start(self: &Rc<Self>, name: &str, role: Role) -> Result<Rc<Run>, Broken> {
        let run = Rc::<Run>::default();
        let caller = Caller {
            process: Some(name.into()),
            copy: role == Role::Copy,
            ..Caller::default()
        };
        let program = (self.program)(Process {
            name: name.into(),
            role,
            run: run.clone(),
            gate: Gate::new(&self.context.injector, "api", caller),
        });
        let own = run.clone();
        let task = spawn_local(async move { own.end(Exit::Code(program.await)) });
        run.task.set(task).unwrap();
        self.runs.borrow_mut().push(run.clone());
        Ok(run)
    }

    async fn cancel(&self, run: &Run, _: Duration) {
        run.kill_all();
    }

    async fn act(&self, action: &str) -> Result<(), Broken> {
        Err(format!("there is no `{action}`"))
    }

    fn runs(&self) -> Vec<Rc<Run>> {
        self.runs.borrow().clone()
    }

    async fn catch_up(&self) {}

    async fn read_claims(&self) -> Result<StoredClaims, Broken> {
        let mut claims = self.outside.claims.borrow_mut();
        let next = if claims.len() > 1 {
            claims.pop_front()
        } else {
            claims.front().cloned()
        };
        Ok(next.unwrap_or_default())
    }

    async fn read_effects(&self) -> Result<Vec<String>, Broken> {
        Ok(self.outside.effects.clone())
    }

    async fn check(&self) -> Result<(), Broken> {
        Ok(())
    }
}
