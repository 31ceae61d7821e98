//! A long-running command, such as a database server, seen from ordinary threads.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use crate::launch::Launch;
use crate::message::{Exit, Order};
use crate::probe::Probe;
use crate::supervisor_handle::{State, SupervisorHandle};

/// Dropping it kills every descendant, and waits until they are gone.
pub struct Daemon(Arc<SupervisorHandle>);

impl Daemon {
    /// Starts the command with both its outputs going to `log`. A failure of `exec` is the error.
    pub fn start(launch: &Launch, log: File) -> io::Result<Daemon> {
        if launch.network.is_some() {
            return Err(io::Error::other("only a `Run` can be captured"));
        }
        let daemon = Daemon(SupervisorHandle::new(
            &Order::Start(Box::new(launch.into())),
            log.as_fd(),
            log.as_fd(),
        )?);
        daemon.0.block_until(State::has_started);
        daemon.0.state().start_result()?;
        Ok(daemon)
    }

    /// How the first process ended, if it has.
    pub fn exit(&self) -> Option<Exit> {
        self.0.catch_up();
        self.0.state().exit
    }

    /// Blocks until the first process has ended, and every other thread that uses this with it. The
    /// error is a call that the tracer could not read.
    pub(crate) fn wait(&self) -> Result<Option<Exit>, String> {
        self.0
            .block_until(|state| state.exit.is_some() || state.unreadable.is_some());
        let state = self.0.state();
        state.unreadable.clone().map_or(Ok(state.exit), Err)
    }

    /// Kills every descendant, and returns when they are gone.
    pub fn kill(&self) {
        self.0.kill_all();
        self.0.block_until(|state| state.gone);
    }

    pub fn probe(&self) -> Probe {
        Probe(Arc::downgrade(&self.0))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.release();
    }
}
