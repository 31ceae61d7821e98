//! What each system call of a start-up does, as far as a copy of the process is concerned. One that
//! is not listed ends the start-up.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::c_long;

use crate::supervisor::trace::tracee::{Syscall, Tracee};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    /// It only looks, or changes what a fork copies.
    Inside,
    /// It changes a file, which the view keeps for the copies.
    Changes,
    Prints,
    TellsItsId,
    /// Anything else: a thread, a child, a wait, a timer, a lock or a connection.
    Outside,
}

const INSIDE: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_access,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_arch_prctl,
    libc::SYS_brk,
    libc::SYS_chdir,
    libc::SYS_epoll_create1,
    libc::SYS_execve,
    libc::SYS_faccessat,
    libc::SYS_faccessat2,
    libc::SYS_fstat,
    libc::SYS_fstatfs,
    libc::SYS_getcwd,
    libc::SYS_getdents64,
    libc::SYS_getegid,
    libc::SYS_geteuid,
    libc::SYS_getgid,
    libc::SYS_getitimer,
    libc::SYS_getppid,
    libc::SYS_getrandom,
    libc::SYS_gettid,
    libc::SYS_getuid,
    libc::SYS_lseek,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lstat,
    libc::SYS_mmap,
    libc::SYS_mprotect,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_newfstatat,
    libc::SYS_pread64,
    libc::SYS_read,
    libc::SYS_rseq,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_sched_getaffinity,
    libc::SYS_set_robust_list,
    libc::SYS_set_tid_address,
    libc::SYS_sigaltstack,
    libc::SYS_socket,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_stat,
    libc::SYS_statfs,
    libc::SYS_statx,
    libc::SYS_sysinfo,
    libc::SYS_umask,
    libc::SYS_uname,
];

/// Each with the argument that is its last path.
const CHANGES: &[(c_long, usize)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, 0),
    (libc::SYS_mkdirat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, 1),
    (libc::SYS_renameat2, 3),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, 0),
    (libc::SYS_unlinkat, 1),
];

/// The files of `/dev` that keep nothing.
const DEVICES: [&str; 4] = ["null", "random", "urandom", "zero"];
/// The files of `/proc/self` that a copy would find the same.
const OF_ANY_COPY: [&str; 5] = ["auxv", "cgroup", "exe", "maps", "mountinfo"];

/// If the descriptor stays open, no later moment can be copied.
pub(super) fn opens(call: &Syscall) -> bool {
    [libc::SYS_epoll_create1, libc::SYS_openat, libc::SYS_socket].contains(&call.number)
}

pub(super) fn effect_of(tracee: Tracee, call: &Syscall) -> Effect {
    let [first, second, third, ..] = call.arguments;
    let is_standard = (first as u32) < 3;
    let inside_if = |holds| match holds {
        true => Effect::Inside,
        false => Effect::Outside,
    };
    match call.number {
        _ if call.is_32_bit => Effect::Outside,
        number if INSIDE.contains(&number) => Effect::Inside,
        libc::SYS_getpid | libc::SYS_getpgid => Effect::TellsItsId,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_getpgrp => Effect::TellsItsId,
        libc::SYS_openat if third as i32 & (libc::O_CREAT | libc::O_TRUNC) != 0 => {
            at_path(tracee, second, Effect::Changes)
        }
        libc::SYS_openat | libc::SYS_readlinkat => at_path(tracee, second, Effect::Inside),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_readlink => at_path(tracee, first, Effect::Inside),
        libc::SYS_write if matches!(first, 1 | 2) => Effect::Prints,
        libc::SYS_write => Effect::Changes,
        libc::SYS_close => inside_if(!is_standard),
        libc::SYS_fcntl => inside_if(match second as i32 {
            libc::F_GETFD | libc::F_GETFL => true,
            command => command == libc::F_SETFD && !is_standard,
        }),
        libc::SYS_ioctl => inside_if(
            [libc::TCGETS, libc::TCGETS2, libc::TIOCGWINSZ].contains(&(second as _))
                || (libc::FIOCLEX == second as libc::Ioctl && !is_standard),
        ),
        libc::SYS_futex => inside_if(second as i32 == libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG),
        libc::SYS_madvise => inside_if(third as i32 != libc::MADV_DONTFORK),
        libc::SYS_prlimit64 => inside_if(first == 0),
        // This is how libraries find out whether there is IPv6.
        libc::SYS_bind => inside_if(takes_any_port(tracee, second)),
        number => match CHANGES.iter().find(|(listed, _)| *listed == number) {
            Some((_, path)) => at_path(tracee, call.arguments[*path], Effect::Changes),
            None => Effect::Outside,
        },
    }
}

/// No view covers `/dev` and `/proc`.
fn at_path(tracee: Tracee, address: u64, usual: Effect) -> Effect {
    let path = tracee.path_at(address).unwrap_or_default();
    let is_under = |folder, but: &[&str]| {
        let rest = Path::new(&path).strip_prefix(folder);
        rest.is_ok_and(|rest| {
            !but.iter()
                .any(|it| it.as_bytes() == rest.as_os_str().as_bytes())
        })
    };
    let is_outside = is_under("/dev", &DEVICES)
        || is_under("/proc/self", &OF_ANY_COPY)
        || is_under("/proc/thread-self", &[]);
    if is_outside { Effect::Outside } else { usual }
}

fn takes_any_port(tracee: Tracee, address: u64) -> bool {
    let is_any = |family: i32, start: &[u8]| {
        start[..2] == (family as u16).to_ne_bytes() && start[2..] == [0, 0]
    };
    let start = tracee.read(address, 4);
    start.is_ok_and(|start| is_any(libc::AF_INET, &start) || is_any(libc::AF_INET6, &start))
}
