//! `run`: explores each scenario, and writes the reports.

use std::sync::Arc;

use atmostonce_links::redactor;
use atmostonce_live::{Live, Options, Session};
use atmostonce_model::{Outcome, Stop, Verdict};
use atmostonce_report::terminal::{self, Tone, status};
use atmostonce_report::{Folder, Record, Replay, ReplayNames, Source, markdown};

use crate::args::{RunArgs, TrialArgs};
use crate::credentials::hide_record;
use crate::exit::{Exit, Failure};
use crate::load::{Loaded, load};
use crate::meter::Meter;
use crate::printer::{error, print, step_summary};
use crate::signals;

pub fn run(args: &RunArgs) -> Result<Exit, Failure> {
    if args.search.shard.is_some() {
        Folder::withdraw_shard(&args.out)?;
    }
    let all = load(args)?;
    let folder = Folder::prepare(&args.out)?;
    let session = Arc::new(start_session(&args.trial)?);
    let several = all.len() > 1;
    let mut names = ReplayNames::default();
    let mut records: Vec<Record> = Vec::new();
    for loaded in all {
        if args.search.fail_fast
            && records
                .iter()
                .any(|record| record.outcome.verdict() == Verdict::Fails)
        {
            let outcome = Outcome {
                stop: Some(Stop::FailFast),
                ..Outcome::new(&loaded.scenario.settings)
            };
            records.push(loaded.record(outcome));
            continue;
        }
        if several {
            print(&heading(&loaded.scenario.settings.name, &loaded.source));
        }
        let record = explore(&session, &loaded);
        let flags = &args.trial.permissions();
        print(&terminal::outcome(
            &record.outcome,
            &replay_commands(&mut names, &record.outcome, &folder, flags),
        ));
        records.push(record);
    }
    if several {
        // A later scenario may have shown that an earlier one printed a credential.
        records = records.into_iter().map(hide_record).collect();
    }
    Ok(conclude(&records, &folder))
}

/// Runs a scenario's baseline, says what it found, and explores from there.
pub fn explore(session: &Arc<Session>, loaded: &Loaded) -> Record {
    tracing::info!(scenario = %loaded.scenario.settings.name, "exploring");
    let mut meter = Meter::announcing();
    let outcome = match Live::prepare(session, loaded.scenario.clone(), &mut meter) {
        Ok((live, baseline)) => {
            print(&redactor().text(&terminal::baseline(&baseline, &live.settings().rules)));
            live.explore(&baseline)
        }
        Err(outcome) => *outcome,
    };
    loaded.record(outcome)
}

pub fn heading(name: &str, source: &Source) -> String {
    let place = if let Source::File(path) = source {
        format!(" ({})", path.display())
    } else {
        String::new()
    };
    format!(
        "\n{}",
        status(Tone::Plain, "Scenario", &format!("{name}{place}"))
    )
}

pub fn replay_commands(
    names: &mut ReplayNames,
    outcome: &Outcome,
    folder: &Folder,
    flags: &str,
) -> Vec<String> {
    names
        .next(outcome)
        .iter()
        .map(|saved| Replay::command(&folder.path().join(&saved.path)) + flags)
        .collect()
}

/// Writes the reports, and gives the exit code of the worst scenario.
pub fn conclude(records: &[Record], folder: &Folder) -> Exit {
    let mut verdicts: Vec<Verdict> = records
        .iter()
        .map(|record| record.outcome.verdict())
        .collect();
    if records.len() > 1 {
        print(&format!("\n{}", terminal::total(&verdicts)));
    }
    // A finding outranks this error, as it does any other.
    if let Err(unwritten) = folder.write(records) {
        error(&unwritten.to_string());
        verdicts.push(Verdict::Error);
    }
    step_summary(|| markdown::run(records));
    Exit::of(verdicts)
}

pub fn start_session(args: &TrialArgs) -> Result<Session, Failure> {
    let options = Options {
        jobs: args.jobs,
        budget: args.budget,
        db: args.db.unwrap_or_default(),
        allow_remote: args.allow_remote,
        no_sandbox: args.no_sandbox,
    };
    let session = signals::halt_on_signals().and_then(|halt| Session::start(options, halt));
    session.map_err(|error| {
        Failure(format!(
            "cannot prepare a run: {error}. Is TMPDIR writable?"
        ))
    })
}
