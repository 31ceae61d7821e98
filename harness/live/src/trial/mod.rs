//! One live trial. `atmostonce-trial` says what happens when, and [`Processes`] does it. This file
//! makes what a trial runs in, and gathers its trace.

mod checkpoint;
mod console;
mod containment;
mod files;
mod launcher;
mod process_run;
mod processes;
mod readings;
mod site;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use atmostonce_model::{Event, Plan, Trace};
use atmostonce_sandbox::{Network, Template};
use atmostonce_trial::Life;
use tokio::runtime::Runtime;
use tokio::task::LocalSet;

pub(crate) use self::checkpoint::Checkpoints;
use self::console::Console;
use self::launcher::Workplace;
use self::processes::Processes;
use self::site::Site;
use crate::clock::{Clock, Skipping};
use crate::config::TrialConfig;
use crate::databases::Databases;
use crate::debugging::Debugging;
use crate::links::KeptPorts;
use crate::monitor::TrialMonitor;
use crate::views::TrialView;

#[derive(Default)]
pub(crate) struct Ran {
    pub trace: Trace,
    /// Why its time could not be skipped. The trace then has that as an error.
    pub unskippable: Option<String>,
    /// What a trial with no fault wrote.
    pub view: Option<TrialView>,
}

impl Ran {
    pub fn broken(why: String) -> Ran {
        let mut ran = Ran::default();
        ran.trace.events.push(Event::Error(why));
        ran
    }
}

/// What a trial has, however it starts.
struct Stage<'a> {
    config: &'a TrialConfig,
    monitor: &'a Arc<TrialMonitor>,
    databases: Rc<Databases>,
}

/// What it has from a [checkpoint], or else anew.
struct Start {
    site: Arc<Site>,
    clock: Rc<Clock>,
    view: TrialView,
    kept_ports: Option<Arc<KeptPorts>>,
    templates: BTreeMap<String, Arc<Template>>,
}

impl Start {
    fn cold(config: &TrialConfig) -> io::Result<Start> {
        Ok(Start {
            site: Arc::new(Site::new(config)?),
            clock: Rc::new(Clock::new(&config.scenario, config.skipping)?),
            view: config.views.branch()?,
            kept_ports: None,
            templates: BTreeMap::new(),
        })
    }
}

/// Runs a plan on this thread. `None` if the pool abandoned it.
pub(crate) fn run(
    config: &TrialConfig,
    plan: &Plan,
    monitor: &Arc<TrialMonitor>,
    is_one_of_many: bool,
) -> Option<Ran> {
    let undisturbed = |config: &TrialConfig| loop {
        let skips = config.skipping != Skipping::Never;
        let databases = Rc::new(config.templates.checkout(&config.scenario, plan, skips)?);
        let stage = Stage {
            config,
            monitor,
            databases,
        };
        let ran = stage.run(plan, is_one_of_many);
        let ran = ran.map_err(|error| format!("cannot prepare a trial: {error}"))?;
        // After a disturbance no trial shares a server, so this happens once at most.
        if ran.is_none() || !stage.databases.were_disturbed() {
            return Ok(ran);
        }
        tracing::debug!("another trial disturbed the server; running again");
    };
    let run = |config| undisturbed(config).unwrap_or_else(|why| Some(Ran::broken(why)));
    let ran = run(config)?;
    let (Some(reason), Skipping::WhereSound) = (&ran.unskippable, config.skipping) else {
        return Some(ran);
    };
    tracing::debug!(reason, "running again on the real clock");
    let on_real_clock = TrialConfig {
        skipping: Skipping::Never,
        ..config.clone()
    };
    let mut again = run(&on_real_clock)?;
    let note = format!("Some trials ran on the real clock, because {reason}.");
    again.trace.events.push(Event::Note(note));
    Some(again)
}

