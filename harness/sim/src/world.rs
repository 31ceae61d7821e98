//! The simulation as a world for the explorer, with the determinism check.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use atmostonce_links::{hide_outcome, redactor, reveal};
use atmostonce_model::{
    self as model, Accept, Baseline, Event, Problem, Rules, Search, Settings, Stop, Trace,
    TrialVerdict, World, explore,
};
use atmostonce_report::Replay;
use atmostonce_report::terminal::{self, Tone};

use crate::crew::Crew;
use crate::progress::Progress;
use crate::record::first_difference;
use crate::replay::Site;
use crate::scenario::Scenario;
use crate::trial::Trials;
use crate::{Outcome, Plan, Record, network};

/// Of the plans that are not all run twice, one in this many is.
const SPOT_CHECK: usize = 16;

struct Simulated<'a> {
    trials: Trials,
    crew: &'a Crew,
    progress: Progress,
    seed: u64,
    count: usize,
    /// The first difference between two runs of one plan.
    leak: Option<String>,
}

impl Simulated<'_> {
    fn baselines(&mut self) -> [Trace; 2] {
        let plan = model::Plan::default();
        let traces = [(); 2].map(|()| self.trials.run(&plan, self.seed));
        self.leak = first_difference(&plan, &traces[0].events, &traces[1].events);
        traces
    }
}

impl World for Simulated<'_> {
    fn run(
        &mut self,
        plans: &[model::Plan],
        done: &mut dyn FnMut(usize, Trace) -> ControlFlow<()>,
    ) -> Option<Stop> {
        let earlier = self.count;
        let is_strict = self.trials.scenario.strict;
        let orders = plans.iter().enumerate().map(|(index, plan)| {
            let is_run_twice = (earlier + index + 1).is_multiple_of(SPOT_CHECK)
                || (is_strict && plan.depth() == 1)
                || plans.len() == 1;
            (plan.clone(), is_run_twice)
        });
        let traces = self.crew.run(&self.trials, self.seed, orders);
        for (index, (trace, leak)) in traces.enumerate() {
            self.count += 1;
            self.leak = self.leak.take().or(leak);
            self.progress.tell(self.count, earlier + plans.len());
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
        let fix = "run it from a plain #[test], not from async code";
        return Err(format!("a simulation has runtimes of its own; {fix}"));
    }
    scenario.settings(seed).map_err(|error| error.0)
}

/// One search under one seed, and the line that describes its baseline.
struct Searched {
    judged: model::Outcome,
    seed: u64,
    baseline: String,
}

impl Searched {
    fn heading(&self, shown: &model::Outcome) -> String {
        let title = format!("{}, seed {}", shown.name, self.seed);
        terminal::status(Tone::Plain, "Simulation", &title) + &self.baseline
    }

    fn into_outcome(self, text: String, replays: Vec<PathBuf>) -> Outcome {
        Outcome {
            judged: self.judged,
            seed: self.seed,
            text,
            replays,
        }
    }
}

fn search_once(
    scenario: &Rc<Scenario>,
    crew: &Crew,
    seed: u64,
    pinned: Option<&[String]>,
    keep_stories: bool,
) -> Searched {
    let began = Instant::now();
    let described = settings(scenario, seed).and_then(|settings| match pinned {
        Some(faults) => Ok(Settings {
            search: Search::Pinned(scenario.plan(faults).map_err(|error| error.0)?),
            ..settings
        }),
        None => Ok(settings),
    });
    let ended = |judged| Searched {
        judged,
        seed,
        baseline: String::new(),
    };
    let mut settings = match described {
        Ok(settings) => settings,
        Err(mistake) => {
            let settings = Settings::new(&scenario.name, Rules::default());
            return ended(model::Outcome::of_problem(&settings, Problem::new(mistake)));
        }
    };
    settings.keep_stories = keep_stories;
    let mut world = Simulated {
        trials: Trials::new(scenario.clone()),
        crew,
        progress: Progress::of(&scenario.name, seed),
        seed,
        count: 0,
        leak: None,
    };
    let traces = world.baselines();
    let mut searched = match Baseline::learn(traces, &settings.rules) {
        Ok(baseline) => {
            let settings = reveal(&mut world, &baseline, &settings);
            Searched {
                baseline: terminal::baseline(&baseline, &settings.rules),
                ..ended(explore(&mut world, &baseline, &settings))
            }
        }
        Err(problem) => ended(model::Outcome::of_problem(&settings, *problem)),
    };
    let judged = &mut searched.judged;
    match world.leak {
        Some(leak) if scenario.strict && judged.problem.is_none() => {
            judged.problem = Some(Problem::new(leak))
        }
        Some(leak) => {
            // The test runner hides what a passing test prints, but not what it writes to the
            // stream itself.
            let _ = writeln!(std::io::stderr(), "warning: {:?}: {leak}", scenario.name);
            judged.notes.push(leak);
        }
        None => {}
    }
    judged.seconds = began.elapsed().as_secs_f64();
    searched
}

