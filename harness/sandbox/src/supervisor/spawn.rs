//! Starting the command, from inside its supervisor.

use std::convert::Infallible;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{self, SigHandler, SigSet};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};

use super::trace;
use crate::limits;
use crate::message::{self, Failure, Inbox, Received, Start, Wait};

/// Returns once the command has been executed, or has failed to be.
pub(super) fn spawn(start: &Start, stdout: OwnedFd, stderr: OwnedFd) -> io::Result<Pid> {
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: a supervisor has one thread, so the child may do anything.
    let ForkResult::Parent { child } = unsafe { fork() }? else {
        drop(ours);
        let Err(error) =
            submit_to_tracing(start, &theirs).and_then(|()| become_command(start, stdout, stderr));
        message::send(&theirs, &Failure::from(error));
        super::exit();
    };
    drop(theirs);
    if !start.watch.is_empty() {
        if let Err(error) = trace::seize(child) {
            drop(ours);
            let _ = waitpid(child, None);
            return Err(error);
        }
        message::send(&ours, &());
    }
    match Inbox::default().receive::<Failure>(&ours, Wait::Yes) {
        Received::Message(failure) => {
            let _ = waitpid(child, None);
            Err(failure.into())
        }
        Received::Nothing | Received::Closed => Ok(child),
    }
}

/// From here until `exec` the child must make no call that the filter stops at, as the supervisor
/// is not answering yet.
fn submit_to_tracing(start: &Start, supervisor: &UnixStream) -> io::Result<()> {
    if start.watch.is_empty() {
        return Ok(());
    }
    let Received::Message(()) = Inbox::default().receive(supervisor, Wait::Yes) else {
        super::exit()
    };
    trace::filter::install().map_err(|error| trace::unavailable("seccomp", &error))
}

fn become_command(start: &Start, stdout: OwnedFd, stderr: OwnedFd) -> io::Result<Infallible> {
    let (program, arguments) = start
        .argv
        .split_first()
        .ok_or_else(|| io::Error::other("the command is empty"))?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .envs(start.env.iter().cloned())
        .process_group(0);
    command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
    if !start.dir.is_empty() {
        command.current_dir(&start.dir);
    }
    if let Some((user, group)) = start.user {
        command.uid(user).gid(group);
    }
    if let Some(limit) = start.file_limit {
        limits::set_file_limit(limit);
    }
    // A trial must not depend on whether the harness was started by `nohup` or in the background.
    for ignored in [
        signal::SIGHUP,
        signal::SIGINT,
        signal::SIGQUIT,
        signal::SIGTERM,
    ] {
        // SAFETY: the default action is not a handler.
        unsafe { signal::signal(ignored, SigHandler::SigDfl) }?;
    }
    SigSet::empty().thread_set_mask()?;
    Err(command.exec())
}
