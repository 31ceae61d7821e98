//! Timers that the kernel keeps: `alarm`, `setitimer`, `timer_settime` and timerfd.
//!
//! They stay the kernel's, so they fire in their usual way. A process that arms one gets a
//! [`Watcher`], which waits for the earliest of them, and shortens them all after each jump. A
//! thread of the program that gets there first does that itself, so it never sees a stale timer.
//! Timers on CPU time are left alone.

mod armed;
mod timer;
mod watcher;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::SeqCst;

use self::armed::Armed;
use self::timer::Setting;
pub(super) use self::timer::Timer;
use self::watcher::Watcher;
use super::Calls;
use super::injection::{lend, substitute};
use super::trial_clock::{Layout, Published, TrialClock};
use crate::clock::page::{SECOND, TRACED_WAKE_SIGNAL};
use crate::clock::shared::is_skipping;
use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::filter::When::{Always, Equals};
use crate::supervisor::trace::handler::{Leave, Step};
use crate::supervisor::trace::tracee::Tracee;
use crate::tree;

/// Under a fast timer, the watcher would otherwise keep the tracer busy.
const SHORTEST_SLEEP: i64 = SECOND / 1000;

pub(super) const CALLS: Calls = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_alarm, Always),
    (libc::SYS_setitimer, Equals(0, libc::ITIMER_REAL as u32)),
    (libc::SYS_getitimer, Equals(0, libc::ITIMER_REAL as u32)),
    (libc::SYS_timer_create, Always),
    (libc::SYS_timer_settime, Always),
    (libc::SYS_timer_gettime, Always),
    (libc::SYS_timerfd_settime, Always),
    (libc::SYS_timerfd_gettime, Always),
];

#[derive(Default)]
struct Process {
    armed: Armed,
    on_cpu_time: HashSet<Timer>,
    watcher: Watcher,
}

/// What a thread's call is for.
enum Purpose {
    Create,
    Arm(Timer),
    StartWatcher,
    Correct(Timer),
    /// Another thread is at the timers.
    Yield,
    Watch {
        _deadline: Published,
    },
}

pub(in super::super) struct Timers {
    clock: TrialClock,
    processes: HashMap<i32, Process>,
    /// The calls under way, each with its process.
    calls: HashMap<Tracee, (i32, Purpose)>,
}

impl Timers {
    pub fn new(clock: TrialClock) -> Timers {
        Timers {
            clock,
            processes: HashMap::new(),
            calls: HashMap::new(),
        }
    }

    /// One of [`CALLS`].
    pub fn enter(&mut self, call: &mut Call) -> Step {
        let pid = tree::process_of(call.tracee.0);
        if let Some(step) = self.catch_up(call, pid) {
            return step;
        }
        let id = call.arguments[0] as i32;
        let purpose = match call.number {
            libc::SYS_timer_create => Purpose::Create,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_alarm => Purpose::Arm(Timer::Alarm),
            libc::SYS_setitimer => Purpose::Arm(Timer::Alarm),
            libc::SYS_timer_settime => Purpose::Arm(Timer::Posix(id)),
            libc::SYS_timerfd_settime => Purpose::Arm(Timer::Fd(id)),
            _ => return Step::Continue,
        };
        if let Purpose::Arm(timer) = purpose {
            if self.process(pid).on_cpu_time.contains(&timer) {
                return Step::Continue;
            }
            if let Some(step) = self.start_watcher(call, pid) {
                return step;
            }
            self.use_kernels_clock(call, timer);
        }
        self.calls.insert(call.tracee, (pid, purpose));
        Step::AwaitResult
    }

    /// For a program that starts with an alarm set. `None` once it is watched, or if there is none.
    pub fn prepare(&mut self, call: &mut Call) -> Option<Step> {
        let pid = call.tracee.0;
        if self.processes.get(&pid)?.armed.is_empty() {
            return None;
        }
        self.start_watcher(call, pid)
    }

    /// The watcher's next call.
    pub fn watch(&mut self, call: &mut Call) -> Step {
        let pid = tree::process_of(call.tracee.0);
        if let Some(step) = self.catch_up(call, pid) {
            return step;
        }
        let now = self.clock.now();
        let deadline = self.process(pid).armed.earliest().max(now + SHORTEST_SLEEP);
        let _deadline = self.clock.publish(call.tracee, deadline, true);
        self.calls
            .insert(call.tracee, (pid, Purpose::Watch { _deadline }));
        let length = lend(call, &Layout::Timespec.encode(deadline - now));
        substitute(call, libc::SYS_nanosleep, &[length])
    }

