//! The simulation as a world for the explorer, with the determinism check.

use std::io::Write;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Instant;

use atmostonce_links::{hide_outcome, redactor, reveal};
use atmostonce_model::{
    self as model, Accept, Baseline, Event, Problem, Rules, Search, Settings, Stop, Trace,
    TrialVerdict, World, explore,
};
use atmostonce_report::Replay;
use atmostonce_report::terminal::{self, Tone};

use crate::record::first_difference;
use crate::replay::Site;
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
        self.leak = self
            .leak
            .take()
            .or_else(|| first_difference(plan, &traces[0].events, &traces[1].events));
        traces
    }
}

impl World for Simulated {
    fn run(
        &mut self,
        plans: &[model::Plan],
        done: &mut dyn FnMut(usize, Trace) -> ControlFlow<()>,
    ) -> Option<Stop> {
        for (index, plan) in plans.iter().enumerate() {
            self.trials += 1;
            let is_checked = self.trials.is_multiple_of(SPOT_CHECK)
                || (self.scenario.strict && plan.depth() == 1);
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

fn search_once(
    scenario: &Rc<Scenario>,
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
    let settings = match described {
        Ok(settings) => Settings {
            keep_stories,
            ..settings
        },
        Err(mistake) => {
            let judged = model::Outcome::of_problem(
                &Settings::new(&scenario.name, Rules::default()),
                Problem::new(mistake),
            );
            return Searched {
                judged,
                seed,
                baseline: String::new(),
            };
        }
    };
    let mut world = Simulated {
        scenario: scenario.clone(),
        seed,
        trials: 0,
        leak: None,
    };
    let (mut judged, baseline) =
        match Baseline::learn(world.twice(&model::Plan::default()), &settings.rules) {
            Ok(baseline) => {
                let settings = reveal(&mut world, &baseline, &settings);
                (
                    explore(&mut world, &baseline, &settings),
                    terminal::baseline(&baseline, &settings.rules),
                )
            }
            Err(problem) => (
                model::Outcome::of_problem(&settings, *problem),
                String::new(),
            ),
        };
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
    Searched {
        judged,
        seed,
        baseline,
    }
}

pub(crate) fn search(scenario: &Scenario) -> Outcome {
    let (scenario, site) = (Rc::new(scenario.clone()), Site::next(&scenario.name));
    if let Some(replayed) = replay(&scenario, &site) {
        return replayed;
    }
    report(search_each_seed(&scenario), &site)
}

/// The first search that does not hold, or else the last.
fn search_each_seed(scenario: &Rc<Scenario>) -> Searched {
    let (mut earlier, mut never_needed) = (0, scenario.accepts.clone());
    loop {
        let seed = scenario.seeds.get(earlier).copied().unwrap_or_default();
        let (mut searched, is_last) = (
            search_once(scenario, seed, None, false),
            earlier + 1 >= scenario.seeds.len(),
        );
        // A race shows under some seeds only, so an accept is stale only if it is so under all of
        // them.
        let stale: Vec<Accept> = searched
            .judged
            .stale_accepts()
            .into_iter()
            .cloned()
            .collect();
        never_needed.retain(|accept| stale.contains(accept));
        searched
            .judged
            .accepts
            .retain(|accept| !stale.contains(accept) || (is_last && never_needed.contains(accept)));
        if is_last || searched.judged.verdict() != model::Verdict::Holds {
            let held = format!(
                "It held under {} before this one.",
                model::words::count(earlier, "seed")
            );
            searched.judged.notes.extend((earlier > 0).then_some(held));
            return searched;
        }
        earlier += 1;
    }
}

pub(crate) fn judge(scenario: &Scenario, plan: &Plan) -> Outcome {
    let (scenario, site) = (Rc::new(scenario.clone()), Site::any(&scenario.name));
    replay(&scenario, &site).unwrap_or_else(|| {
        report(
            search_once(&scenario, plan.seed(), Some(plan.faults()), false),
            &site,
        )
    })
}

pub(crate) fn record(scenario: &Scenario, plan: &Plan) -> Result<Record, String> {
    settings(scenario, plan.seed())?;
    let faults = scenario.plan(plan.faults()).map_err(|error| error.0)?;
    let trial::Finished { trace, elapsed } =
        trial::run(&Rc::new(scenario.clone()), &faults, plan.seed());
    let error = trace.events.iter().find_map(|event| {
        if let Event::Error(error) = event {
            Some(error)
        } else {
            None
        }
    });
    if let Some(error) = error {
        return Err(error.clone());
    }
    match faults
        .faults()
        .find(|fault| trace.fired_at(fault).is_none())
    {
        Some(fault) => Err(format!("`{fault}` never fired")),
        None => Ok(Record::of(&faults, &trace.events, elapsed)),
    }
}

/// Runs the saved trial in place of the search, if this process was started to replay one of this
/// simulation.
fn replay(scenario: &Rc<Scenario>, site: &Site) -> Option<Outcome> {
    let plan = site.wanted()?;
    let Searched {
        judged,
        seed,
        baseline,
    } = search_once(scenario, plan.seed(), Some(plan.faults()), true);
    let text =
        heading(&judged, seed) + &baseline + &terminal::replayed(&hide_outcome(judged.clone()));
    site.answer(judged.verdict(), &text);
    Some(Outcome {
        judged,
        seed,
        text: unstyled(&text),
        replays: Vec::new(),
    })
}

fn report(
    Searched {
        judged,
        seed,
        baseline,
    }: Searched,
    site: &Site,
) -> Outcome {
    site.tell_audit(&judged, seed);
    // The test reads real names, and what is printed or saved has no credentials. A large search
    // that has nothing to show is not copied for that.
    let tells_a_story = judged.problem.is_some()
        || judged
            .trials
            .iter()
            .any(|trial| matches!(trial.verdict, TrialVerdict::Failed | TrialVerdict::Error));
    if !tells_a_story {
        let text = heading(&judged, seed) + &baseline + &terminal::outcome(&judged, &[]);
        return Outcome {
            judged,
            seed,
            text: redactor().text(&unstyled(&text)),
            replays: Vec::new(),
        };
    }
    let mut shown = hide_outcome(judged.clone());
    let replays = site.save(&shown, seed).unwrap_or_else(|error| {
        shown
            .notes
            .push(format!("No replay file was written: {error}."));
        Vec::new()
    });
    let commands: Vec<String> = replays.iter().map(|path| Replay::command(path)).collect();
    let text = heading(&shown, seed) + &baseline + &terminal::outcome(&shown, &commands);
    Outcome {
        judged,
        seed,
        text: unstyled(&text),
        replays,
    }
}

fn heading(judged: &model::Outcome, seed: u64) -> String {
    terminal::status(
        Tone::Plain,
        "Simulation",
        &format!("{}, seed {seed}", judged.name),
    )
}

/// A panic's message goes to logs as often as to terminals. The report has escaped every other
/// escape character.
fn unstyled(text: &str) -> String {
    let mut parts = text.split('\u{1b}');
    let first = parts.next().into_iter();
    first
        .chain(parts.map(|part| part.split_once('m').map_or(part, |(_, rest)| rest)))
        .collect()
}
