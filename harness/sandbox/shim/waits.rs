//! Sleeping, polling and locking with a time limit.

use core::ffi::{c_int, c_uint, c_void};
use core::ptr::{null, null_mut};

use crate::c_library;
use crate::clocks::{self, MONOTONIC, REALTIME, Timespec, Timeval};
use crate::kernel::{self, EINTR};
use crate::page::SECOND;
use crate::trial;
use crate::waiter::{Limit, wake_bit};

type Any = *mut c_void;
type Time = *const Timespec;
type Signals = [u64; 16];
type Mask = *const Signals;

const MILLISECOND: i64 = 1_000_000;

unsafe fn within<R: Into<i64>>(length: Time, mut call: impl FnMut(Time) -> R) -> c_int {
    match length.as_ref().filter(|length| length.is_valid()) {
        Some(length) => Limit::after(length.to_nanos()).wait(|left| call(left).into()) as c_int,
        None => call(length).into() as c_int,
    }
}

unsafe fn within_millis(millis: c_int, mut call: impl FnMut(c_int) -> c_int) -> c_int {
    if millis <= 0 {
        return call(millis);
    }
    let length = Timespec::from_nanos(i64::from(millis) * MILLISECOND);
    within(&length, |left| {
        call((left.read_volatile().to_nanos() / MILLISECOND) as c_int)
    })
}

unsafe fn until<R: Into<i64>>(
    clock: c_int,
    moment: Time,
    mut call: impl FnMut(Time) -> R,
) -> c_int {
    match moment.as_ref() {
        Some(moment) if moment.is_valid() && clocks::is_skipping(clock) => {
            Limit::at(clock, moment.to_nanos()).wait(|moment| call(moment).into()) as c_int
        }
        _ => call(moment).into() as c_int,
    }
}

/// A condition variable does not tell which clock it is on, but the two are decades apart.
unsafe fn clock_of(moment: Time) -> c_int {
    let yesterday = clocks::now(REALTIME) / SECOND - 24 * 3600;
    match moment.as_ref() {
        Some(moment) if moment.seconds > yesterday => REALTIME,
        _ => MONOTONIC,
    }
}

/// For calls that set a signal mask of their own while they wait.
unsafe fn wakeable(mask: Mask, call: impl FnOnce(Mask) -> c_int) -> c_int {
    if mask.is_null() {
        return call(mask);
    }
    let mut copy: Signals = [0; 16];
    copy[0] = mask.cast::<u64>().read_unaligned() & !wake_bit();
    call(&copy)
}

/// Fails as `nanosleep` does.
unsafe fn sleep_on(clock: c_int, flags: c_int, time: Time, rest: *mut Timespec) -> c_int {
    const TIMER_ABSTIME: c_int = 1;
    let call = |time, rest| match next::clock_nanosleep(clock, flags, time, rest) {
        0 => 0,
        error => c_library::fail(error),
    };
    if flags & TIMER_ABSTIME != 0 {
        return until(clock, time, |time| call(time, rest));
    }
    let length = match time.as_ref() {
        Some(time) if time.is_valid() && clocks::is_skipping(clock) => time,
        _ => return call(time, rest),
    };
    let limit = Limit::after(length.to_nanos());
    let result = limit.wait(|time| call(time, null_mut()).into());
    if result == -1
        && let Some(rest) = rest.as_mut()
    {
        *rest = Timespec::from_nanos(limit.left());
    }
    result as c_int
}

unsafe fn futex(mut arguments: [i64; 6]) -> i64 {
    const WAIT: i64 = 0;
    const WAIT_BITSET: i64 = 9;
    const ON_REALTIME: i64 = 256;
    let operation = arguments[1];
    let time = arguments[3] as Time;
    let is_realtime = operation & ON_REALTIME != 0;
    let clock = if is_realtime { REALTIME } else { MONOTONIC };
    let mut call = |time: Time| {
        arguments[3] = time as i64;
        kernel::with_errno(kernel::call(kernel::FUTEX, arguments))
    };
    match operation & 0x7f {
        WAIT => within(time, call).into(),
        WAIT_BITSET => until(clock, time, call).into(),
        _ => call(time),
    }
}

