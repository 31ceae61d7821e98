//! `points`: what the baseline shows, and what `run` would make of it.

use std::ops::ControlFlow;
use std::sync::Arc;

use atmostonce_links::{Marks, hide_outcome, reveal};
use atmostonce_live::Live;
use atmostonce_model::words::count;
use atmostonce_model::{
    Baseline, FaultKind, Outcome, Plan, Point, Search, Settings, Stop, Trace, Verdict, World,
    explore,
};
use atmostonce_report::terminal::{self, Tone, status};

use crate::args::RunArgs;
use crate::exit::{Exit, Failure};
use crate::load::load;
use crate::meter::Meter;
use crate::printer::print;
use crate::{run, usage};

pub fn points(args: &RunArgs) -> Result<Exit, Failure> {
    let idle = [
        ("--fail-fast", args.search.fail_fast),
        ("--stall", args.trial.stall.is_some()),
    ];
    usage::refuse(&idle, "for `points`, which tries no fault; leave it out")?;
    let all = load(args)?;
    let session = Arc::new(run::start_session(&args.trial)?);
    let several = all.len() > 1;
    let mut verdicts = Vec::new();
    for loaded in all {
        let settings = loaded.scenario.settings.clone();
        if several {
            print(&run::heading(&settings.name, &loaded.source));
        }
        let forecast = Live::prepare(&session, loaded.scenario, &mut Meter::new()).and_then(
            |(mut live, baseline)| {
                let settings = live.settings().clone();
                let settings = reveal(&mut live, &baseline, &settings);
                print(&describe(&baseline, &settings));
                forecast(&baseline, &settings)
            },
        );
        let (text, verdict) = match forecast {
            Ok(text) => (text, Verdict::Holds),
            Err(outcome) => {
                let outcome = hide_outcome(*outcome);
                (terminal::outcome(&outcome, &[]), outcome.verdict())
            }
        };
        print(&text);
        verdicts.push(verdict);
    }
    Ok(Exit::of(verdicts))
}

fn describe(baseline: &Baseline, settings: &Settings) -> String {
    let rules = &settings.rules;
    let marks = Marks::of(baseline);
    let mut out = marks.hide(&terminal::baseline(baseline, rules));
    for point in baseline.points() {
        let label = if settings.selection.has(&point) {
            "Point"
        } else {
            "Skipped"
        };
        let point = Point {
            operation: marks.hide(&point.operation),
            ..point
        };
        out += &status(Tone::Plain, label, &point.to_string());
    }
    let claims = baseline.claims(rules);
    for (name, times) in baseline.effects() {
        let claim = claims
            .get(name)
            .map(|claim| format!(", claimed {claim}"))
            .unwrap_or_default();
        let name = marks.hide(name);
        out += &status(
            Tone::Plain,
            "Effect",
            &format!("\"{name}\", {}{claim}", count(*times as usize, "time")),
        );
    }
    out
}

/// Notes the plans that the explorer begins with, and runs none.
struct FirstWave(Vec<Plan>);

impl World for FirstWave {
    fn run(
        &mut self,
        plans: &[Plan],
        _: &mut dyn FnMut(usize, Trace) -> ControlFlow<()>,
    ) -> Option<Stop> {
        self.0 = plans.to_vec();
        Some(Stop::Budget)
    }
}

/// The trials that `run` would make, and the plans that it would leave out. The error is the
/// outcome of a scenario that it could not explore.
fn forecast(baseline: &Baseline, settings: &Settings) -> Result<String, Box<Outcome>> {
    let mut wave = FirstWave(Vec::new());
    let outcome = hide_outcome(explore(&mut wave, baseline, settings));
    if outcome.problem.is_some() {
        return Err(Box::new(outcome));
    }
    let ends_late = |plan: &Plan| {
        plan.last()
            .is_some_and(|fault| fault.kind == FaultKind::Late)
    };
    let more = match outcome
        .findings()
        .iter()
        .find(|finding| finding.accepted.is_none())
    {
        Some(finding) => format!(
            ". It already fails {}: {}",
            finding.violation.check, finding.violation.message
        ),
        None if matches!(settings.search, Search::Pinned(_)) => String::new(),
        None if settings.depth > 1 => {
            format!(
                ", at depth 1. Depth {} adds the points that those faults bring about",
                settings.depth
            )
        }
        None if settings.depth == 1
            && settings.search == Search::Exhaustive
            && wave.0.iter().any(ends_late) =>
        {
            ". Each `late` adds up to 3, if the program calls that link again".to_owned()
        }
        None => String::new(),
    };
    let trials = count(1 + wave.0.len(), "trial");
    let total = format!("would make {trials}, the baseline included{more}.");
    Ok(status(Tone::Plain, "Run", &total) + &terminal::unplanned(&outcome))
}
