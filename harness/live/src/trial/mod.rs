//! One trial: set-up, services, jobs, the wait for what is still on its way, and the last look.

mod activity;
mod blows;
mod commands;
mod files;
mod jobs;
mod observe;
mod running;
mod second_run;
mod services;
mod settling;
mod spell;
mod stage;
mod user_files;

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use activity::Heartbeats;
use atmostonce_links::Injector;
use atmostonce_model::{Event, Plan, Printed, Trace, words};
pub use atmostonce_sandbox::SCRIPT_VARIABLE;
use tokio::task::{JoinHandle, LocalSet};

use self::running::Running;
use self::services::Services;
use self::user_files::UserFiles;
use crate::clock::{self, Clock, REAL_STALL, Skipping};
use crate::databases::Databases;
use crate::links::{Backends, Links};
use crate::pool::{self, Tether};
use crate::world::Rig;

/// A write that hangs for longer than this is not worth the whole trial.
const LONGEST_DRAIN: Duration = Duration::from_secs(10);

/// Why a trial cannot be judged.
type Broken = String;

pub(crate) struct Trial {
    rig: Rig,
    is_baseline: bool,
    tether: Arc<Tether>,
    /// `$TRIAL_DIR`.
    dir: PathBuf,
    /// In real time.
    timeout: Duration,
    /// Shared by the waits that the harness chooses, which the timeout does not count.
    untimed: Rc<()>,
    /// The longest `for` in the plan.
    longest_fault: Duration,
    user_files: Rc<UserFiles>,
    clock: Rc<Clock>,
    injector: Rc<Injector>,
    databases: Rc<Databases>,
    links: Rc<Links>,
    services: Services,
    /// Every run of a job or service. What a run leaves behind lives on until the trial ends.
    runs: RefCell<Vec<Rc<Running>>>,
    /// Shared by the runs that are being started, and are not yet among `runs`.
    starting: tokio::sync::RwLock<()>,
    /// What the `[checks]` command printed, if it failed.
    output: RefCell<Vec<Printed>>,
    /// Runs that a fault started beside a job.
    extra_runs: RefCell<Vec<JoinHandle<()>>>,
    /// Readings are taken one at a time, so that their order in the trace is true.
    observing: tokio::sync::Mutex<()>,
    /// What is being waited for, if it is not the programs under test. Then a timeout is no
    /// finding.
    waiting_for: RefCell<Vec<String>>,
}

/// Runs a plan on this thread. `None` if the pool abandoned it.
pub(crate) fn run(rig: &Rig, plan: &Plan, tether: &Arc<Tether>) -> Option<Trace> {
    let trace = run_once(rig, plan, tether)?;
    let Some(reason) = clock::refusal(&trace).filter(|_| rig.skipping == Skipping::WhereSound)
    else {
        return Some(trace);
    };
    let mut again = run_once(
        &Rig {
            skipping: Skipping::Never,
            ..rig.clone()
        },
        plan,
        tether,
    )?;
    again.events.push(Event::Note(format!(
        "Some trials ran on the real clock, because {reason}."
    )));
    Some(again)
}

fn run_once(rig: &Rig, plan: &Plan, tether: &Arc<Tether>) -> Option<Trace> {
    let attempt = |databases: &Rc<Databases>| -> Result<Option<Trace>, Broken> {
        let cannot = |error: std::io::Error| format!("cannot prepare a trial: {error}");
        let started = Instant::now();
        let dir = tempfile::Builder::new()
            .prefix("trial-")
            .tempdir_in(rig.session.scratch())
            .map_err(cannot)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(cannot)?;
        let trial = Trial::new(rig, plan, tether, dir.path().to_owned(), databases.clone())
            .map_err(cannot)?;
        let clock = trial.clock.clone();
        let user_files = trial.user_files.clone();
        let trace = runtime.block_on(clock.run(LocalSet::new().run_until(trial.conduct())));
        user_files.put_back()?;
        Ok(trace.map(|trace| Trace {
            took: started.elapsed(),
            ..trace
        }))
    };
    let undisturbed = || loop {
        let databases = Rc::new(rig.templates.checkout(plan)?);
        let trace = attempt(&databases)?;
        // After a disturbance trials take turns, so this happens once at most.
        if trace.is_none() || !databases.were_disturbed() {
            return Ok(trace);
        }
    };
    undisturbed().unwrap_or_else(|why| Some(pool::broken(why)))
}

/// The default timeout does not count the waits that the scenario itself asks for.
fn timeout(rig: &Rig, plan: &Plan, clock: &Clock) -> Duration {
    let scenario = &rig.scenario;
    let pause = scenario
        .jobs
        .iter()
        .filter_map(|job| job.pause)
        .max()
        .unwrap_or_default();
    let longest_wait = clock.stall().max(pause).saturating_sub(REAL_STALL);
    let waits: Duration = plan
        .faults()
        .map(|fault| fault.lasting.unwrap_or(longest_wait))
        .sum();
    scenario
        .timeout
        .unwrap_or(rig.timeout + if clock.skips() { Duration::ZERO } else { waits })
}

