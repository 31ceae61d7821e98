//! Timers that the kernel keeps: `alarm`, `setitimer`, `timer_settime` and timerfd.
//!
//! They stay the kernel's, so they fire in their usual way. A process that arms one gets an extra
//! thread, the watcher, which waits for the earliest of them, and shortens them all after each
//! jump. Timers on CPU time are left alone.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_uint, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32};

use crate::clocks::{self, Timespec, Timeval};
use crate::kernel::{self, SIG_BLOCK, SIG_SETMASK};
use crate::page::SECOND;
use crate::shared::MARK;
use crate::trial;
use crate::waiter::Limit;

const ITIMER_REAL: c_int = 0;
const ABSOLUTE: c_int = 1;
const FUTEX_WAIT_PRIVATE: i64 = 128;
const FUTEX_WAKE_PRIVATE: i64 = 129;
const MAX_TIMERS: usize = 256;
/// All but the two that the C library uses among its threads.
const ALL_SIGNALS: u64 = !(0b11 << 31);

unsafe extern "C" {
    fn pthread_create(
        id: *mut usize,
        how: *const c_void,
        run: unsafe extern "C" fn(usize) -> !,
        with: usize,
    ) -> c_int;
    fn __register_atfork(
        before: usize,
        parent: usize,
        child: unsafe extern "C" fn(),
        library: usize,
    ) -> c_int;
    fn pthread_atfork(before: usize, parent: usize, child: unsafe extern "C" fn()) -> c_int;
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Setting<T> {
    interval: T,
    value: T,
}

#[derive(Clone, Copy, PartialEq)]
enum Timer {
    Alarm,
    Posix(*mut c_void),
    Fd(c_int),
}

impl Timer {
    /// `None` if it no longer exists.
    unsafe fn get(self) -> Option<Setting<i64>> {
        let mut fine = Setting::<Timespec>::default();
        let mut coarse = Setting::<Timeval>::default();
        let result = match self {
            Timer::Alarm => next::getitimer(ITIMER_REAL, &mut coarse),
            Timer::Posix(id) => next::timer_gettime(id, &mut fine),
            Timer::Fd(fd) => next::timerfd_gettime(fd, &mut fine),
        };
        let interval = fine.interval.to_nanos().max(coarse.interval.to_nanos());
        (result == 0).then(|| Setting {
            interval,
            value: fine.value.to_nanos().max(coarse.value.to_nanos()),
        })
    }

    unsafe fn set(self, Setting { interval, value }: Setting<i64>) {
        let fine = Setting {
            interval: Timespec::from_nanos(interval),
            value: Timespec::from_nanos(value),
        };
        let coarse = Setting {
            interval: Timeval::from_nanos(interval),
            value: Timeval::from_nanos(value),
        };
        match self {
            Timer::Alarm => next::setitimer(ITIMER_REAL, &coarse, null_mut()),
            Timer::Posix(id) => next::timer_settime(id, 0, &fine, null_mut()),
            // Setting it would wipe out the expirations that the program has not read yet.
            Timer::Fd(fd) if kernel::is_ready(fd, kernel::POLLIN) => 0,
            Timer::Fd(fd) => set_timerfd(fd, 0, &fine, null_mut()),
        };
    }
}

/// With the mark, or the tracer would look after this timer too.
unsafe fn set_timerfd(fd: c_int, flags: c_int, new: Fine, old: *mut Setting<Timespec>) -> c_int {
    kernel::with_errno(system_call!(TIMERFD_SETTIME, fd, flags, new, old, MARK)) as c_int
}

struct Timers {
    known: [Option<Timer>; MAX_TIMERS],
    on_cpu_time: [Option<Timer>; MAX_TIMERS],
    /// The offset that the kernel's timers have been corrected for.
    offset: i64,
    has_watcher: bool,
}

impl Timers {
    const NONE: Timers = Timers {
        known: [None; MAX_TIMERS],
        on_cpu_time: [None; MAX_TIMERS],
        offset: 0,
        has_watcher: false,
    };

    unsafe fn catch_up(&mut self) {
        let skipped = trial::offset() - self.offset;
        self.offset += skipped;
        for entry in self.known.iter_mut().filter(|_| skipped > 0) {
            let Some(timer) = *entry else { continue };
            match timer.get() {
                Some(old) if old.value > 0 => timer.set(Setting {
                    value: (old.value - skipped).max(1),
                    ..old
                }),
                Some(_) => {}
                None => *entry = None,
            }
        }
    }

    unsafe fn earliest(&self) -> i64 {
        let settings = self.known.iter().flatten().filter_map(|timer| timer.get());
        // A repeating alarm reads as zero until its signal has been taken.
        let left = settings.map(|setting| {
            if setting.value > 0 {
                setting.value
            } else {
                setting.interval
            }
        });
        left.filter(|left| *left > 0).min().unwrap_or(i64::MAX)
    }

    unsafe fn watch(&mut self, timer: Timer) {
        let is_spent = |known: &Option<Timer>| {
            known
                .and_then(|timer| timer.get())
                .is_none_or(|it| it.value == 0 && it.interval == 0)
        };
        if trial::page().is_none() || is_spent(&Some(timer)) {
            return;
        }
        if !self.known.contains(&Some(timer)) {
            match self.known.iter_mut().find(|known| is_spent(known)) {
                Some(free) => *free = Some(timer),
                None => trial::overflow(),
            }
        }
        // It inherits the mask of `locked`, so it takes none of the program's signals.
        self.has_watcher = self.has_watcher || pthread_create(&mut 0, null(), watcher, 0) == 0;
        if !self.has_watcher {
            trial::overflow();
        }
        CHANGES.fetch_add(1, SeqCst);
        system_call!(FUTEX, CHANGES.as_ptr(), FUTEX_WAKE_PRIVATE, 1);
    }
}

struct Shared(UnsafeCell<Timers>);
// SAFETY: it is reached only under `LOCK`, or while the process has one thread.
unsafe impl Sync for Shared {}

static TIMERS: Shared = Shared(UnsafeCell::new(Timers::NONE));
static LOCK: AtomicBool = AtomicBool::new(false);
static CHANGES: AtomicU32 = AtomicU32::new(0);

/// Runs `work` once the kernel's timers are up to date. Signals wait, because a handler may call
/// `alarm`.
unsafe fn locked<R>(work: impl FnOnce(&mut Timers) -> R) -> R {
    let mask = kernel::mask_signals(SIG_BLOCK, ALL_SIGNALS);
    while LOCK.swap(true, SeqCst) {
        system_call!(SCHED_YIELD);
    }
    let timers = &mut *TIMERS.0.get();
    timers.catch_up();
    let result = work(timers);
    LOCK.store(false, SeqCst);
    kernel::mask_signals(SIG_SETMASK, mask);
    result
}

unsafe extern "C" fn watcher(_: usize) -> ! {
    loop {
        let seen = CHANGES.load(SeqCst);
        let limit = locked(|timers| Limit::after(timers.earliest()).or_any_jump());
        let word = CHANGES.as_ptr();
        limit.wait_once(|length| system_call!(FUTEX, word, FUTEX_WAIT_PRIVATE, seen, length));
    }
}

pub unsafe fn start() {
    unsafe extern "C" fn forget_after_fork() {
        TIMERS.0.get().write(Timers::NONE);
        LOCK.store(false, SeqCst);
    }
    // glibc has `pthread_atfork` only in a static library, which a `no_std` link may leave out.
    if cfg!(target_env = "gnu") {
        __register_atfork(0, 0, forget_after_fork, 0);
    } else {
        pthread_atfork(0, 0, forget_after_fork);
    }
    // An alarm outlives `exec`.
    locked(|timers| timers.watch(Timer::Alarm));
}

unsafe fn arm(timer: Timer, call: impl FnOnce() -> c_int) -> c_int {
    locked(|timers| {
        let result = call();
        if result == 0 {
            timers.watch(timer);
        }
        result
    })
}

/// A moment on the trial's clock becomes one on the kernel's.
unsafe fn arm_at(timer: Timer, flags: c_int, new: Fine, call: impl FnOnce(Fine) -> c_int) -> c_int {
    arm(timer, || match new.as_ref() {
        Some(new) if flags & ABSOLUTE != 0 && new.value.is_valid() && new.value.to_nanos() > 0 => {
            call(&Setting {
                value: Timespec::from_nanos((new.value.to_nanos() - trial::offset()).max(1)),
                ..*new
            })
        }
        _ => call(new),
    })
}

type Fine = *const Setting<Timespec>;

stand_in! {
    fn alarm(seconds: c_uint) -> c_uint {
        let value = Timeval { seconds: seconds.into(), micros: 0 };
        let mut old = Setting::default();
        let new = Setting { value, ..old };
        arm(Timer::Alarm, || next::setitimer(ITIMER_REAL, &new, &mut old));
        let left = old.value.to_nanos();
        (left.saturating_add(SECOND / 2) / SECOND).max(left.min(1)) as c_uint
    }

    fn setitimer(which: c_int, new: *const Setting<Timeval>, old: *mut Setting<Timeval>) -> c_int {
        arm(Timer::Alarm, || next::setitimer(which, new, old))
    }

    fn getitimer(which: c_int, setting: *mut Setting<Timeval>) -> c_int {
        locked(|_| next::getitimer(which, setting))
    }

    fn timer_create(clock: c_int, event: *mut c_void, id: *mut *mut c_void) -> c_int {
        let result = next::timer_create(clock, event, id);
        if result == 0 && !clocks::is_skipping(clock) {
            locked(|timers| match timers.on_cpu_time.iter_mut().find(|it| it.is_none()) {
                Some(free) => *free = Some(Timer::Posix(*id)),
                None => trial::overflow(),
            });
        }
        result
    }

    fn timer_settime(id: *mut c_void, flags: c_int, new: Fine, old: *mut c_void) -> c_int {
        if locked(|timers| timers.on_cpu_time.contains(&Some(Timer::Posix(id)))) {
            return next::timer_settime(id, flags, new, old);
        }
        arm_at(Timer::Posix(id), flags, new, |new| next::timer_settime(id, flags, new, old))
    }

    fn timer_gettime(id: *mut c_void, setting: *mut Setting<Timespec>) -> c_int {
        locked(|_| next::timer_gettime(id, setting))
    }

    fn timer_delete(id: *mut c_void) -> c_int {
        locked(|timers| {
            for known in timers.known.iter_mut().chain(&mut timers.on_cpu_time) {
                known.take_if(|timer| *timer == Timer::Posix(id));
            }
            next::timer_delete(id)
        })
    }

    fn timerfd_settime(fd: c_int, flags: c_int, new: Fine, old: *mut Setting<Timespec>) -> c_int {
        arm_at(Timer::Fd(fd), flags, new, |new| set_timerfd(fd, flags, new, old))
    }

    fn timerfd_gettime(fd: c_int, setting: *mut Setting<Timespec>) -> c_int {
        locked(|_| next::timerfd_gettime(fd, setting))
    }
}
