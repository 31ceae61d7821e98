//! The live world as a [`Runtime`]: real processes, on a clock that may skip.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use atmostonce_links::Caller;
use atmostonce_model::{Collection, Event, FaultKind, Printed, Role};
use atmostonce_sandbox::{Port, Signal};
use atmostonce_scenario::{Scenario, Service};
use atmostonce_trial::{
    BUSY_AT_MOST, Broken, Context, Elapsed, RunHandle, Runtime, SETTLED, StoredClaims,
    is_blocking_pop,
};

use super::launcher::{Launcher, Variables, Workplace};
use super::process_run::ProcessRun;
use super::{files, readings};
use crate::clock::Clock;
use crate::links::{Backends, connect_locally};

/// A handler may only set a flag, which the program's loop acts on when it next turns. That is
/// waited for this long, which is too short for a request's timeout to fire.
const LOOP_TURN: Duration = Duration::from_millis(600);
/// At a blocking pop, the timer of a loop that the handler could not wake is no such timeout.
/// Celery's is ten seconds.
const LONGEST_LOOP_TURN: Duration = Duration::from_secs(12);
const SAMPLE_EVERY: Duration = Duration::from_millis(25);

/// By service.
type Ports = Rc<BTreeMap<String, Port>>;

pub(super) struct Processes {
    pub launcher: Rc<Launcher>,
    /// What the `[checks]` command printed, if it failed.
    pub check_output: RefCell<Vec<Printed>>,
    clock: Rc<Clock>,
    ports: Ports,
    is_set_up: Cell<bool>,
    /// The watched folders have been searched for symbolic links since set-up ended.
    links_found: Cell<bool>,
}

pub(super) fn reserve_ports(scenario: &Scenario, clock: &Clock) -> io::Result<Ports> {
    let mut ports = BTreeMap::new();
    for service in &scenario.services {
        let port = Port::reserve()?;
        clock.own_port(port.number());
        ports.insert(service.name.clone(), port);
    }
    Ok(Rc::new(ports))
}

impl Processes {
    pub fn new(place: Workplace, ports: Ports, context: Context) -> Processes {
        let readiness = context.readiness.clone();
        let known = ports.clone();
        let backends = Backends {
            databases: place.databases.clone(),
            service_port: Box::new(move |name| {
                let readiness = readiness.clone();
                let port = known[name].number();
                let name = name.to_owned();
                Box::pin(async move {
                    readiness.until_ready(&name).await;
                    port
                })
            }),
        };
        Processes {
            clock: place.clock.clone(),
            launcher: Rc::new(Launcher::new(place, backends, context)),
            check_output: RefCell::default(),
            ports,
            is_set_up: Cell::new(false),
            links_found: Cell::new(false),
        }
    }

    /// A service, and its own variables.
    fn service(&self, name: &str) -> Result<(&Service, Variables), Broken> {
        let mut services = self.launcher.scenario().services.iter();
        let service = services.find(|service| service.name == name);
        let service = service.ok_or_else(|| format!("the scenario has no `{name}`"))?;
        let mut env = service.env.clone();
        env.insert("PORT".to_owned(), self.ports[name].number().to_string());
        Ok((service, env))
    }

    /// Only time asleep counts, so this means the same under any load.
    async fn until_slept_or_stuck(&self, run: &ProcessRun, length: Duration) {
        let started = Instant::now();
        let mut sample = run.sampler();
        let mut before = sample();
        let mut slept = Duration::ZERO;
        while slept < length && started.elapsed() < BUSY_AT_MOST + length {
            let began = self.now();
            self.sleep(SAMPLE_EVERY).await;
            let step = self.now() - began;
            let sleep = sample();
            if let Some((earlier, now)) = before.zip(sleep) {
                slept += step;
                let only_the_reply_can_wake_it =
                    !now.has_timer && !self.launcher.place.monitor.waits_for_a_server();
                if earlier == now && slept >= SETTLED && only_the_reply_can_wake_it {
                    return;
                }
            }
            before = sleep;
        }
    }