impl Trial {
    fn new(
        rig: &Rig,
        plan: &Plan,
        tether: &Arc<Tether>,
        dir: PathBuf,
        databases: Rc<Databases>,
    ) -> std::io::Result<Rc<Trial>> {
        let scenario = &rig.scenario;
        let (clock, services) = (Rc::new(Clock::new(rig)?), Services::new(scenario)?);
        let several = scenario.jobs.len() + scenario.services.len() > 1;
        let folders = scenario
            .folders
            .iter()
            .map(|(_, written)| files::folder(scenario, &dir, written))
            .collect();
        let user_files = UserFiles::new(
            dir.clone(),
            folders,
            !scenario.parallel && scenario.setup.is_some(),
        );
        Ok(Rc::new_cyclic(|trial: &Weak<Trial>| {
            let stage = Rc::new(stage::LiveStage {
                trial: trial.clone(),
                clock: clock.clone(),
            });
            let injector = Injector::new(plan, stage, several, scenario.redactor());
            let owner = trial.clone();
            let backends = Backends {
                databases: databases.clone(),
                service_port: Box::new(move |name| {
                    let trial = owner
                        .upgrade()
                        .expect("links serve only while their trial lives");
                    let name = name.to_owned();
                    Box::pin(async move { trial.services.port_when_ready(&name).await })
                }),
            };
            let links = Links::new(
                scenario,
                &injector,
                &clock,
                &rig.session.authority,
                backends,
            );
            Trial {
                rig: rig.clone(),
                is_baseline: plan.depth() == 0,
                tether: tether.clone(),
                dir,
                timeout: timeout(rig, plan, &clock),
                untimed: Rc::default(),
                longest_fault: plan
                    .faults()
                    .filter_map(|fault| fault.lasting)
                    .max()
                    .unwrap_or_default(),
                user_files: Rc::new(user_files),
                clock,
                injector: injector.clone(),
                databases,
                links,
                services,
                runs: RefCell::default(),
                starting: tokio::sync::RwLock::default(),
                output: RefCell::default(),
                extra_runs: RefCell::default(),
                observing: tokio::sync::Mutex::default(),
                waiting_for: RefCell::default(),
            }
        }))
    }

    async fn conduct(self: Rc<Self>) -> Option<Trace> {
        tokio::select! {
            biased;
            () = self.tether.abandon.notified() => return None,
            () = self.injector.broken() => {}
            result = self.play() => self.record_failure(result),
            () = async {
                self.outrun_timeout().await;
                // Here, and not in the handler, the trial still knows what it was waiting for.
                self.record_timeout(self.timeout);
            } => {}
            reason = self.clock.gives_up() => self.record_failure(Err(clock::refuse(reason))),
        }
        if let Some(reason) = self
            .is_baseline
            .then(|| self.clock.out_of_reach())
            .flatten()
        {
            self.record_failure(Err(clock::refuse(&reason)));
        }
        let mut events = self.injector.take_events();
        if self.rig.scenario.linger.is_none() {
            self.rig.heartbeats.discount(&mut events, self.is_baseline);
        }
        let mut output = self.output.take();
        for running in self.runs.take() {
            let (printed, disclosed) = self.finish(&running).await;
            output.extend(printed);
            events.extend(disclosed);
        }
        let redactor = self.injector.redactor();
        let dir = self.dir.to_string_lossy();
        for event in &mut events {
            if let Event::Error(text) | Event::Rejected(text) | Event::Note(text) = event {
                *text = redactor.text(&text.replace(&*dir, "$TRIAL_DIR"));
            }
        }
        Some(Trace {
            events,
            output,
            took: Duration::ZERO,
        })
    }

    /// The timeout does not run while the value lives. Such a wait must have a bound of its own.
    fn stop_timeout(&self) -> Rc<()> {
        self.untimed.clone()
    }

    async fn outrun_timeout(&self) {
        const TICK: Duration = Duration::from_millis(100);
        let mut left = self.timeout;
        while !left.is_zero() {
            let began = Instant::now();
            tokio::time::sleep(left.min(TICK)).await;
            if Rc::strong_count(&self.untimed) == 1 {
                left = left.saturating_sub(began.elapsed());
            }
        }
    }

    fn record_timeout(&self, after: Duration) {
        let event = match self.waiting_for.borrow().last() {
            Some(what) => Event::Error(format!(
                "after {}, the trial was still waiting for {what}",
                words::duration(after)
            )),
            None => Event::TimedOut {
                after,
                set_by_user: self.rig.scenario.timeout.is_some(),
            },
        };
        self.injector.record(event);
    }

    fn record_failure(&self, result: Result<(), Broken>) {
        if let Err(why) = result {
            self.injector.record(Event::Error(why));
        }
    }

    async fn play(self: &Rc<Self>) -> Result<(), Broken> {
        self.set_up().await?;
        self.injector.watch(true);
        self.start_services();
        self.until_services_are_ready().await;
        self.run_jobs().await;
        // A fault can still fire in what the jobs set going, and then that needs its time too.
        loop {
            let unfired = self.injector.unfired();
            self.join_extra_runs().await;
            let finished = self.let_background_finish().await;
            self.observe().await?;
            if finished.is_err() || self.injector.unfired() == unfired {
                break;
            }
        }
        self.injector.watch(false);
        self.run_check().await
    }

    /// Waits for the writes that the links still have in hand.
    async fn drain(&self, process: Option<&str>) {
        // A program can send a request and end before its link has taken the connection.
        self.clock.catch_up().await;
        tokio::select! {
            biased;
            () = self.injector.drained(process) => {}
            () = self.clock.sleep(LONGEST_DRAIN) => {}
        }
    }
}
