//! The state of a trial under way, and the steps that all its stages share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use atmostonce_links::Injector;
use atmostonce_model::{Event, Exit, Plan, Role};
use futures_util::FutureExt;
use tokio::sync::{Mutex, RwLock};
use tracing::debug;

use crate::changes::Changes;
use crate::elapsed::Elapsed;
use crate::phases::Phases;
use crate::race::Race;
use crate::readiness::Readiness;
use crate::running::Running;
use crate::runtime::{Broken, Context, Runtime};
use crate::spec::TrialSpec;
use crate::timeout::Timeout;

pub(crate) struct Trial<R: Runtime> {
    pub spec: TrialSpec,
    pub runtime: Rc<R>,
    pub injector: Rc<Injector>,
    pub readiness: Rc<Readiness>,
    pub timeout: Rc<Timeout>,
    /// The longest `for` in the plan.
    pub longest_fault: Duration,
    /// Every run of a job or service. What a run leaves behind lives on until the trial ends.
    pub runs: RefCell<Vec<Rc<Running<R>>>>,
    /// Shared by the runs that are being started, and are not yet among `runs`.
    pub starting: RwLock<()>,
    /// The runs that a fault started beside a job, until the reading after each is done.
    pub second_runs: Cell<usize>,
    /// The stalls that are waiting, in real time, for their callers' timeouts.
    pub real_stalls: Cell<usize>,
    /// The jobs that have ended, recoveries and all.
    pub ended: RefCell<Vec<String>>,
    pub race: Option<Race>,
    /// A run has started, a race has moved on, or a job, such a run or such a stall is over.
    pub changes: Changes,
    /// A service that exits 0 after this time has finished, as one does whose last line is `sleep
    /// 100`. It is only seen to end because the trial waits so long.
    pub ends_expected_from: Cell<Option<Duration>>,
    /// Readings are taken one at a time, so that their order in the trace is true.
    pub observing: Mutex<()>,
    pub phases: Phases,
    /// The trace has been taken, and the world is ending what still runs.
    pub is_over: Cell<bool>,
}

impl<R: Runtime> Trial<R> {
    pub fn new(
        spec: TrialSpec,
        plan: &Plan,
        injector: Rc<Injector>,
        runtime: impl FnOnce(Context) -> R,
    ) -> Self {
        let readiness = Rc::<Readiness>::default();
        let timeout = Rc::new(Timeout::new(&spec, plan));
        let lengths = plan.faults().filter_map(|fault| fault.lasting);
        Trial {
            race: Race::of(plan, &spec),
            ended: RefCell::default(),
            spec,
            runtime: Rc::new(runtime(Context {
                injector: injector.clone(),
                readiness: readiness.clone(),
                timeout: timeout.clone(),
            })),
            injector,
            readiness,
            timeout,
            longest_fault: lengths.max().unwrap_or_default(),
            runs: RefCell::default(),
            starting: RwLock::default(),
            second_runs: Cell::new(0),
            real_stalls: Cell::new(0),
            changes: Changes::default(),
            ends_expected_from: Cell::new(None),
            observing: Mutex::default(),
            phases: Phases::default(),
            is_over: Cell::new(false),
        }
    }

    pub fn record_failure(&self, result: Result<(), Broken>) {
        if let Err(why) = result {
            self.injector.record(Event::Error(why));
        }
    }

    pub async fn start(&self, process: &str, role: Role) -> Result<Rc<Running<R>>, Broken> {
        if self.is_over.get() {
            return std::future::pending().await;
        }
        debug!(process, ?role, "starting a run");
        let _starting = self.starting.read().await;
        let at = self.injector.record(Event::Started {
            process: process.to_owned(),
            role,
        });
        let run = self.runtime.start(process, role).await?;
        let running = Rc::new(Running::new(&self.runtime, run, process, role, at));
        self.runs.borrow_mut().push(running.clone());
        self.changes.announce();
        Ok(running)
    }

    pub fn record_end(&self, running: &Running<R>, exit: Exit) {
        let cause = running.cause.get();
        debug!(process = running.process, %exit, ?cause, "a run has ended");
        self.injector.record(Event::Ended {
            process: running.process.clone(),
            role: running.role,
            exit,
            cause,
        });
    }

    pub fn runs_where(&self, wanted: impl Fn(&Running<R>) -> bool) -> Vec<Rc<Running<R>>> {
        let runs = self.runs.borrow();
        runs.iter().filter(|each| wanted(each)).cloned().collect()
    }

    pub fn has_ended(&self, job: &str) -> bool {
        self.ended.borrow().iter().any(|ended| ended == job)
    }

    pub fn runs_of(&self, process: &str) -> Vec<Rc<Running<R>>> {
        self.runs_where(|running| running.process == process)
    }

    /// Waits for the writes that the links still have in hand, of this process or of all.
    pub async fn drain(&self, process: Option<&str>) {
        // A program can send a request and end before its link has taken the connection.
        self.runtime.catch_up().await;
        if self.is_drained(process) {
            return;
        }
        tokio::select! {
            biased;
            () = self.injector.drained(process) => {}
            () = self.runtime.sleep(self.spec.longest_drain) => {}
        }
        self.runtime.catch_up().await;
    }

    pub fn is_drained(&self, process: Option<&str>) -> bool {
        self.injector.drained(process).now_or_never().is_some()
    }

    /// One step of a wait that has lasted `so_far`. Where time is skipped steps grow, since each
    /// costs a jump.
    pub async fn step(&self, so_far: Duration) -> Elapsed {
        let mut length = Duration::from_millis(25);
        if self.spec.skips {
            length = length.max(so_far / 4);
        }
        let before = self.runtime.elapsed();
        let events = self.injector.events().len();
        self.runtime.sleep(length).await;
        let step = self.runtime.elapsed() - before;
        let events = (self.injector.events().len() - events) as u32;
        Elapsed {
            turns: step.turns.max(events),
            ..step
        }
    }
}
