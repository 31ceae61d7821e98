//! The live world as a [`Runtime`]: real processes, on a clock that may skip.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use atmostonce_links::Caller;
use atmostonce_model::{Collection, Event, FaultKind, Printed, Role};
use atmostonce_sandbox::Signal;
use atmostonce_scenario::{Command, Link, Service, THIS_MACHINE};
use atmostonce_trial::{
    BUSY_AT_MOST, Broken, Context, Elapsed, ExactPolls, RunHandle, Runtime, SETTLED, StoredClaims,
    is_blocking_pop,
};

use super::containment;
use super::launcher::{Launcher, Setting, Workplace};
use super::process_run::ProcessRun;
use super::{files, readings};
use crate::clock::Clock;
use crate::links::{Links, Origin, ServiceAddresses, Surroundings};

/// A handler may only set a flag, which the program's loop acts on when it next turns. That is
/// waited for this long, which is too short for a request's timeout to fire.
const LOOP_TURN: Duration = Duration::from_millis(600);
/// At a blocking pop, the timer of a loop that the handler could not wake is no such timeout.
/// Celery's is ten seconds.
const LONGEST_LOOP_TURN: Duration = Duration::from_secs(12);
const SAMPLE_EVERY: Duration = Duration::from_millis(25);

pub(super) struct Processes {
    pub launcher: Rc<Launcher>,
    /// What the `[checks]` command printed, if it failed.
    pub check_output: RefCell<Vec<Printed>>,
    clock: Rc<Clock>,
    services: Rc<ServiceAddresses>,
}

/// Ends once these runs have slept for that long in all. Those that never sleep get a few seconds.
async fn rest(clock: &Clock, runs: &[Rc<ProcessRun>], length: Duration) {
    let started = Instant::now();
    let step = SAMPLE_EVERY.min(length / 5);
    let are_asleep = || runs.iter().all(|run| run.is_asleep());
    let mut slept = Duration::ZERO;
    let mut were_asleep = are_asleep();
    while slept < length && started.elapsed() < BUSY_AT_MOST + length {
        clock.sleep(step).await;
        let asleep = are_asleep();
        if asleep && were_asleep {
            slept += step;
        }
        were_asleep = asleep;
    }
}

impl Processes {
    pub fn new(place: Workplace, ports: BTreeMap<String, u16>, context: Context) -> Processes {
        if let Some(network) = &place.network {
            ports.values().for_each(|port| network.pass_through(*port));
        }
        let services = Rc::new(ServiceAddresses::new(ports, context.readiness.clone()));
        let clock = place.clock.clone();
        let launcher = Rc::new_cyclic(|launcher: &Weak<Launcher>| {
            let launcher = launcher.clone();
            let of_mocks = launcher.clone();
            let of_files = launcher.clone();
            let links = Links::new(Surroundings {
                config: place.config.clone(),
                injector: context.injector.clone(),
                timeout: context.timeout.clone(),
                clock: clock.clone(),
                network: place.network.clone(),
                databases: place.databases.clone(),
                services: services.clone(),
                kept_ports: place.kept_ports.clone(),
                listening_on: Box::new(move |port| of_mocks.upgrade()?.listening_on(port)),
                on_connection: Box::new(move || {
                    if let Some(launcher) = of_files.upgrade() {
                        containment::note_connection(&launcher.place, &launcher.context.injector);
                    }
                }),
                until_asleep: Box::new(move || {
                    let launcher = launcher.upgrade();
                    Box::pin(async move {
                        let Some(launcher) = launcher else { return };
                        let runs = launcher.runs.borrow().clone();
                        rest(&launcher.place.clock, &runs, SETTLED).await;
                    })
                }),
            });
            Launcher {
                place,
                context,
                links,
                runs: RefCell::default(),
            }
        });
        Processes {
            clock,
            launcher,
            check_output: RefCell::default(),
            services,
        }
    }

    /// That of a job or a service, and what it runs with.
    pub fn command(&self, process: &str, role: Role) -> Result<(&Command, Setting), Broken> {
        let mut jobs = self.launcher.scenario().jobs.iter();
        let (command, mut setting) = match jobs.find(|job| job.name == process) {
            Some(job) => {
                let recover = job.recover.as_ref().filter(|_| role == Role::Recovery);
                let setting = Setting {
                    env: job.env.clone(),
                    cwd: job.cwd.clone(),
                    origin: Origin::default(),
                };
                (recover.unwrap_or(&job.command), setting)
            }
            None => (self.service(process)).map(|(service, own)| (&service.command, own))?,
        };
        setting.origin.caller = Caller {
            process: Some(process.to_owned()),
            copy: role == Role::Copy,
            ..Caller::default()
        };
        Ok((command, setting))
    }

