//! The one place where a trial starts a command: a job, a service, set-up, an action, an observer
//! or a check.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use atmostonce_model::{Event, Exit};
use atmostonce_sandbox::{Launch, Network, Output, Run, Template, View};
use atmostonce_scenario::{Command, Scenario, expand};
use atmostonce_trial::{Broken, Context, RunHandle};
use tokio::io::AsyncReadExt;
use tokio::task::spawn_local;

use super::console::Console;
use super::containment;
use super::process_run::{ProcessRun, to_model};
use crate::capture::{self, Captured};
use crate::clock::{Clock, Hold};
use crate::config::TrialConfig;
use crate::databases::Databases;
use crate::debugging;
use crate::links::{KeptPorts, Links, Listening, Origin};
use crate::monitor::{InFlight, TrialMonitor};

/// The most that `[effects]` or `[claims]` may print.
const LONGEST_READING: u64 = 16 * 1024 * 1024;

/// What sets one command apart from the trial's others.
#[derive(Default)]
pub(super) struct Setting {
    pub origin: Origin,
    pub env: BTreeMap<String, String>,
    /// As the scenario writes it.
    pub cwd: Option<String>,
}

/// What one trial's commands run in.
pub(super) struct Workplace {
    pub config: TrialConfig,
    /// `$TRIAL_DIR`.
    pub dir: PathBuf,
    pub clock: Rc<Clock>,
    pub monitor: Arc<TrialMonitor>,
    pub databases: Rc<Databases>,
    pub view: Option<View>,
    pub network: Option<Network>,
    pub console: Option<Rc<Console>>,
    pub start: containment::Start,
    pub kept_ports: Option<Arc<KeptPorts>>,
    /// By service, until it has started. A second start is a new process, with nothing of the first.
    pub templates: RefCell<BTreeMap<String, Arc<Template>>>,
}

pub(super) struct Launcher {
    pub place: Workplace,
    pub context: Context,
    pub links: Rc<Links>,
    /// What these leave behind lives on until the trial ends.
    pub runs: RefCell<Vec<Rc<ProcessRun>>>,
}

/// How a command that is not under test ended.
pub(super) struct Finished<'a> {
    what: &'a str,
    exit: Exit,
    pub stdout: String,
    /// What may be shown of both its outputs, if it failed.
    pub shown: String,
}

impl Finished<'_> {
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }

    /// The shell has codes for a program that is missing or cannot be run.
    pub fn require_it_ran(&self) -> Result<(), Broken> {
        match self.exit {
            Exit::Code(126 | 127) => Err(self.complaint()),
            _ => Ok(()),
        }
    }

    /// `WHAT failed (exit 1)`, and the last lines that it printed.
    pub fn complaint(&self) -> String {
        let lines = capture::last_lines(&self.shown);
        format!("{} failed ({}){lines}", self.what, self.exit)
    }
}

impl Launcher {
    pub fn scenario(&self) -> &Scenario {
        &self.place.config.scenario
    }

    /// While the values live, a server outside works for the trial, which is not idle or asleep.
    pub fn in_flight(&self) -> (InFlight, Hold) {
        (self.place.monitor.in_flight(), self.place.clock.hold())
    }

    /// Waits for something that the harness itself has asked of a server outside.
    pub async fn outside<T>(&self, what: &str, answer: impl Future<Output = T>) -> T {
        let _waiting = self.context.timeout.waiting_for(what);
        let _in_flight = self.in_flight();
        answer.await
    }

    pub fn listening_on(&self, port: u16) -> Option<Listening> {
        self.runs.borrow().iter().find_map(|run| {
            let mut jobs = self.scenario().jobs.iter();
            if jobs.any(|job| job.mocks && run.process.as_ref() == Some(&job.name)) {
                return run.mock_at(port).map(Listening::Mock);
            }
            let listens = run.run.listeners().iter().any(|it| it.port == port);
            listens.then_some(Listening::Other)
        })
    }

    /// Ends once a session of this link's database waits for another. Finding that out takes real
    /// time, during which the waiting client's timeout must not be jumped to.
    pub async fn until_blocked(&self, link: &str) {
        let _asking = self.place.clock.hold();
        self.place.databases.blocked(link).await;
    }

