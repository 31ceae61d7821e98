//! The description of a command that a `Run` or a `Daemon` starts.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::limits;
use crate::message::Start;
use crate::network::Network;
use crate::programs::InterceptedProgram;
use crate::view::View;

/// A command, and how to start it.
#[derive(Default, Clone)]
pub struct Launch {
    pub argv: Vec<OsString>,
    /// Added to the harness's own, for the command only. A `PATH` here is the one that finds the
    /// command.
    pub env: Vec<(OsString, OsString)>,
    /// Where it runs. Empty means where the harness runs.
    pub dir: PathBuf,
    /// Folders under which each change is held and reported.
    pub watch: Vec<PathBuf>,
    /// Captures every connection and look-up of a `Run`.
    pub network: Option<Network>,
    /// Go-betweens are started in the place of these. It needs a view.
    pub programs: Vec<InterceptedProgram>,
    /// The user and group to run as.
    pub user: Option<(u32, u32)>,
    /// Keeps its changes to files apart from the real ones.
    pub view: Option<View>,
    /// Standard error goes where standard output does.
    pub merge_output: bool,
    /// A terminal for a `Run` to read. Its standard output is then a terminal too.
    pub terminal: Option<PathBuf>,
}

impl From<&Launch> for Start {
    fn from(launch: &Launch) -> Start {
        Start {
            argv: launch.argv.clone(),
            env: launch.env.clone(),
            dir: launch.dir.clone().into(),
            watch: launch.watch.iter().map(Into::into).collect(),
            is_captured: launch.network.is_some(),
            programs: launch.programs.clone(),
            user: launch.user,
            terminal: launch.terminal.clone().map(Into::into),
            view: launch.view.as_ref().map(|view| view.0.clone()),
            file_limit: limits::original_file_limit(),
            inherited: Vec::new(),
            rehearsal: None,
        }
    }
}
