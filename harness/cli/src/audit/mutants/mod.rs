//! Audits the mutants of cargo-mutants.

mod batch;
mod cargo_args;
mod probe;
mod refused;

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use atmostonce_report::audit::{Change, Verdict};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::args::AuditArgs;
use super::bench::Bench;
use super::command::{LONGEST, Running};
use super::file::{Mutants, Project};
use super::tally::Tally;
use crate::exit::Failure;

const PROGRAM: &str = "cargo-mutants";
const INSTALL: &str = "cargo install --locked cargo-mutants";

/// The first version whose JSON names mutants.
const OLDEST: (u32, u32) = (26, 1);

/// cargo-mutants reads the whole package when it starts, and writes all its outcomes again after
/// each mutant.
const BATCH: usize = 100;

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

/// One mutant of one `[[mutants]]` table.
struct Listed<'a> {
    table: &'a Mutants,
    name: String,
    change: Change,
}

pub fn audit<'a>(project: &Project, args: &'a AuditArgs) -> Result<Tally<'a>, Failure> {
    project.mutants.iter().try_for_each(refused::check)?;
    let mut tally = Tally::start(args, Some(version()?))?;
    let stopped = || Failure("stopped before any mutant was known".into());
    let mut bench = Bench::set_up(project, args)?.ok_or_else(stopped)?;
    let mut listed = Vec::new();
    for table in &project.mutants {
        refused::check_folder(table, &bench.copy)?;
        let mutants = list(&bench, table)?;
        listed.push((probe::adapt(&mut bench, table)?, mutants));
    }
    let mut all = Vec::new();
    for (table, mutants) in &listed {
        let listed = |mutant: &Mutant| Listed {
            table,
            change: change(mutant, &bench.copy.dir),
            name: mutant.name.clone(),
        };
        all.extend(mutants.iter().map(listed));
    }
    let names: Vec<&str> = all.iter().map(|listed| listed.name.as_str()).collect();
    let chosen = tally.choose(&names, &project.text)?;
    for at in &chosen {
        // Mutants that are invalid do not fail an audit, so this cannot be left to their verdicts.
        if let Some(why) = bench
            .prove(&all[*at].table.suite)?
            .filter(|why| why.verdict == Verdict::Invalid)
        {
            let story = why
                .story
                .as_ref()
                .map(atmostonce_report::terminal::story)
                .unwrap_or_default();
            crate::printer::print(&story);
            return Err(Failure(why.witness.map_or(why.message.clone(), |name| {
                format!("{name}: {}", why.message)
            })));
        }
    }
    let by_table = chosen.chunk_by(|a, b| std::ptr::eq(all[*a].table, all[*b].table));
    for batch in by_table.flat_map(|chosen| chosen.chunks(BATCH)) {
        batch::audit(&bench, &all, batch, &mut tally)?;
    }
    Ok(tally)
}

fn version() -> Result<String, Failure> {
    let asked = Command::new(PROGRAM)
        .args(["mutants", "--version"])
        .stdin(Stdio::null())
        .output();
    let output = asked.map_err(|error| {
        Failure(format!(
            "cannot run {PROGRAM}: {error}. Install it: {INSTALL}"
        ))
    })?;
    let said = String::from_utf8_lossy(&output.stdout);
    let version = said.trim().strip_prefix(PROGRAM).unwrap_or_default().trim();
    let mut numbers = version
        .split('.')
        .map_while(|number| number.parse::<u32>().ok());
    if numbers
        .next()
        .zip(numbers.next())
        .is_some_and(|found| found >= OLDEST)
    {
        return Ok(version.to_owned());
    }
    let (major, minor) = OLDEST;
    Err(Failure(format!(
        "{PROGRAM} {major}.{minor} or later is needed, and this is {:?}. Upgrade it: {INSTALL}",
        said.trim()
    )))
}

fn argv(table: &Mutants, ours: &[&str]) -> Vec<OsString> {
    // This variable stands for `--jobs`, which cargo-mutants refuses beside `--in-place`.
    let start = ["env", "-u", "CARGO_MUTANTS_JOBS", PROGRAM, "mutants"];
    // It also refuses an option that is given twice.
    let theirs = table
        .args
        .iter()
        .map(String::as_str)
        .filter(|arg| !ours.contains(arg) && !batch::OPTIONS.contains(arg));
    start
        .iter()
        .chain(ours)
        .copied()
        .chain(theirs)
        .map(OsString::from)
        .collect()
}

/// Puts a script in this folder. Returns the variables that have cargo-mutants take it for cargo,
/// and write there.
fn stand_in(desk: &Path, script: &str) -> std::io::Result<[(&'static str, PathBuf); 2]> {
    let cargo = desk.join("cargo");
    fs::write(&cargo, script)?;
    fs::set_permissions(&cargo, Permissions::from_mode(0o700))?;
    Ok([("CARGO", cargo), ("CARGO_MUTANTS_OUTPUT", desk.to_owned())])
}

fn list(bench: &Bench, table: &Mutants) -> Result<Vec<Mutant>, Failure> {
    let file = bench.copy.scratch.join("mutants.json");
    let mut command = super::command::in_shell("exec \"$@\" >\"$0\"");
    command.push(file.clone().into());
    command.extend(argv(table, &["--list", "--json"]));
    let ran = Running::start(bench, command, &[], LONGEST)?.finish()?;
    let mutants: Vec<Mutant> = read(&file, &ran.output)?;
    if mutants.is_empty() {
        return Err(Failure(format!(
            "{PROGRAM} finds nothing to mutate with {:?}\n{}",
            table.args, ran.output
        )));
    }
    if let Some(outside) = mutants
        .iter()
        .find(|mutant| !bench.copy.holds(Path::new(&mutant.file)))
    {
        return Err(Failure(format!(
            "{} is outside `root`; make that a folder that holds it",
            outside.file
        )));
    }
    Ok(mutants)
}

/// Reads a file of cargo-mutants', which has printed `output`.
fn read<T: DeserializeOwned>(path: &Path, output: &str) -> Result<T, Failure> {
    let bytes = fs::read(path).ok().filter(|bytes| !bytes.is_empty());
    let bytes = bytes.ok_or_else(|| Failure(format!("{PROGRAM} failed:\n{output}")))?;
    serde_json::from_slice(&bytes).map_err(|error| {
        Failure(format!(
            "cannot read what {PROGRAM} wrote ({error}); upgrade atmostonce\n{output}"
        ))
    })
}

fn change(mutant: &Mutant, dir: &Path) -> Change {
    let text = fs::read_to_string(dir.join(&mutant.file)).unwrap_or_default();
    let Span { start, end } = mutant.span;
    let mut find = String::new();
    for (line, text) in (1..)
        .zip(text.lines())
        .filter(|(line, _)| (start.line..=end.line).contains(line))
    {
        let chars = (1..).zip(text.chars().chain(['\n']));
        find.extend(
            chars
                .filter(|&(column, _)| (start..end).contains(&Place { line, column }))
                .map(|(_, c)| c),
        );
    }
    Change {
        file: mutant.file.clone(),
        line: Some(start.line),
        find,
        replace: mutant.replacement.clone(),
    }
}
