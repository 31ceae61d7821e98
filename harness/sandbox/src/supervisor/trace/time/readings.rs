//! The calls that tell the time, or a file's times.

use nix::errno::Errno;

use super::Calls;
use super::trial_clock::{Layout, TrialClock};
use crate::clock::page::SECOND;
use crate::clock::shared::{MARK, STAT_TIMES, STATX_TIMES};
use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::filter::When::{Always, Differs};
use crate::supervisor::trace::handler::Step;

/// Linux counts in hundredths of a second in `times`, whatever its own tick.
const TICK: i64 = SECOND / 100;

pub(super) const CALLS: Calls = &[
    (libc::SYS_clock_gettime, Differs(2, MARK)),
    (libc::SYS_gettimeofday, Differs(2, MARK)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_time, Always),
    (libc::SYS_times, Always),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, Always),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, Always),
    (libc::SYS_fstat, Always),
    (libc::SYS_newfstatat, Always),
    (libc::SYS_statx, Always),
];

pub(super) fn enter(clock: TrialClock, call: &mut Call) -> Step {
    if clock.offset() == 0 {
        return Step::Continue;
    }
    if call.number != libc::SYS_clock_gettime {
        return Step::AwaitResult;
    }
    // This one is made often, and answering it here saves a stop.
    let [id, place, ..] = call.arguments;
    let Some(now) = clock.read(id as i32) else {
        return Step::Continue;
    };
    match call.tracee.write(place, &Layout::Timespec.encode(now)) {
        Ok(()) => Step::Return(0),
        Err(_) => Errno::EFAULT.into(),
    }
}

pub(super) fn leave(clock: TrialClock, call: &mut Call) {
    if call.result < 0 {
        return;
    }
    let [first, second, third, _, fifth, _] = call.original.arguments;
    let today = clock.read(libc::CLOCK_REALTIME).unwrap_or_default();
    // A write fails only where the pointer is null, and nothing was asked for.
    match call.original.number {
        libc::SYS_gettimeofday => {
            let now = Layout::Timeval.encode(today / 1000 * 1000);
            let _ = call.tracee.write(first, &now);
        }
        #[cfg(target_arch = "x86_64")]
        libc::SYS_time => {
            call.result = today / SECOND;
            let _ = call.tracee.write(first, &call.result.to_ne_bytes());
        }
        libc::SYS_times => call.result += clock.offset() / TICK,
        libc::SYS_statx => correct_file_times(clock, call, fifth + STATX_TIMES as u64, 4),
        libc::SYS_newfstatat => correct_file_times(clock, call, third + STAT_TIMES as u64, 3),
        _ => correct_file_times(clock, call, second + STAT_TIMES as u64, 3),
    }
}

/// In both structures the time of the last change is the third.
fn correct_file_times(clock: TrialClock, call: &Call, address: u64, count: usize) {
    let Ok(mut times) = call.tracee.read(address, count * Layout::SIZE) else {
        return;
    };
    let changed = Layout::Timespec.decode(&times[2 * Layout::SIZE..]);
    for time in times.chunks_mut(Layout::SIZE) {
        let stamps = Layout::Timespec.decode(time).zip(changed);
        if let Some(nanos) = stamps.and_then(|(it, changed)| clock.page.file_time(it, changed)) {
            time.copy_from_slice(&Layout::Timespec.encode(nanos));
        }
    }
    let _ = call.tracee.write(address, &times);
}
