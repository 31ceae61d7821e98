//! Finds scenario files and reads them, however they were saved.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::error::Flaw;
use super::{Scenario, ScenarioError, build, syntax};

const LONGEST: u64 = 1024 * 1024;
const DEEPEST: usize = 16;
const FORMAT: i64 = 1;

impl Scenario {
    pub fn load(path: &Path, allow_remote: bool) -> Result<Scenario, ScenarioError> {
        let text = read_text(path)?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let dir = path
            .parent()
            .filter(|dir| !dir.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        parse(&text, &name, dir, allow_remote)
            .map_err(|flaw| flaw.in_text(Some(&path.to_string_lossy()), &text))
    }

    /// A scenario that has no file. Its commands run in the current folder.
    pub fn from_text(text: &str, allow_remote: bool) -> Result<Scenario, ScenarioError> {
        parse(text, "scenario", Path::new("."), allow_remote)
            .map_err(|flaw| flaw.in_text(None, text))
    }
}

fn parse(text: &str, name: &str, dir: &Path, allow_remote: bool) -> Result<Scenario, Flaw> {
    let table = text.parse::<toml::Table>()?;
    crate::learn_from_toml(&table);
    // The version is looked at first: a newer file's keys would otherwise be reported as misspelt.
    let format = table.get("format").and_then(toml::Value::as_integer);
    if let Some(format) = format.filter(|format| *format != FORMAT) {
        return Err(Flaw::general(format!(
            "this is format {format}, and this release reads format {FORMAT}; upgrade atmostonce"
        )));
    }
    let file: syntax::File = toml::from_str(text)?;
    let dir = std::path::absolute(dir)
        .map_err(|error| Flaw::general(format!("cannot find its folder: {error}")))?;
    let digest = format!("{:016x}", atmostonce_links::fingerprint(&[text.as_bytes()]));
    build::scenario(file, name, dir, digest, allow_remote)
}

/// The text of a file, with no byte order mark and with Unix line ends.
pub(super) fn read_text(path: &Path) -> Result<String, ScenarioError> {
    let refuse = |why: String| ScenarioError(format!("cannot read {}: {why}", path.display()));
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LONGEST + 1).read_to_end(&mut bytes));
    if read.map_err(|error| refuse(error.to_string()))? as u64 > LONGEST {
        return Err(refuse(
            "it is over 1 MiB. Put large replies in files of their own, with `reply.file`".into(),
        ));
    }
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(
            &rest
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(unit)
                .collect::<Vec<_>>(),
        )
        .ok()
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    let text = text.ok_or_else(|| refuse("it is not UTF-8 text; save it as UTF-8".into()))?;
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

/// The scenario files at a path: the file itself, or those anywhere in the folder, in the order of
/// their names.
pub fn find_scenarios(path: &Path) -> Result<Vec<PathBuf>, ScenarioError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    search(path, 0, &mut found)?;
    if found.is_empty() {
        let path = path.display();
        return Err(ScenarioError(format!(
            "{path} has no *.toml scenario; `atmostonce init` writes one"
        )));
    }
    Ok(found)
}

fn search(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<(), ScenarioError> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
    let mut entries = entries
        .map_err(|error| ScenarioError(format!("cannot read {}: {error}", folder.display())))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (path, name) = (
            entry.path(),
            entry.file_name().to_string_lossy().into_owned(),
        );
        if name.starts_with('.') || ["target", "node_modules"].contains(&name.as_str()) {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) && depth < DEEPEST {
            search(&path, depth + 1, found)?;
        } else if name.to_lowercase().ends_with(".toml") && path.is_file() && may_be_scenario(&path)
        {
            found.push(path);
        }
    }
    Ok(())
}

/// Other tools' TOML is passed over. A file that cannot be read is kept, so that its error is seen.
fn may_be_scenario(path: &Path) -> bool {
    const OURS: [&str; 12] = [
        "job", "jobs", "service", "http", "postgres", "mysql", "effects", "claims", "case",
        "checks", "accept", "faults",
    ];
    let table = read_text(path)
        .ok()
        .and_then(|text| text.parse::<toml::Table>().ok());
    table.is_none_or(|table| {
        table
            .keys()
            .any(|key| OURS.contains(&key.to_lowercase().as_str()))
    })
}
