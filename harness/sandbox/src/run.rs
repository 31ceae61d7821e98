//! One run of a command, with all its descendants, seen from an async runtime. Jobs, services and
//! every other command of a trial are runs.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use nix::sys::signal::{self, kill};
use nix::unistd::Pid;
use tokio::net::unix::pipe::Receiver;

use crate::conflict::Conflict;
use crate::files::FileCall;
use crate::launch::Launch;
use crate::message::{Exit, Listener, Order, Start};
use crate::probe::Probe;
use crate::sockets;
use crate::subscription::Subscription;
use crate::supervisor_handle::{Keeper, SupervisorHandle};
use crate::terminal;
use crate::tree::{self, Process};

/// What a command prints. Each pipe ends once the command's processes are gone.
pub struct Output {
    pub stdout: Receiver,
    pub stderr: Receiver,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Kill,
    Term,
    Stop,
    Continue,
}

/// A running command. Dropping it kills every descendant, and waits until they are gone.
///
/// Every async method is cancel-safe, and any number of them may wait at once.
pub struct Run(pub(crate) Subscription);

impl Run {
    /// Starts the command in a new process group, with no input but its terminal. A failure of `exec` is the error.
    pub async fn start(launch: &Launch) -> io::Result<(Run, Output)> {
        Run::start_under(None, launch.into(), launch).await
    }

    pub(crate) async fn start_under(
        keeper: Option<Keeper<'_>>,
        start: Start,
        launch: &Launch,
    ) -> io::Result<(Run, Output)> {
        let (stdout, stdout_end) = match launch.terminal {
            Some(_) => terminal::output_pair()?,
            None => pipe()?,
        };
        let (stderr, stderr_end) = pipe()?;
        let errors = if launch.merge_output {
            &stdout_end
        } else {
            &stderr_end
        };
        let handle = SupervisorHandle::under(
            keeper,
            &Order::Start(Box::new(start)),
            stdout_end.as_fd(),
            errors.as_fd(),
        )?;
        let run = Run(Subscription::new(handle));
        drop((stdout_end, stderr_end));
        run.0.start(launch.network.clone())?;
        run.0
            .until(|state| state.has_started().then(|| state.start_result()))
            .await?;
        let output = Output {
            stdout: match launch.terminal {
                Some(_) => Receiver::from_owned_fd_unchecked(stdout)?,
                None => Receiver::from_owned_fd(stdout)?,
            },
            stderr: Receiver::from_owned_fd(stderr)?,
        };
        Ok((run, output))
    }

    /// Waits for the first process to end.
    pub async fn exited(&self) -> Exit {
        self.0.until(|state| state.exit).await
    }

    /// How the first process ended, if it has.
    pub fn exit(&self) -> Option<Exit> {
        self.0.handle.state().exit
    }

    /// Waits until the first process and the rest of its group have ended.
    pub async fn group_gone(&self) {
        self.0.until(|state| state.group_gone.then_some(())).await;
    }

    /// Waits until every descendant has ended, whatever its group or session.
    pub async fn gone(&self) {
        self.0.until(|state| state.gone.then_some(())).await;
    }

    pub fn is_gone(&self) -> bool {
        self.0.handle.state().gone
    }

    /// The next change under [`Launch::watch`], or `None` once every descendant has ended.
    pub async fn next_file_call(&self) -> Option<FileCall> {
        let next = self.0.until(|state| {
            if state.gone {
                Some(None)
            } else {
                state.new_calls.pop_front().map(Some)
            }
        });
        next.await
            .map(|(id, pid, change)| FileCall::new(id, pid, change, self.0.clone()))
    }

    /// Ends, with the reason, if the tracer meets a call that it cannot read. That call is never
    /// made.
    pub async fn unreadable_call(&self) -> String {
        self.0.until(|state| state.unreadable.clone()).await
    }

    /// The first thing that a captured program has tried, of those that tracing rules out.
    pub fn conflict(&self) -> Option<Conflict> {
        self.0.handle.state().conflict.clone()
    }

    /// Whether it has set an alarm, a socket's timeout or the like. Only a command with a network
    /// of its own is watched for that.
    pub fn sets_timers(&self) -> bool {
        self.0.handle.state().sets_timers
    }

    /// The ports that a captured command has listened on so far, in order. Each is here before its
    /// `listen` returns.
    pub fn listeners(&self) -> Vec<Listener> {
        self.0.handle.state().listeners.clone()
    }

    /// When this returns, the signal is pending in every process of the group.
    pub fn signal_group(&self, signal: Signal) {
        self.0.handle.state().signal_group(match signal {
            Signal::Kill => signal::SIGKILL,
            Signal::Term => signal::SIGTERM,
            Signal::Stop => signal::SIGSTOP,
            Signal::Continue => signal::SIGCONT,
        });
        if signal == Signal::Term {
            self.0.handle.order(&Order::SigtermSent);
        }
    }

    /// Whether this is the process that the command was started as.
    pub fn is_first(&self, pid: u32) -> bool {
        self.0.handle.state().first() == Some(pid.cast_signed())
    }

    /// Kills one process, if it is a descendant.
    pub fn kill_one(&self, pid: u32) {
        if self.0.handle.descendants().contains(&pid.cast_signed()) {
            let _ = kill(Pid::from_raw(pid.cast_signed()), signal::SIGKILL);
        }
    }

    pub fn kill_all(&self) {
        self.0.handle.kill_all();
    }

    /// The live descendants, parents first.
    pub fn processes(&self) -> Vec<Process> {
        self.0
            .handle
            .descendants()
            .into_iter()
            .filter_map(tree::live_process)
            .collect()
    }

    /// The descendant that holds the TCP socket with this local address. Of a parent and its child,
    /// it is the child.
    pub fn owner_of(&self, client: SocketAddr) -> Option<u32> {
        let inodes = sockets::inodes_at(client);
        let holds = |pid: &i32| {
            sockets::inodes_of(*pid)
                .iter()
                .any(|inode| inodes.contains(inode))
        };
        self.0
            .handle
            .descendants()
            .into_iter()
            .rfind(holds)
            .map(i32::cast_unsigned)
    }

    pub fn probe(&self) -> Probe {
        Probe(Arc::downgrade(&self.0.handle))
    }
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

impl Drop for Run {
    fn drop(&mut self) {
        self.0.handle.release();
    }
}
