//! Runs the baseline, and settles from it how the other trials are run: their clock, their file
//! names, their timeout.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use atmostonce_model::{Cause, Counting, Event, Exit, Plan, Trace, words};
use atmostonce_scenario::{ClockChoice, Scenario};

use crate::clock::Skipping;
use crate::config::{TIMEOUT, TrialConfig};
use crate::names::{Names, Naming};
use crate::pool;
use crate::trial::Ran;

pub(crate) fn baseline(
    config: &mut TrialConfig,
    notes: &mut Vec<String>,
) -> Result<[Trace; 2], String> {
    if let Some((link, _)) = config.scenario.folders.first() {
        atmostonce_sandbox::tracing_works()
            .map_err(|why| format!("[files.{link}] cannot be watched here: {why}"))?;
    }
    let mut first = first_run(config, notes)?;
    // Only a run shows that a script declares effects.
    if config.scenario.infers_effects() && first.events.iter().any(is_named_effect) {
        Arc::make_mut(&mut config.scenario).infer_no_effects();
        first = once(config)?;
    }
    let traces = second_run(config, first)?;
    notes.extend(idle_folders(&config.scenario, &traces[0]));
    notes.extend(seeded_effects(&traces[0]));
    // Trials read only where the baseline found something.
    let seeds = || traces.iter().filter_map(Trace::seeded);
    let readings = &mut Arc::make_mut(&mut config.scenario).readings;
    readings.seeded_claims = seeds().any(|seeded| !seeded.claims.is_empty());
    readings.seeded_effects = seeds().any(|seeded| !seeded.effects.is_empty());
    let generous = traces.iter().map(|trace| trace.took * 10);
    config.timeout = generous.fold(TIMEOUT, Duration::max);
    tracing::info!(clock = ?config.skipping, timeout = ?config.timeout, "the baseline is done");
    Ok(traces)
}

/// Tries the skipping clock if it may be used, and leaves the config with the clock that worked.
fn first_run(config: &mut TrialConfig, notes: &mut Vec<String>) -> Result<Trace, String> {
    let scenario = config.scenario.clone();
    let mut on_real_clock = config.clone();
    on_real_clock.naming = Arc::default();
    let outside = scenario.links.iter().find(|link| link.leads_outside());
    let (reason, trace) = match (scenario.clock, outside.map(|link| &link.name)) {
        (ClockChoice::Real, _) => return once(config),
        (ClockChoice::Auto, Some(link)) => {
            let reason = format!("the server behind `{link}` has a clock of its own");
            (reason, once(&on_real_clock)?)
        }
        (ClockChoice::Skip, link) => {
            let note = |link| format!("Time was skipped, but not for the server behind `{link}`.");
            notes.extend(link.map(note));
            config.skipping = Skipping::Always;
            return once(config);
        }
        (ClockChoice::Auto, None) => {
            config.skipping = Skipping::Always;
            let skipped = run(config)?;
            config.skipping = Skipping::WhereSound;
            if let Some(reason) = skipped.unskippable {
                (reason, once(&on_real_clock)?)
            } else if !a_job_failed(&scenario, &skipped.trace) {
                return Ok(skipped.trace);
            } else {
                // The clock may be to blame: a program may refuse a preloaded library, or tell the
                // time in a way that it misses.
                let trace = once(&on_real_clock)?;
                if a_job_failed(&scenario, &trace) {
                    return Ok(skipped.trace);
                }
                ("the baseline failed on the skipping clock".into(), trace)
            }
        }
    };
    notes.push(format!("Trials ran on the real clock, because {reason}."));
    *config = on_real_clock;
    Ok(trace)
}

fn a_job_failed(scenario: &Scenario, trace: &Trace) -> bool {
    let rules = &scenario.settings.rules;
    let is_success = |exit: &Exit| matches!(exit, Exit::Code(code) if rules.is_success(*code));
    trace.events.iter().any(|event| match event {
        Event::Ended { exit, cause, .. } => *cause == Cause::Itself && !is_success(exit),
        _ => false,
    })
}

/// The second run does not start until the first has ended. If the program keeps state outside its
/// trial, the two then differ every time and say so, where a race would do so only now and then.
fn second_run(config: &mut TrialConfig, first: Trace) -> Result<[Trace; 2], String> {
    let is_hopeless = |event: &Event| match event {
        Event::TimedOut { set_by_user, .. } => !set_by_user,
        _ => matches!(event, Event::Error(_)),
    };
    if first.events.iter().any(is_hopeless) {
        return Ok([first.clone(), first]);
    }
    let first_names = std::mem::take(&mut config.naming).seen();
    let second = once(config)?;
    let names = Names::learn(&first_names, &config.naming.seen());
    let any_vary = names.any_vary();
    config.naming = Arc::new(Naming::Learnt(names));
    Ok(if any_vary {
        [once(config)?, once(config)?]
    } else {
        [first, second]
    })
}

/// A path with a slip in it would otherwise pass for a folder that was tested.
fn idle_folders(scenario: &Scenario, trace: &Trace) -> Vec<String> {
    let is_idle = |link: &str| trace.visits().all(|(_, visit)| visit.point.link != link);
    let idle = scenario.folders.iter().filter(|(link, _)| is_idle(link));
    let notes = idle.map(|(link, path)| {
        format!("Nothing changed under [files.{link}] in the baseline. Check its path, `{path}`.")
    });
    notes.collect()
}

fn is_named_effect(event: &Event) -> bool {
    matches!(event, Event::Effect(effect) if matches!(effect.counting, Counting::Named { .. }))
}

fn seeded_effects(trace: &Trace) -> Option<String> {
    let seeded = trace.seeded().filter(|seeded| !seeded.effects.is_empty())?;
    let names = words::quoted(seeded.effects.keys());
    Some(format!(
        "[effects] listed {names} before any job ran. Those are not counted."
    ))
}

fn once(config: &TrialConfig) -> Result<Trace, String> {
    run(config).map(|ran| ran.trace)
}

fn run(config: &TrialConfig) -> Result<Ran, String> {
    let mut result = None;
    pool::run(config, &[Plan::default()], &mut |_, ran| {
        result = Some(ran);
        ControlFlow::Continue(())
    });
    result.ok_or_else(|| "the baseline was stopped".to_owned())
}
