//! One scenario, ready for trials.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use atmostonce_model::{Baseline, Outcome, Plan, Problem, Stop, Trace, World, explore};

use crate::clock::Skipping;
use crate::databases::Templates;
use crate::names::Naming;
use crate::trial::Heartbeats;
use crate::{Session, calibrate, pool};
use atmostonce_scenario::Scenario;

/// Hears how far a scenario has got.
pub trait Progress {
    /// This many more trials are due.
    fn planned(&mut self, trials: usize);

    fn finished(&mut self);
}

/// What every trial of a scenario is run with. The baseline settles it, and then it does not
/// change.
#[derive(Clone)]
pub(crate) struct Rig {
    pub session: Arc<Session>,
    pub scenario: Arc<Scenario>,
    pub templates: Arc<Templates>,
    /// The default timeout, which is used if the scenario has none.
    pub timeout: Duration,
    pub skipping: Skipping,
    pub naming: Arc<Naming>,
    pub heartbeats: Arc<Heartbeats>,
}

pub struct Live<'a> {
    pub(crate) rig: Rig,
    /// What the summary should say about how trials were run.
    pub(crate) notes: Vec<String>,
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
        let (started, settings) = (Instant::now(), scenario.settings.clone());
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
        let templates = Templates::prepare(session, &scenario, &mut notes)
            .map_err(|why| ended(Problem::new(why), Vec::new()))?;
        let (session, scenario, templates) =
            (session.clone(), Arc::new(scenario), Arc::new(templates));
        let (timeout, skipping, naming) = (calibrate::TIMEOUT, Skipping::Never, Arc::default());
        let rig = Rig {
            session,
            scenario,
            templates,
            timeout,
            skipping,
            naming,
            heartbeats: Arc::default(),
        };
        let mut live = Live {
            rig,
            notes,
            progress,
            started,
        };
        let traces =
            calibrate::baseline(&mut live).map_err(|why| ended(Problem::new(why), Vec::new()))?;
        match Baseline::learn(traces, &settings.rules) {
            Ok(baseline) => Ok((live, baseline)),
            Err(problem) => Err(ended(*problem, live.notes)),
        }
    }

    /// The outcome has real names in it, until [`hide_outcome`](atmostonce_links::hide_outcome).
    pub fn explore(mut self, baseline: &Baseline) -> Outcome {
        let scenario = self.rig.scenario.clone();
        let settings = atmostonce_links::reveal(&mut self, baseline, &scenario.settings);
        let outcome = explore(&mut self, baseline, &settings);
        self.notes.extend(self.rig.templates.notes());
        Outcome {
            notes: self.notes,
            seconds: self.started.elapsed().as_secs_f64(),
            ..outcome
        }
    }
}

impl World for Live<'_> {
    fn run(
        &mut self,
        plans: &[Plan],
        done: &mut dyn FnMut(usize, Trace) -> ControlFlow<()>,
    ) -> Option<Stop> {
        self.progress.planned(plans.len());
        pool::run(&self.rig, plans, &mut |index, trace| {
            self.progress.finished();
            done(index, trace)
        })
    }
}