    /// Tells the summary, and the scenario's later trials.
    pub fn note_what_the_sandbox_saw(&self) {
        let Some(network) = &self.place.network else {
            return;
        };
        let injector = &self.context.injector;
        let discoveries = &self.place.config.discoveries;
        discoveries.note_own_ports(network.fixed_ports());
        let sandbox = self.scenario().sandbox.iter();
        let ignored: Vec<_> = sandbox.flat_map(|sandbox| &sandbox.ignore).collect();
        for (host, port) in network.dropped_datagrams() {
            if !ignored
                .iter()
                .any(|pattern| pattern.matches(&host.to_string(), port))
            {
                injector.note(format!(
                    "UDP to {host}:{port} went nowhere, and is not judged."
                ));
            }
        }
        self.runs
            .borrow()
            .iter()
            .for_each(|run| self.note_conflict(&run.run));
    }

    fn note_conflict(&self, run: &Run) {
        if let Some(conflict) = run.conflict() {
            self.context.injector.note(conflict.to_string());
        }
    }

    /// Only jobs and services get the terminal.
    fn console_of(&self, setting: &Setting) -> Option<Rc<Console>> {
        let is_under_test = setting.origin.caller.process.is_some();
        self.place.console.clone().filter(|_| is_under_test)
    }

    /// A command in the trial's sandbox, with the links as its origin sees them.
    pub fn describe(&self, command: &Command, setting: &Setting) -> Result<Launch, Broken> {
        let place = &self.place;
        let scenario = self.scenario();
        let is_under_test = setting.origin.caller.process.is_some();
        let mut variables = self.links.variables(&setting.origin)?;
        variables.push(("TRIAL_DIR".into(), place.dir.to_string_lossy().into()));
        let own = setting
            .env
            .iter()
            .map(|(name, value)| (name.clone(), expand(value, &variables)));
        let all = variables.iter().cloned().chain(own);
        let mut env = place.config.session.env.clone();
        env.extend(all.map(|(name, value)| (name.into(), value.into())));
        let folders = scenario.folders.iter().filter(|_| is_under_test);
        let mut launch = Launch {
            argv: command.0.iter().map(Into::into).collect(),
            env,
            dir: scenario.path(setting.cwd.as_deref().unwrap_or("."), &place.dir),
            merge_output: is_under_test,
            watch: folders
                .map(|(_, path)| scenario.path(path, &place.dir))
                .collect(),
            network: self.links.network(&setting.origin),
            programs: self.links.programs(&setting.origin)?,
            view: place.view.clone(),
            user: None,
            terminal: self.console_of(setting).map(|console| console.path()),
        };
        if place.config.session.debugging.is_some() && launch.terminal.is_none() {
            debugging::pass_over_breakpoints(&mut launch);
        }
        if let Some(cwd) = &setting.cwd {
            let real = place.view.as_ref().map(|view| view.real_path(&launch.dir));
            if !real
                .unwrap_or(Ok(launch.dir.clone()))
                .is_ok_and(|dir| dir.is_dir())
            {
                return Err(format!(
                    "its `cwd`, {cwd}, is no folder; a path starts at the scenario's folder"
                ));
            }
        }
        place.clock.prepare(&mut launch);
        Ok(launch)
    }

    async fn launch(&self, command: &Command, setting: &Setting) -> Result<(Run, Output), Broken> {
        let place = &self.place;
        let launch = self.describe(command, setting)?;
        let process = setting.origin.caller.process.as_ref();
        let template = process.and_then(|name| place.templates.borrow_mut().remove(name));
        let _starting = place.clock.hold();
        let started = match template {
            Some(template) => template.copy(&launch).await,
            None => Run::start(&launch).await,
        };
        let (run, output) = started.map_err(|error| cannot_start(&command.0[0], &error))?;
        place.clock.watch(run.probe());
        place.monitor.watch(run.probe());
        Ok((run, output))
    }

