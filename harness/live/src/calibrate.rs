//! Runs the baseline, and settles from it how the other trials are run: their clock, their file
//! names, their timeout.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::time::Duration;

use atmostonce_model::{Cause, Counting, Event, Exit, Plan, Trace, words};
use atmostonce_scenario::{ClockChoice, Link, Scenario};

use crate::clock::Skipping;
use crate::config::{TIMEOUT, TrialConfig};
use crate::names::{Names, Naming};
use crate::pool;
use crate::trial::Ran;

/// A program that makes up host names would otherwise have baselines for ever.
const MOST_LINKS: usize = 32;

pub(crate) fn baseline(
    config: &mut TrialConfig,
    notes: &mut Vec<String>,
) -> Result<[Trace; 2], String> {
    let awaited_a_database = config.scenario.awaits_a_database();
    let mut first = loop {
        let mut of_clock = Vec::new();
        let mistaken_ports = config.discoveries.mistaken_ports();
        let mut tried = config.clone();
        let ran = first_run(&mut tried, &mut of_clock)?;
        // A database changes the clock and what is read before the jobs start. And a stub may have
        // answered for a program that was not listening yet.
        if !adopt_databases(config)? && config.discoveries.mistaken_ports() == mistaken_ports {
            *config = tried;
            notes.extend(of_clock);
            let kept = ran.view.map(|view| config.views.keep_caches(view));
            kept.transpose()
                .map_err(|error| format!("cannot keep a trial's caches: {error}"))?;
            break ran.trace;
        }
        config.naming = Arc::default();
        config.heartbeats = Arc::default();
    };
    refuse_idle_keys(&config.scenario, &first)?;
    let databases = config
        .scenario
        .links
        .iter()
        .filter(|link| link.about.takes_sql);
    let databases: Vec<&String> = databases.map(|link| &link.name).collect();
    if awaited_a_database && databases.len() > 1 {
        return Err(format!(
            "the programs use {}, and a query runs on one. Name it with `db` in a scenario file, \
             or give one link both as its `host`",
            words::list(&databases)
        ));
    }
    // Only a run shows that a script declares effects.
    if config.scenario.infers_effects() && first.events.iter().any(is_named_effect) {
        Arc::make_mut(&mut config.scenario).infer_no_effects();
        first = once(config)?;
    }
    let traces = second_run(config, first)?;
    notes.extend(idle_folders(&config.scenario, &traces[0]));
    notes.extend(idle_hosts(config, &traces[0]));
    notes.extend(seeded_effects(&traces[0]));
    // Trials read only where the baseline found something.
    let seeds = || traces.iter().filter_map(Trace::seeded);
    let readings = &mut Arc::make_mut(&mut config.scenario).readings;
    readings.seeded_claims = seeds().any(|seeded| !seeded.claims.is_empty());
    readings.seeded_effects = seeds().any(|seeded| !seeded.effects.is_empty());
    let generous = traces.iter().map(|trace| trace.took * 10);
    let generous = generous.map(|length| Duration::from_secs(length.as_secs()));
    config.timeout = generous.fold(TIMEOUT, Duration::max);
    tracing::info!(clock = ?config.skipping, timeout = ?config.timeout, "the baseline is done");
    Ok(traces)
}

/// Gives the scenario the automatic links that have servers, and says whether any was new.
fn adopt_databases(config: &mut TrialConfig) -> Result<bool, String> {
    let new = new_databases(config);
    for link in &new {
        Arc::make_mut(&mut config.scenario).adopt(link.clone());
    }
    let found = config.discoveries.links();
    if found.iter().filter(|link| link.managed().is_some()).count() > MOST_LINKS {
        return Err(format!(
            "the programs connect to over {MOST_LINKS} databases; give one link a `host` that \
             takes them in"
        ));
    }
    config.templates.prepare(&config.scenario)?;
    Ok(!new.is_empty())
}

