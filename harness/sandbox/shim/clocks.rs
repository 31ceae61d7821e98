//! Reading the time.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use crate::page::SECOND;
pub use crate::shared::is_skipping;
use crate::{kernel, trial};

pub const REALTIME: c_int = 0;
pub const MONOTONIC: c_int = 1;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Timespec {
    pub seconds: i64,
    pub nanos: i64,
}

impl Timespec {
    /// Negative times become zero.
    pub fn from_nanos(nanos: i64) -> Timespec {
        Timespec {
            seconds: nanos.max(0) / SECOND,
            nanos: nanos.max(0) % SECOND,
        }
    }

    pub fn to_nanos(self) -> i64 {
        self.seconds
            .saturating_mul(SECOND)
            .saturating_add(self.nanos)
    }

    pub fn is_valid(&self) -> bool {
        self.seconds >= 0 && (0..SECOND).contains(&self.nanos)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Timeval {
    pub seconds: i64,
    pub micros: i64,
}

impl Timeval {
    /// Rounds up, so that a wait is never cut short and a timer is never disarmed.
    pub fn from_nanos(nanos: i64) -> Timeval {
        let time = Timespec::from_nanos(nanos.saturating_add(999));
        Timeval {
            seconds: time.seconds,
            micros: time.nanos / 1000,
        }
    }

    pub fn to_nanos(self) -> i64 {
        Timespec {
            seconds: self.seconds,
            nanos: self.micros.saturating_mul(1000),
        }
        .to_nanos()
    }
}

pub fn now(clock: c_int) -> i64 {
    let mut time = Timespec::default();
    unsafe { read(clock, &mut time) };
    time.to_nanos()
}

pub unsafe fn read(clock: c_int, time: *mut Timespec) -> c_int {
    // An allocator may ask while it starts, when `dlsym` must not call it back.
    let result = if address::clock_gettime.load(Relaxed).is_null() {
        kernel::with_errno(system_call!(CLOCK_GETTIME, clock, time)) as c_int
    } else {
        next::clock_gettime(clock, time)
    };
    if result == 0 && is_skipping(clock) {
        *time = Timespec::from_nanos((*time).to_nanos().saturating_add(trial::offset_of(clock)));
    }
    result
}

stand_in! {
    fn clock_gettime(clock: c_int, time: *mut Timespec) -> c_int {
        read(clock, time)
    }

    fn gettimeofday(time: *mut Timeval, zone: *mut c_void) -> c_int {
        if !zone.is_null() {
            next::gettimeofday(&mut Timeval::default(), zone);
        }
        if let Some(time) = time.as_mut() {
            *time = Timeval::from_nanos(now(REALTIME) / 1000 * 1000);
        }
        0
    }

    fn time(copy: *mut i64) -> i64 {
        let seconds = now(REALTIME) / SECOND;
        if let Some(copy) = copy.as_mut() {
            *copy = seconds;
        }
        seconds
    }

    fn times(cpu_times: *mut c_void) -> i64 {
        // Linux counts in hundredths of a second here, whatever its own tick.
        match next::times(cpu_times) {
            -1 => -1,
            ticks => ticks.wrapping_add(trial::offset() / (SECOND / 100)),
        }
    }

    fn timespec_get(time: *mut Timespec, base: c_int) -> c_int {
        const TIME_UTC: c_int = 1;
        let is_read = base == TIME_UTC && read(REALTIME, time) == 0;
        if is_read { base } else { next::timespec_get(time, base) }
    }
}
