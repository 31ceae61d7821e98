//! `replay`: one saved trial, with its timeline and output.

use atmostonce_live::Scenario;
use atmostonce_model::{Kind, Outcome, Search, Trial, TrialVerdict, words};
use atmostonce_report::terminal::{self, Tone, status};
use atmostonce_report::{Folder, Replay, Source};

use crate::args::{ReplayArgs, TrialArgs};
use crate::exit::{Exit, Failure};
use crate::load::{Loaded, choose_timing};
use crate::printer::print;
use crate::run;

pub fn replay(args: &ReplayArgs) -> Result<Exit, Failure> {
    let saved = Replay::read(&args.file)?;
    let mut scenario = match &saved.source {
        Source::File(path) if !path.is_file() => {
            let path = path.display();
            return Err(Failure(format!(
                "the scenario {path} is not here; replay from the folder where `run` was started"
            )));
        }
        Source::File(path) => Scenario::load(path, args.trial.allow_remote)?,
        Source::Simulation(test) => return crate::simulation::replay(args, test),
        Source::Text(text) => Scenario::from_text(text, args.trial.allow_remote)?,
    };
    let actions = scenario.action_names();
    for fault in saved.faults.faults() {
        Kind::parse(&fault.kind.to_string(), &actions)?;
    }
    scenario.settings.search = Search::Pinned(saved.faults.clone());

    let length = |text: &Option<String>| text.as_deref().map(words::parse_duration).transpose();
    let timing = TrialArgs {
        clock: args.trial.clock.or(saved.options.clock.as_deref().map(str::parse).transpose()?),
        stall: args.trial.stall.or(length(&saved.options.stall)?),
        timeout: args.trial.timeout.or(length(&saved.options.timeout)?),
        ..TrialArgs::default()
    };
    let options = choose_timing(&mut scenario, &timing);
    let folder = args.out.as_deref().map(Folder::prepare).transpose()?;
    let record = run::explore(&run::start_session(&args.trial)?, Loaded { scenario, source: saved.source, options });
    show(&record.outcome);
    match folder {
        Some(folder) => run::conclude(&[record], &folder),
        None => Ok(Exit::of([record.outcome.verdict()])),
    }
}

/// The trial is shown once, with its output, whatever became of it.
fn show(outcome: &Outcome) {
    let mut brief = outcome.clone();
    let story = brief.trials.last_mut().and_then(|trial| trial.story.take());
    if let Some((Trial { plan, verdict, .. }, story)) = outcome.trials.last().zip(story) {
        print(&status(Tone::Plain, "Trial", &plan.to_string()));
        print(&terminal::story(&story));
        if *verdict == TrialVerdict::Held {
            print(&status(Tone::Good, "Held", "every check held in this trial"));
        }
    }
    print(&terminal::outcome(&brief, &[]));
}
