//! `cargo_tests.one_build`: compiles a table's mutants all at once, each behind a switch, and runs
//! for each only the tests that call its function.

mod build;
mod switch;
mod weave;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::time::{Duration, Instant};

use atmostonce_model::words::count;
use atmostonce_report::audit::{Judgement, Verdict};
use atmostonce_report::terminal::{Tone, status};

use self::switch::Switch;
use self::weave::Loom;
use super::Table;
use crate::error::Error;
use crate::file::Suite;
use crate::runner::Runner;
use crate::tally::{Candidate, Tally};
use crate::test_command::Test;

/// Which tests call which mutants' functions. By default nothing is known, and any test may.
#[derive(Default)]
pub struct Reach {
    site_of: HashMap<usize, usize>,
    called_by: HashMap<Test, HashSet<usize>>,
}

impl Reach {
    /// Judges the copy, which has this mutant in it, by the part of the suite that can notice.
    pub fn judge(
        &self,
        runner: &mut Runner,
        tally: &Tally,
        suite: &Suite,
        mutant: &Candidate,
    ) -> Result<Judgement, Error> {
        let mut suite = suite.clone();
        if let Some(site) = self.site_of.get(&mutant.index) {
            let calls_it = |sites: &HashSet<usize>| sites.contains(site);
            let tests = &mut suite.tests;
            tests.retain(|test| self.called_by.get(test).is_none_or(calls_it));
        }
        if suite.tests.is_empty() && suite.scenarios.is_empty() {
            let why = "No test calls its function";
            return Ok(Judgement::new(Verdict::Survived, why));
        }
        let last_time = tally.last_time(&mutant.name);
        Ok(runner.judge(&suite, last_time, Some(&mutant.change))?)
    }
}

/// Proves the table's suite, and leaves as `due` only the mutants that need builds of their own.
pub fn audit(runner: &mut Runner, tally: &mut Tally, table: &mut Table) -> Result<Reach, Error> {
    let context = runner.context;
    let mut by_file: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for due in &table.due {
        let mutants = by_file.entry(&due.change.file).or_default();
        mutants.push((due.index, &table.listed[&due.name]));
    }
    let mut looms = BTreeMap::new();
    for (file, mutants) in by_file {
        let text = fs::read_to_string(context.copy.dir.join(file))?;
        looms.insert(file, Loom::new(text, &mutants));
    }
    let all = format!("{} in one build", count(table.due.len(), "mutant"));
    context.print(&status(Tone::Plain, "Compiling", &all));
    let switch = Switch::new(&context.copy.scratch)?;
    let built = build::build(runner, &table.mutants.suite.cargo_tests, &looms, &switch)?;

    let mut reach = Reach {
        site_of: looms.values().flat_map(Loom::sites).collect(),
        ..Reach::default()
    };
    // Only a test that runs shows which functions it calls.
    runner.forget_proofs();
    table.prove(runner, &mut |test| {
        let calls = switch.take_calls()?;
        // A whole command may build something else, or run it where it cannot write.
        if test.part_of.is_some() {
            reach.called_by.insert(test.clone(), calls);
        }
        Ok(())
    })?;

    for mutant in std::mem::take(&mut table.due) {
        let started = Instant::now();
        if let Some(error) = built.invalid.get(&mutant.index) {
            let why = format!("it does not build: error: {error}");
            let invalid = Judgement::new(Verdict::Invalid, why);
            tally.record(mutant, invalid, Duration::ZERO)?;
            continue;
        }
        if built.has(mutant.index) && !context.is_stopped() {
            switch.turn_on(mutant.index)?;
            let judgement = reach.judge(runner, tally, &table.mutants.suite, mutant)?;
            if !context.is_stopped() {
                tally.record(mutant, judgement, started.elapsed())?;
                continue;
            }
        }
        table.due.push(mutant);
    }
    runner.has_run();
    for (file, loom) in &looms {
        runner.rewrite(file.as_ref(), loom.original.as_bytes())?;
    }
    Ok(reach)
}
