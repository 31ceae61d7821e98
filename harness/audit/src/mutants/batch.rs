//! One run of cargo-mutants, over some mutants of one table.
//!
//! cargo-mutants knows no tests but `cargo test`, and takes its cargo from `$CARGO`. So it is run
//! in the copy with a stand-in for cargo, which runs the suite's build and leaves the tests to this
//! process:
//!
//! ```text
//! cargo-mutants ── test --no-run ──▶ stand-in: the suite's `build`
//!               ── test ───────────▶ stand-in: makes `asked`, and exits with what is in `answer`
//!                                                     ╰──▶ the runner judges ──────────╯
//! ```
//!
//! While it waits for an answer its files are at rest, and they say how far it has come.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use atmostonce_report::audit::{Judgement, Verdict};
use atmostonce_report::terminal;
use atmostonce_sandbox::Exit;
use serde::Deserialize;

use super::Table;
use super::one_build::Reach;
use super::tool::{Mutant, OPTIONS, PROGRAM, argv, read, stand_in};
use crate::command::{End, LONGEST, Ran, Running};
use crate::context::Context;
use crate::error::Error;
use crate::file::Mutants;
use crate::runner::Runner;
use crate::tally::{Candidate, Tally};

const STAND_IN: &str = include_str!("cargo.sh");

/// `mutants.out/outcomes.json`
#[derive(Deserialize)]
struct Outcomes {
    outcomes: Vec<Outcome>,
}

#[derive(Deserialize)]
struct Outcome {
    scenario: Tried,
    summary: String,
    log_path: String,
    phase_results: Vec<Phase>,
}

#[derive(Deserialize)]
enum Tried {
    Mutant(Mutant),
}

#[derive(Deserialize)]
struct Phase {
    duration: f64,
}

struct Batch<'a> {
    context: &'a Context<'a>,
    table: &'a Mutants,
    reach: &'a Reach,
    build: &'a str,
    /// Has the stand-in and its files.
    workdir: &'a Path,
    /// cargo-mutants' own folder.
    out: &'a Path,
    /// The mutants that have no verdict yet.
    due: Vec<&'a Candidate>,
    /// How many of cargo-mutants' outcomes have been seen.
    seen: usize,
    /// The last answer, and the name of the mutant that it was for.
    judged: Option<(String, Judgement)>,
}

/// Audits those that are `due` of the table's mutants.
pub fn audit(
    runner: &mut Runner,
    tally: &mut Tally,
    table: &Table,
    reach: &Reach,
    due: &[&Candidate],
) -> Result<(), Error> {
    let context = runner.context;
    let workdir = tempfile::tempdir_in(&context.copy.scratch)?;
    let mut batch = Batch {
        context,
        table: &table.mutants,
        reach,
        build: table.mutants.suite.build.as_deref().unwrap_or("true"),
        workdir: workdir.path(),
        out: &workdir.path().join("mutants.out"),
        due: due.to_vec(),
        seen: 0,
        judged: None,
    };
    if !context.is_stopped() {
        batch.prepare(table)?;
        batch.run(runner, tally)?;
        runner.has_run();
    }
    batch.due.iter().for_each(|it| tally.record_untried(it));
    Ok(())
}

/// Shows the evidence, and returns the error that ends the audit.
pub fn unchanged_fails(context: &Context, why: Judgement) -> Error {
    let story = why.story.as_ref().map(terminal::story);
    context.print(&story.unwrap_or_default());
    let witness = why.witness.map(|name| name + ": ").unwrap_or_default();
    Error::Other(witness + &why.message)
}

