//! `replay`: one saved trial, with its timeline and output. At a terminal, its programs have
//! the terminal.

use std::path::Path;

use atmostonce_model::{FaultKind, Outcome, Problem, Search, Verdict, words};
use atmostonce_report::terminal::{self, Tone, status};
use atmostonce_report::{Folder, Replay, ReplayOptions, Source};
use atmostonce_scenario::Loader;

use crate::args::{ReplayArgs, TrialArgs};
use crate::exit::{Exit, Failure};
use crate::load::{Loaded, choose_hosts, choose_timing};
use crate::printer::{hide_progress, print};
use crate::{credentials, run, usage};

/// Whoever replays a trial wants to see all of it, up to this many steps.
const WHOLE_TIMELINE: usize = 1000;

pub fn replay(args: &ReplayArgs) -> Result<Exit, Failure> {
    let saved = Replay::read(&args.file)?;
    usage::refuse(
        &[("--jobs", args.trial.jobs.is_some())],
        "for `replay`, which runs one trial; leave it out",
    )?;
    let loader = Loader::new(args.trial.allow_remote);
    let mut made_up = Vec::new();
    let mut scenario = match &saved.source {
        Source::File(path) => loader.file(is_here(path)?)?,
        Source::Simulation(test) => return crate::simulation::replay(args, test),
        Source::Text(text) => {
            let (text, unset) = credentials::fill_scenario(text);
            made_up = unset;
            match &saved.options.scenario {
                Some(path) => loader.file_with_job(is_here(path)?, &text)?,
                None => loader.text(&text)?,
            }
        }
    };
    let unset: Vec<&String> = saved
        .variables
        .iter()
        .filter(|name| credentials::value(name).is_none())
        .collect();
    if !unset.is_empty() {
        let note = format!(
            "The run had credentials that this file leaves out. Set {}.",
            words::list(&unset)
        );
        print(&status(Tone::Doubtful, "Note", &note));
    }
    let actions = scenario.action_names();
    for fault in saved.faults.faults() {
        FaultKind::parse(&fault.kind.to_string(), &actions)?;
    }
    scenario.settings.search = Search::Pinned(saved.faults.clone());
    scenario.settings.whole_timeline = WHOLE_TIMELINE;

    let length = |text: &Option<String>| text.as_deref().map(words::parse_duration).transpose();
    let timing = TrialArgs {
        clock: args
            .trial
            .clock
            .or(saved.options.clock.as_deref().map(str::parse).transpose()?),
        stall: args.trial.stall.or(length(&saved.options.stall)?),
        timeout: args.trial.timeout.or(length(&saved.options.timeout)?),
        ..TrialArgs::default()
    };
    choose_hosts(&mut scenario, &saved.options, args.trial.allow_remote)?;
    let options = ReplayOptions {
        ignore: saved.options.ignore,
        allow: saved.options.allow,
        scenario: saved.options.scenario,
        ..choose_timing(&mut scenario, &timing)
    };
    let folder = args.out.as_deref().map(Folder::prepare).transpose()?;
    let mut session = run::start_session(&args.trial)?;
    // These print to the terminal themselves.
    let mut heard: Vec<String> = Vec::new();
    if session.lend_terminal() {
        hide_progress();
        heard.extend(scenario.jobs.iter().map(|job| job.name.clone()));
        heard.extend(scenario.services.iter().map(|service| service.name.clone()));
    }
    let mut record = run::explore(
        &session.into(),
        &Loaded {
            scenario,
            source: saved.source,
            options,
        },
    );
    // A failure is one with any credential. A pass may be only because the program turned this one
    // down.
    if !made_up.is_empty() && record.outcome.verdict() == Verdict::Holds {
        let why = format!(
            "it held with made-up credentials, which proves nothing; set {}",
            words::list(&made_up)
        );
        record.outcome.problem = Some(Problem::new(why));
    }
    print(&terminal::replayed(&without_output(
        &record.outcome,
        &heard,
    )));
    match folder {
        Some(folder) => Ok(run::conclude(&[record], &folder)),
        None => Ok(Exit::of([record.outcome.verdict()])),
    }
}

/// Leaves out what these processes printed in the replayed trial.
fn without_output(outcome: &Outcome, processes: &[String]) -> Outcome {
    let mut outcome = outcome.clone();
    let is_theirs = |source: &str| {
        processes
            .iter()
            .any(|name| words::starts_with(source, name))
    };
    if let Some(story) = outcome.trials.last_mut().and_then(|it| it.story.as_mut()) {
        story.output.retain(|printed| !is_theirs(&printed.source));
    }
    outcome
}

fn is_here(scenario: &Path) -> Result<&Path, Failure> {
    scenario.is_file().then_some(scenario).ok_or_else(|| {
        Failure(format!(
            "the scenario {} is not here; replay from the folder where `run` was started",
            scenario.display()
        ))
    })
}
