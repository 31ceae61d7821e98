//! The calls that wait with a time limit: where each has its limit, and how each ends when that
//! runs out.

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, EAGAIN, ETIMEDOUT, c_long};

use super::Calls;
use super::trial_clock::Layout;
use crate::clock::shared::is_skipping;
use crate::supervisor::trace::filter::When::{Always, NotNull, Positive};

pub(super) const CALLS: Calls = &[
    (libc::SYS_clock_nanosleep, Always),
    (libc::SYS_futex, NotNull(3)),
    (libc::SYS_futex_waitv, NotNull(3)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_poll, Positive(2)),
    (libc::SYS_ppoll, NotNull(2)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_select, NotNull(4)),
    (libc::SYS_pselect6, NotNull(4)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_epoll_wait, Positive(3)),
    (libc::SYS_epoll_pwait, Positive(3)),
    (libc::SYS_epoll_pwait2, NotNull(3)),
    (libc::SYS_rt_sigtimedwait, NotNull(2)),
    (libc::SYS_semtimedop, NotNull(3)),
    (libc::SYS_mq_timedsend, NotNull(4)),
    (libc::SYS_mq_timedreceive, NotNull(4)),
    (libc::SYS_io_getevents, NotNull(4)),
];

/// Each has the index of its argument.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    Millis(usize),
    Length(usize, Layout),
    /// With its clock.
    Moment(usize, i32),
}

/// What the kernel does for a call besides returning.
#[derive(Clone, Copy)]
pub(super) enum Output {
    Nothing,
    /// If a signal ends it, the time that was left goes to this argument.
    RestIfInterrupted(usize),
    /// The time that was left always does.
    Rest(usize, Layout),
    /// Likewise to the fifth, and the three sets are emptied if the time runs out.
    Select(Layout),
}

#[derive(Clone, Copy)]
pub(super) struct Ending {
    /// The result when the time runs out.
    pub timed_out: i64,
    pub output: Output,
}

impl Ending {
    pub const fn error(error: i32) -> Ending {
        Ending {
            timed_out: -(error as i64),
            output: Output::Nothing,
        }
    }

    const fn zero(output: Output) -> Ending {
        Ending {
            timed_out: 0,
            output,
        }
    }
}

/// `None` if the call has no limit on the trial's clock.
pub(super) fn describe(number: c_long, arguments: &[u64; 6]) -> Option<(Limit, Ending)> {
    use Limit::{Millis, Moment};
    use Output::{Nothing, Rest, RestIfInterrupted, Select};
    let length = |index| Limit::Length(index, Layout::Timespec);
    let [first, second, _, _, fifth, _] = arguments.map(|argument| argument as i32);
    Some(match number {
        libc::SYS_nanosleep => (length(0), Ending::zero(RestIfInterrupted(1))),
        libc::SYS_clock_nanosleep if !is_skipping(first) => return None,
        libc::SYS_clock_nanosleep if second & libc::TIMER_ABSTIME != 0 => {
            (Moment(2, first), Ending::zero(Nothing))
        }
        libc::SYS_clock_nanosleep => (length(2), Ending::zero(RestIfInterrupted(3))),
        libc::SYS_futex => (futex_limit(second)?, Ending::error(ETIMEDOUT)),
        libc::SYS_futex_waitv => (Moment(3, fifth), Ending::error(ETIMEDOUT)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => (Millis(2), Ending::zero(Nothing)),
        libc::SYS_ppoll => (length(2), Ending::zero(Rest(2, Layout::Timespec))),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => {
            let layout = Layout::Timeval;
            (Limit::Length(4, layout), Ending::zero(Select(layout)))
        }
        libc::SYS_pselect6 => (length(4), Ending::zero(Select(Layout::Timespec))),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => (Millis(3), Ending::zero(Nothing)),
        libc::SYS_epoll_pwait => (Millis(3), Ending::zero(Nothing)),
        libc::SYS_epoll_pwait2 => (length(3), Ending::zero(Nothing)),
        libc::SYS_rt_sigtimedwait => (length(2), Ending::error(EAGAIN)),
        libc::SYS_semtimedop => (length(3), Ending::error(EAGAIN)),
        libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive => {
            (Moment(4, CLOCK_REALTIME), Ending::error(ETIMEDOUT))
        }
        libc::SYS_io_getevents => (length(4), Ending::zero(Nothing)),
        _ => return None,
    })
}

fn futex_limit(operation: i32) -> Option<Limit> {
    let clock = match operation & libc::FUTEX_CLOCK_REALTIME {
        0 => CLOCK_MONOTONIC,
        _ => CLOCK_REALTIME,
    };
    match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT => Some(Limit::Length(3, Layout::Timespec)),
        libc::FUTEX_LOCK_PI => Some(Limit::Moment(3, CLOCK_REALTIME)),
        libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAIT_REQUEUE_PI | libc::FUTEX_LOCK_PI2 => {
            Some(Limit::Moment(3, clock))
        }
        _ => None,
    }
}
