//! The cargo-mutants program: how it is called, and the mutants that it lists.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use atmostonce_report::audit::Change;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::command::capture;
use crate::context::Context;
use crate::error::Error;
use crate::file::Mutants;

pub const PROGRAM: &str = "cargo-mutants";
const INSTALL: &str = "cargo install --locked cargo-mutants";

/// The first version whose JSON names mutants.
const OLDEST: (u32, u32) = (26, 1);

/// For a batch. The runner has run the baseline, and keeps the time: it knows what each test takes.
pub const OPTIONS: [&str; 5] = [
    "--in-place",
    "--baseline=skip",
    "--test-tool=cargo",
    "--timeout=1000000",
    "--iterate",
];

#[derive(Deserialize)]
pub struct Mutant {
    pub name: String,
    pub file: String,
    pub span: Span,
    pub replacement: String,
    /// `None` in a constant.
    pub function: Option<Function>,
}

#[derive(Deserialize)]
pub struct Function {
    pub span: Span,
}

#[derive(Deserialize, Clone, Copy)]
pub struct Span {
    start: Place,
    end: Place,
}

/// Both count from 1, and columns count characters.
#[derive(Deserialize, Clone, Copy)]
struct Place {
    line: usize,
    column: usize,
}

/// A file's text, for finding spans in.
pub struct Source<'a> {
    text: &'a str,
    line_starts: Vec<usize>,
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str) -> Source<'a> {
        let first = text.len() - text.trim_start_matches('\u{feff}').len();
        let others = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = [first].into_iter().chain(others).collect();
        Source { text, line_starts }
    }

    /// In bytes.
    pub fn range(&self, span: Span) -> Range<usize> {
        let offset = |Place { line, column }| {
            let start = *self.line_starts.get(line.checked_sub(1)?)?;
            let mut chars = self.text[start..].char_indices();
            Some(start + chars.nth(column.checked_sub(1)?)?.0)
        };
        let [start, end] = [span.start, span.end].map(|it| offset(it).unwrap_or(self.text.len()));
        start..end.max(start)
    }
}

pub fn version() -> Result<String, Error> {
    let asked = Command::new(PROGRAM)
        .args(["mutants", "--version"])
        .stdin(Stdio::null())
        .output();
    let output =
        asked.map_err(|why| format!("cannot run {PROGRAM}: {why}. Install it: {INSTALL}"))?;
    let said = String::from_utf8_lossy(&output.stdout);
    let said = said.trim();
    let version = said.strip_prefix(PROGRAM).unwrap_or_default().trim();
    let mut numbers = version.split('.').map_while(|it| it.parse::<u32>().ok());
    if numbers.next().zip(numbers.next()) >= Some(OLDEST) {
        return Ok(version.to_owned());
    }
    let (major, minor) = OLDEST;
    Err(Error::Other(format!(
        "{PROGRAM} {major}.{minor} or later is needed, and this is {said:?}. Upgrade it: {INSTALL}"
    )))
}

pub fn argv(table: &Mutants, ours: &[&str]) -> Vec<OsString> {
    // This variable stands for `--jobs`, which cargo-mutants refuses beside `--in-place`.
    let start = ["env", "-u", "CARGO_MUTANTS_JOBS", PROGRAM, "mutants"];
    // It also refuses an option that is given twice.
    let theirs = table.args.iter().map(String::as_str);
    let theirs = theirs.filter(|arg| !ours.contains(arg) && !OPTIONS.contains(arg));
    let all = start.iter().chain(ours).copied().chain(theirs);
    all.map(OsString::from).collect()
}

/// Puts a script in this folder. Returns the variables that have cargo-mutants take it for cargo,
/// and write there.
pub fn stand_in(workdir: &Path, script: &str) -> std::io::Result<[(&'static str, PathBuf); 2]> {
    let cargo = workdir.join("cargo");
    fs::write(&cargo, script)?;
    fs::set_permissions(&cargo, Permissions::from_mode(0o700))?;
    Ok([("CARGO", cargo), ("CARGO_MUTANTS_OUTPUT", workdir.into())])
}

pub fn list(context: &Context, table: &Mutants) -> Result<Vec<Mutant>, Error> {
    let (ran, json) = capture(context, argv(table, &["--list", "--json"]))?;
    let mutants: Vec<Mutant> = parse(&json, &ran.output)?;
    if mutants.is_empty() {
        let why = format!("{PROGRAM} finds nothing to mutate with {:?}", table.args);
        return Err(format!("{why}\n{}", ran.output).into());
    }
    for Mutant { file, .. } in &mutants {
        if !context.copy.holds(Path::new(file)) {
            return Err(
                format!("{file} is outside `root`; make that a folder that holds it").into(),
            );
        }
    }
    Ok(mutants)
}

/// Reads a file of cargo-mutants', which has printed `output`.
pub fn read<T: DeserializeOwned>(path: &Path, output: &str) -> Result<T, Error> {
    parse(&fs::read(path).unwrap_or_default(), output)
}

fn parse<T: DeserializeOwned>(json: &[u8], output: &str) -> Result<T, Error> {
    if json.is_empty() {
        return Err(Error::Other(format!("{PROGRAM} failed:\n{output}")));
    }
    serde_json::from_slice(json).map_err(|error| {
        format!("cannot read what {PROGRAM} wrote ({error}); upgrade atmostonce\n{output}").into()
    })
}

pub fn change(mutant: &Mutant, dir: &Path) -> Change {
    let text = fs::read_to_string(dir.join(&mutant.file)).unwrap_or_default();
    Change {
        file: mutant.file.clone(),
        line: Some(mutant.span.start.line),
        find: text[Source::new(&text).range(mutant.span)].replace("\r\n", "\n"),
        replace: mutant.replacement.clone(),
    }
}