    fn is_cancelled_at_a_pop(&self) -> bool {
        let is_cancel = |kind: &_| matches!(kind, FaultKind::Cancel | FaultKind::CancelAfter);
        let events = self.launcher.context.injector.events();
        let mut visits = events.iter().filter_map(Event::visit);
        let latest = visits.rfind(|visit| visit.kinds().any(is_cancel));
        latest.is_some_and(is_blocking_pop)
    }
}

impl Runtime for Processes {
    type Run = ProcessRun;

    fn now(&self) -> Duration {
        self.clock.now()
    }

    async fn sleep(&self, length: Duration) {
        self.clock.sleep(length).await;
    }

    fn elapsed(&self) -> Elapsed {
        self.clock.elapsed()
    }

    fn timeout_now(&self) -> Duration {
        self.clock.elapsed().real
    }

    async fn timeout_sleep(&self, length: Duration) {
        tokio::time::sleep(length).await;
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        tokio::task::spawn_local(task);
    }

    async fn set_up(&self) -> Result<(), Broken> {
        if let Some(setup) = &self.launcher.scenario().setup {
            let finished = self.launcher.arrange("`setup`", setup).await?;
            if !finished.succeeded() {
                return Err(finished.complaint());
            }
        }
        self.is_set_up.set(true);
        Ok(())
    }

    async fn start(self: &Rc<Self>, process: &str, role: Role) -> Result<Rc<ProcessRun>, Broken> {
        let launcher = &self.launcher;
        if !self.links_found.replace(self.is_set_up.get()) {
            launcher.place.user_files.find_links();
        }
        let scenario = launcher.scenario();
        let (command, env) = match scenario.jobs.iter().find(|job| job.name == process) {
            Some(job) => {
                let recover = job.recover.as_ref().filter(|_| role == Role::Recovery);
                (recover.unwrap_or(&job.command), job.env.clone())
            }
            None => (self.service(process)).map(|(service, env)| (&service.command, env))?,
        };
        let caller = Caller {
            process: Some(process.to_owned()),
            copy: role == Role::Copy,
            ..Caller::default()
        };
        let label = match role {
            Role::Job | Role::Service => process.to_owned(),
            Role::Recovery => format!("{process} (recover)"),
            Role::Copy => format!("{process} (second copy)"),
        };
        let run = launcher.start(&label, command, &caller, &env).await;
        let run = run.map_err(|why| format!("`{process}`: {why}"))?;
        if !scenario.folders.is_empty() {
            self.spawn(files::serve(launcher.clone(), run.clone(), caller));
        }
        Ok(run)
    }

    async fn until_ready(&self, name: &str, run: &Rc<ProcessRun>) -> Result<(), Broken> {
        let (service, mut env) = self.service(name)?;
        let port = self.ports[name].number();
        let links = self.launcher.scenario().links.iter();
        let links: Vec<_> = links.filter(|link| link.leads_to(name)).collect();
        // These links hold every request until the service is ready, so its `ready` command must go
        // around them.
        env.extend(links.iter().filter_map(|link| link.variable(port)));
        let what = format!("the `ready` command of service `{name}`");
        let longest_pause = Duration::from_millis(if service.ready.is_some() { 50 } else { 10 });
        let mut pause = Duration::from_millis(2);
        loop {
            match &service.ready {
                Some(command) => match self.launcher.help(&what, command, &env).await? {
                    finished if finished.succeeded() => return Ok(()),
                    finished => finished.require_it_ran()?,
                },
                None if links.is_empty() => break,
                None if connect_locally(port).await.is_ok() => return Ok(()),
                None => {}
            }
            self.sleep(pause).await;
            pause = longest_pause.min(pause * 3 / 2);
        }
        // With no sign to go by, a service is ready when it first has nothing to do.
        self.until_asleep(std::slice::from_ref(run)).await;
        Ok(())
    }

