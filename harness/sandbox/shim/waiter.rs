//! One wait with a time limit: published, so that the harness can jump to its end and cut it short.

use core::ffi::c_int;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::SeqCst;

use crate::clocks::{self, MONOTONIC, Timespec};
use crate::kernel::{self, EINTR, SIG_BLOCK, SIG_UNBLOCK};
use crate::page::{SECOND, Slot};
use crate::{c_library, trial};

#[repr(C)]
struct Sigaction {
    handler: extern "C" fn(c_int),
    mask: [u64; 16],
    flags: c_int,
    restorer: usize,
}

unsafe extern "C" {
    fn sigaction(signal: c_int, new: *const Sigaction, old: *mut Sigaction) -> c_int;
}

extern "C" fn interrupt(_: c_int) {}

pub fn wake_bit() -> u64 {
    1 << (trial::wake_signal() - 1)
}

/// Returns false if the program has a handler of its own, which must not be run for nothing.
pub fn handle_wake_signal() -> bool {
    const SIG_IGN: usize = 1;
    const SA_RESTART_ONSTACK: c_int = 0x1800_0000;
    let mut current = [0_usize; 4];
    unsafe { system_call!(RT_SIGACTION, trial::wake_signal(), 0, &raw mut current, 8) };
    if current[0] > SIG_IGN {
        return current[0] == interrupt as *const () as usize;
    }
    let action = Sigaction {
        handler: interrupt,
        mask: [0; 16],
        flags: SA_RESTART_ONSTACK,
        restorer: 0,
    };
    unsafe { sigaction(trial::wake_signal(), &action, null_mut()) == 0 }
}

#[derive(Clone, Copy)]
pub struct Limit {
    deadline: i64,
    /// What the kernel is told: a length, or a moment on its own clock.
    real: Timespec,
    watches_timers: bool,
}

impl Limit {
    pub fn after(nanos: i64) -> Limit {
        let deadline = clocks::now(MONOTONIC).saturating_add(nanos);
        Limit {
            deadline,
            real: Timespec::from_nanos(nanos),
            watches_timers: false,
        }
    }

    pub fn at(clock: c_int, nanos: i64) -> Limit {
        let real = Timespec::from_nanos(nanos - trial::offset_of(clock));
        Limit {
            real,
            ..Limit::after(nanos - clocks::now(clock))
        }
    }

    pub fn or_any_jump(self) -> Limit {
        Limit {
            watches_timers: true,
            ..self
        }
    }

    pub fn left(&self) -> i64 {
        self.deadline.saturating_sub(clocks::now(MONOTONIC)).max(0)
    }

    /// Makes the call. If the harness cuts it short, makes it again with no time left, so that it
    /// ends as it would have by itself.
    pub fn wait(&self, mut call: impl FnMut(*const Timespec) -> i64) -> i64 {
        self.wait_once(&mut call)
            .unwrap_or_else(|| call(&Timespec::default()))
    }

    /// `None` if the harness cut the call short.
    pub fn wait_once(&self, mut call: impl FnMut(*const Timespec) -> i64) -> Option<i64> {
        // A wait that is not published is still safe: the harness sees it in `/proc`, and does not
        // jump.
        let Some((slot, thread)) = self.publish() else {
            return Some(call(&self.real));
        };
        let was_blocked = kernel::mask_signals(SIG_UNBLOCK, wake_bit()) & wake_bit();
        let result = call(slot.timeout.as_ptr().cast());
        let woken = slot.withdraw(thread, |word, value| {
            const FUTEX_WAIT: i64 = 0;
            let limit = Timespec::from_nanos(SECOND);
            unsafe { system_call!(FUTEX, word.as_ptr(), FUTEX_WAIT, value, &raw const limit) };
        });
        if woken || was_blocked != 0 {
            // A signal that is still on its way arrives during this call, and not in one of the
            // program's.
            kernel::mask_signals(SIG_UNBLOCK, 0);
            kernel::mask_signals(SIG_BLOCK, was_blocked);
        }
        (!(woken && result == -1 && c_library::errno() == EINTR)).then_some(result)
    }

    fn publish(&self) -> Option<(&'static Slot, u32)> {
        let page = trial::page()?;
        if self.left() == 0 || !handle_wake_signal() {
            return None;
        }
        let thread = unsafe { system_call!(GETTID) } as u32;
        let slot = page.publish(thread, |slot| {
            slot.watches_timers.store(self.watches_timers, SeqCst);
            slot.deadline.store(self.deadline, SeqCst);
            slot.timeout[0].store(self.real.seconds, SeqCst);
            slot.timeout[1].store(self.real.nanos, SeqCst);
        })?;
        Some((slot, thread))
    }
}
