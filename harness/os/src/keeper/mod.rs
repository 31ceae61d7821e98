//! The process that keeps one command: it reaps the descendants, reports on them, and kills them at the end.

mod spawn;
mod sweep;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{self, SigHandler, SigSet, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpid, setsid};

use crate::message::{self, Exit, Inbox, News, Order, Received, Start, Wait};
use crate::tree;

/// A process in an uninterruptible wait, or one of another user, may never die.
const KILL_LIMIT: Duration = Duration::from_secs(10);
/// Nothing tells a keeper that a process has left the group, or that a grandchild has ended. It has to look.
const LOOK_AGAIN_MS: u8 = 10;

pub(crate) fn serve(control: UnixStream, stdout: OwnedFd, stderr: OwnedFd) -> ! {
    let tell = |news| drop(message::send(&control, &news));
    let _ = setsid();
    // Input is the nursery's socket. A copy here would hide the nursery's death from the harness.
    let _ = nix::unistd::dup2_stdin(io::stdout());
    tell(News::Born { keeper: getpid().as_raw() });
    let mut inbox = Inbox::default();
    match inbox.receive(&control, Wait::Yes) {
        Received::Message(Order::Start(start)) => match Keeper::start(&control, inbox, &start, stdout, stderr) {
            Ok(keeper) => keeper.keep(),
            Err(error) => tell(News::Failed(error.into())),
        },
        Received::Message(Order::SweepAtEnd { dirs, command }) => {
            tell(News::Started { first: getpid().as_raw() });
            tell(News::GroupGone);
            let _ = inbox.receive::<Order>(&control, Wait::Yes);
            sweep::sweep(&dirs, &command);
        }
        _ => {}
    }
    exit()
}

fn exit() -> ! {
    // SAFETY: `_exit` may be called at any time. A forked process must not run its parent's exit handlers.
    unsafe { libc::_exit(0) }
}

struct Keeper<'a> {
    control: &'a UnixStream,
    inbox: Inbox,
    signals: SignalFd,
    first: Pid,
    exited: bool,
    group_gone: bool,
    hung_up: bool,
    killing_since: Option<Instant>,
}

impl<'a> Keeper<'a> {
    fn start(control: &'a UnixStream, inbox: Inbox, start: &Start, out: OwnedFd, err: OwnedFd) -> io::Result<Self> {
        nix::sys::prctl::set_child_subreaper(true)?;
        // SAFETY: the default action is not a handler. If SIGCHLD were ignored, exit codes would be lost.
        unsafe { signal::signal(signal::SIGCHLD, SigHandler::SigDfl) }?;
        // Only the harness's hanging up ends a keeper: a program may well signal its parent.
        SigSet::all().thread_block()?;
        let signals = SignalFd::with_flags(&signal::SIGCHLD.into(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        let first = spawn::spawn(start, out, err)?;
        let (exited, group_gone, hung_up, killing_since) = (false, false, false, None);
        Ok(Keeper { control, inbox, signals, first, exited, group_gone, hung_up, killing_since })
    }

    fn keep(mut self) {
        self.tell(&News::Started { first: self.first.as_raw() });
        loop {
            self.read_orders();
            if self.killing_since.is_some() {
                self.kill_all();
            }
            let any_left = self.reap();
            if self.exited && !self.group_gone && !(any_left && tree::group_lives(getpid().as_raw(), self.first)) {
                self.group_gone = true;
                self.tell(&News::GroupGone);
            }
            if !any_left || self.killing_since.is_some_and(|since| since.elapsed() > KILL_LIMIT) {
                return self.tell(&News::Gone);
            }
            self.wait();
        }
    }

    fn tell(&self, news: &News) {
        // If the harness is gone, the next read says so.
        let _ = message::send(self.control, news);
    }

    fn read_orders(&mut self) {
        while !self.hung_up {
            match self.inbox.receive(self.control, Wait::No) {
                Received::Nothing => return,
                Received::Message(Order::Start(_) | Order::SweepAtEnd { .. }) => continue,
                Received::Message(Order::KillAll) => {}
                Received::Closed => self.hung_up = true,
            }
            self.killing_since.get_or_insert_with(Instant::now);
        }
    }

    fn kill_all(&self) {
        if !self.group_gone {
            let _ = killpg(self.first, signal::SIGKILL);
        }
        for pid in tree::descendants(getpid().as_raw()) {
            let _ = kill(Pid::from_raw(pid), signal::SIGKILL);
        }
    }

    /// Returns whether any child is left. A subreaper with no child has no descendant.
    fn reap(&mut self) -> bool {
        while let Ok(Some(_)) = self.signals.read_signal() {}
        loop {
            let mut status = 0;
            // SAFETY: `status` outlives the call. (nix's wrapper loses a death by a real-time signal.)
            match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) } {
                0 => return true,
                ..0 => return false,
                pid => self.changed(pid, status),
            }
        }
    }

    fn changed(&mut self, pid: i32, status: i32) {
        if pid == self.first.as_raw() && !self.exited {
            self.exited = true;
            self.tell(&News::Exited(if libc::WIFEXITED(status) {
                Exit::Code(libc::WEXITSTATUS(status))
            } else {
                Exit::Signal(libc::WTERMSIG(status))
            }));
        }
    }

    fn wait(&self) {
        let must_look = self.killing_since.is_some() || (self.exited && !self.group_gone);
        let timeout = if must_look { LOOK_AGAIN_MS.into() } else { PollTimeout::NONE };
        let mut fds = [self.signals.as_fd(), self.control.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let _ = poll(if self.hung_up { &mut fds[..1] } else { &mut fds }, timeout);
    }
}
