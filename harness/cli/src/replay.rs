//! `replay`: one saved trial, with its timeline and output.

use atmostonce_live::Scenario;
use atmostonce_model::{Kind, Search, words};
use atmostonce_report::{Folder, Replay, Source, terminal};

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
    let record = run::explore(&run::start_session(&args.trial)?, &Loaded { scenario, source: saved.source, options });
    print(&terminal::replayed(&record.outcome));
    match folder {
        Some(folder) => Ok(run::conclude(&[record], &folder)),
        None => Ok(Exit::of([record.outcome.verdict()])),
    }
}
