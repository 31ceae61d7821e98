//! One scenario, ready for trials.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use atmostonce_model::{
    Baseline, Outcome, Plan, Problem, Settings, Stop, Trace, World, explore, words,
};
use atmostonce_scenario::{Extent, Link, Scenario};

use crate::config::TrialConfig;
use crate::session::Session;
use crate::views::Views;
use crate::{calibrate, migrate, pool};

/// Hears how far a scenario has got.
pub trait Progress {
    /// This many more trials are due.
    fn planned(&mut self, trials: usize);

    fn finished(&mut self);
}

pub struct Live<'a> {
    config: TrialConfig,
    /// What the summary should say about how trials were run.
    notes: Vec<String>,
    progress: &'a mut dyn Progress,
    started: Instant,
}

impl<'a> Live<'a> {
    /// Starts what the scenario needs and runs its baseline. The error is the outcome of a scenario
    /// that ends here.
    pub fn prepare(
        session: &Arc<Session>,
        scenario: Scenario,
        progress: &'a mut dyn Progress,
    ) -> Result<(Live<'a>, Baseline), Box<Outcome>> {
        let started = Instant::now();
        let settings = scenario.settings.clone();
        let ended = |problem: Problem, notes: Vec<String>| {
            let seconds = started.elapsed().as_secs_f64();
            let stop = session.stop();
            let why = if stop == Some(Stop::Budget) {
                "the budget ran out"
            } else {
                "the run was interrupted"
            };
            let stopped = Problem {
                inconclusive: true,
                ..Problem::new(format!("{why} before the baseline was done"))
            };
            let problem = if stop.is_some() { stopped } else { problem };
            Box::new(Outcome {
                notes,
                seconds,
                stop,
                ..Outcome::of_problem(&settings, problem)
            })
        };
        if session.stop().is_some() {
            return Err(ended(Problem::new(""), Vec::new()));
        }
        let mut notes = Vec::new();
        let fail = |why| ended(Problem::new(why), Vec::new());
        let mut config = configure(session, scenario, &mut notes).map_err(fail)?;
        let traces = calibrate::baseline(&mut config, &mut notes).map_err(fail)?;
        notes.extend(session.servers.take_notes());
        let baseline =
            Baseline::learn(traces, &config.scenario.settings.rules).map_err(|problem| {
                notes.extend(config.discoveries.note());
                ended(*problem, notes.clone())
            })?;
        let readings = &mut Arc::make_mut(&mut config.scenario).readings;
        readings.contents = Extent::Only(baseline.inferred_places());
        let live = Live {
            config,
            notes,
            progress,
            started,
        };
        Ok((live, baseline))
    }

    /// The scenario's, with what holds for its automatic links.
    pub fn settings(&self) -> &Settings {
        &self.config.scenario.settings
    }

    /// The outcome has real names in it, until [`hide_outcome`](atmostonce_links::hide_outcome).
    pub fn explore(mut self, baseline: &Baseline) -> Outcome {
        let scenario = self.config.scenario.clone();
        let settings = atmostonce_links::reveal(&mut self, baseline, &scenario.settings);
        let outcome = explore(&mut self, baseline, &settings);
        self.notes.extend(self.config.discoveries.note());
        self.notes.extend(self.config.templates.notes());
        Outcome {
            notes: self.notes,
            seconds: self.started.elapsed().as_secs_f64(),
            ..outcome
        }
    }
}

/// One run of a scenario with no faults, and never a second: it may reach real servers.
pub struct Survey {
    pub trace: Trace,
    /// The automatic links that it used.
    pub links: Vec<Link>,
}

impl Survey {
    pub fn take(session: &Arc<Session>, scenario: Scenario) -> Result<Survey, String> {
        let mut scenario = scenario;
        scenario.infer_no_effects();
        scenario.effects = None;
        let config = configure(session, scenario, &mut Vec::new())?;
        let ran = pool::run_one(&config, Plan::default()).ok_or("the run was stopped")?;
        Ok(Survey {
            trace: ran.trace,
            links: config.discoveries.links(),
        })
    }
}

/// Makes the sandbox and the databases that the scenario's tables ask for.
fn configure(
    session: &Arc<Session>,
    mut scenario: Scenario,
    notes: &mut Vec<String>,
) -> Result<TrialConfig, String> {
    if session.options.no_sandbox {
        leave_sandbox(&mut scenario)?;
        notes.push("There was no sandbox. What programs did around the links' variables was real, and was not seen.".into());
    }
    if let Some(sandbox) = &scenario.sandbox {
        let works = session
            .sandbox_works
            .get_or_init(atmostonce_sandbox::sandbox_works);
        works.clone().map_err(|why| {
            format!(
                "the sandbox cannot be set up here: {why}\n--no-sandbox runs programs unconfined, \
                 with links by variable alone"
            )
        })?;
        if !sandbox.allowed().is_empty() {
            let allowed = words::list(&Vec::from_iter(
                sandbox.allowed().iter().map(ToString::to_string),
            ));
            notes.push(format!(
                "What programs did with {allowed} was real, and was not seen."
            ));
        }
    }
    let views = Views::new(session, &scenario)
        .map_err(|error| format!("cannot make a view of the files: {error}"))?;
    let views = Arc::new(views);
    let scenario = Arc::new(scenario);
    let templates = migrate::templates(session, &scenario, &views);
    templates.prepare(&scenario)?;
    Ok(TrialConfig::new(session, &scenario, &views, templates))
}

/// A host that the scenario names would then be the real one, and get every fault's repeats.
fn leave_sandbox(scenario: &mut Scenario) -> Result<(), String> {
    let ignored = scenario
        .sandbox
        .take()
        .and_then(|sandbox| sandbox.ignore.first().cloned());
    let by_host = scenario
        .links
        .iter()
        .filter(|link| link.env.is_none())
        .flat_map(|link| &link.hosts);
    if let Some(host) = by_host.chain(&ignored).next() {
        return Err(format!(
            "with --no-sandbox, programs would really reach {host}; give its link an `env` that \
             they read, or leave the flag out"
        ));
    }
    match scenario.folders.first() {
        Some((link, _)) => atmostonce_sandbox::tracing_works()
            .map_err(|why| format!("[files.{link}] cannot be watched here: {why}")),
        None => Ok(()),
    }
}

impl World for Live<'_> {
    fn run(
        &mut self,
        plans: &[Plan],
        done: &mut dyn FnMut(usize, Trace) -> ControlFlow<()>,
    ) -> Option<Stop> {
        self.progress.planned(plans.len());
        pool::run(&self.config, plans, &mut |index, ran| {
            self.progress.finished();
            done(index, ran.trace)
        })
    }
}
