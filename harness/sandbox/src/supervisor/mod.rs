//! The process that supervises one command: it reaps the descendants, traces them if asked to,
//! reports on them, and kills them at the end. The harness talks to it through a
//! `SupervisorHandle`.

mod spawn;
mod sweep;
mod trace;

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{self, SigHandler, SigSet, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpid, setsid};

use self::trace::{Held, Tracer};
use crate::message::{self, Exit, Inbox, News, Order, Outbox, Received, Start, Wait};
use crate::{fork_server, script_port, tree};

/// A process in an uninterruptible wait, or one of another user, may never die.
const KILL_LIMIT: Duration = Duration::from_secs(10);
/// Nothing tells a supervisor that a process has left the group, or that a grandchild has ended. It
/// has to look.
const LOOK_AGAIN_MS: u8 = 10;
/// Busy tracees stop again as fast as they are resumed, and must not keep a supervisor from its
/// orders.
const CHANGES_AT_ONCE: usize = 64;

pub(crate) fn serve(control: UnixStream, stdout: OwnedFd, stderr: OwnedFd) -> ! {
    // Only the harness's hanging up ends a supervisor. A program may well signal its parent, and a
    // supervisor that stops the harness may signal all that descends from it.
    let _ = SigSet::all().thread_block();
    let _ = setsid();
    // Input is the fork server's socket. A copy here would hide the fork server's death from the
    // harness.
    let _ = nix::unistd::dup2_stdin(io::stdout());
    if let Some(template) = attend(&control, stdout, stderr, None) {
        while template.is_only_child()
            && let Some([control, stdout, stderr]) = fork_server::next_request(control.as_raw_fd())
        {
            attend(&control.into(), stdout, stderr, Some(&template));
        }
    }
    spawn::exit()
}

/// Carries out the first order, with a copy of the template if there is one. Returns the command if
/// it is itself to be a template.
fn attend(
    control: &UnixStream,
    stdout: OwnedFd,
    stderr: OwnedFd,
    template: Option<&Held>,
) -> Option<Held> {
    let tell = |news| message::send(control, &news);
    tell(News::Born {
        supervisor: getpid().as_raw(),
    });
    let mut inbox = Inbox::default();
    match inbox.receive(control, Wait::Yes) {
        Received::Message(Order::Start(start)) => {
            match Supervisor::start(control, inbox, &start, [stdout, stderr], template) {
                Ok(supervisor) => return supervisor.supervise(),
                Err(error) => tell(News::Failed(error.into())),
            }
        }
        Received::Message(Order::AtEnd(chore)) => {
            tell(News::Started {
                first: getpid().as_raw(),
            });
            tell(News::GroupGone);
            let _ = inbox.receive::<Order>(control, Wait::Yes);
            sweep::sweep(&chore.dirs, &chore.command);
        }
        _ => {}
    }
    None
}

struct Supervisor<'a> {
    control: &'a UnixStream,
    inbox: Inbox,
    /// A supervisor never blocks on a send: the harness may be blocked on one too.
    outbox: Outbox,
    tracer: Tracer,
    signals: SignalFd,
    template: Option<&'a Held>,
    first: Pid,
    /// Until the first process has executed the command, or has failed to.
    starting: Option<UnixStream>,
    exited: bool,
    group_gone: bool,
    hung_up: bool,
    killing_since: Option<Instant>,
}

impl<'a> Supervisor<'a> {
    fn start(
        control: &'a UnixStream,
        inbox: Inbox,
        start: &Start,
        [out, err]: [OwnedFd; 2],
        template: Option<&'a Held>,
    ) -> io::Result<Self> {
        nix::sys::prctl::set_child_subreaper(true)?;
        // SAFETY: the default action is not a handler. If SIGCHLD were ignored, exit codes would be
        // lost.
        unsafe { signal::signal(signal::SIGCHLD, SigHandler::SigDfl) }?;
        let signals = SignalFd::with_flags(
            &signal::SIGCHLD.into(),
            SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC,
        )?;
        script_port::publish(&start.env);
        let tracer = Tracer::new(start);
        let mut outbox = Outbox::default();
        let (first, starting) = match template {
            Some(template) => {
                let first = template.fork(out)?;
                outbox.push(&News::Started {
                    first: first.as_raw(),
                });
                (first, None)
            }
            None => spawn::spawn(start, &tracer, out, err).map(|(first, it)| (first, Some(it)))?,
        };
        Ok(Supervisor {
            control,
            inbox,
            outbox,
            tracer,
            signals,
            template,
            first,
            starting,
            exited: false,
            group_gone: false,
            hung_up: false,
            killing_since: None,
        })
    }

