//! Sets up a program that the time handler will follow. The stub lies over the program's first
//! instructions until the thread has made the calls below, so none of the program runs before.

use std::ffi::OsStr;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;

use super::injection::{add_filter, lend, substitute};
use super::stack::InitialStack;
use super::timers::{Timer, Timers};
use super::{FOLLOWED, code, vdso};
use crate::clock::page::Page;
use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::handler::Step;
use crate::supervisor::trace::tracee::{Pointers, Tracee};

const OFFSET: u64 = offset_of!(Page, offset) as u64;

#[derive(Clone, Copy)]
enum Stage {
    AddFilter,
    OpenPage,
    MapPage(u64),
    ClosePage(u64),
    /// An alarm outlives `exec`.
    LookForAlarm,
    Done,
}

pub(super) struct Starting {
    stage: Stage,
    entry: Pointers,
    covered: Vec<u8>,
    /// The vDSO's address and that of its key in the auxiliary vector, while it tells real time.
    real_vdso: Option<(u64, u64)>,
}

impl Starting {
    pub fn divert(tracee: Tracee, stack: &InitialStack) -> Option<Starting> {
        let entry = tracee.pointers().ok()?;
        let covered = tracee.read(entry.instruction, code::stub().len()).ok()?;
        tracee.patch(entry.instruction, code::stub()).ok()?;
        let key = libc::AT_SYSINFO_EHDR;
        Some(Starting {
            stage: Stage::AddFilter,
            entry,
            covered,
            real_vdso: stack.auxiliary(key).zip(stack.address_of(key)),
        })
    }

    /// `None` once there is no call left to make.
    pub fn next(&self, call: &mut Call, page: &OsStr) -> Option<Step> {
        Some(match self.stage {
            Stage::AddFilter => add_filter(call, &FOLLOWED.concat()),
            Stage::OpenPage => {
                let path = lend(call, &[page.as_bytes(), b"\0"].concat());
                let arguments = [libc::AT_FDCWD as u64, path, libc::O_RDONLY as u64];
                substitute(call, libc::SYS_openat, &arguments)
            }
            Stage::MapPage(fd) => {
                let access = libc::PROT_READ as u64;
                let arguments = [0, OFFSET + 8, access, libc::MAP_SHARED as u64, fd, 0];
                substitute(call, libc::SYS_mmap, &arguments)
            }
            Stage::ClosePage(fd) => substitute(call, libc::SYS_close, &[fd]),
            Stage::LookForAlarm => Timer::Alarm.ask(call),
            Stage::Done => return None,
        })
    }

    /// Takes the result of the call from [`Starting::next`].
    pub fn advance(&mut self, call: &Call, timers: &mut Timers) {
        let result = u64::try_from(call.result).ok();
        self.stage = match self.stage {
            // The kernel refuses a filter only on top of hundreds, which then stop the same calls.
            Stage::AddFilter => Stage::OpenPage,
            Stage::OpenPage => result.map_or(Stage::LookForAlarm, Stage::MapPage),
            Stage::MapPage(fd) => {
                let patch = |(base, _): &mut _| vdso::patch(call.tracee, *base, result? + OFFSET);
                self.real_vdso.take_if(|vdso| patch(vdso).is_some());
                Stage::ClosePage(fd)
            }
            Stage::ClosePage(_) => Stage::LookForAlarm,
            Stage::LookForAlarm => {
                if Timer::Alarm.answer(call).is_some() {
                    timers.armed(call.tracee, Timer::Alarm);
                }
                Stage::Done
            }
            Stage::Done => Stage::Done,
        };
    }

    /// Leaves the thread at the program's first instruction.
    pub fn finish(&self, tracee: Tracee) {
        // A program of another user cannot open the page. With no vDSO it asks the kernel for the
        // time, and the tracer answers.
        if let Some((_, key)) = self.real_vdso {
            let _ = tracee.write(key, &libc::AT_IGNORE.to_ne_bytes());
        }
        let _ = tracee.patch(self.entry.instruction, &self.covered);
        tracee.set_pointers(self.entry);
    }
}
