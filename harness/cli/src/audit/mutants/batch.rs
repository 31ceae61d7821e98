//! One run of cargo-mutants, over some mutants of one table.
//!
//! cargo-mutants knows no tests but `cargo test`, and takes its cargo from `$CARGO`. So it is run
//! in the copy with a stand-in for cargo, which runs the suite's build and leaves the tests to this
//! process:
//!
//! ```text
//! cargo-mutants ── test --no-run ──▶ stand-in: the suite's `build`
//!               ── test ───────────▶ stand-in: makes `asked`, and exits with what is in `answer`
//!                                                     ╰──▶ the bench runs the suite ──╯
//! ```
//!
//! While it waits for an answer its files are at rest, and they say how far it has come.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use atmostonce_report::audit::{Judgement, Verdict};
use atmostonce_sandbox::Exit;
use serde::Deserialize;

use super::{Listed, Mutant, PROGRAM, argv, read, stand_in};
use crate::audit::bench::{Bench, Origin};
use crate::audit::command::{End, LONGEST, Ran, Running};
use crate::audit::tally::Tally;
use crate::exit::Failure;

const STAND_IN: &str = include_str!("cargo.sh");

/// The bench has run the baseline, and keeps the time: it knows how long each scenario takes.
pub const OPTIONS: [&str; 5] = [
    "--in-place",
    "--baseline=skip",
    "--test-tool=cargo",
    "--timeout=1000000",
    "--iterate",
];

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
    bench: &'a Bench<'a>,
    all: &'a [Listed<'a>],
    build: &'a str,
    /// cargo-mutants' own folder.
    out: &'a Path,
    /// The indexes of the mutants that have no verdict yet.
    due: Vec<usize>,
    /// How many of cargo-mutants' outcomes have been seen.
    seen: usize,
    /// The last answer, and the name of the mutant that it was for.
    judged: Option<(String, Judgement)>,
}

/// Audits the mutants with these indexes in `all`.
pub fn audit(
    bench: &Bench,
    all: &[Listed],
    chosen: &[usize],
    tally: &mut Tally,
) -> Result<(), Failure> {
    let table = all[chosen[0]].table;
    let desk = tempfile::tempdir_in(&bench.copy.scratch)?;
    let (desk, build) = (desk.path(), table.suite.build.as_deref().unwrap_or("true"));
    let out = &desk.join("mutants.out");
    let mut batch = Batch {
        bench,
        all,
        build,
        out,
        due: chosen.to_vec(),
        seen: 0,
        judged: None,
    };
    if bench.session.stop().is_none() {
        match bench.clear_for(&table.suite)? {
            Some(failure) => batch.due.drain(..).for_each(|at| {
                tally.record(
                    at,
                    &all[at].name,
                    all[at].change.clone(),
                    failure.clone(),
                    Duration::ZERO,
                );
            }),
            None => batch.run(desk, tally)?,
        }
    }
    batch
        .due
        .into_iter()
        .for_each(|at| tally.record_untried(at, &all[at].name, all[at].change.clone()));
    Ok(())
}

impl Batch<'_> {
    fn run(&mut self, desk: &Path, tally: &mut Tally) -> Result<(), Failure> {
        let (bench, table) = (self.bench, self.all[self.due[0]].table);
        self.prepare(desk)?;
        let env = stand_in(desk, STAND_IN)?;
        let mut running = Running::start(bench, argv(table, &OPTIONS), &env, LONGEST)?;
        let mut in_order: Vec<Mutant> = Vec::new();
        while running.wait_for(|| desk.join("asked").exists()).is_none() {
            fs::remove_file(desk.join("asked"))?;
            if self.out.join("outcomes.json").exists() {
                self.record_news(tally, "")?;
            }
            if in_order.is_empty() {
                in_order = read(&self.out.join("mutants.json"), "")?;
            }
            let name = in_order
                .get(self.seen)
                .map(|mutant| mutant.name.clone())
                .unwrap_or_default();
            let judgement = bench.judge(&table.suite, tally.last_time(&name), Origin::Generated)?;
            if bench.session.stop().is_some() {
                return Ok(());
            }
            fs::write(
                desk.join("answer"),
                if judgement.verdict == Verdict::Survived {
                    "0"
                } else {
                    "1"
                },
            )?;
            self.judged = Some((name, judgement));
            running.renew();
        }
        let ran = running.finish()?;
        // A build that was killed would pass for one that failed.
        if bench.session.stop().is_some() {
            return Ok(());
        }
        self.record_news(tally, &ran.output)?;
        let untried = |at: &usize| {
            Failure(format!(
                "{PROGRAM} did not try {}\n{}",
                self.all[*at].name, ran.output
            ))
        };
        self.due.first().map(untried).map_or(Ok(()), Err)
    }

    fn prepare(&self, desk: &Path) -> std::io::Result<()> {
        fs::write(desk.join("build"), self.build)?;
        std::os::unix::fs::symlink(&self.bench.copy.dir, desk.join("root"))?;
        // `--iterate` leaves out the mutants that this file names, whatever filters the user has
        // given.
        let wanted: HashSet<&str> = self
            .due
            .iter()
            .map(|at| self.all[*at].name.as_str())
            .collect();
        let others = self
            .all
            .iter()
            .map(|listed| listed.name.as_str())
            .filter(|name| !wanted.contains(name));
        fs::create_dir(self.out)?;
        fs::write(
            self.out.join("previously_caught.txt"),
            Vec::from_iter(others).join("\n"),
        )
    }

    fn record_news(&mut self, tally: &mut Tally, output: &str) -> Result<(), Failure> {
        let Outcomes { outcomes } = read(&self.out.join("outcomes.json"), output)?;
        for outcome in outcomes.iter().skip(self.seen) {
            self.seen += 1;
            let Tried::Mutant(Mutant { name, .. }) = &outcome.scenario;
            let judged = self
                .judged
                .take_if(|(judged, _)| judged == name)
                .map(|(_, judgement)| judgement);
            if let Some(place) = self.due.iter().position(|at| self.all[*at].name == *name) {
                let at = self.due.remove(place);
                let took = outcome
                    .phase_results
                    .iter()
                    .map(|phase| phase.duration)
                    .sum();
                let took = Duration::try_from_secs_f64(took).unwrap_or_default();
                tally.record(
                    at,
                    name,
                    self.all[at].change.clone(),
                    self.judgement(outcome, judged),
                    took,
                );
            }
        }
        Ok(())
    }

    fn judgement(&self, outcome: &Outcome, judged: Option<Judgement>) -> Judgement {
        if let ("CaughtMutant" | "MissedMutant", Some(judgement)) =
            (outcome.summary.as_str(), judged)
        {
            return judgement;
        }
        let log = fs::read(self.out.join(&outcome.log_path)).unwrap_or_default();
        let log = Ran::of(self.bench, End::Exited(Exit::Code(1)), &log);
        match outcome.summary.as_str() {
            "Unviable" => Judgement {
                story: None,
                ..log.judgement(Verdict::Invalid, self.build, first_error(&log.output))
            },
            "Timeout" => log.judgement(
                Verdict::Timeout,
                self.build,
                format!("{PROGRAM} gave up waiting"),
            ),
            other => log.judgement(
                Verdict::Inconclusive,
                self.build,
                format!("{PROGRAM} says {other}"),
            ),
        }
    }
}

fn first_error(log: &str) -> String {
    let error = log.lines().find(|line| line.starts_with("error"));
    error.map_or("it does not build".to_owned(), |error| {
        format!("it does not build: {error}")
    })
}