fn new_databases(config: &TrialConfig) -> Vec<Link> {
    let mut links = config.discoveries.links();
    links.retain(|link| link.managed().is_some() && !config.scenario.has_name(&link.name));
    links
}

/// Whoever gave a schema believes that a database was tested.
fn refuse_idle_keys(scenario: &Scenario, trace: &Trace) -> Result<(), String> {
    let automatic = scenario.sandbox.as_ref().map(|sandbox| &sandbox.automatic);
    let has_tables = automatic.is_some_and(|it| it.schema.is_some() || it.migrate.is_some());
    let went_well = !a_job_failed(scenario, trace) && !trace.events.iter().any(is_hopeless);
    if went_well {
        crate::programs::refuse_idle(scenario, trace)?;
    }
    if has_tables && went_well && !scenario.links.iter().any(|link| link.about.takes_sql) {
        return Err(
            "--schema and --migrate, like their keys in [automatic], do nothing: no program \
                    connected to a database that speaks SQL"
                .to_owned(),
        );
    }
    Ok(())
}

fn is_hopeless(event: &Event) -> bool {
    match event {
        Event::TimedOut { set_by_user, .. } => !set_by_user,
        _ => matches!(event, Event::Error(_)),
    }
}

/// Leaves the config with the clock that the scenario's trials run on.
fn first_run(config: &mut TrialConfig, notes: &mut Vec<String>) -> Result<Ran, String> {
    let reason = match (config.scenario.clock, keeps_real_time(config)) {
        (ClockChoice::Real, _) => return run(config),
        (ClockChoice::Skip, reason) => {
            notes.extend(reason.map(|reason| format!("Time was skipped, though {reason}.")));
            config.skipping = Skipping::Always;
            return run(config);
        }
        (ClockChoice::Auto, Some(reason)) => reason,
        (ClockChoice::Auto, None) => {
            config.skipping = Skipping::Always;
            let ran = run(config)?;
            config.skipping = Skipping::WhereSound;
            // What stopped the baseline's clock would stop every trial's.
            match &ran.unskippable {
                Some(reason) if new_databases(config).is_empty() => reason.clone(),
                _ => return Ok(ran),
            }
        }
    };
    notes.push(format!("Trials ran on the real clock, because {reason}."));
    config.skipping = Skipping::Never;
    config.naming = Arc::default();
    run(config)
}

/// What the scenario has that no jump would take along.
fn keeps_real_time(config: &TrialConfig) -> Option<String> {
    let scenario = &config.scenario;
    let Some(sandbox) = &scenario.sandbox else {
        return Some("--no-sandbox leaves some programs and servers on real time".into());
    };
    let outside = scenario
        .links
        .iter()
        .find(|link| config.templates.keeps_real_time(link));
    if let Some(name) = outside.map(|link| &link.name) {
        return Some(format!("the server behind `{name}` has a clock of its own"));
    }
    let mut allowed = sandbox.allowed().iter().map(ToString::to_string);
    let server = allowed.find(|place| !is_file_or_folder(place))?;
    Some(format!("{server}, in `allow`, has a clock of its own"))
}

/// `allow` also names the files that a trial may really change.
fn is_file_or_folder(place: &str) -> bool {
    let is_socket = || fs::metadata(place).is_ok_and(|it| it.file_type().is_socket());
    place.starts_with('/') && !is_socket()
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

/// So would a host.
fn idle_hosts(config: &TrialConfig, trace: &Trace) -> Vec<String> {
    let automatic = config.discoveries.links();
    let is_idle = |link: &&Link| {
        trace
            .visits()
            .all(|(_, visit)| visit.point.link != link.name)
            && automatic.iter().all(|found| found.name != link.name)
    };
    let idle = config.scenario.links.iter().filter(is_idle);
    let notes = idle.filter_map(|link| {
        let host = link.hosts.first()?;
        Some(format!(
            "No job or service called {host}, the `host` of `{}`, in the baseline.",
            link.name
        ))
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
    pool::run_one(config, Plan::default()).ok_or_else(|| "the baseline was stopped".to_owned())
}
