//! Audits the mutants of cargo-mutants. It lists them and makes each change, unless they share one
//! build; the runner judges.

mod batch;
mod cargo_args;
mod one_build;
mod probe;
mod refused;
mod sample;
mod single_tests;
mod tool;

use std::collections::HashMap;

use atmostonce_report::Folder;
use atmostonce_report::audit::{Audit, Verdict};

use self::one_build::Reach;
use self::tool::Mutant;
use crate::context::Context;
use crate::error::Error;
use crate::file::{Mutants, Project};
use crate::options::Options;
use crate::runner::{AfterTest, Runner};
use crate::tally::{Candidate, Tally};

/// cargo-mutants reads the whole package when it starts, and writes all its outcomes again after
/// each mutant.
const BATCH: usize = 100;

/// A `[[mutants]]` table at work.
struct Table<'a> {
    mutants: Mutants,
    /// All that cargo-mutants lists for it, in the sample or not, by name.
    listed: HashMap<String, Mutant>,
    /// Those that were chosen, and have no verdict yet.
    due: Vec<&'a Candidate>,
}

impl Table<'_> {
    /// Adds the single tests to the suite, and proves it on the unchanged code.
    fn prove(&mut self, runner: &mut Runner, after_test: AfterTest) -> Result<(), Error> {
        let context = runner.context;
        let suite = &mut self.mutants.suite;
        let single = single_tests::list(context, &suite.cargo_tests, &self.listed);
        if context.is_stopped() {
            return Ok(());
        }
        suite.tests.extend(single?);
        // Mutants that are invalid do not fail an audit, so this cannot be left to their verdicts.
        match runner.prove(suite, after_test)? {
            Some(why) if why.verdict == Verdict::Invalid => {
                Err(batch::unchanged_fails(context, why))
            }
            _ => Ok(()),
        }
    }

    fn audit(mut self, runner: &mut Runner, tally: &mut Tally) -> Result<(), Error> {
        let context = runner.context;
        let failure = runner.clear_for(&self.mutants.suite)?;
        let mut reach = Reach::default();
        match failure {
            _ if context.is_stopped() => {}
            Some(why) => return Err(batch::unchanged_fails(context, why)),
            None if self.mutants.suite.cargo_tests.one_build => {
                reach = one_build::audit(runner, tally, &mut self)?;
            }
            None => self.prove(runner, &mut |_| Ok(()))?,
        }
        for due in self.due.chunks(BATCH) {
            batch::audit(runner, tally, &self, &reach, due)?;
        }
        Ok(())
    }
}

/// Returns the audit, and the folder for its reports.
pub fn audit(project: &Project, options: &Options) -> Result<(Audit, Folder), Error> {
    project.mutants.iter().try_for_each(refused::check)?;
    let mut tally = Tally::start(project, options, Some(tool::version()?))?;
    let stopped = || Error::Other("stopped before any mutant was known".into());
    let mut context = Context::set_up(project, options)?.ok_or_else(stopped)?;
    let mut all = Vec::new();
    // Each table, what is listed for it, and the indexes in `all` of its mutants.
    let mut tables = Vec::new();
    for table in &project.mutants {
        refused::check_folder(table, &context.copy)?;
        let first = all.len();
        let listed = tool::list(&context, table)?;
        let names = Vec::from_iter(listed.iter().map(|it| it.name.as_str()));
        for at in sample::of(&names, table.sample.map_or(names.len(), usize::from)) {
            all.push(Candidate {
                index: all.len(),
                change: tool::change(&listed[at], &context.copy.dir),
                name: listed[at].name.clone(),
            });
        }
        tally.leave_out(listed.len() - (all.len() - first));
        tables.push((probe::adapt(&mut context, table)?, listed, first..all.len()));
    }
    let chosen = tally.choose(&Vec::from_iter(all.iter().map(|it| it.name.as_str())))?;
    let mut work = Vec::new();
    for (mutants, listed, own) in tables {
        let mut due = Vec::new();
        for at in chosen.iter().filter(|at| own.contains(at)) {
            if !tally.recall(&context, &all[*at], &mutants.suite)? {
                due.push(&all[*at]);
            }
        }
        let listed = listed.into_iter().map(|it| (it.name.clone(), it)).collect();
        work.push(Table {
            mutants,
            listed,
            due,
        });
    }
    let mut runner = Runner::new(&context);
    for table in work.into_iter().filter(|table| !table.due.is_empty()) {
        table.audit(&mut runner, &mut tally)?;
    }
    tally.finish()
}
