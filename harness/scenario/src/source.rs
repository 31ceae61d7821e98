//! The way in: finds scenario files, and takes a text through all the steps to a scenario.

use std::fs;
use std::path::{Path, PathBuf};

use atmostonce_links::table::Flaw;
use atmostonce_links::{Registry, fingerprint, protocols};

use crate::error::ScenarioError;
use crate::scenario::Scenario;
use crate::secrets::learn_from_toml;
use crate::toml_file::TomlFile;
use crate::{build, document};

const DEEPEST: usize = 16;
const FORMAT: i64 = 1;

/// What a scenario may name.
pub struct Loader {
    pub registry: Registry,
    pub allow_remote: bool,
}

impl Loader {
    /// With the protocols that are built in.
    pub fn new(allow_remote: bool) -> Loader {
        Loader {
            registry: protocols::registry(),
            allow_remote,
        }
    }

    pub fn file(&self, path: &Path) -> Result<Scenario, ScenarioError> {
        self.read(TomlFile::read(path)?, path)
    }

    /// A file that has no job, with the table of one, which runs in the current folder.
    pub fn file_with_job(&self, path: &Path, job: &str) -> Result<Scenario, ScenarioError> {
        let mut file = TomlFile::read(path)?;
        if file.parse::<toml::Table>()?.contains_key("job") {
            return Err(ScenarioError(format!(
                "{} has a job of its own; take that out, or give no command after `--`",
                path.display()
            )));
        }
        file.text += &format!("\n{job}");
        let mut scenario = self.read(file, path)?;
        let here = std::env::current_dir()
            .map_err(|error| ScenarioError(format!("cannot find the current folder: {error}")))?;
        for job in &mut scenario.jobs {
            job.cwd = Some(here.to_string_lossy().into_owned());
        }
        Ok(scenario)
    }

    fn read(&self, file: TomlFile, path: &Path) -> Result<Scenario, ScenarioError> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty());
        let scenario = self.parse(&file.text, &name, dir.unwrap_or(Path::new(".")));
        scenario.map_err(|flaw| file.flawed(flaw))
    }

    /// A scenario that has no file. Its commands run in the current folder.
    pub fn text(&self, text: &str) -> Result<Scenario, ScenarioError> {
        let scenario = self.parse(text, "scenario", Path::new("."));
        scenario.map_err(|flaw| ScenarioError::of(flaw, None, text))
    }

    fn parse(&self, text: &str, name: &str, dir: &Path) -> Result<Scenario, Flaw> {
        let table = text.parse::<toml::Table>()?;
        learn_from_toml(&table);
        // The version is looked at first: a newer file's keys would be reported as misspelt.
        let format = table.get("format").and_then(toml::Value::as_integer);
        if let Some(format) = format.filter(|format| *format != FORMAT) {
            return Err(Flaw::general(format!(
                "this is format {format}, and this release reads format {FORMAT}; \
                 upgrade atmostonce"
            )));
        }
        let (file, tables) = document::parse(text, &self.registry)?;
        let dir = std::path::absolute(dir)
            .map_err(|error| Flaw::general(format!("cannot find its folder: {error}")))?;
        let digest = format!("{:016x}", fingerprint(&[text.as_bytes()]));
        let tables = (tables, &self.registry);
        build::scenario(file, tables, name, dir, digest, self.allow_remote)
    }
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
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().into_owned();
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
    let own = "job jobs service effects claims case checks accept faults".split(' ');
    let registry = protocols::registry();
    let links = registry.0.iter().map(|protocol| protocol.about().table);
    let ours: Vec<&str> = own.chain(links).collect();
    let table = TomlFile::read(path).and_then(|file| file.parse::<toml::Table>());
    table.ok().is_none_or(|table| {
        table
            .keys()
            .any(|key| ours.contains(&key.to_lowercase().as_str()))
    })
}
