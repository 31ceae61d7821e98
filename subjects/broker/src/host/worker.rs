//! The worker: one process for one command. It needs no broker once it has started.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{
    Pid, PidfdFlags, Signal, getpid, kill_process_group, pidfd_open, set_child_subreaper,
};
use signal_hook::consts::SIGTERM;

use super::files::create_new;
use super::namespace::{self, ROLE, Role};
use super::output::{Copied, Output};
use super::processes::end_descendants;
use super::spool::Spool;
use crate::captures::CHUNK;
use crate::{Ending, Order, Outcome, Stream};

/// Runs the order in `spool`, in the current folder, and leaves its ending there. Standard input is
/// the spool's FIFO.
///
/// This is the whole of a worker process: it adopts and kills every descendant of the caller.
pub fn work(spool: &Path) -> io::Result<()> {
    let spool = Spool {
        folder: spool.to_owned(),
    };
    match Role::of_this_process()? {
        None => run(&spool, std::process::id()),
        Some(Role::Outer { probe }) => {
            cancel_on_sigterm()?;
            wait_for(&spool, probe, namespace::create(&spool, probe).map(Some))
        }
        Some(Role::Init(handover)) => {
            wait_for(&spool, handover.probe, namespace::set_up(&spool, handover))
        }
        Some(Role::Inner { outer }) => run(&spool, outer),
    }
}

/// Runs the next process on the way into the namespace.
fn wait_for(spool: &Spool, probe: bool, next: io::Result<Option<Command>>) -> io::Result<()> {
    match next.and_then(|next| next.map(|mut next| next.spawn()).transpose()) {
        Ok(Some(mut next)) => match next.wait()? {
            status if status.success() => Ok(()),
            status => Err(io::Error::other(format!(
                "the worker's next process ended with {status}"
            ))),
        },
        Ok(None) => Ok(()),
        Err(error) if probe => Err(error),
        Err(error) => spool.save_durably(
            "ending",
            &Ending::not_started(format!("it got no PID namespace: {error}")),
        ),
    }
}

/// Returns the FIFO.
fn cancel_on_sigterm() -> io::Result<OwnedFd> {
    let line = io::stdin().as_fd().try_clone_to_owned()?;
    signal_hook::low_level::pipe::register(SIGTERM, line.try_clone()?)?;
    Ok(line)
}

/// `pid` is the id by which the broker's side of any namespace knows the worker.
fn run(spool: &Spool, pid: u32) -> io::Result<()> {
    let order: Order = spool
        .load("order")?
        .ok_or_else(|| io::Error::other("the spool has no order"))?;
    let line = cancel_on_sigterm()?;
    let ending = match start(spool, &order, pid) {
        Ok(running) => running.finish(&order, line.as_fd())?,
        Err(error) => Ending::not_started(error),
    };
    // Without this file the outcome is unknown, so a passing error is worth a second try.
    spool
        .save_durably("ending", &ending)
        .or_else(|_| spool.save_durably("ending", &ending))
}

struct Running {
    shell: Child,
    outputs: [Output; 2],
    buffer: Vec<u8>,
    quota: u64,
    over_quota: bool,
}

/// Why copying stopped.
#[derive(PartialEq)]
enum Stop {
    Finished,
    Expired,
    Cancelled,
    OverQuota,
}

fn start(spool: &Spool, order: &Order, pid: u32) -> io::Result<Running> {
    set_child_subreaper(Some(getpid()))?;
    spool.mark().put_on(getpid())?;
    let cwd = Path::new(".").join(&order.arguments.cwd);
    if !cwd.is_dir() {
        return Err(io::Error::other("`cwd` is not a folder in the workspace"));
    }
    let stdout = create_new(&spool.path(Stream::Stdout.name()))?;
    let stderr = create_new(&spool.path(Stream::Stderr.name()))?;
    spool.begin(pid)?;
    let mut shell = Command::new("/bin/sh")
        .args(["-c", "--", &order.arguments.command])
        .current_dir(cwd)
        .env_remove(ROLE)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()?;
    let outputs = [
        Output::new(shell.stdout.take(), stdout),
        Output::new(shell.stderr.take(), stderr),
    ];
    Ok(Running {
        shell,
        outputs,
        buffer: vec![0; CHUNK / 4],
        quota: order.quota,
        over_quota: false,
    })
}

