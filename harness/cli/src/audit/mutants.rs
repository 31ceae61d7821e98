//! Audits the mutants of cargo-mutants.
//!
//! cargo-mutants knows no tests but `cargo test`, and takes its cargo from `$CARGO`. So it is run in the copy, one
//! mutant at a time, with a stand-in for cargo that runs the suite's build and leaves the tests to this process:
//!
//! ```text
//! cargo-mutants ── test --no-run ──▶ stand-in: the suite's `build`
//!               ── test ───────────▶ stand-in: makes `asked`, and exits with what is in `answer`
//!                                                     ╰──▶ the bench runs the suite ──╯
//! ```

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use atmostonce_model::Plan;
use atmostonce_report::audit::{Change, Judgement, Verdict};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::args::AuditArgs;
use super::bench::{Bench, Origin};
use super::command::{LONGEST, Ran, Running};
use super::file::{Mutants, Project};
use super::tally::Tally;
use crate::exit::Failure;

const PROGRAM: &str = "cargo-mutants";
const INSTALL: &str = "cargo install --locked cargo-mutants";
const STAND_IN: &str = include_str!("cargo.sh");

/// The first version whose JSON names mutants.
const OLDEST: (u32, u32) = (26, 1);

#[derive(Deserialize)]
struct Mutant {
    name: String,
    file: String,
    span: Span,
    replacement: String,
}

#[derive(Deserialize)]
struct Span {
    start: Place,
    end: Place,
}

/// Both count from 1, and columns count characters.
#[derive(Deserialize, Clone, Copy, PartialEq, PartialOrd)]
struct Place {
    line: usize,
    column: usize,
}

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
}

#[derive(Deserialize)]
enum Tried {
    Mutant(Mutant),
}

/// One mutant of one `[[mutants]]` table, with its place among that table's.
struct Listed<'a> {
    table: &'a Mutants,
    mutant: Mutant,
    shard: String,
}

pub fn audit<'a>(project: &Project, args: &'a AuditArgs) -> Result<Tally<'a>, Failure> {
    let mut tally = Tally::start(args, Some(version()?))?;
    let bench = Bench::set_up(project, args)?.ok_or_else(|| Failure("stopped before any mutant was known".into()))?;
    let mut all = Vec::new();
    for table in &project.mutants {
        all.extend(list(&bench, table)?);
    }
    let names: Vec<&str> = all.iter().map(|listed| listed.mutant.name.as_str()).collect();
    let chosen = tally.choose(&names, &project.text)?;
    for at in &chosen {
        // Mutants that are invalid do not fail an audit, so this cannot be left to their verdicts.
        if let Some(why) = bench.prove(&all[*at].table.suite)?.filter(|why| why.verdict == Verdict::Invalid) {
            let story = why.story.as_ref().map(atmostonce_report::terminal::story).unwrap_or_default();
            crate::printer::print(&story);
            return Err(Failure(why.witness.map_or(why.message.clone(), |name| format!("{name}: {}", why.message))));
        }
    }
    for at in chosen {
        let (change, started) = (change(&all[at].mutant, &bench.copy.dir), Instant::now());
        if bench.session.stop().is_some() {
            tally.record_untried(at, names[at], change);
        } else {
            let judgement = try_one(&bench, &all[at], tally.last_time(names[at]))?;
            tally.record(at, names[at], change, judgement, started);
        }
    }
    Ok(tally)
}

fn version() -> Result<String, Failure> {
    let asked = Command::new(PROGRAM).args(["mutants", "--version"]).stdin(Stdio::null()).output();
    let output = asked.map_err(|error| Failure(format!("cannot run {PROGRAM}: {error}. Install it: {INSTALL}")))?;
    let said = String::from_utf8_lossy(&output.stdout);
    let version = said.trim().strip_prefix(PROGRAM).unwrap_or_default().trim();
    let mut numbers = version.split('.').map_while(|number| number.parse::<u32>().ok());
    if numbers.next().zip(numbers.next()).is_some_and(|found| found >= OLDEST) {
        return Ok(version.to_owned());
    }
    let (major, minor) = OLDEST;
    Err(Failure(format!(
        "{PROGRAM} {major}.{minor} or later is needed, and this is {:?}. Upgrade it: {INSTALL}",
        said.trim()
    )))
}

fn argv(table: &Mutants, ours: &[&str]) -> Vec<OsString> {
    [PROGRAM, "mutants"].iter().chain(ours).map(OsString::from).chain(table.args.iter().map(OsString::from)).collect()
}