    async fn cancel(&self, run: &ProcessRun, grace: Duration) {
        run.run.signal_group(Signal::Term);
        let _untimed = self.launcher.context.timeout.stop();
        let turn = LOOP_TURN.min(grace / 2).max(SETTLED);
        self.until_slept_or_stuck(run, turn).await;
        if self.is_cancelled_at_a_pop()
            && let Some(turn) = atmostonce_sandbox::deaf_loop_wait(&run.run.probe())
            && turn <= LONGEST_LOOP_TURN
        {
            self.until_slept_or_stuck(run, turn + SETTLED).await;
        }
    }

    async fn act(&self, action: &str) -> Result<(), Broken> {
        let launcher = &self.launcher;
        let what = format!("action `{action}`");
        let command = launcher.scenario().actions.get(action);
        let command = command.ok_or_else(|| format!("the scenario has no {what}"))?;
        let finished = launcher.arrange(&what, command).await?;
        finished.require_it_ran()?;
        if !finished.succeeded() {
            let dir = launcher.place.dir.to_string_lossy();
            launcher.context.injector.record(Event::ActionFailed {
                action: action.to_owned(),
                complaint: finished.complaint().replace(&*dir, "$TRIAL_DIR"),
            });
        }
        Ok(())
    }

    async fn restart_server(&self, link: &str) -> Result<(), Broken> {
        let what = format!("the server of `{link}` to restart");
        let restart = self.launcher.place.databases.restart(link);
        self.launcher.outside(&what, restart).await
    }

    fn runs(&self) -> Vec<Rc<ProcessRun>> {
        self.launcher.runs.borrow().clone()
    }

    /// Processes that never sleep are given a few seconds.
    async fn rest(&self, runs: &[Rc<ProcessRun>], length: Duration) {
        let started = Instant::now();
        let step = SAMPLE_EVERY.min(length / 5);
        let are_asleep = || runs.iter().all(|run| run.is_asleep());
        let mut slept = Duration::ZERO;
        let mut were_asleep = are_asleep();
        while slept < length && started.elapsed() < BUSY_AT_MOST + length {
            self.sleep(step).await;
            let asleep = are_asleep();
            if asleep && were_asleep {
                slept += step;
            }
            were_asleep = asleep;
        }
    }

    async fn until_asleep(&self, runs: &[Rc<ProcessRun>]) {
        for _ in 0..20 {
            self.rest(runs, SETTLED).await;
            if !self.launcher.place.monitor.waits_for_a_server() {
                return;
            }
        }
    }

    async fn catch_up(&self) {
        self.clock.catch_up().await;
    }

    async fn until_server_blocks(&self, name: &str) -> bool {
        let link = self.launcher.links.named(name);
        let can_say = link.is_some_and(|link| link.managed().is_some());
        if can_say {
            self.launcher.place.databases.blocked(name).await;
        }
        can_say
    }

    fn in_flight(&self, link: &str) -> Option<Box<dyn Any>> {
        let is_outside = self.launcher.links.named(link)?.leads_outside();
        is_outside.then(|| Box::new(self.launcher.in_flight()) as _)
    }

    async fn read_claims(&self) -> Result<StoredClaims, Broken> {
        readings::claims(&self.launcher).await
    }

    async fn read_effects(&self) -> Result<Vec<String>, Broken> {
        readings::effects(&self.launcher).await
    }

    async fn read_contents(&self) -> Result<Vec<Collection>, Broken> {
        readings::contents(&self.launcher).await
    }

    async fn until_locked_out(&self) {
        readings::until_locked_out(&self.launcher).await;
    }

    async fn check(&self) -> Result<(), Broken> {
        const WHAT: &str = "the [checks] command";
        let Some(check) = &self.launcher.scenario().check else {
            return Ok(());
        };
        let finished = self.launcher.help(WHAT, check, &Variables::new()).await?;
        finished.require_it_ran()?;
        if !finished.succeeded() {
            let rejected = Event::Rejected(finished.complaint());
            self.launcher.context.injector.record(rejected);
            if !finished.shown.trim().is_empty() {
                self.check_output.borrow_mut().push(Printed {
                    source: WHAT.to_owned(),
                    text: finished.shown.trim_matches('\n').to_owned(),
                });
            }
        }
        Ok(())
    }
}
