//! A replay file: enough to run one trial again, in any checkout. The types here are the stored
//! format itself, so the names of their fields are a promise.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use atmostonce_model::{Check, Outcome, Plan, Trial};
use serde::{Deserialize, Serialize};

use crate::stored::{self, Error, FORMAT, GENERATOR};
use crate::{Simulation, text};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    format: u32,
    generator: String,
    pub name: String,
    pub source: Source,
    pub faults: Plan,
    /// The check that failed when this was saved.
    pub check: Option<Check>,
    #[serde(default)]
    pub options: ReplayOptions,
    /// The variables to set before replaying. They hold credentials, which the file leaves out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
}

/// Where the scenario is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// A scenario file, from the current folder.
    File(PathBuf),
    /// The scenario that a one-line `run` stood for, as TOML. Its commands run in the current
    /// folder.
    Text(String),
    /// A simulation, which a Rust test describes.
    Simulation(Simulation),
}

/// The options of `run` that change what happens in a trial, as they were written.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplayOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    /// The file of `run FILE -- COMMAND`. The source is then only the job's table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenario: Option<PathBuf>,
}

impl Replay {
    pub fn new(
        name: &str,
        source: Source,
        faults: Plan,
        check: Option<Check>,
        options: ReplayOptions,
    ) -> Replay {
        Replay {
            format: FORMAT,
            generator: GENERATOR.to_owned(),
            name: name.to_owned(),
            source,
            faults,
            check,
            options,
            variables: Vec::new(),
        }
    }

    pub fn read(path: &Path) -> Result<Replay, Error> {
        stored::read(path, "a replay file", 4 * 1024 * 1024)
    }

    /// The command that runs the replay file at this path.
    pub fn command(path: &Path) -> String {
        let path = text::shell_word(&path.to_string_lossy());
        format!("atmostonce replay {path}")
    }
}

/// A trial that gets a replay file.
#[derive(Debug)]
pub struct Saved<'a> {
    /// From the report's folder.
    pub path: String,
    pub plan: &'a Plan,
    /// `None` for a case that did not match.
    pub check: Option<Check>,
}

/// Gives each scenario of a run its own names for replay files.
#[derive(Debug, Default)]
pub struct ReplayNames(HashSet<String>);

impl ReplayNames {
    /// The trial of each finding, and then each trial with a case that did not match.
    pub fn next<'a>(&mut self, outcome: &'a Outcome) -> Vec<Saved<'a>> {
        let stem = self.stem(&outcome.name);
        let findings = outcome.findings().into_iter();
        let found = findings.map(|each| (&each.trial.plan, Some(each.violation.check)));
        let all = found.chain(mismatched(outcome).map(|trial| (&trial.plan, None)));
        let saved = |((plan, check), number)| Saved {
            path: format!("replays/{stem}-{number}.json"),
            plan,
            check,
        };
        all.zip(1..).map(saved).collect()
    }

    fn stem(&mut self, name: &str) -> String {
        let safe = String::from_iter(name.chars().take(50));
        let safe = safe.replace(|c: char| !c.is_alphanumeric(), "-");
        let base = safe.trim_matches('-');
        let base = if base.is_empty() { "scenario" } else { base };
        let copies = (2..).map(|copy| format!("{base}.{copy}"));
        let mut candidates = [base.to_owned()].into_iter().chain(copies);
        let free = candidates.find(|stem| self.0.insert(stem.to_lowercase()));
        free.unwrap_or_default()
    }
}

/// The trials with a case that did not match.
pub(crate) fn mismatched(outcome: &Outcome) -> impl Iterator<Item = &Trial> {
    outcome.trials.iter().filter(|it| !it.mismatches.is_empty())
}