impl Stage<'_> {
    fn run(&self, plan: &Plan, is_one_of_many: bool) -> io::Result<Option<Ran>> {
        let checkpoints = &self.config.checkpoints;
        let warm = is_one_of_many.then(|| checkpoints.take(self));
        let started = Instant::now();
        let (checkpoint, start) = match warm.flatten() {
            Some((checkpoint, start)) => (Some(checkpoint), start),
            None => (None, Start::cold(self.config)?),
        };
        for link in &self.config.scenario.links {
            start.clock.lead(self.databases.clock(&link.name));
        }
        let (runtime, life) = self.set(&start, plan)?;
        let conduct = conduct(life, start.site.dir());
        let mut ran = runtime.block_on(start.clock.run(LocalSet::new().run_until(conduct)));
        drop(runtime);
        if let Some(checkpoint) = checkpoint {
            checkpoints.give_back(checkpoint, start.view.get());
        }
        if let Some(ran) = &mut ran {
            ran.trace.took = started.elapsed();
            ran.view = (plan.depth() == 0).then_some(start.view);
        }
        Ok(ran)
    }

    fn set(&self, start: &Start, plan: &Plan) -> io::Result<(Runtime, Life<Processes>)> {
        let Stage { config, .. } = *self;
        let Start { site, clock, .. } = start;
        let scenario = &config.scenario;
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().build()?;
        let network = scenario.sandbox.as_ref().map(|_| Network::new());
        let debugging = config.session.debugging.as_ref();
        let console = debugging
            .and_then(Debugging::take_terminal)
            .map(Console::new);
        if let Some(console) = &console {
            clock.stop_for_debugger(console.path());
        }
        let place = Workplace {
            console,
            config: config.clone(),
            dir: site.dir().to_owned(),
            start: containment::Start::new(site.dir()),
            clock: clock.clone(),
            monitor: self.monitor.clone(),
            databases: self.databases.clone(),
            view: start.view.get().cloned(),
            network: network.transpose()?,
            kept_ports: start.kept_ports.clone(),
            templates: RefCell::new(start.templates.clone()),
        };
        let life = Life::new(
            config.spec(plan, clock),
            plan,
            scenario.redactor(),
            |context| Processes::new(place, site.ports(), context),
        );
        Ok((runtime, life))
    }
}

async fn conduct(life: Life<Processes>, dir: &Path) -> Option<Ran> {
    let launcher = &life.runtime().launcher;
    let Workplace { clock, monitor, .. } = &launcher.place;
    let injector = &launcher.context.injector;
    let unskippable = tokio::select! {
        biased;
        () = monitor.abandon.notified() => return None,
        () = life.run() => None,
        why = launcher.links.capture() => {
            injector.record(Event::Error(why));
            None
        }
        reason = clock.gives_up() => Some(reason.to_owned()),
    };
    if let Some(reason) = &unskippable {
        injector.record(Event::Error(format!(
            "time cannot be skipped, because {reason}. Use --clock auto or --clock real"
        )));
    }
    launcher.note_what_the_sandbox_saw();
    let mut trace = Trace {
        events: life.take_events(),
        output: life.runtime().check_output.take(),
        self_contained: containment::is_self_contained(&launcher.place),
        ..Trace::default()
    };
    let runs = launcher.runs.take();
    runs.iter().for_each(|each| each.run.kill_all());
    for run in runs {
        let (printed, disclosed) = run.finish(injector).await;
        trace.output.extend(printed);
        trace.events.extend(disclosed);
    }
    let redactor = injector.redactor();
    let clean = |text: &str| redactor.text(&text.replace(&*dir.to_string_lossy(), "$TRIAL_DIR"));
    for event in &mut trace.events {
        if let Event::Error(text) | Event::Rejected(text) | Event::Note(text) = event {
            *text = clean(text);
        }
    }
    let unskippable = unskippable.as_deref().map(clean);
    Some(Ran {
        trace,
        unskippable,
        view: None,
    })
}
