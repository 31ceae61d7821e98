//! A long-running command, such as a database server, seen from ordinary threads.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::clock::ServerClock;
use crate::launch::Launch;
use crate::message::{Exit, Order, Start};
use crate::probe::Probe;
use crate::supervisor_handle::{State, SupervisorHandle};
use crate::tree;

/// A thread stops only once it has the CPU, and is out of any write to a disk.
const STOP_LIMIT: Duration = Duration::from_secs(30);

/// Dropping it kills every descendant, and waits until they are gone.
pub struct Daemon(Arc<SupervisorHandle>);

impl Daemon {
    /// Starts the command with both its outputs going to `log`. A failure of `exec` is the error.
    pub fn start(launch: &Launch, log: File) -> io::Result<Daemon> {
        Daemon::start_on(None, launch, log)
    }

    /// The same, on a clock that trials can move, if there is one.
    pub fn start_on(clock: Option<&ServerClock>, launch: &Launch, log: File) -> io::Result<Daemon> {
        if launch.network.is_some() {
            return Err(io::Error::other("only a `Run` can be captured"));
        }
        let mut start = Start::from(launch);
        if let Some(clock) = clock {
            clock.prepare(&mut start)?;
        }
        let daemon = Daemon(SupervisorHandle::new(
            &Order::Start(Box::new(start)),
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

    /// Does the work while every descendant is stopped, and so changes no file.
    pub fn while_stopped<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let result = self.stop().and_then(|()| work());
        self.signal_all(Signal::SIGCONT);
        result
    }

    fn stop(&self) -> io::Result<()> {
        let started = Instant::now();
        while !self.0.descendants().into_iter().all(tree::is_stopped) {
            if started.elapsed() > STOP_LIMIT {
                return Err(io::Error::other("it does not stop"));
            }
            self.signal_all(Signal::SIGSTOP);
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn signal_all(&self, signal: Signal) {
        for pid in self.0.descendants() {
            let _ = kill(Pid::from_raw(pid), signal);
        }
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
