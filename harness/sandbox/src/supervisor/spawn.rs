//! Starting the command, from inside its supervisor. The tracer must answer the child's calls
//! before `exec` too, so the supervisor does not wait here to learn how that went.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{self, SigHandler, SigSet};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};

use super::trace::Tracer;
use crate::limits;
use crate::message::{self, Failure, Inbox, Received, Start, Wait};
use crate::terminal;
use crate::view::names;

/// Returns the child, and a socket that closes when it has executed the command, or else carries
/// the [`Failure`].
pub(super) fn spawn(
    start: &Start,
    tracer: &Tracer,
    stdout: OwnedFd,
    stderr: OwnedFd,
) -> io::Result<(Pid, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: a supervisor has one thread, so the child may do anything.
    let ForkResult::Parent { child } = unsafe { fork() }? else {
        drop(ours);
        let traced = submit_to_tracing(tracer, &theirs);
        let Err(error) = traced.and_then(|()| become_command(start, stdout, stderr));
        message::send(&theirs, &Failure::from(error));
        exit();
    };
    drop(theirs);
    if tracer.is_needed() {
        if let Err(error) = Tracer::seize(child) {
            drop(ours);
            let _ = waitpid(child, None);
            return Err(error);
        }
        message::send(&ours, &());
    }
    Ok((child, ours))
}

/// Ends a forked process, which must not run its parent's exit handlers.
pub(super) fn exit() -> ! {
    // SAFETY: `_exit` may be called at any time.
    unsafe { libc::_exit(0) }
}

fn submit_to_tracing(tracer: &Tracer, supervisor: &UnixStream) -> io::Result<()> {
    if !tracer.is_needed() {
        return Ok(());
    }
    let Received::Message(()) = Inbox::default().receive(supervisor, Wait::Yes) else {
        exit()
    };
    tracer.install_filter()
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
    if let Some(path) = &start.terminal {
        command.stdin(terminal::open(path.as_ref(), 0)?);
    }
    if !start.dir.is_empty() {
        command.current_dir(&start.dir);
    }
    if let Some((user, group)) = start.user {
        command.uid(user).gid(group);
    }
    for (number, path) in &start.inherited {
        let file = File::open(path)?;
        // SAFETY: nothing in this process, which is about to execute, owns a number so high.
        Errno::result(unsafe { libc::dup2(file.as_raw_fd(), *number) })?;
    }
    if let Some(limit) = start.file_limit {
        limits::set_file_limit(limit);
    }
    if let Some(view) = &start.view {
        command.env(&*names::VARIABLE.to_string_lossy(), view.names_file());
        // The kernel would write a core dump into the real working folder.
        setrlimit(
            Resource::RLIMIT_CORE,
            0,
            getrlimit(Resource::RLIMIT_CORE)?.1,
        )?;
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