/// Variadic in C. On both architectures, integers are passed in the same places either way.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(number: i64, a: i64, b: i64, c: i64, d: i64, e: i64, f: i64) -> i64 {
    let plain = || kernel::with_errno(kernel::call(number, [a, b, c, d, e, f]));
    match number {
        kernel::FUTEX => futex([a, b, c, d, e, f]),
        kernel::CLOCK_GETTIME => clocks::read(a as c_int, b as *mut Timespec).into(),
        kernel::STATX => crate::stamps::correct_statx(plain() as c_int, e as Any).into(),
        _ => plain(),
    }
}

stand_in! {
    fn clock_nanosleep(clock: c_int, flags: c_int, time: Time, rest: *mut Timespec) -> c_int {
        if sleep_on(clock, flags, time, rest) == 0 { 0 } else { c_library::errno() }
    }

    fn nanosleep(time: Time, rest: *mut Timespec) -> c_int {
        sleep_on(MONOTONIC, 0, time, rest)
    }

    fn thrd_sleep(time: Time, rest: *mut Timespec) -> c_int {
        match sleep_on(MONOTONIC, 0, time, rest) {
            -1 if c_library::errno() != EINTR => -2,
            result => result,
        }
    }

    fn usleep(micros: c_uint) -> c_int {
        sleep_on(MONOTONIC, 0, &Timespec::from_nanos(i64::from(micros) * 1000), null_mut())
    }

    fn sleep(seconds: c_uint) -> c_uint {
        let mut rest = Timespec::default();
        sleep_on(MONOTONIC, 0, &Timespec { seconds: seconds.into(), nanos: 0 }, &mut rest);
        rest.seconds as c_uint
    }

    fn poll(fds: Any, n: usize, ms: c_int) -> c_int {
        within_millis(ms, |ms| next::poll(fds, n, ms))
    }

    fn __poll_chk(fds: Any, n: usize, ms: c_int, size: usize) -> c_int {
        within_millis(ms, |ms| next::__poll_chk(fds, n, ms, size))
    }

    fn ppoll(fds: Any, n: usize, time: Time, mask: Mask) -> c_int {
        wakeable(mask, |mask| within(time, |time| next::ppoll(fds, n, time, mask)))
    }

    fn __ppoll_chk(fds: Any, n: usize, time: Time, mask: Mask, size: usize) -> c_int {
        wakeable(mask, |mask| within(time, |time| next::__ppoll_chk(fds, n, time, mask, size)))
    }

    fn select(n: c_int, read: Any, write: Any, other: Any, time: *mut Timeval) -> c_int {
        let Some(rest) = time.as_mut().filter(|time| time.seconds >= 0 && time.micros >= 0) else {
            return next::select(n, read, write, other, time);
        };
        let limit = Limit::after(rest.to_nanos());
        let result = limit.wait(|time| next::pselect(n, read, write, other, time, null()).into());
        *rest = Timeval::from_nanos(limit.left());
        result as c_int
    }

    fn pselect(n: c_int, read: Any, write: Any, other: Any, time: Time, mask: Mask) -> c_int {
        wakeable(mask, |mask| within(time, |time| next::pselect(n, read, write, other, time, mask)))
    }

    fn epoll_wait(fd: c_int, events: Any, n: c_int, ms: c_int) -> c_int {
        within_millis(ms, |ms| next::epoll_wait(fd, events, n, ms))
    }

    fn epoll_pwait(fd: c_int, events: Any, n: c_int, ms: c_int, mask: Mask) -> c_int {
        wakeable(mask, |mask| within_millis(ms, |ms| next::epoll_pwait(fd, events, n, ms, mask)))
    }

    fn epoll_pwait2(fd: c_int, events: Any, n: c_int, time: Time, mask: Mask) -> c_int {
        wakeable(mask, |mask| within(time, |time| next::epoll_pwait2(fd, events, n, time, mask)))
    }

    fn sigtimedwait(set: Mask, info: Any, time: Time) -> c_int {
        within(time, |time| match next::sigtimedwait(set, info, time) {
            // A wait for every signal takes the one that was meant to end it.
            signal if signal == trial::wake_signal() && !time.is_null() && (*time).to_nanos() == 0 => {
                c_library::fail(EINTR)
            }
            result => result,
        })
    }

    fn semtimedop(id: c_int, operations: Any, n: usize, time: Time) -> c_int {
        within(time, |time| next::semtimedop(id, operations, n, time))
    }

    fn pthread_cond_timedwait(cond: Any, mutex: Any, at: Time) -> c_int {
        until(clock_of(at), at, |at| next::pthread_cond_timedwait(cond, mutex, at))
    }

    fn pthread_cond_clockwait(cond: Any, mutex: Any, clock: c_int, at: Time) -> c_int {
        until(clock, at, |at| next::pthread_cond_clockwait(cond, mutex, clock, at))
    }

    fn cnd_timedwait(cond: Any, mutex: Any, at: Time) -> c_int {
        until(REALTIME, at, |at| next::cnd_timedwait(cond, mutex, at))
    }

    fn sem_timedwait(semaphore: Any, at: Time) -> c_int {
        until(REALTIME, at, |at| next::sem_timedwait(semaphore, at))
    }

    fn sem_clockwait(semaphore: Any, clock: c_int, at: Time) -> c_int {
        until(clock, at, |at| next::sem_clockwait(semaphore, clock, at))
    }

    fn pthread_mutex_timedlock(mutex: Any, at: Time) -> c_int {
        until(REALTIME, at, |at| next::pthread_mutex_timedlock(mutex, at))
    }

    fn pthread_mutex_clocklock(mutex: Any, clock: c_int, at: Time) -> c_int {
        until(clock, at, |at| next::pthread_mutex_clocklock(mutex, clock, at))
    }

    fn mtx_timedlock(mutex: Any, at: Time) -> c_int {
        until(REALTIME, at, |at| next::mtx_timedlock(mutex, at))
    }

    fn pthread_rwlock_timedrdlock(lock: Any, at: Time) -> c_int {
        until(REALTIME, at, |at| next::pthread_rwlock_timedrdlock(lock, at))
    }

    fn pthread_rwlock_timedwrlock(lock: Any, at: Time) -> c_int {
        until(REALTIME, at, |at| next::pthread_rwlock_timedwrlock(lock, at))
    }

    fn pthread_rwlock_clockrdlock(lock: Any, clock: c_int, at: Time) -> c_int {
        until(clock, at, |at| next::pthread_rwlock_clockrdlock(lock, clock, at))
    }

    fn pthread_rwlock_clockwrlock(lock: Any, clock: c_int, at: Time) -> c_int {
        until(clock, at, |at| next::pthread_rwlock_clockwrlock(lock, clock, at))
    }

    fn pthread_timedjoin_np(thread: usize, result: Any, at: Time) -> c_int {
        until(REALTIME, at, |at| next::pthread_timedjoin_np(thread, result, at))
    }

    fn pthread_clockjoin_np(thread: usize, result: Any, clock: c_int, at: Time) -> c_int {
        until(clock, at, |at| next::pthread_clockjoin_np(thread, result, clock, at))
    }

    fn mq_timedsend(queue: c_int, message: Any, size: usize, rank: c_uint, at: Time) -> c_int {
        until(REALTIME, at, |at| next::mq_timedsend(queue, message, size, rank, at))
    }

    fn mq_timedreceive(queue: c_int, message: Any, size: usize, rank: Any, at: Time) -> i64 {
        until(REALTIME, at, |at| next::mq_timedreceive(queue, message, size, rank, at)).into()
    }
}
