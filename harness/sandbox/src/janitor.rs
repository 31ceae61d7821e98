//! Cleaning up that happens however the harness ends.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;

use crate::message::{Chore, Order};
use crate::supervisor_handle::{State, SupervisorHandle};

/// A process that runs a command and then removes folders, when this is dropped or the harness
/// dies. Dropping waits for it.
pub struct Janitor(Arc<SupervisorHandle>);

impl Janitor {
    /// `command` may be empty.
    pub fn start(remove_dirs: &[PathBuf], command: &[OsString]) -> io::Result<Janitor> {
        let dirs = remove_dirs.iter().map(Into::into).collect();
        let chore = Chore {
            dirs,
            command: command.to_vec(),
        };
        let null = File::options().write(true).open("/dev/null")?;
        let janitor = Janitor(SupervisorHandle::new(
            &Order::AtEnd(chore),
            null.as_fd(),
            null.as_fd(),
        )?);
        janitor.0.block_until(State::has_started);
        janitor.0.state().start_result()?;
        Ok(janitor)
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        self.0.release();
    }
}
