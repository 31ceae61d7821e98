//! `audit`, and `merge` of audits: hands the arguments to `atmostonce-audit`, and writes its
//! reports.

use std::path::PathBuf;

use atmostonce_audit::{Error, Frontend, Options, Project};
use atmostonce_live::{Progress, Session};
use atmostonce_model::Verdict;
use atmostonce_report::audit::{self, Audit, markdown, terminal};
use atmostonce_report::text::shell_word;
use atmostonce_report::{Folder, ReplayOptions};
use atmostonce_scenario::Scenario;

use crate::args::{AuditArgs, MergeArgs};
use crate::exit::{Exit, Failure};
use crate::meter::Meter;
use crate::printer::{error, print, step_summary};
use crate::{load, run, usage};

pub fn audit(args: &AuditArgs) -> Result<Exit, Failure> {
    let trial = &args.trial;
    let options = Options {
        file: args.file.as_deref(),
        only: &args.only,
        survivors: args.survivors,
        shard: args.shard,
        cargo_mutants: args.cargo_mutants,
        fresh: args.fresh,
        out: &args.out,
        allow_remote: trial.allow_remote,
        trial_flags: format!("{:?}", (trial.timeout, trial.stall, trial.clock)),
        frontend: args,
    };
    let project = Project::load(&options)?;
    if args.check {
        let why = "with --check, which runs nothing; leave it out";
        usage::refuse(&trial.flags(), why)?;
        usage::refuse(&[("--budget", trial.budget.is_some())], why)?;
        let all_apply = atmostonce_audit::check(&project, &options)?;
        return Ok(if all_apply { Exit::Held } else { Exit::Error });
    }
    if !project.has_scenarios(args.cargo_mutants) {
        let why = "in an audit of tests alone: it is for scenarios' trials. Leave it out";
        usage::refuse(&trial.flags(), why)?;
    }
    let (audit, folder) = if args.cargo_mutants {
        atmostonce_audit::audit_mutants(&project, &options)?
    } else {
        atmostonce_audit::audit_guards(&project, &options)?
    };
    Ok(conclude(&audit, &folder))
}

impl Frontend for AuditArgs {
    fn print(&self, text: &str) {
        print(text);
    }

    fn progress(&self) -> Box<dyn Progress> {
        Box::new(Meter::new())
    }

    fn start_session(&self) -> Result<Session, Error> {
        run::start_session(&self.trial).map_err(|failure| Error::Other(failure.0))
    }

    fn choose_timing(&self, scenario: &mut Scenario) -> ReplayOptions {
        load::choose_timing(scenario, &self.trial)
    }

    fn command_for(&self, name: &str) -> String {
        let mut words = vec!["atmostonce audit".to_owned()];
        words.extend(self.file.iter().map(|it| shell_word(&it.to_string_lossy())));
        words.extend(self.cargo_mutants.then(|| "--cargo-mutants".into()));
        words.extend(self.trial.no_sandbox.then(|| "--no-sandbox".into()));
        words.extend(self.trial.allow_remote.then(|| "--allow-remote".into()));
        words.push(format!("--only={}", shell_word(name)));
        words.join(" ")
    }
}

pub fn are_audits(folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| audit::is_in(folder))
}

pub fn merge(args: &MergeArgs) -> Result<Exit, Failure> {
    let mut parts = Vec::new();
    for folder in &args.shards {
        let name = folder.display().to_string();
        let part = audit::read(folder)?
            .ok_or_else(|| Failure(format!("{name} has no audit.json, as the other folders do")))?;
        parts.push((name, part));
    }
    let audit = audit::merge(parts)?;
    for guard in &audit.guards {
        print(&terminal::guard(guard, false));
    }
    Ok(conclude(&audit, &Folder::prepare(&args.out)?))
}

fn conclude(audit: &Audit, folder: &Folder) -> Exit {
    print(&terminal::summary(audit));
    let mut verdicts = vec![audit.verdict()];
    // A survivor outranks this error, as it does any other.
    if let Err(unwritten) = audit::write(audit, folder) {
        error(&unwritten.to_string());
        verdicts.push(Verdict::Error);
    }
    step_summary(|| markdown::summary(audit));
    Exit::of(verdicts)
}
