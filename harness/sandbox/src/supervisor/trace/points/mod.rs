//! File points: holds each change under the watched folders until the harness has decided on it.
//! The harness's end of this is [`crate::FileCall`].

mod decode;
mod folders;

use libc::c_long;
use nix::errno::Errno;

use self::decode::{Meaning, SYSCALLS, decode};
use self::folders::Folders;
use super::call::Call;
use super::filter::When;
use super::handler::{Handler, Leave, Step};
use super::tracee::{Syscall, Tracee};
use crate::message::{CallId, News, Order, Outbox, Start, Verdict};
use crate::tree;

/// A change that the harness has been told of, and has not let go.
struct Reported {
    id: CallId,
    tracee: Tracee,
    /// A thread that leaves to take a signal comes back with an equal one.
    syscall: Syscall,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Waiting(Option<Verdict>),
    Running,
    Returned,
}

pub(super) struct FilePoints {
    folders: Folders,
    reported: Vec<Reported>,
    last_id: CallId,
}

impl FilePoints {
    pub fn new(start: &Start) -> FilePoints {
        FilePoints {
            folders: Folders::new(start),
            reported: Vec::new(),
            last_id: 0,
        }
    }

    /// `None` if the call has not been reported.
    fn apply_verdict(&mut self, call: &Call) -> Option<Step> {
        let mut reported = self.reported.iter().enumerate();
        let (index, verdict) = reported.find_map(|(index, reported)| match reported.progress {
            Progress::Waiting(verdict) if reported.is(call) => Some((index, verdict)),
            _ => None,
        })?;
        let step = match verdict {
            None => return Some(Step::Hold),
            Some(Verdict::RunAndHold) => {
                self.reported[index].progress = Progress::Running;
                return Some(Step::AwaitResult);
            }
            Some(Verdict::GoOn) => Step::Continue,
            Some(Verdict::NoSpace) => Step::fail(Errno::ENOSPC),
        };
        self.reported.remove(index);
        Some(step)
    }
}

impl Reported {
    fn is(&self, call: &Call) -> bool {
        self.tracee == call.tracee && self.syscall == call.original
    }
}

impl Handler for FilePoints {
    fn wanted(&self) -> Vec<(c_long, When)> {
        let changes = SYSCALLS.iter().map(|&(number, _, when)| (number, when));
        changes
            .chain([(libc::SYS_io_setup, When::Always)])
            .collect()
    }

    fn enter(&mut self, call: &mut Call, outbox: &mut Outbox) -> Step {
        // What goes through a queue makes no call to stop at. Its users fall back on plain calls.
        if call.number == libc::SYS_io_setup {
            return Step::fail(Errno::ENOSYS);
        }
        if let Some(step) = self.apply_verdict(call) {
            return step;
        }
        let change = match decode(call, &mut self.folders) {
            None if call.tracee.hides_files() => return Step::Hidden,
            None => return Step::Continue,
            Some(Meaning::Reflink) => return Step::fail(Errno::EOPNOTSUPP),
            Some(Meaning::Change(change)) => change,
        };
        self.last_id += 1;
        self.reported.push(Reported {
            id: self.last_id,
            tracee: call.tracee,
            syscall: call.original,
            progress: Progress::Waiting(None),
        });
        outbox.push(&News::Called {
            id: self.last_id,
            pid: tree::process_of(call.tracee.0),
            change,
        });
        Step::Hold
    }

    fn leave(&mut self, call: &mut Call, outbox: &mut Outbox) -> Leave {
        let Some(reported) = self.reported.iter_mut().rfind(|reported| reported.is(call)) else {
            return Leave::Continue;
        };
        if reported.progress == Progress::Running {
            reported.progress = Progress::Returned;
            outbox.push(&News::Returned(reported.id));
        }
        Leave::Hold
    }

    fn obey(&mut self, order: &Order) -> Option<Tracee> {
        let &Order::Decide(id, verdict) = order else {
            return None;
        };
        let index = self.reported.iter().position(|call| call.id == id)?;
        let reported = &mut self.reported[index];
        let tracee = reported.tracee;
        match (reported.progress, verdict) {
            (Progress::Waiting(_), _) => reported.progress = Progress::Waiting(Some(verdict)),
            (_, Verdict::RunAndHold) => {}
            _ => drop(self.reported.remove(index)),
        }
        Some(tracee)
    }

    fn ended(&mut self, tracee: Tracee, outbox: &mut Outbox) {
        for reported in self.reported.extract_if(.., |call| call.tracee == tracee) {
            outbox.push(&News::CallerGone(reported.id));
        }
    }
}
