//! The simulation as a world for the explorer, with the determinism check.

use std::io::Write;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Instant;

use atmostonce_model::{self as model, Baseline, Event, Problem, Rules, Search, Settings, Stop, Trace, World, explore};

use crate::record::first_difference;
use crate::scenario::Scenario;
use crate::{Outcome, Plan, Record, network, trial};

/// Of the plans that are not all run twice, one in this many is.
const SPOT_CHECK: usize = 16;

struct Simulated {
    scenario: Rc<Scenario>,
    seed: u64,
    trials: usize,
    /// The first difference between two runs of one plan.
    leak: Option<String>,
}

impl Simulated {
    fn once(&self, plan: &model::Plan) -> Trace {
        trial::run(&self.scenario, plan, self.seed).trace
    }

    fn twice(&mut self, plan: &model::Plan) -> [Trace; 2] {
        let traces = [self.once(plan), self.once(plan)];
        self.leak = self.leak.take().or_else(|| first_difference(plan, &traces[0].events, &traces[1].events));
        traces
    }
}

impl World for Simulated {
    fn run(&mut self, plans: &[model::Plan], done: &mut dyn FnMut(usize, Trace) -> ControlFlow<()>) -> Option<Stop> {
        for (index, plan) in plans.iter().enumerate() {
            self.trials += 1;
            let is_checked = self.trials.is_multiple_of(SPOT_CHECK) || (self.scenario.strict && plan.depth() == 1);
            let trace = if is_checked || plans.len() == 1 {
                let [first, _] = self.twice(plan);
                first
            } else {
                self.once(plan)
            };
            if done(index, trace).is_break() {
                break;
            }
        }
        None
    }
}

/// The scenario's settings, if it can run on this thread.
pub(crate) fn settings(scenario: &Scenario, seed: u64) -> Result<Settings, String> {
    if network::is_simulated() || tokio::runtime::Handle::try_current().is_ok() {
        return Err("a simulation has runtimes of its own; run it from a plain #[test], not from async code".into());
    }
    scenario.settings(seed).map_err(|error| error.0)
}

/// One search under one seed, and the line that describes its baseline.
struct Searched {
    judged: model::Outcome,
    seed: u64,
    baseline: String,
}

fn search_once(scenario: &Rc<Scenario>, seed: u64, pinned: Option<&[String]>, keep_stories: bool) -> Searched {
    let began = Instant::now();
    let described = settings(scenario, seed).and_then(|settings| match pinned {
        Some(faults) => {
            Ok(Settings { search: Search::Pinned(scenario.plan(faults).map_err(|error| error.0)?), ..settings })
        }
        None => Ok(settings),
    });
    let settings = match described {
        Ok(settings) => Settings { keep_stories, ..settings },
        Err(mistake) => {
            let judged =
                model::Outcome::of_problem(&Settings::new(&scenario.name, Rules::default()), Problem::new(mistake));
            return Searched { judged, seed, baseline: String::new() };
        }
    };
    let mut world = Simulated { scenario: scenario.clone(), seed, trials: 0, leak: None };
    let (mut judged, baseline) = match Baseline::learn(world.twice(&model::Plan::default()), &settings.rules) {
        Ok(baseline) => (explore(&mut world, &baseline, &settings), format!("{} points\n", baseline.points().len())),
        Err(problem) => (model::Outcome::of_problem(&settings, *problem), String::new()),
    };
    match world.leak {
        Some(leak) if scenario.strict && judged.problem.is_none() => judged.problem = Some(Problem::new(leak)),
        Some(leak) => {
            // The test runner hides what a passing test prints, but not what it writes to the stream itself.
            let _ = writeln!(std::io::stderr(), "warning: {:?}: {leak}", scenario.name);
            judged.notes.push(leak);
        }
        None => {}
    }
    judged.seconds = began.elapsed().as_secs_f64();
    Searched { judged, seed, baseline }
}

pub(crate) fn search(scenario: &Scenario) -> Outcome {
    let scenario = Rc::new(scenario.clone());
    let mut seeds = scenario.seeds.iter();
    let mut searched = search_once(&scenario, seeds.next().copied().unwrap_or_default(), None, false);
    while let Some(seed) = seeds.next().filter(|_| searched.judged.verdict() == model::Verdict::Holds) {
        searched = search_once(&scenario, *seed, None, false);
    }
    let earlier = scenario.seeds.len().saturating_sub(seeds.len() + 1);
    if earlier > 0 {
        searched.judged.notes.push(format!("It held under {} before this one.", model::words::count(earlier, "seed")));
    }
    report(searched)
}

pub(crate) fn judge(scenario: &Scenario, plan: &Plan) -> Outcome {
    report(search_once(&Rc::new(scenario.clone()), plan.seed(), Some(plan.faults()), false))
}

pub(crate) fn record(scenario: &Scenario, plan: &Plan) -> Result<Record, String> {
    settings(scenario, plan.seed())?;
    let faults = scenario.plan(plan.faults()).map_err(|error| error.0)?;
    let trial::Finished { trace, elapsed } = trial::run(&Rc::new(scenario.clone()), &faults, plan.seed());
    let error = trace.events.iter().find_map(|event| if let Event::Error(error) = event { Some(error) } else { None });
    if let Some(error) = error {
        return Err(error.clone());
    }
    match faults.faults().find(|fault| trace.fired_at(fault).is_none()) {
        Some(fault) => Err(format!("`{fault}` never fired")),
        None => Ok(Record::of(&faults, &trace.events, elapsed)),
    }
}

fn report(Searched { judged, seed, baseline }: Searched) -> Outcome {
    let mut text =
        format!("{}, seed {seed}: {:?} in {} trials; {baseline}", judged.name, judged.verdict(), judged.trials.len());
    let story = |story: Option<&model::Story>| {
        let steps = story
            .iter()
            .flat_map(|it| &it.steps)
            .map(|it| format!("  {} {} {}  {}\n", it.process, it.link.as_deref().unwrap_or(""), it.what, it.result));
        steps.chain(story.iter().flat_map(|it| &it.output).map(|it| it.text.clone())).collect::<String>()
    };
    text.extend(judged.problem.iter().map(|it| format!("{}\n{}", it.message, story(it.story.as_ref()))));
    for it in judged.findings().iter().take(10) {
        text += &format!(
            "{}\n{}: {}\n{}",
            it.trial.plan,
            it.violation.check,
            it.violation.message,
            story(it.trial.story.as_deref())
        );
    }
    for it in
        judged.trials.iter().filter(|it| !it.mismatches.is_empty() || it.error.is_some() || it.doubt.is_some()).take(10)
    {
        text +=
            &format!("{}\n{:?} {:?} {:?}\n{}", it.plan, it.mismatches, it.error, it.doubt, story(it.story.as_deref()));
    }
    Outcome { judged, seed, text, replays: Vec::new() }
}
