//! The trial's clock as a supervisor sees it, and times as system calls lay them out. All times
//! are in nanoseconds.

use std::ffi::OsStr;
use std::fs::File;
use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::SeqCst;

use nix::sys::mman::{MapFlags, ProtFlags, mmap};
use nix::time::{ClockId, clock_gettime};

use crate::clock::futex;
use crate::clock::page::{Page, SECOND, Slot};
use crate::clock::shared::is_skipping;
use crate::supervisor::trace::tracee::Tracee;

#[derive(Clone, Copy)]
pub(super) struct TrialClock {
    pub page: &'static Page,
}

impl TrialClock {
    pub fn open(path: &OsStr) -> Option<TrialClock> {
        let file = File::options().read(true).write(true).open(path).ok()?;
        let size = NonZeroUsize::new(size_of::<Page>())?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let page = unsafe { mmap(None, size, access, MapFlags::MAP_SHARED, &file, 0) }.ok()?;
        // SAFETY: it is never unmapped, and a page is all atomics, for which any bytes are valid.
        let page = unsafe { page.cast().as_ref() };
        Some(TrialClock { page })
    }

    pub fn offset(self) -> i64 {
        self.page.offset.load(SeqCst)
    }

    /// `None` for a clock that counts CPU time, or that does not exist.
    pub fn read(self, clock: i32) -> Option<i64> {
        let clock = is_skipping(clock).then_some(ClockId::from_raw(clock))?;
        let time = clock_gettime(clock).ok()?;
        Some(time.tv_sec() * SECOND + time.tv_nsec() + self.offset())
    }

    /// On the monotonic clock, which deadlines are on.
    pub fn now(self) -> i64 {
        self.read(libc::CLOCK_MONOTONIC).unwrap_or_default()
    }

    pub fn publish(self, tracee: Tracee, deadline: i64, is_watcher: bool) -> Published {
        let thread = tracee.0.cast_unsigned();
        let slot = self.page.publish(thread, |slot| {
            slot.is_traced.store(true, SeqCst);
            slot.watches_timers.store(is_watcher, SeqCst);
            slot.deadline.store(deadline, SeqCst);
        });
        Published { slot, thread }
    }
}

/// A deadline that the harness can see, until this is dropped. If there was no room for it, the
/// harness finds the wait in `/proc`, and does not jump.
pub(super) struct Published {
    slot: Option<&'static Slot>,
    thread: u32,
}

impl Published {
    /// Returns whether the harness had ended the wait.
    pub fn withdraw(&mut self) -> bool {
        let slot = self.slot.take();
        slot.is_some_and(|slot| slot.withdraw(self.thread, futex::wait))
    }
}

impl Drop for Published {
    fn drop(&mut self) {
        self.withdraw();
    }
}

/// Two words: seconds, and a fraction of one.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    Timespec,
    Timeval,
}

impl Layout {
    pub const SIZE: usize = 16;

    fn unit(self) -> i64 {
        match self {
            Layout::Timespec => 1,
            Layout::Timeval => 1000,
        }
    }

    /// `None` if the kernel would refuse it.
    pub fn decode(self, bytes: &[u8]) -> Option<i64> {
        let seconds = i64::from_ne_bytes(*bytes.first_chunk()?);
        let fraction = i64::from_ne_bytes(*bytes.get(8..)?.first_chunk()?);
        let nanos = fraction.checked_mul(self.unit())?;
        // Only `select` takes a fraction of more than a second.
        let fits = nanos < SECOND || matches!(self, Layout::Timeval);
        (seconds >= 0 && nanos >= 0 && fits)
            .then(|| seconds.saturating_mul(SECOND).saturating_add(nanos))
    }

    /// Rounds up, so that a timer is never disarmed. A negative time becomes zero.
    pub fn encode(self, nanos: i64) -> Vec<u8> {
        let nanos = nanos.max(0).saturating_add(self.unit() - 1);
        let words = [nanos / SECOND, nanos % SECOND / self.unit()];
        words.map(i64::to_ne_bytes).concat()
    }

    pub fn read(self, tracee: Tracee, address: u64) -> Option<i64> {
        self.decode(&tracee.read(address, Layout::SIZE).ok()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_too_short_for_its_layout_does_not_become_zero() {
        let layout = Layout::Timeval;
        assert_eq!(layout.decode(&layout.encode(1)), Some(1000));
        assert_eq!(layout.decode(&layout.encode(SECOND - 1)), Some(SECOND));
    }

    #[test]
    fn a_time_that_the_kernel_refuses_is_none_and_a_huge_one_is_for_ever() {
        let decode =
            |words: [i64; 2]| Layout::Timespec.decode(&words.map(i64::to_ne_bytes).concat());
        assert_eq!(decode([-1, 0]), None);
        assert_eq!(decode([0, SECOND]), None);
        assert_eq!(decode([i64::MAX, 5]), Some(i64::MAX));
    }
}