pub(crate) fn search(scenario: &Scenario, crew: &Crew) -> Outcome {
    let scenario = Rc::new(scenario.clone());
    let site = Site::next(&scenario.name);
    replay(&scenario, &site).unwrap_or_else(|| report(search_each_seed(&scenario, crew), &site))
}

/// The first search that does not hold, or else the last.
fn search_each_seed(scenario: &Rc<Scenario>, crew: &Crew) -> Searched {
    let mut earlier = 0;
    let mut never_needed = scenario.accepts.clone();
    loop {
        let seed = scenario.seeds.get(earlier).copied().unwrap_or_default();
        let mut searched = search_once(scenario, crew, seed, None, false);
        let is_last = earlier + 1 >= scenario.seeds.len();
        // A race shows under some seeds only, so an accept is stale only if it is so under all of
        // them.
        let judged = &mut searched.judged;
        let stale: Vec<Accept> = judged.stale_accepts().into_iter().cloned().collect();
        never_needed.retain(|accept| stale.contains(accept));
        let stays = |it: &Accept| !stale.contains(it) || (is_last && never_needed.contains(it));
        judged.accepts.retain(stays);
        if is_last || judged.verdict() != model::Verdict::Holds {
            let seeds = model::words::count(earlier, "seed");
            let held = format!("It held under {seeds} before this one.");
            judged.notes.extend((earlier > 0).then_some(held));
            return searched;
        }
        earlier += 1;
    }
}

pub(crate) fn judge(scenario: &Scenario, plan: &Plan) -> Outcome {
    let scenario = Rc::new(scenario.clone());
    let site = Site::any(&scenario.name);
    let alone = Crew::default();
    let search = || search_once(&scenario, &alone, plan.seed(), Some(plan.faults()), false);
    replay(&scenario, &site).unwrap_or_else(|| report(search(), &site))
}

pub(crate) fn record(scenario: &Scenario, plan: &Plan) -> Result<Record, String> {
    settings(scenario, plan.seed())?;
    let faults = scenario.plan(plan.faults()).map_err(|error| error.0)?;
    let trials = Trials::new(Rc::new(scenario.clone()));
    let (trace, elapsed) = trials.once(&faults, plan.seed(), false);
    for event in &trace.events {
        if let Event::Error(error) = event {
            return Err(error.clone());
        }
    }
    match faults.faults().find(|it| trace.fired_at(it).is_none()) {
        Some(fault) => Err(format!("`{fault}` never fired")),
        None => Ok(Record::of(&faults, &trace.events, elapsed)),
    }
}

/// Runs the saved trial in place of the search, if this process was started to replay one of this
/// simulation.
fn replay(scenario: &Rc<Scenario>, site: &Site) -> Option<Outcome> {
    let plan = site.wanted()?;
    let searched = search_once(
        scenario,
        &Crew::default(),
        plan.seed(),
        Some(plan.faults()),
        true,
    );
    let shown = hide_outcome(searched.judged.clone());
    let text = searched.heading(&searched.judged) + &terminal::replayed(&shown);
    site.answer(searched.judged.verdict(), &text);
    Some(searched.into_outcome(unstyled(&text), Vec::new()))
}

fn report(searched: Searched, site: &Site) -> Outcome {
    site.tell_audit(&searched.judged, searched.seed);
    // The test reads real names, and what is printed or saved has no credentials. A large search
    // that has nothing to show is not copied for that.
    let judged = &searched.judged;
    let is_told =
        |it: &model::Trial| matches!(it.verdict, TrialVerdict::Failed | TrialVerdict::Error);
    if judged.problem.is_none() && !judged.trials.iter().any(is_told) {
        let text = searched.heading(judged) + &terminal::outcome(judged, &[]);
        return searched.into_outcome(redactor().text(&unstyled(&text)), Vec::new());
    }
    let mut shown = hide_outcome(judged.clone());
    let replays = site.save(&shown, searched.seed).unwrap_or_else(|error| {
        let note = format!("No replay file was written: {error}.");
        shown.notes.push(note);
        Vec::new()
    });
    let commands: Vec<String> = replays.iter().map(|path| Replay::command(path)).collect();
    let text = searched.heading(&shown) + &terminal::outcome(&shown, &commands);
    searched.into_outcome(unstyled(&text), replays)
}

/// A panic's message goes to logs as often as to terminals.
fn unstyled(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}
