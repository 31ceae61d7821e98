//! Audits the mutants of cargo-mutants. It lists them and makes each change; the runner judges.

mod batch;
mod cargo_args;
mod probe;
mod refused;
mod single_tests;
mod tool;

use atmostonce_report::Folder;
use atmostonce_report::audit::{Audit, Verdict};

use crate::context::Context;
use crate::error::Error;
use crate::file::Project;
use crate::options::Options;
use crate::runner::Runner;
use crate::tally::{Candidate, Tally};

/// cargo-mutants reads the whole package when it starts, and writes all its outcomes again after
/// each mutant.
const BATCH: usize = 100;

/// Returns the audit, and the folder for its reports.
pub fn audit(project: &Project, options: &Options) -> Result<(Audit, Folder), Error> {
    project.mutants.iter().try_for_each(refused::check)?;
    let mut tally = Tally::start(project, options, Some(tool::version()?))?;
    let stopped = || Error::Other("stopped before any mutant was known".into());
    let mut context = Context::set_up(project, options)?.ok_or_else(stopped)?;
    let mut all = Vec::new();
    // Each table, and the indexes in `all` of its mutants.
    let mut tables = Vec::new();
    for table in &project.mutants {
        refused::check_folder(table, &context.copy)?;
        let first = all.len();
        for mutant in tool::list(&context, table)? {
            all.push(Candidate {
                index: all.len(),
                change: tool::change(&mutant, &context.copy.dir),
                name: mutant.name,
            });
        }
        tables.push((probe::adapt(&mut context, table)?, first..all.len()));
    }
    let chosen = tally.choose(&Vec::from_iter(all.iter().map(|it| it.name.as_str())))?;
    let mut work = Vec::new();
    for (table, own) in tables {
        let mut due = Vec::new();
        for at in chosen.iter().filter(|at| own.contains(at)) {
            if !tally.recall(&context, &all[*at], &table.suite)? {
                due.push(&all[*at]);
            }
        }
        work.extend((!due.is_empty()).then_some((table, &all[own], due)));
    }
    let mut runner = Runner::new(&context);
    for (table, own, _) in &mut work {
        let single = single_tests::list(&context, &table.suite.cargo_tests, own);
        if context.is_stopped() {
            break;
        }
        table.suite.tests.extend(single?);
        // Mutants that are invalid do not fail an audit, so this cannot be left to their verdicts.
        let failure = runner.prove(&table.suite)?;
        if let Some(why) = failure.filter(|why| why.verdict == Verdict::Invalid) {
            return Err(batch::unchanged_fails(&context, why));
        }
    }
    for (table, own, due) in &work {
        for due in due.chunks(BATCH) {
            batch::audit(&mut runner, &mut tally, table, own, due)?;
        }
    }
    tally.finish()
}
