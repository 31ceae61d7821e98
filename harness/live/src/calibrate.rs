//! Runs the baseline, and settles from it how the other trials are run: their clock, their file
//! names, their timeout.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use atmostonce_model::{Cause, Counting, Effect, Event, Exit, Inference, Plan, Trace, words};

use crate::clock::{self, Skipping};
use crate::names::{Names, Naming};
use crate::pool;
use crate::world::{Live, Rig};
use atmostonce_scenario::{ClockChoice, Scenario};
use atmostonce_scenario::{Extent, Readings};

/// The default timeout, unless ten times the baseline is longer.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn baseline(live: &mut Live) -> Result<[Trace; 2], String> {
    if let Some((link, _)) = live.rig.scenario.folders.first() {
        atmostonce_sandbox::tracing_works()
            .map_err(|why| format!("[files.{link}] cannot be watched here: {why}"))?;
    }
    let mut first = first_run(live)?;
    // Only a run shows that a script declares effects.
    if live.rig.scenario.infers_effects() && has_named_effect(&first) {
        Arc::make_mut(&mut live.rig.scenario).infer_no_effects();
        first = once(&live.rig)?;
    }
    let traces = second_run(&mut live.rig, first)?;
    live.notes
        .extend(idle_folders(&live.rig.scenario, &traces[0]));
    live.notes.extend(seeded_effects(&traces[0]));
    narrow_readings(Arc::make_mut(&mut live.rig.scenario), &traces);
    live.rig.timeout = traces
        .iter()
        .map(|trace| trace.took * 10)
        .fold(TIMEOUT, Duration::max);
    Ok(traces)
}

/// Tries the skipping clock if it may be used, and leaves the rig with the clock that worked.
fn first_run(live: &mut Live) -> Result<Trace, String> {
    let (choice, server) = (live.rig.scenario.clock, outside_server(&live.rig.scenario));
    let reason =
        match (choice, server) {
            (ClockChoice::Real, _) => return once(&live.rig),
            (ClockChoice::Auto, Some(link)) => {
                format!("the server behind `{link}` has a clock of its own")
            }
            (_, server) => {
                live.notes.extend(server.map(|link| {
                    format!("Time was skipped, but not for the server behind `{link}`.")
                }));
                live.rig.skipping = Skipping::Always;
                let trace = once(&live.rig)?;
                if choice == ClockChoice::Skip {
                    return Ok(trace);
                }
                live.rig.skipping = Skipping::WhereSound;
                match clock::refusal(&trace) {
                    Some(reason) => reason.to_owned(),
                    None if a_job_failed(&live.rig.scenario, &trace) => {
                        return retry_on_real_clock(live, trace);
                    }
                    None => return Ok(trace),
                }
            }
        };
    live.notes.push(real_clock_note(&reason));
    (live.rig.skipping, live.rig.naming) = (Skipping::Never, Arc::default());
    once(&live.rig)
}

/// The clock may be to blame: a program may refuse a preloaded library, or tell the time in a way
/// that it misses.
fn retry_on_real_clock(live: &mut Live, failed: Trace) -> Result<Trace, String> {
    let rig = Rig {
        skipping: Skipping::Never,
        naming: Arc::default(),
        ..live.rig.clone()
    };
    let trace = once(&rig)?;
    if a_job_failed(&rig.scenario, &trace) {
        return Ok(failed);
    }
    live.notes
        .push(real_clock_note("the baseline failed on the skipping clock"));
    live.rig = rig;
    Ok(trace)
}

fn real_clock_note(reason: &str) -> String {
    format!("Trials ran on the real clock, because {reason}.")
}

fn outside_server(scenario: &Scenario) -> Option<String> {
    let outside = scenario.links.iter().find(|link| link.leads_outside());
    outside.map(|link| link.name.clone())
}

fn a_job_failed(scenario: &Scenario, trace: &Trace) -> bool {
    trace.events.iter().any(|event| match event {
        Event::Ended {
            exit: Exit::Code(code),
            cause: Cause::Itself,
            ..
        } => !scenario.settings.rules.is_success(*code),
        Event::Ended { cause, .. } => *cause == Cause::Itself,
        _ => false,
    })
}

/// The second run does not start until the first has ended. If the program keeps state outside its
/// trial, the two then differ every time and say so, where a race would do so only now and then.
fn second_run(rig: &mut Rig, first: Trace) -> Result<[Trace; 2], String> {
    let is_hopeless = |event: &Event| {
        matches!(
            event,
            Event::Error(_)
                | Event::TimedOut {
                    set_by_user: false,
                    ..
                }
        )
    };
    if first.events.iter().any(is_hopeless) {
        return Ok([first.clone(), first]);
    }
    let first_names = std::mem::take(&mut rig.naming).seen();
    let second = once(rig)?;
    let names = Names::learn(&first_names, &rig.naming.seen());
    let any_vary = names.any_vary();
    rig.naming = Arc::new(Naming::Learnt(names));
    Ok(if any_vary {
        [once(rig)?, once(rig)?]
    } else {
        [first, second]
    })
}

/// A path with a slip in it would otherwise pass for a folder that was tested.
fn idle_folders(scenario: &Scenario, trace: &Trace) -> Vec<String> {
    let idle = scenario
        .folders
        .iter()
        .filter(|(link, _)| trace.visits().all(|(_, visit)| visit.point.link != *link));
    idle.map(|(link, path)| {
        format!("Nothing changed under [files.{link}] in the baseline. Check its path, `{path}`.")
    })
    .collect()
}

fn has_named_effect(trace: &Trace) -> bool {
    trace.events.iter().any(|event| {
        matches!(
            event,
            Event::Effect(Effect {
                counting: Counting::Named { .. },
                ..
            })
        )
    })
}

/// Trials read only where the baseline found something.
fn narrow_readings(scenario: &mut Scenario, traces: &[Trace; 2]) {
    let seeds = || traces.iter().filter_map(Trace::seeded);
    scenario.readings = Readings {
        seeded_claims: seeds().any(|seeded| !seeded.claims.is_empty()),
        seeded_effects: seeds().any(|seeded| !seeded.effects.is_empty()),
        contents: Extent::Only(Inference::learn(traces, &scenario.settings.rules).places()),
    };
}

fn seeded_effects(trace: &Trace) -> Option<String> {
    let seeded = trace.seeded().filter(|seeded| !seeded.effects.is_empty())?;
    let names = words::quoted(seeded.effects.keys());
    Some(format!(
        "[effects] listed {names} before any job ran. Those are not counted."
    ))
}

fn once(rig: &Rig) -> Result<Trace, String> {
    let mut result = None;
    pool::run(rig, &[Plan::default()], &mut |_, trace| {
        result = Some(trace);
        ControlFlow::Continue(())
    });
    result.ok_or_else(|| "the baseline was stopped".to_owned())
}