    /// A service, and what its commands run with.
    fn service(&self, name: &str) -> Result<(&Service, Setting), Broken> {
        let mut services = self.launcher.scenario().services.iter();
        let service = services.find(|service| service.name == name);
        let service = service.ok_or_else(|| format!("the scenario has no `{name}`"))?;
        let mut env = service.env.clone();
        env.insert("PORT".to_owned(), self.services.port(name).to_string());
        Ok((
            service,
            Setting {
                env,
                cwd: service.cwd.clone(),
                ..Setting::default()
            },
        ))
    }

    async fn are_open(&self, service: &str, links: &[&Link]) -> bool {
        for link in links {
            if !self.services.is_open(service, link).await {
                return false;
            }
        }
        true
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

    async fn sleep_past_polls(&self, length: Duration, exact: ExactPolls) {
        self.clock.sleep_past_polls(length, exact).await;
    }

    fn has_real_time(&self) -> bool {
        true
    }

    fn elapsed(&self) -> Elapsed {
        self.clock.elapsed()
    }

    fn timeout_now(&self) -> Duration {
        self.clock.elapsed().real
    }

    async fn timeout_sleep(&self, length: Duration) {
        self.clock.sleep_in_real_time(length).await;
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        tokio::task::spawn_local(task);
    }

    async fn set_up(&self) -> Result<(), Broken> {
        if let Some(setup) = &self.launcher.scenario().setup {
            let migrated = self.launcher.place.databases.migrated_link();
            let what = migrated.map_or("`setup`", |_| "`migrate`");
            let finished = self.launcher.arrange(what, setup).await?;
            if !finished.succeeded() {
                return Err(finished.complaint());
            }
        }
        Ok(())
    }

    async fn start(self: &Rc<Self>, process: &str, role: Role) -> Result<Rc<ProcessRun>, Broken> {
        let launcher = &self.launcher;
        let (command, setting) = self.command(process, role)?;
        let label = match role {
            Role::Job | Role::Service => process.to_owned(),
            Role::Recovery => format!("{process} (recover)"),
            Role::Copy => format!("{process} (second copy)"),
        };
        let run = launcher.start(&label, command, &setting).await;
        let run = run.map_err(|why| format!("`{process}`: {why}"))?;
        if !launcher.scenario().folders.is_empty() {
            let caller = setting.origin.caller;
            self.spawn(files::serve(launcher.clone(), run.clone(), caller));
        }
        Ok(run)
    }

    async fn until_ready(&self, name: &str, run: &Rc<ProcessRun>) -> Result<(), Broken> {
        let (service, mut setting) = self.service(name)?;
        setting.origin.probes = Some(name.to_owned());
        let links = self.launcher.scenario().links.iter();
        let links: Vec<_> = links.filter(|link| link.leads_to(name)).collect();
        let look = || self.services.set_listeners(name, run.run.listeners());
        let what = format!("the `ready` command of service `{name}`");
        let longest_pause = Duration::from_millis(if service.ready.is_some() { 50 } else { 10 });
        let mut pause = Duration::from_millis(2);
        loop {
            look();
            match &service.ready {
                Some(command) => match self.launcher.help(&what, command, &setting).await? {
                    finished if finished.succeeded() => break,
                    finished => finished.require_it_ran()?,
                },
                None if self.are_open(name, &links).await => break,
                None => {}
            }
            self.sleep(pause).await;
            pause = longest_pause.min(pause * 3 / 2);
        }
        // With no sure sign to go by, a service is ready when it first has nothing to do.
        let names_no_port = |link: &&Link| link.hosts.iter().any(|host| host.port.is_none());
        if service.ready.is_none() && links.iter().all(names_no_port) {
            self.until_asleep(std::slice::from_ref(run)).await;
        }
        look();
        // A host with no port takes in whichever the service has turned out to listen on.
        let hosts: Vec<_> = links.iter().flat_map(|link| &link.hosts).collect();
        for port in run.run.listeners().iter().map(|listener| listener.port) {
            if port != self.services.port(name)
                && hosts.iter().any(|host| host.matches(THIS_MACHINE, port))
            {
                self.launcher
                    .place
                    .network
                    .iter()
                    .for_each(|network| network.intercept(port));
            }
        }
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

    async fn rest(&self, runs: &[Rc<ProcessRun>], length: Duration) {
        rest(&self.clock, runs, length).await;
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
            self.launcher.until_blocked(name).await;
        }
        can_say
    }

    fn in_flight(&self, link: &str, blocks_for: Duration) -> Option<Box<dyn Any>> {
        let place = &self.launcher.place;
        // The clock sees for itself when such a server works.
        if let Some(server) = place.databases.clock(link) {
            return Some(Box::new((
                place.monitor.in_flight(),
                server.request(blocks_for),
            )));
        }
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
        let finished = self.launcher.help(WHAT, check, &Setting::default()).await?;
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