    /// `None` if the call was not about timers.
    pub fn leave(&mut self, call: &Call) -> Option<Leave> {
        let clock = self.clock;
        let (pid, purpose) = self.calls.remove(&call.tracee)?;
        let process = self.process(pid);
        match purpose {
            Purpose::Create | Purpose::Arm(_) if call.result < 0 => return Some(Leave::Continue),
            Purpose::Create => {
                process.created(call);
                return Some(Leave::Continue);
            }
            Purpose::Arm(timer) => {
                self.armed(Tracee(pid), timer);
                return Some(Leave::Continue);
            }
            Purpose::StartWatcher => {
                process.watcher.advance(call);
                if matches!(process.watcher, Watcher::Failed) {
                    clock.page.overflowed.store(true, SeqCst);
                }
            }
            Purpose::Correct(timer) => process.armed.advance(timer, call, clock),
            Purpose::Watch { .. } => process.armed.read_again(),
            Purpose::Yield => {}
        }
        Some(Leave::CallAgain)
    }

    /// Takes the first thread of the process.
    pub fn armed(&mut self, Tracee(pid): Tracee, timer: Timer) {
        let clock = self.clock;
        self.process(pid).armed.add(timer, clock);
        let is_watching = |(process, purpose): &(i32, Purpose)| {
            *process == pid && matches!(purpose, Purpose::Watch { .. })
        };
        if let Some((watcher, _)) = self.calls.iter().find(|(_, call)| is_watching(call)) {
            tree::signal_thread(pid, watcher.0, TRACED_WAKE_SIGNAL);
        }
    }

    pub fn ended(&mut self, tracee: Tracee) {
        self.calls.remove(&tracee);
        if self.processes.remove(&tracee.0).is_some() {
            self.calls.retain(|_, (pid, _)| *pid != tracee.0);
        }
    }

    fn process(&mut self, pid: i32) -> &mut Process {
        self.processes.entry(pid).or_default()
    }

    /// `None` once the process's timers are up to date, and no other thread is at them.
    fn catch_up(&mut self, call: &mut Call, pid: i32) -> Option<Step> {
        let clock = self.clock;
        self.calls.remove(&call.tracee);
        let is_taken = self.calls.values().any(|(process, purpose)| {
            *process == pid && !matches!(purpose, Purpose::Yield | Purpose::Watch { .. })
        });
        let (purpose, step) = if is_taken {
            (Purpose::Yield, substitute(call, libc::SYS_sched_yield, &[]))
        } else {
            let (timer, step) = self.process(pid).armed.next(call, clock)?;
            (Purpose::Correct(timer), step)
        };
        self.calls.insert(call.tracee, (pid, purpose));
        Some(step)
    }

    fn start_watcher(&mut self, call: &mut Call, pid: i32) -> Option<Step> {
        let step = self.process(pid).watcher.next(call)?;
        self.calls.insert(call.tracee, (pid, Purpose::StartWatcher));
        Some(step)
    }

    /// A timer may be set for a moment, which the program gives on the trial's clock.
    fn use_kernels_clock(&self, call: &mut Call, timer: Timer) {
        let [_, flags, new, ..] = call.arguments;
        if timer != Timer::Alarm
            && flags as i32 & libc::TIMER_ABSTIME != 0
            && let Some(setting) = timer.read(call.tracee, new).filter(|it| it.value > 0)
        {
            let value = (setting.value - self.clock.offset()).max(1);
            call.arguments[2] = lend(call, &timer.encode(Setting { value, ..setting }));
        }
    }
}

impl Process {
    fn created(&mut self, call: &Call) {
        let [clock, _, place, ..] = call.arguments;
        let id = call.tracee.read(place, 4).ok();
        let Some(id) = id.and_then(|id| id.try_into().ok()) else {
            return;
        };
        let timer = Timer::Posix(i32::from_ne_bytes(id));
        self.armed.remove(timer);
        if is_skipping(clock as i32) {
            self.on_cpu_time.remove(&timer);
        } else {
            self.on_cpu_time.insert(timer);
        }
    }
}
