//! Holds a command's changes to files until the harness has decided on them.

mod decode;
pub(super) mod filter;
mod tracee;

use std::io;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{Pid, getpgid};

use self::decode::{Meaning, decode};
use self::tracee::{Syscall, Tracee};
use crate::message::{CallId, News, Outbox, Start, Verdict};
use crate::tree;

/// With `PTRACE_O_TRACESYSGOOD`.
const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;

const HIDDEN: &str = "is hidden from its tracer, as a program is that turns off core dumps with prctl, changes its user, or \
                      has a file that cannot be read. Run atmostonce as root, and in a container with --cap-add SYS_PTRACE";

pub(super) fn seize(child: Pid) -> io::Result<()> {
    Tracee(child.as_raw())
        .seize()
        .map_err(|error| unavailable("ptrace", &error.into()))
}

pub(super) fn unavailable(what: &str, error: &io::Error) -> io::Error {
    io::Error::other(format!("{what} is refused: {error}"))
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Before,
    /// Let go to take a signal. It comes back to the same call, where a verdict given meanwhile
    /// awaits it.
    Away(Option<Verdict>),
    Running,
    After,
}

struct Held {
    id: CallId,
    tracee: Tracee,
    syscall: Syscall,
    phase: Phase,
}

pub(super) struct Tracer {
    folders: Vec<PathBuf>,
    held: Vec<Held>,
    calls: CallId,
}

impl Tracer {
    pub fn new(start: &Start) -> Tracer {
        let absolute =
            |folder| std::path::absolute(Path::new(&start.dir).join(folder)).unwrap_or_default();
        Tracer {
            folders: start.watch.iter().map(absolute).collect(),
            held: Vec::new(),
            calls: 0,
        }
    }

    pub fn stopped(&mut self, tid: i32, status: i32, outbox: &mut Outbox) {
        let tracee = Tracee(tid);
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, SYSCALL_STOP) => self.returned(tracee, outbox),
            (0, signal) => tracee.deliver(signal),
            (libc::PTRACE_EVENT_SECCOMP, _) => self.called(tracee, outbox),
            (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => tracee.stay_stopped(),
            (libc::PTRACE_EVENT_EXEC, _) => {
                self.ended(tid, outbox);
                tracee.resume();
            }
            _ => tracee.resume(),
        }
    }

    pub fn ended(&mut self, tid: i32, outbox: &mut Outbox) {
        for held in self.held.extract_if(.., |held| held.tracee.0 == tid) {
            outbox.push(&News::CallerGone(held.id));
        }
    }

    pub fn decide(&mut self, id: CallId, verdict: Verdict) {
        let Some(index) = self.held.iter().position(|held| held.id == id) else {
            return;
        };
        let held = &mut self.held[index];
        match (held.phase, verdict) {
            (Phase::Away(_), _) => return held.phase = Phase::Away(Some(verdict)),
            (Phase::Before, Verdict::RunAndHold) => {
                held.phase = Phase::Running;
                return held.tracee.run_and_stop_again();
            }
            (_, Verdict::RunAndHold) => return,
            (Phase::Before, Verdict::NoSpace) => held.tracee.refuse(Errno::ENOSPC),
            (Phase::Before | Phase::After, _) => held.tracee.resume(),
            // It is resumed when it stops again, as a call that nobody holds.
            (Phase::Running, _) => {}
        }
        self.held.remove(index);
    }

    /// A thread that is stopped under ptrace takes no signal but SIGKILL, so SIGTERM needs its
    /// help.
    pub fn let_sigterm_in(&mut self, group: Pid) {
        for held in &mut self.held {
            let tid = held.tracee.0;
            if !matches!(held.phase, Phase::Before | Phase::After)
                || getpgid(Some(Pid::from_raw(tid))) != Ok(group)
            {
                continue;
            }
            // Another thread may have taken the group's signal, and not yet have brought the
            // process down.
            if tree::dies_of(tid, libc::SIGTERM) {
                tree::signal_thread(tree::process_of(tid), tid, libc::SIGTERM);
            }
            if held.phase == Phase::Before {
                held.tracee.step_back();
                held.phase = Phase::Away(None);
            } else {
                held.tracee.resume();
                held.phase = Phase::Running;
            }
        }
    }

    fn called(&mut self, tracee: Tracee, outbox: &mut Outbox) {
        // Letting the call through unseen would be a false pass. This kernel is too old, and the
        // program must say so.
        let Ok(syscall) = tracee.syscall() else {
            return tracee.refuse(Errno::ENOSYS);
        };
        for held in self
            .held
            .iter_mut()
            .filter(|held| held.tracee == tracee && held.syscall == syscall)
        {
            if let Phase::Away(verdict) = held.phase {
                held.phase = Phase::Before;
                let id = held.id;
                return verdict
                    .into_iter()
                    .for_each(|verdict| self.decide(id, verdict));
            }
        }
        if syscall.is_32_bit {
            return give_up(
                tracee,
                "makes 32-bit system calls. Use a 64-bit build of it",
                outbox,
            );
        }
        match decode(tracee, &syscall, &self.folders) {
            None if tracee.is_hidden(&syscall) => give_up(tracee, HIDDEN, outbox),
            None => tracee.resume(),
            Some(Meaning::Reflink) => tracee.refuse(Errno::EOPNOTSUPP),
            Some(Meaning::Change(change)) => {
                self.calls += 1;
                self.held.push(Held {
                    id: self.calls,
                    tracee,
                    syscall,
                    phase: Phase::Before,
                });
                outbox.push(&News::Called {
                    id: self.calls,
                    pid: tree::process_of(tracee.0),
                    change,
                });
            }
        }
    }

    fn returned(&mut self, tracee: Tracee, outbox: &mut Outbox) {
        match self
            .held
            .iter_mut()
            .rfind(|held| held.tracee == tracee && held.phase == Phase::Running)
        {
            Some(held) => {
                held.phase = Phase::After;
                outbox.push(&News::Returned(held.id));
            }
            None => tracee.resume(),
        }
    }
}

/// The thread is left stopped, since its call may be one that changes a watched file.
fn give_up(tracee: Tracee, why: &str, outbox: &mut Outbox) {
    let name = tree::live_process(tracee.0)
        .map(|process| process.name)
        .unwrap_or_default();
    outbox.push(&News::Unreadable(format!("`{name}` {why}")));
}