impl Batch<'_> {
    fn run(&mut self, runner: &mut Runner, tally: &mut Tally) -> Result<(), Error> {
        let asked = self.workdir.join("asked");
        let env = stand_in(self.workdir, STAND_IN)?;
        let mut running = Running::start(self.context, argv(self.table, &OPTIONS), &env, LONGEST)?;
        let mut in_order: Vec<Mutant> = Vec::new();
        while running.wait_for(|| asked.exists()).is_none() {
            fs::remove_file(&asked)?;
            if self.out.join("outcomes.json").exists() {
                self.record_news(tally, "")?;
            }
            if in_order.is_empty() {
                in_order = read(&self.out.join("mutants.json"), "")?;
            }
            let name = in_order.get(self.seen).map_or("", |mutant| &mutant.name);
            let mutant = self.due.iter().find(|it| it.name == name);
            runner.forget_builds();
            let judgement = match mutant {
                Some(mutant) => self.reach.judge(runner, tally, &self.table.suite, mutant)?,
                None => Judgement::new(Verdict::Inconclusive, "it was not asked for"),
            };
            if self.context.is_stopped() {
                return Ok(());
            }
            let exit_code = u8::from(judgement.verdict != Verdict::Survived);
            fs::write(self.workdir.join("answer"), exit_code.to_string())?;
            self.judged = Some((name.to_owned(), judgement));
            running.renew();
        }
        let ran = running.finish()?;
        // A build that was killed would pass for one that failed.
        if self.context.is_stopped() {
            return Ok(());
        }
        self.record_news(tally, &ran.output)?;
        match self.due.first().map(|mutant| &mutant.name) {
            Some(name) => Err(format!("{PROGRAM} did not try {name}\n{}", ran.output).into()),
            None => Ok(()),
        }
    }

    fn prepare(&self, table: &Table) -> std::io::Result<()> {
        fs::write(self.workdir.join("build"), self.build)?;
        std::os::unix::fs::symlink(&self.context.copy.dir, self.workdir.join("root"))?;
        // `--iterate` leaves out the mutants that this file names, whatever filters the user has
        // given.
        let wanted: HashSet<&str> = self.due.iter().map(|it| it.name.as_str()).collect();
        let names = table.listed.keys().map(String::as_str);
        let others = Vec::from_iter(names.filter(|name| !wanted.contains(name)));
        fs::create_dir(self.out)?;
        fs::write(self.out.join("previously_caught.txt"), others.join("\n"))
    }

    fn record_news(&mut self, tally: &mut Tally, output: &str) -> Result<(), Error> {
        let Outcomes { outcomes } = read(&self.out.join("outcomes.json"), output)?;
        for outcome in outcomes.iter().skip(self.seen) {
            self.seen += 1;
            let Tried::Mutant(Mutant { name, .. }) = &outcome.scenario;
            let judged = self.judged.take_if(|(judged, _)| judged == name);
            if let Some(at) = self.due.iter().position(|it| it.name == *name) {
                let judgement = self.judgement(outcome, judged.map(|(_, judgement)| judgement));
                let took = outcome.phase_results.iter().map(|it| it.duration).sum();
                let took = Duration::try_from_secs_f64(took).unwrap_or_default();
                tally.record(self.due.remove(at), judgement, took)?;
            }
        }
        Ok(())
    }

    fn judgement(&self, outcome: &Outcome, judged: Option<Judgement>) -> Judgement {
        let summary = outcome.summary.as_str();
        if let ("CaughtMutant" | "MissedMutant", Some(judgement)) = (summary, judged) {
            return judgement;
        }
        let log = fs::read(self.out.join(&outcome.log_path)).unwrap_or_default();
        let log = Ran::of(self.context, End::Exited(Exit::Code(1)), &log);
        let error = log.output.lines().find(|line| line.starts_with("error"));
        let (verdict, why) = match (summary, error) {
            ("Unviable", Some(error)) => (Verdict::Invalid, format!("it does not build: {error}")),
            ("Unviable", None) => (Verdict::Invalid, "it does not build".into()),
            ("Timeout", _) => (Verdict::Timeout, format!("{PROGRAM} gave up waiting")),
            _ => (Verdict::Inconclusive, format!("{PROGRAM} says {summary}")),
        };
        let mut judgement = log.judgement(verdict, self.build, &why);
        judgement.story.take_if(|_| verdict == Verdict::Invalid);
        judgement
    }
}
