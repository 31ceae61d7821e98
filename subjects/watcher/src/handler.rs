//! Runs the handler in a process group that ends with it, with its timeout, or with the watcher.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use crate::folders::failed;
use crate::outcome::Outcome;
use crate::relay::relay;

/// How long a filter that the handler left behind, as with `exec > >(tee log)`, has to finish the
/// answer.
const DRAIN_TIME: Duration = Duration::from_secs(2);

/// The program that handles a task. It reads the task on its standard input and writes the answer
/// to its standard output. `WATCHER_TASK` holds the task's name.
#[derive(Clone, Debug)]
pub struct Handler {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub timeout: Duration,
}

pub(crate) struct Run {
    pub outcome: Outcome,
    pub output: Option<File>,
}

impl Handler {
    /// An error means that the handler did not start.
    pub(crate) fn run(&self, name: &OsStr, task: File) -> io::Result<Run> {
        let output =
            tempfile::tempfile().map_err(failed("create a file in", &std::env::temp_dir()))?;
        let (stdout, stdout_writer) = io::pipe()?;
        let (stderr, stderr_writer) = io::pipe()?;
        let (stop, stop_writer) = io::pipe()?;
        let (copied, answer) = mpsc::channel();
        let outcome = thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || {
                copied.send(relay(&stdout, &stop, &output)).is_ok()
            })?;
            thread::Builder::new().spawn_scoped(scope, || relay(&stderr, &stop, io::stderr()))?;
            let group = Group::new()?;
            let mut child = Command::new(&self.program)
                .args(&self.arguments)
                .env("WATCHER_TASK", name)
                .stdin(task)
                .stdout(stdout_writer)
                .stderr(stderr_writer)
                .process_group(group.id().as_raw_nonzero().get())
                .spawn()
                .map_err(failed("start the handler", Path::new(&self.program)))?;
            let outcome = self.await_outcome(&mut child);
            let drained = (outcome == Outcome::Answered)
                .then(|| answer.recv_timeout(DRAIN_TIME).ok())
                .flatten();
            drop(group);
            // The closure owns this, so an early return also drops it and ends both threads.
            drop(stop_writer);
            let kept = matches!(drained.or_else(|| answer.recv().ok()), Some(Ok(())));
            io::Result::Ok(if outcome == Outcome::Answered && !kept {
                Outcome::Unknown
            } else {
                outcome
            })
        })?;
        Ok(Run {
            outcome,
            output: (outcome == Outcome::Answered).then_some(output),
        })
    }

    fn await_outcome(&self, child: &mut Child) -> Outcome {
        let ended = ends_within(child, self.timeout);
        // The handler itself may have left the group. It is not reaped yet, so its id is still its
        // own.
        let _ = child.kill();
        match (ended, child.wait()) {
            (Ok(true), Ok(status)) => Outcome::of_exit(status.code()),
            (Ok(false), _) => Outcome::TimedOut,
            _ => Outcome::Unknown,
        }
    }
}

fn ends_within(child: &Child, timeout: Duration) -> io::Result<bool> {
    let exit = pidfd_open(Pid::from_child(child), PidfdFlags::empty())?;
    let started = Instant::now();
    loop {
        let left = Timespec::try_from(timeout.saturating_sub(started.elapsed())).ok();
        match poll(&mut [PollFd::new(&exit, PollFlags::IN)], left.as_ref()) {
            Err(Errno::INTR) => {}
            ready => return Ok(ready? > 0),
        }
    }
}

/// A process group whose leader kills it when the watcher's end of a pipe closes, even by SIGKILL.
struct Group {
    leader: Child,
}

impl Group {
    fn new() -> io::Result<Self> {
        let leader = Command::new("/bin/sh")
            .args(["-c", "trap '' HUP INT TERM; read -r _; kill -KILL 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Ok(Self {
            leader: leader.map_err(failed("start", Path::new("/bin/sh")))?,
        })
    }

    fn id(&self) -> Pid {
        Pid::from_child(&self.leader)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.id(), Signal::KILL);
        let _ = self.leader.wait();
    }
}
