//! One of the kernel's timers, and the calls that read and set it.

use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::handler::Step;
use crate::supervisor::trace::time::injection::{lend, substitute};
use crate::supervisor::trace::time::trial_clock::Layout;
use crate::supervisor::trace::tracee::Tracee;
use crate::tree;

const SETTING_SIZE: usize = 2 * Layout::SIZE;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in super::super) enum Timer {
    Alarm,
    Posix(i32),
    Fd(i32),
}

#[derive(Clone, Copy)]
pub(in super::super) struct Setting {
    pub interval: i64,
    pub value: i64,
}

impl Timer {
    /// Has the thread read the timer.
    pub fn ask(self, call: &mut Call) -> Step {
        let (number, id) = match self {
            Timer::Alarm => (libc::SYS_getitimer, libc::ITIMER_REAL),
            Timer::Posix(id) => (libc::SYS_timer_gettime, id),
            Timer::Fd(fd) => (libc::SYS_timerfd_gettime, fd),
        };
        let place = lend(call, &[0; SETTING_SIZE]);
        substitute(call, number, &[id as u64, place])
    }

    /// What [`Timer::ask`] found. `None` if the timer is spent, or no longer exists.
    pub fn answer(self, call: &Call) -> Option<Setting> {
        let setting = self.read(call.tracee, call.arguments[1])?;
        (call.result == 0 && (setting.value > 0 || setting.interval > 0)).then_some(setting)
    }

    /// Has the thread set the timer.
    pub fn set(self, call: &mut Call, setting: Setting) -> Step {
        let new = lend(call, &self.encode(setting));
        match self {
            Timer::Alarm => substitute(call, libc::SYS_setitimer, &[libc::ITIMER_REAL as u64, new]),
            Timer::Posix(id) => substitute(call, libc::SYS_timer_settime, &[id as u64, 0, new]),
            Timer::Fd(fd) => substitute(call, libc::SYS_timerfd_settime, &[fd as u64, 0, new]),
        }
    }

    pub fn read(self, tracee: Tracee, address: u64) -> Option<Setting> {
        let bytes = tracee.read(address, SETTING_SIZE).ok()?;
        Some(Setting {
            interval: self.layout().decode(&bytes)?,
            value: self.layout().decode(&bytes[Layout::SIZE..])?,
        })
    }

    pub fn encode(self, setting: Setting) -> Vec<u8> {
        let times = [setting.interval, setting.value];
        times.map(|time| self.layout().encode(time)).concat()
    }

    /// Setting it would wipe out the expirations that the program has not read yet.
    pub fn has_unread_ticks(self, tracee: Tracee) -> bool {
        let Timer::Fd(fd) = self else { return false };
        let info = tree::read(&format!("/proc/{}/fdinfo/{fd}", tracee.0));
        info.is_some_and(|info| !info.contains("ticks: 0\n"))
    }

    fn layout(self) -> Layout {
        match self {
            Timer::Alarm => Layout::Timeval,
            Timer::Posix(_) | Timer::Fd(_) => Layout::Timespec,
        }
    }
}