fn list<'a>(bench: &Bench, table: &'a Mutants) -> Result<Vec<Listed<'a>>, Failure> {
    let file = bench.copy.scratch.join("mutants.json");
    let mut command = super::command::in_shell("exec \"$@\" >\"$0\"");
    command.push(file.clone().into());
    command.extend(argv(table, &["--list", "--json"]));
    let ran = Running::start(bench, command, &[], LONGEST)?.finish()?;
    let mutants: Vec<Mutant> = read(&file, &ran)?;
    if mutants.is_empty() {
        return Err(Failure(format!("{PROGRAM} finds nothing to mutate with {:?}\n{}", table.args, ran.output)));
    }
    if let Some(outside) = mutants.iter().find(|mutant| !bench.copy.holds(Path::new(&mutant.file))) {
        return Err(Failure(format!("{} is outside `root`; make that a folder that holds it", outside.file)));
    }
    let count = mutants.len();
    Ok(mutants
        .into_iter()
        .enumerate()
        .map(|(at, mutant)| Listed { table, mutant, shard: format!("{at}/{count}") })
        .collect())
}

fn try_one(bench: &Bench, listed: &Listed, last_time: Option<&(String, Plan)>) -> Result<Judgement, Failure> {
    let (suite, desk) = (&listed.table.suite, tempfile::tempdir_in(&bench.copy.scratch)?);
    if let Some(failure) = bench.clear_for(suite)? {
        return Ok(failure);
    }
    let (desk, build) = (desk.path(), suite.build.as_deref().unwrap_or("true"));
    fs::write(desk.join("build"), build)?;
    fs::write(desk.join("cargo"), STAND_IN)?;
    fs::set_permissions(desk.join("cargo"), Permissions::from_mode(0o700))?;
    // The bench has run the baseline, and keeps the time: it knows how long each scenario takes.
    let ours = ["--in-place", "--baseline=skip", "--test-tool=cargo", "--timeout=1000000", "--shard", &listed.shard];
    let env = [("CARGO", desk.join("cargo")), ("CARGO_MUTANTS_OUTPUT", desk.to_owned())];
    let running = Running::start(bench, argv(listed.table, &ours), &env, LONGEST)?;
    let mut judged = None;
    if running.wait_for(|| desk.join("asked").exists()).is_none() {
        let judgement = bench.judge(suite, last_time, Origin::Generated)?;
        fs::write(desk.join("answer"), if judgement.verdict == Verdict::Survived { "0" } else { "1" })?;
        judged = Some(judgement);
    }
    let ran = running.finish()?;
    if bench.session.stop().is_some() {
        return Ok(Judgement::new(Verdict::Inconclusive, "the audit was stopped"));
    }
    let Outcomes { outcomes } = read(&desk.join("mutants.out/outcomes.json"), &ran)?;
    let outcome = match outcomes.as_slice() {
        [only @ Outcome { scenario: Tried::Mutant(tried), .. }] if tried.name == listed.mutant.name => only,
        _ => return Err(Failure(format!("{PROGRAM} did not try {} alone\n{}", listed.mutant.name, ran.output))),
    };
    let log = fs::read(desk.join("mutants.out").join(&outcome.log_path)).unwrap_or_default();
    let log = Ran::of(bench, ran.end, &log);
    Ok(match (outcome.summary.as_str(), judged) {
        ("CaughtMutant" | "MissedMutant", Some(judgement)) => judgement,
        ("Unviable", _) => {
            Judgement { story: None, ..log.judgement(Verdict::Invalid, build, first_error(&log.output)) }
        }
        ("Timeout", _) => log.judgement(Verdict::Timeout, build, format!("{PROGRAM} gave up waiting")),
        (other, _) => log.judgement(Verdict::Inconclusive, build, format!("{PROGRAM} says {other}")),
    })
}

fn first_error(log: &str) -> String {
    let error = log.lines().find(|line| line.starts_with("error"));
    error.map_or("it does not build".to_owned(), |error| format!("it does not build: {error}"))
}

fn read<T: DeserializeOwned>(path: &Path, ran: &Ran) -> Result<T, Failure> {
    let bytes = fs::read(path).ok().filter(|bytes| !bytes.is_empty());
    let bytes = bytes.ok_or_else(|| Failure(format!("{PROGRAM} failed:\n{}", ran.output)))?;
    serde_json::from_slice(&bytes).map_err(|error| {
        Failure(format!("cannot read what {PROGRAM} wrote ({error}); upgrade atmostonce\n{}", ran.output))
    })
}

fn change(mutant: &Mutant, dir: &Path) -> Change {
    let text = fs::read_to_string(dir.join(&mutant.file)).unwrap_or_default();
    let Span { start, end } = mutant.span;
    let mut find = String::new();
    for (line, text) in (1..).zip(text.lines()).filter(|(line, _)| (start.line..=end.line).contains(line)) {
        let chars = (1..).zip(text.chars().chain(['\n']));
        find.extend(chars.filter(|&(column, _)| (start..end).contains(&Place { line, column })).map(|(_, c)| c));
    }
    Change { file: mutant.file.clone(), line: Some(start.line), find, replace: mutant.replacement.clone() }
}
