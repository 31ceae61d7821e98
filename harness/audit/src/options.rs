//! What the command line gives an audit.

use std::path::Path;

use atmostonce_live::{Progress, Session};
use atmostonce_model::Shard;
use atmostonce_report::ReplayOptions;
use atmostonce_scenario::Scenario;

use crate::error::Error;

pub struct Options<'a> {
    /// The guards file, if it is not the default one.
    pub file: Option<&'a Path>,
    pub only: &'a [String],
    pub survivors: bool,
    pub shard: Option<Shard>,
    pub cargo_mutants: bool,
    /// Take no verdict from the verdict cache.
    pub fresh: bool,
    pub out: &'a Path,
    pub allow_remote: bool,
    /// Any text that differs whenever the flags that shape trials do.
    pub trial_flags: String,
    pub frontend: &'a dyn Frontend,
}

/// The terminal, and what an audit does just as `run` does it.
pub trait Frontend {
    fn print(&self, text: &str);

    /// Shows one scenario's progress until it is dropped.
    fn progress(&self) -> Box<dyn Progress>;

    fn start_session(&self) -> Result<Session, Error>;

    /// Applies the flags that shape trials, and returns them for replay files.
    fn choose_timing(&self, scenario: &mut Scenario) -> ReplayOptions;

    /// The command that audits one guard.
    fn command_for(&self, name: &str) -> String;
}
