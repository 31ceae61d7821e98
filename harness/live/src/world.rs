//! One scenario, ready for trials.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use atmostonce_model::{Baseline, Outcome, Plan, Problem, Settings, Stop, Trace, World, explore};
use atmostonce_scenario::{Extent, Link, Scenario};

use crate::config::TrialConfig;
use crate::configure::configure;
use crate::session::Session;
use crate::{calibrate, pool};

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
        if let Some(debugging) = &self.config.session.debugging {
            debugging.offer_terminal();
        }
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