impl Running {
    fn finish(mut self, order: &Order, line: BorrowedFd<'_>) -> io::Result<Ending> {
        let shell = Pid::from_child(&self.shell);
        let exit = pidfd_open(shell, PidfdFlags::empty())?;
        let mut stop = self.copy(Some(&exit), Some(line), order.arguments.timeout())?;
        let exited = stop == Stop::Finished;
        if exited {
            stop = self.copy(None, Some(line), order.drain)?;
        }
        // The shell is not reaped yet, so its id still names its group.
        let _ = kill_process_group(shell, Signal::KILL);
        let _ = self.shell.kill();
        let status = self.shell.wait()?;
        let contained = end_descendants()?;
        // The end of a stream whose background writer we cut off is not its true end, so that one
        // stays partial.
        if !(exited && stop == Stop::Expired) {
            self.copy(None, None, order.drain.max(Duration::from_secs(1)))?;
        }
        let outcome = match (status.code(), stop) {
            _ if self.over_quota => Outcome::OverQuota,
            (Some(code), _) => Outcome::Exited { code },
            (None, Stop::Expired) if !exited => Outcome::TimedOut,
            (None, Stop::Cancelled) if !exited => Outcome::Cancelled,
            (None, _) => Outcome::Signalled {
                signal: status.signal().unwrap_or_default(),
            },
        };
        let [stdout, stderr] = self.outputs.map(Output::into_capture);
        Ok(Ending {
            outcome,
            stdout,
            stderr,
            contained,
        })
    }

    /// Copies output until `exit` is ready or, with no `exit`, until both pipes have ended.
    fn copy(
        &mut self,
        exit: Option<&OwnedFd>,
        line: Option<BorrowedFd<'_>>,
        limit: Duration,
    ) -> io::Result<Stop> {
        let began = Instant::now();
        while exit.is_some() || self.outputs.iter().any(|output| output.pipe.is_some()) {
            let [out, err] = self
                .outputs
                .each_ref()
                .map(|output| output.pipe.as_ref().map(File::as_fd));
            let left = limit.saturating_sub(began.elapsed());
            let [out, err, exited, cancelled] =
                ready([out, err, exit.map(OwnedFd::as_fd), line], left)?;
            for (output, _) in self
                .outputs
                .iter_mut()
                .zip([out, err])
                .filter(|(_, ready)| *ready)
            {
                self.over_quota |= matches!(
                    output.copy(&mut self.buffer, &mut self.quota)?,
                    Copied::OverQuota
                );
            }
            // Once the command is dead, which is when `line` no longer counts, the pipes are only
            // being emptied.
            let stops = [
                (self.over_quota && line.is_some(), Stop::OverQuota),
                (exited, Stop::Finished),
                (cancelled, Stop::Cancelled),
                (left.is_zero(), Stop::Expired),
            ];
            if let Some((_, stop)) = stops.into_iter().find(|(due, _)| *due) {
                return Ok(stop);
            }
        }
        Ok(Stop::Finished)
    }
}

fn ready<const N: usize>(
    sources: [Option<BorrowedFd<'_>>; N],
    limit: Duration,
) -> io::Result<[bool; N]> {
    let mut polled: Vec<_> = sources
        .iter()
        .flatten()
        .map(|fd| PollFd::new(fd, PollFlags::IN))
        .collect();
    match poll(&mut polled, Timespec::try_from(limit).ok().as_ref()) {
        Err(Errno::INTR) => return Ok([false; N]),
        other => drop(other?),
    }
    let mut events = polled.iter().map(|fd| !fd.revents().is_empty());
    Ok(sources.map(|source| source.is_some() && events.next() == Some(true)))
}
