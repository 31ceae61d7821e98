//! A replay file: enough to run one trial again, in any checkout.

use std::path::{Path, PathBuf};

use atmostonce_model::{Check, Plan};
use serde::{Deserialize, Serialize};

use crate::Simulation;
use crate::stored::{self, Error, FORMAT, GENERATOR};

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
}

/// Where the scenario is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// A scenario file, from the current folder.
    File(PathBuf),
    /// The scenario that a one-line `run` stood for, as TOML. Its commands run in the current folder.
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
}

impl Replay {
    pub fn new(name: &str, source: Source, faults: Plan, check: Option<Check>, options: ReplayOptions) -> Replay {
        Replay {
            format: FORMAT,
            generator: GENERATOR.to_owned(),
            name: name.to_owned(),
            source,
            faults,
            check,
            options,
        }
    }

    pub fn read(path: &Path) -> Result<Replay, Error> {
        stored::read(path, "a replay file", 4 * 1024 * 1024)
    }
}