    fn supervise(mut self) -> Option<Held> {
        let mut has_mail = true;
        loop {
            if has_mail {
                self.report_start();
                self.read_orders();
            }
            if self.killing_since.is_some() {
                self.kill_all();
            }
            let any_left =
                self.reap() && !(self.exited && self.template.is_some_and(Held::is_only_child));
            if let Some(held) = self.tracer.take_held() {
                self.report_start();
                self.outbox.flush(self.control, Wait::Yes);
                return Some(held);
            }
            if self.exited
                && !self.group_gone
                && !(any_left && tree::group_lives(getpid().as_raw(), self.first))
            {
                self.group_gone = true;
                self.outbox.push(&News::GroupGone);
            }
            if !any_left
                || self
                    .killing_since
                    .is_some_and(|since| since.elapsed() > KILL_LIMIT)
            {
                self.outbox.push(&News::Gone);
                self.outbox.flush(self.control, Wait::Yes);
                return None;
            }
            self.outbox.flush(self.control, Wait::No);
            has_mail = self.wait();
        }
    }

    fn report_start(&mut self) {
        let Some(socket) = &self.starting else { return };
        let first = self.first.as_raw();
        match Inbox::default().receive(socket, Wait::No) {
            Received::Nothing => return,
            Received::Message(failure) => self.outbox.push(&News::Failed(failure)),
            Received::Closed => self.outbox.push(&News::Started { first }),
        }
        self.starting = None;
    }

    fn read_orders(&mut self) {
        while !self.hung_up {
            match self.inbox.receive(self.control, Wait::No) {
                Received::Nothing => return,
                Received::Message(Order::KillAll) => self.killing_since = Some(Instant::now()),
                Received::Message(Order::SigtermSent) => {
                    self.tracer.let_sigterm_in(self.first, &mut self.outbox);
                }
                Received::Message(order) => self.tracer.obey(&order, &mut self.outbox),
                Received::Closed => {
                    self.hung_up = true;
                    self.killing_since = Some(Instant::now());
                }
            }
        }
    }

    fn kill_all(&self) {
        if !self.group_gone {
            let _ = killpg(self.first, signal::SIGKILL);
        }
        for pid in tree::descendants(getpid().as_raw()) {
            if Some(pid) != self.template.map(Held::pid) {
                let _ = kill(Pid::from_raw(pid), signal::SIGKILL);
            }
        }
    }

    /// Returns whether any child is left. A subreaper with no child has no descendant.
    fn reap(&mut self) -> bool {
        let _ = self.signals.read_signal();
        for _ in 0..CHANGES_AT_ONCE {
            let mut status = 0;
            // SAFETY: `status` outlives the call. (nix's wrapper loses a death by a real-time
            // signal.)
            match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) } {
                0 => return true,
                ..0 => return false,
                pid => self.changed(pid, status),
            }
        }
        let _ = kill(getpid(), signal::SIGCHLD);
        true
    }

    fn changed(&mut self, pid: i32, status: i32) {
        if libc::WIFSTOPPED(status) {
            return self.tracer.stopped(pid, status, &mut self.outbox);
        }
        self.tracer.ended(pid, &mut self.outbox);
        if pid == self.first.as_raw() && !self.exited {
            self.report_start();
            self.exited = true;
            self.outbox.push(&News::Exited(if libc::WIFEXITED(status) {
                Exit::Code(libc::WEXITSTATUS(status))
            } else {
                Exit::Signal(libc::WTERMSIG(status))
            }));
        }
    }

    /// Returns whether a socket has something to read.
    fn wait(&self) -> bool {
        let must_look = self.killing_since.is_some() || (self.exited && !self.group_gone);
        let timeout = if must_look {
            LOOK_AGAIN_MS.into()
        } else {
            PollTimeout::NONE
        };
        let room = if self.outbox.is_empty() {
            PollFlags::empty()
        } else {
            PollFlags::POLLOUT
        };
        let mut fds = vec![PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)];
        if !self.hung_up {
            fds.push(PollFd::new(self.control.as_fd(), PollFlags::POLLIN | room));
        }
        if let Some(socket) = &self.starting {
            fds.push(PollFd::new(socket.as_fd(), PollFlags::POLLIN));
        }
        let _ = poll(&mut fds, timeout);
        fds[1..].iter().any(|socket| socket.any() != Some(false))
    }
}
