//! `points`: what the baseline shows, and what `run` would make of it.

use atmostonce_live::Live;
use atmostonce_model::words::count;
use atmostonce_model::{Baseline, Kind, Settings, Verdict, first_faults};
use atmostonce_report::terminal::{self, Tone, status};

use crate::args::RunArgs;
use crate::exit::{Exit, Failure};
use crate::load::load;
use crate::printer::{Meter, print};
use crate::run;

pub fn points(args: &RunArgs) -> Result<Exit, Failure> {
    let all = load(args)?;
    let session = run::start_session(&args.trial)?;
    let (several, mut verdicts) = (all.len() > 1, Vec::new());
    for loaded in all {
        let settings = loaded.scenario.settings.clone();
        if several {
            print(&run::heading(&settings.name, &loaded.source));
        }
        match Live::prepare(&session, loaded.scenario, &mut Meter::new()) {
            Ok((_, baseline)) => {
                print(&describe(&baseline, &settings));
                verdicts.push(Verdict::Holds);
            }
            Err(outcome) => {
                print(&terminal::outcome(&outcome, &[]));
                verdicts.push(outcome.verdict());
            }
        }
    }
    Ok(Exit::of(verdicts))
}

fn describe(baseline: &Baseline, settings: &Settings) -> String {
    let mut out = terminal::baseline(baseline, &settings.rules);
    out.extend(baseline.points().iter().map(|point| status(Tone::Plain, "Point", &point.to_string())));
    let claims = baseline.claims(&settings.rules);
    for (name, times) in baseline.effects() {
        let claim = claims.get(name).map(|claim| format!(", claimed {claim}")).unwrap_or_default();
        out += &status(Tone::Plain, "Effect", &format!("\"{name}\", {}{claim}", count(*times as usize, "time")));
    }

    let faults = if settings.depth == 0 { Vec::new() } else { first_faults(baseline, settings).faults };
    let is_explored =
        |plan: &atmostonce_model::Plan| plan.depth() <= 1 && plan.faults().all(|fault| faults.contains(fault));
    let cases = settings.cases.iter().filter(|case| !baseline.resolve(&case.plan).is_ok_and(|plan| is_explored(&plan)));
    let mut total = format!("{}, the baseline included", count(1 + faults.len() + cases.count(), "trial"));
    if settings.depth > 1 {
        total += &format!(", at depth 1. Depth {} adds the points that those faults bring about", settings.depth);
    } else if faults.iter().any(|fault| fault.kind == Kind::Late) {
        total += ". Each `late` adds up to 3, if the program calls that link again";
    }
    out + &status(Tone::Plain, "Run", &format!("would make {total}."))
}
