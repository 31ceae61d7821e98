//! How `atmostonce replay` has a Rust test run one simulated trial.
//!
//! The command runs the test with two variables set: the replay file, and a file for the answer.
//! The answer is needed because a test's own exit code cannot tell a finding from a failed build,
//! or a trial that held from one never run.

use std::path::Path;

use atmostonce_model::Verdict;
use serde::{Deserialize, Serialize};

use crate::stored::{self, Error, FORMAT};

/// The test that describes a simulation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Simulation {
    pub package: Option<String>,
    /// The integration test's name. `None` if it is not known, as for a unit test.
    pub target: Option<String>,
    pub test: String,
    /// Which of the test's searches it was, from 1. `None` for a plan that was run on its own.
    pub search: Option<u32>,
    pub seed: u64,
}

impl Simulation {
    pub const REPLAY_VARIABLE: &str = "ATMOSTONCE_REPLAY";
    pub const ANSWER_VARIABLE: &str = "ATMOSTONCE_REPLAY_ANSWER";
}

/// The test's answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replayed {
    format: u32,
    #[serde(with = "crate::format")]
    pub verdict: Verdict,
    /// The report, for a terminal.
    pub text: String,
}

impl Replayed {
    pub fn new(verdict: Verdict, text: &str) -> Replayed {
        Replayed {
            format: FORMAT,
            verdict,
            text: text.to_owned(),
        }
    }

    pub fn write(&self, path: &Path) -> std::io::Result<()> {
        std::fs::write(path, serde_json::to_vec(self)?)
    }

    pub fn read(path: &Path) -> Result<Replayed, Error> {
        stored::read(path, "the answer of a test", 64 * 1024 * 1024)
    }
}
