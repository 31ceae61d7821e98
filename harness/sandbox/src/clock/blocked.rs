//! What a sleeping thread is waiting in, from its `/proc` file `syscall`. The census asks,
//! since time may jump only over waits that have been published.

use super::shared::is_skipping;
use crate::stat::parse_system_call;
use crate::tree;

#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Blocked {
    /// In a call with a time limit.
    Timed,
    /// In a call that may have a limit which its arguments do not show, such as a socket's.
    PerhapsTimed,
    Untimed,
    /// By a signal or a tracer. No timer can wake it.
    Stopped,
    /// The system does not let the harness see.
    Hidden,
}

impl Blocked {
    pub fn parse(line: &str) -> Blocked {
        let Some((number, arguments)) = parse_system_call(line) else {
            return Blocked::Hidden;
        };
        let pointer = |index: usize| arguments[index] != 0;
        let millis = |index: usize| arguments[index] as i32 >= 0;
        let is_timed = match number {
            libc::SYS_nanosleep | libc::SYS_io_uring_enter => true,
            // CPU time stands still while all sleep.
            libc::SYS_clock_nanosleep => is_skipping(arguments[0] as i32),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll => millis(2),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_epoll_wait => millis(3),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_select => pointer(4),
            libc::SYS_epoll_pwait => millis(3),
            libc::SYS_ppoll | libc::SYS_rt_sigtimedwait => pointer(2),
            libc::SYS_futex
            | libc::SYS_futex_waitv
            | libc::SYS_epoll_pwait2
            | libc::SYS_semtimedop => pointer(3),
            libc::SYS_pselect6 | libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive => pointer(4),
            libc::SYS_io_getevents | libc::SYS_recvmmsg => pointer(4),
            _ => return Blocked::PerhapsTimed,
        };
        if is_timed {
            Blocked::Timed
        } else {
            Blocked::Untimed
        }
    }
}

/// A wait for a disk does not pass for sleep, but one for FUSE does: its daemon is a process like
/// any other. Containers often have their files there.
pub(super) fn waits_for_a_file_system(pid: i32, tid: i32) -> bool {
    let place = tree::read(&format!("/proc/{pid}/task/{tid}/wchan")).unwrap_or_default();
    is_a_callers_wait_in_fuse(&place)
}

/// By the kernel's function. A daemon in the trial waits for its next request in `fuse_dev_*`.
fn is_a_callers_wait_in_fuse(place: &str) -> bool {
    place.starts_with("request_wait_answer")
        || (place.contains("fuse_") && !place.contains("_dev_"))
}

pub(super) fn is_plain_sleep(line: &str) -> bool {
    parse_system_call(line).is_some_and(|(number, [descriptors, ..])| match number {
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => true,
        // Python sleeps so before 3.11.
        libc::SYS_pselect6 => descriptors == 0,
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_for_fuse_is_work_but_its_daemons_wait_is_not() {
        assert!(is_a_callers_wait_in_fuse("request_wait_answer"));
        assert!(is_a_callers_wait_in_fuse("__fuse_simple_request"));
        assert!(!is_a_callers_wait_in_fuse("fuse_dev_do_read"));
        assert!(!is_a_callers_wait_in_fuse("do_wait"));
    }

    #[test]
    fn a_wait_is_timed_only_if_its_arguments_give_a_limit() {
        let blocked = |number, fourth| {
            let line = format!("{number} 0x3 0x80 0x1 {fourth} 0x0 0x0 0x7ffc 0x7f8a\n");
            Blocked::parse(&line)
        };
        assert_eq!(blocked(libc::SYS_futex, "0x7ffc10"), Blocked::Timed);
        assert_eq!(blocked(libc::SYS_futex, "0x0"), Blocked::Untimed);
        assert_eq!(blocked(libc::SYS_epoll_pwait, "0x3e8"), Blocked::Timed);
        assert_eq!(
            blocked(libc::SYS_epoll_pwait, "0xffffffff"),
            Blocked::Untimed
        );
        assert_eq!(blocked(libc::SYS_read, "0x0"), Blocked::PerhapsTimed);
    }
}
