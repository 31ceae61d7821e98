//! `audit`: checks that the scenarios notice when a guard is taken out.
//!
//! ```text
//! file ──▶ guards, mutants ──▶ bench ─┬─ copy (tree, cache)     the project, somewhere else
//!                 │                   ├─ scenario               the explorer, to its first finding
//!                 ▼                   └─ test, command          shell commands
//!               tally ──▶ reports
//! ```

mod args;
mod bench;
mod cache;
mod command;
mod copy;
mod edit;
mod file;
mod guards;
mod mutants;
mod python;
mod scenario;
mod tally;
mod test;
mod tree;

use std::path::PathBuf;

use atmostonce_report::audit::{self, Audit, Verdict, terminal};
use atmostonce_report::{Folder, markdown};

pub use self::args::{AFTER_HELP, AuditArgs};
use self::file::Project;
use crate::args::MergeArgs;
use crate::exit::{Exit, Failure};
use crate::printer::{error, print, step_summary};
use crate::usage;

pub fn audit(args: &AuditArgs) -> Result<Exit, Failure> {
    let project = Project::load(args)?;
    if args.check {
        let why = "with --check, which runs nothing; leave it out";
        usage::refuse(&args.trial.flags(), why)?;
        usage::refuse(&[("--budget", args.trial.budget.is_some())], why)?;
        return guards::check(&project, args);
    }
    if !project.has_scenarios(args.cargo_mutants) {
        usage::refuse(
            &args.trial.flags(),
            "in an audit of tests alone: it is for scenarios' trials. Leave it out",
        )?;
    }
    let tally = if args.cargo_mutants {
        mutants::audit(&project, args)?
    } else {
        guards::audit(&project, args)?
    };
    let (audit, folder) = tally.finish();
    Ok(conclude(&audit, &folder))
}

pub fn are_audits(folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| Audit::is_in(folder))
}

pub fn merge(args: &MergeArgs) -> Result<Exit, Failure> {
    let mut parts = Vec::new();
    for folder in &args.shards {
        let name = folder.display().to_string();
        let part = Audit::read(folder)?
            .ok_or_else(|| Failure(format!("{name} has no audit.json, as the other folders do")))?;
        parts.push((name, part));
    }
    let audit = audit::merge(parts)?;
    audit
        .guards
        .iter()
        .for_each(|guard| print(&terminal::guard(guard, false)));
    Ok(conclude(&audit, &Folder::prepare(&args.out)?))
}

fn conclude(audit: &Audit, folder: &Folder) -> Exit {
    print(&terminal::summary(audit));
    // A survivor outranks this error, as it does any other.
    let written = audit
        .write(folder)
        .inspect_err(|unwritten| error(&unwritten.to_string()));
    step_summary(|| markdown::audit(audit));
    if audit.count(Verdict::Survived) > 0 {
        Exit::Found
    } else if audit.fails_for_invalid() || written.is_err() {
        Exit::Error
    } else if audit.count(Verdict::Timeout) + audit.count(Verdict::Inconclusive) > 0 {
        Exit::Inconclusive
    } else {
        Exit::Held
    }
}