    /// Starts a command whose output goes into the trace, under this label.
    pub async fn start(
        &self,
        label: &str,
        command: &Command,
        setting: &Setting,
    ) -> Result<Rc<ProcessRun>, Broken> {
        let (run, output) = self.launch(command, setting).await?;
        let caller = &setting.origin.caller;
        let run = Rc::new(ProcessRun {
            run,
            process: caller.process.clone(),
            label: label.to_owned(),
            is_traced: self.place.network.is_some(),
            readers: RefCell::default(),
        });
        let secrets = || self.scenario().secrets.clone();
        let read = |pipe| spawn_local(Captured::read(pipe, secrets()));
        let mut readers = vec![match self.console_of(setting) {
            Some(console) => {
                let shown = console.show(output.stdout, &run, &self.context.injector);
                spawn_local(Captured::read(shown, secrets()))
            }
            None => read(output.stdout),
        }];
        readers.extend(caller.process.is_none().then(|| read(output.stderr)));
        run.readers.replace(readers);
        self.runs.borrow_mut().push(run.clone());
        let injector = self.context.injector.clone();
        let watched = run.clone();
        spawn_local(async move { injector.record(Event::Error(unconfined(&watched.run).await)) });
        Ok(run)
    }

    /// Runs a command that has the links, with no points and no faults. What it leaves running is
    /// killed.
    pub async fn help<'a>(
        &self,
        what: &'a str,
        command: &Command,
        setting: &Setting,
    ) -> Result<Finished<'a>, Broken> {
        let _waiting = self.context.timeout.waiting_for(what);
        let started = self.launch(command, setting).await;
        let (run, output) = started.map_err(|why| format!("{what}: {why}"))?;
        let mut stdout = Vec::new();
        let read = async {
            let mut pipe = output.stdout.take(LONGEST_READING + 1);
            let _ = pipe.read_to_end(&mut stdout).await;
        };
        let end = async {
            let exit = run.exited().await;
            run.kill_all();
            to_model(exit)
        };
        let errors = Captured::read(output.stderr, Vec::new());
        let (exit, (), stderr) = tokio::select! {
            biased;
            all = async { tokio::join!(end, read, errors) } => all,
            why = unconfined(&run) => return Err(why),
        };
        self.note_conflict(&run);
        if stdout.len() as u64 > LONGEST_READING {
            return Err(format!(
                "{what} printed more than 16 MiB; have it print less"
            ));
        }
        let mut shown = String::new();
        if exit != Exit::Code(0) {
            let redactor = self.context.injector.redactor();
            let outputs = [Captured::read_blocking(stdout.as_slice()), stderr];
            shown = outputs.map(|output| output.shown(&redactor)).join("\n");
        }
        Ok(Finished {
            what,
            exit,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            shown,
        })
    }

    /// Runs set-up or an action. What it starts in the background is part of the world, and lives
    /// on.
    pub async fn arrange<'a>(
        &self,
        what: &'a str,
        command: &Command,
    ) -> Result<Finished<'a>, Broken> {
        let _waiting = self.context.timeout.waiting_for(what);
        let started = self.start(what, command, &Setting::default()).await;
        let run = started.map_err(|why| format!("{what}: {why}"))?;
        let exit = run.exited().await;
        let mut printed = None;
        if exit != Exit::Code(0) {
            (printed, _) = run.finish(&self.context.injector).await;
        }
        Ok(Finished {
            what,
            exit,
            stdout: String::new(),
            shown: printed.map(|all| all.text).unwrap_or_default(),
        })
    }
}

/// Ends if a program makes a call that the sandbox cannot read. The call is never made.
async fn unconfined(run: &Run) -> Broken {
    format!(
        "a program cannot be watched, because {}",
        run.unreadable_call().await
    )
}

fn cannot_start(program: &str, error: &io::Error) -> Broken {
    let fix = match error.kind() {
        io::ErrorKind::NotFound => {
            ". A bare name is looked for on the PATH, and a path starts at the scenario's folder"
        }
        io::ErrorKind::PermissionDenied => ". Make it executable, or name its interpreter",
        _ => "",
    };
    format!("cannot start `{program}`: {error}{fix}")
}
