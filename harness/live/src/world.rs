//! One scenario, ready for trials.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use atmostonce_model::{
    Baseline, Check, Outcome, Plan, Problem, Settings, Stop, Trace, World, explore_watched,
};
use atmostonce_scenario::{Extent, Link, Scenario};

use crate::config::TrialConfig;
use crate::configure::configure;
use crate::session::Session;
use crate::{calibrate, pool};

/// Hears how far a scenario has got.
pub trait Progress {
    /// This many more trials are due.
    fn planned(&mut self, trials: usize);

    /// Of the trials under way, this one has been running the longest.
    fn running(&mut self, _plan: &Plan) {}

    fn finished(&mut self);

    /// This plan breaks this check, in a way that no earlier trial showed. It has real names in it.
    fn found(&mut self, _plan: &Plan, _check: Check) {}
}

pub struct Live<'a> {
    config: TrialConfig,
    /// What the summary should say about how trials were run.
    notes: Vec<String>,
    progress: &'a mut dyn Progress,
    /// From the explorer, which comes upon them while this world is busy with a wave.
    findings: Option<mpsc::Receiver<(Plan, Check)>>,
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
            findings: None,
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
        let (found, findings) = mpsc::channel();
        self.findings = Some(findings);
        let mut tell = |plan: &Plan, check| _ = found.send((plan.clone(), check));
        let outcome = explore_watched(&mut self, baseline, &settings, &mut tell);
        self.notes.extend(self.config.discoveries.note());
        self.notes.extend(self.config.templates.notes());
        self.notes.extend(self.config.checkpoints.note());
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
        // The pool starts plans in order.
        let mut unfinished = BTreeSet::from_iter(0..plans.len());
        if let Some(first) = plans.first() {
            self.progress.running(first);
        }
        pool::run(&self.config, plans, &mut |index, ran| {
            self.progress.finished();
            unfinished.remove(&index);
            if let Some(oldest) = unfinished.first() {
                self.progress.running(&plans[*oldest]);
            }
            let flow = done(index, ran.trace);
            for (plan, check) in self.findings.iter().flat_map(mpsc::Receiver::try_iter) {
                self.progress.found(&plan, check);
            }
            flow
        })
    }
}
