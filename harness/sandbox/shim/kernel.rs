//! System calls made directly: they leave `errno` alone, and never come back into the shim.

use core::arch::asm;
use core::ffi::{c_char, c_int, c_void};

use crate::c_library;

pub const EINTR: c_int = 4;
pub const EAGAIN: c_int = 11;
pub const ENOSYS: c_int = 38;

const fn number(x86_64: i64, aarch64: i64) -> i64 {
    if cfg!(target_arch = "x86_64") {
        x86_64
    } else {
        aarch64
    }
}

pub const CLOCK_GETTIME: i64 = number(228, 113);
pub const FUTEX: i64 = number(202, 98);
pub const STATX: i64 = number(332, 291);
pub const FSTAT: i64 = number(5, 80);
pub const FSTATAT: i64 = number(262, 79);
pub const GETTID: i64 = number(186, 178);
pub const GETSOCKOPT: i64 = number(55, 209);
pub const SETSOCKOPT: i64 = number(54, 208);
pub const SCHED_YIELD: i64 = number(24, 124);
pub const RT_SIGACTION: i64 = number(13, 134);
pub const RT_SIGPROCMASK: i64 = number(14, 135);
pub const TIMERFD_SETTIME: i64 = number(286, 86);
pub const PPOLL: i64 = number(271, 73);
pub const GETDENTS: i64 = number(217, 61);
pub const OPENAT: i64 = number(257, 56);
pub const CLOSE: i64 = number(3, 57);
pub const MMAP: i64 = number(9, 222);

pub const AT_FDCWD: i64 = -100;
pub const SIG_BLOCK: i64 = 0;
pub const SIG_UNBLOCK: i64 = 1;
pub const SIG_SETMASK: i64 = 2;
pub const POLLIN: i16 = 1;

/// Makes the call of that name, with each argument widened to a register.
macro_rules! system_call {
    ($name:ident $(, $argument:expr)*) => {
        crate::kernel::call(crate::kernel::$name, [$($argument as i64),*])
    };
}

/// Returns the result, or minus the error.
pub unsafe fn call<const N: usize>(number: i64, given: [i64; N]) -> i64 {
    let [a, b, c, d, e, f] = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    let result;
    #[cfg(target_arch = "x86_64")]
    asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
        in("r10") d, in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
    #[cfg(target_arch = "aarch64")]
    asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
        in("x3") d, in("x4") e, in("x5") f, options(nostack));
    result
}

/// From the kernel's way of failing to the C library's.
pub fn with_errno(result: i64) -> i64 {
    if (-4095..0).contains(&result) {
        c_library::fail(-result as c_int).into()
    } else {
        result
    }
}

/// Returns the mask as it was.
pub fn mask_signals(how: i64, set: u64) -> u64 {
    let mut old = 0_u64;
    unsafe { system_call!(RT_SIGPROCMASK, how, &raw const set, &raw mut old, 8) };
    old
}

pub fn is_ready(fd: c_int, event: i16) -> bool {
    #[repr(C)]
    struct PollFd(c_int, i16, i16);
    let mut poll = PollFd(fd, event, 0);
    let mut at_once = [0_i64; 2];
    unsafe { system_call!(PPOLL, &raw mut poll, 1, &raw mut at_once) };
    poll.2 & event != 0
}

pub unsafe fn map_shared(path: *const c_char, size: usize) -> Option<*mut c_void> {
    const O_RDWR_CLOEXEC: i64 = 0o2_000_002;
    const PROT_READ_WRITE: i64 = 3;
    const MAP_SHARED: i64 = 1;
    let fd = system_call!(OPENAT, AT_FDCWD, path, O_RDWR_CLOEXEC);
    if fd < 0 {
        return None;
    }
    let address = system_call!(MMAP, 0, size, PROT_READ_WRITE, MAP_SHARED, fd, 0);
    system_call!(CLOSE, fd);
    (address > 0).then_some(address as *mut c_void)
}
