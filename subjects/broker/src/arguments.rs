//! A call's arguments, as a model writes them.

use std::path::{Component, Path};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Problem;

const MAX_COMMAND: usize = 32 * 1024;
const MAX_CWD: usize = 1024;
const MAX_TIMEOUT_MS: u64 = 24 * 60 * 60 * 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Runs in `/bin/sh`.
    pub command: String,
    /// Relative to the workspace.
    #[serde(default)]
    pub cwd: String,
    #[serde(default = "ten_minutes")]
    pub timeout_ms: u64,
    /// Known only so that `true` gets a refusal that says why.
    #[serde(default, skip_serializing)]
    background: bool,
}

fn ten_minutes() -> u64 {
    600_000
}

impl Arguments {
    pub(crate) fn parse(json: &serde_json::Value) -> Result<Self, Problem> {
        let arguments = Self::deserialize(json).map_err(Problem::invalid)?;
        arguments.check().map(|()| arguments)
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        let inside = Path::new(&self.cwd)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        let why = if self.background {
            "a command cannot run in the background, since no process outlives its call"
        } else if !inside {
            "`cwd` must be relative to the workspace, with no `..`"
        } else if self.cwd.len() > MAX_CWD || self.cwd.contains('\0') {
            "`cwd` must be at most 1 KiB, with no NUL"
        } else if self.command.trim().is_empty()
            || self.command.len() > MAX_COMMAND
            || self.command.contains('\0')
        {
            "`command` must be 1 byte to 32 KiB, with no NUL"
        } else if !(1..=MAX_TIMEOUT_MS).contains(&self.timeout_ms) {
            "`timeout_ms` must be from 1 to 86400000"
        } else {
            return Ok(());
        };
        Err(Problem::invalid(why))
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }
}
