//! The times of files. The kernel stamps them with real time, so after a jump a new lock file would
//! look stale.

use core::ffi::{c_int, c_uint, c_void};

use crate::clocks::Timespec;
use crate::kernel::{self, AT_FDCWD};
use crate::shared::{STAT_TIMES, STATX_TIMES};
use crate::trial;

type Any = *mut c_void;

const AT_SYMLINK_NOFOLLOW: c_int = 0x100;

#[repr(C)]
struct StatxTime(i64, u32, u32);

fn on_trial_clock(stamp: Timespec, changed: Timespec) -> Timespec {
    trial::page()
        .and_then(|page| page.file_time(stamp.to_nanos(), changed.to_nanos()))
        .map_or(stamp, Timespec::from_nanos)
}

unsafe fn correct(result: c_int, stat: Any) -> c_int {
    if result == 0 && trial::offset() > 0 {
        let times = &mut *stat.byte_add(STAT_TIMES).cast::<[Timespec; 3]>();
        *times = times.map(|time| on_trial_clock(time, times[2]));
    }
    result
}

pub unsafe fn correct_statx(result: c_int, statx: Any) -> c_int {
    if result == 0 && trial::offset() > 0 {
        let times = &mut *statx.byte_add(STATX_TIMES).cast::<[StatxTime; 4]>();
        let read = |time: &StatxTime| Timespec {
            seconds: time.0,
            nanos: time.1.into(),
        };
        let changed = read(&times[2]);
        for time in times {
            let corrected = on_trial_clock(read(time), changed);
            (time.0, time.1) = (corrected.seconds, corrected.nanos as u32);
        }
    }
    result
}

unsafe fn look(path: Any, out: Any, usual: unsafe fn(Any, Any) -> c_int) -> c_int {
    let result = crate::files::stat(path, out).unwrap_or_else(|| usual(path, out));
    correct(result, out)
}

stand_in! {
    fn stat(path: Any, out: Any) -> c_int { look(path, out, next::stat) }
    fn stat64(path: Any, out: Any) -> c_int { look(path, out, next::stat64) }
    fn lstat(path: Any, out: Any) -> c_int { look(path, out, next::lstat) }
    fn lstat64(path: Any, out: Any) -> c_int { look(path, out, next::lstat64) }
    fn fstat(fd: c_int, out: Any) -> c_int { correct(next::fstat(fd, out), out) }
    fn fstat64(fd: c_int, out: Any) -> c_int { correct(next::fstat64(fd, out), out) }

    fn fstatat(dir: c_int, path: Any, out: Any, flags: c_int) -> c_int {
        correct(next::fstatat(dir, path, out, flags), out)
    }

    fn fstatat64(dir: c_int, path: Any, out: Any, flags: c_int) -> c_int {
        correct(next::fstatat64(dir, path, out, flags), out)
    }

    fn statx(dir: c_int, path: Any, flags: c_int, wanted: c_uint, out: Any) -> c_int {
        correct_statx(next::statx(dir, path, flags, wanted, out), out)
    }
}

/// Programs that were built for glibc before 2.33 call these. Later releases hide them from
/// `dlsym`, so they go straight to the kernel.
macro_rules! old_names {
    ($($($name:ident)|+: |$($argument:ident: $type:ty),*| $call:expr;)*) => {
        $(old_names!(@each [$($name)+] ($($argument: $type),*) $call);)*
    };
    (@each [$first:ident $second:ident] ($($argument:ident: $type:ty),*) $call:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $first(_version: c_int, $($argument: $type),*) -> c_int { $call }
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $second(_version: c_int, $($argument: $type),*) -> c_int { $call }
    };
}

old_names! {
    __xstat | __xstat64: |path: Any, out: Any| stat_at(AT_FDCWD, path, out, 0);
    __lxstat | __lxstat64: |path: Any, out: Any| stat_at(AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW);
    __fxstat | __fxstat64: |fd: c_int, out: Any|
        direct(system_call!(FSTAT, fd, out), out);
    __fxstatat | __fxstatat64: |dir: c_int, path: Any, out: Any, flags: c_int|
        stat_at(dir.into(), path, out, flags);
}

unsafe fn stat_at(dir: i64, path: Any, out: Any, flags: c_int) -> c_int {
    direct(system_call!(FSTATAT, dir, path, out, flags), out)
}

unsafe fn direct(result: i64, out: Any) -> c_int {
    correct(kernel::with_errno(result) as c_int, out)
}
