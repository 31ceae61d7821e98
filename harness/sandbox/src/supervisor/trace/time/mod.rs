//! Keeps on the trial's clock the programs that the shim cannot: those that are static, written in
//! Go, or built for another C library.
//!
//! As each program starts, it is given either the shim or this handler, never both. One that the
//! handler follows gets a second seccomp filter, so no other program pays for its stops.
//!
//! ```text
//! exec ── executable ─┬─ takes the shim ── stack: the shim is put back, if it was left out
//!                     └─ does not ──────── stack: the shim is taken out ── start: filter, vdso
//! ```
//!
//! From then on `readings`, `waits`, `timers` and `sockets` do for its system calls what the shim
//! does for the C library's functions.

mod code;
mod executable;
mod followed;
mod injection;
mod readings;
mod sockets;
mod stack;
mod start;
mod timers;
mod trial_clock;
mod vdso;
mod wait_calls;
mod waits;

use std::collections::HashMap;

use libc::c_long;

use self::followed::Followed;
use self::sockets::Sockets;
use self::stack::{InitialStack, Preload};
use self::start::Starting;
use self::timers::Timers;
use self::trial_clock::TrialClock;
use self::waits::Waits;
use super::call::Call;
use super::filter::When;
use super::handler::{Handler, Leave, Step};
use super::tracee::Tracee;
use crate::clock::shared::MARK;
use crate::message::{Outbox, Start};

type Calls = &'static [(c_long, When)];

/// Stopped in every program. The C library makes few of them, so a program that does has most
/// likely gone round the shim, as `rustix` does. If it has not, the tracer's wait replaces the
/// shim's.
const UNSHIMMED: Calls = &[
    (code::STUB_CALL, When::Equals(1, MARK)),
    (libc::SYS_nanosleep, When::Always),
    (libc::SYS_ppoll, When::NotNull(2)),
    (libc::SYS_timerfd_settime, When::Differs(4, MARK)),
    // It goes on with a wait that a signal has interrupted.
    (libc::SYS_restart_syscall, When::Always),
];

/// Stopped in the programs that the handler follows.
const FOLLOWED: [Calls; 4] = [
    readings::CALLS,
    wait_calls::CALLS,
    timers::CALLS,
    sockets::CALLS,
];

#[derive(Clone, Copy)]
enum Concern {
    Stub,
    Reading,
    Timer,
    Socket,
    Wait,
}

impl Concern {
    fn of(call: &Call) -> Concern {
        let number = call.original.number;
        let is_in = |calls: Calls| calls.iter().any(|(listed, _)| *listed == number);
        match number {
            code::STUB_CALL => Concern::Stub,
            _ if is_in(readings::CALLS) => Concern::Reading,
            _ if is_in(timers::CALLS) => Concern::Timer,
            _ if is_in(sockets::CALLS) || is_in(sockets::LIMITED) => Concern::Socket,
            _ => Concern::Wait,
        }
    }
}

pub(super) struct Time {
    clock: TrialClock,
    preload: Preload,
    followed: Followed,
    starting: HashMap<Tracee, Starting>,
    waits: Waits,
    timers: Timers,
    sockets: Sockets,
}

impl Time {
    /// `None` for a command on the real clock.
    pub fn new(start: &Start) -> Option<Time> {
        let preload = Preload::in_environment(&start.env)?;
        let clock = TrialClock::open(preload.page())?;
        Some(Time {
            clock,
            preload,
            followed: Followed::default(),
            starting: HashMap::new(),
            waits: Waits::new(clock),
            timers: Timers::new(clock),
            sockets: Sockets::new(clock),
        })
    }

    fn set_up(&mut self, tracee: Tracee) -> Option<()> {
        let mut stack = InitialStack::of(tracee)?;
        if executable::takes_the_shim(tracee, &stack)? {
            return stack.add_shim(&self.preload);
        }
        stack.remove_shim(&self.preload)?;
        let starting = Starting::divert(tracee, &stack)?;
        self.starting.insert(tracee, starting);
        self.followed.add(&stack);
        Some(())
    }

    /// The stub runs as a program starts, and in the thread that watches a process's timers.
    fn enter_stub(&mut self, call: &mut Call) -> Step {
        let Some(starting) = self.starting.get(&call.tracee) else {
            return self.timers.watch(call);
        };
        let step = starting.next(call, self.preload.page());
        step.or_else(|| self.timers.prepare(call))
            .unwrap_or_else(|| {
                starting.finish(call.tracee);
                Step::Return(0)
            })
    }

    fn leave_stub(&mut self, call: &Call) {
        if let Some(starting) = self.starting.get_mut(&call.tracee) {
            starting.advance(call, &mut self.timers);
        }
    }
}

impl Handler for Time {
    fn wanted(&self) -> Vec<(c_long, When)> {
        UNSHIMMED.to_vec()
    }

    fn follows(&self, tracee: Tracee, number: c_long, arguments: &[u64; 6]) -> bool {
        let is_in = |calls: &Calls| {
            let mut calls = calls.iter();
            calls.any(|(listed, when)| *listed == number && when.holds(arguments))
        };
        self.followed.is_any()
            && (FOLLOWED.iter().any(is_in) || is_in(&sockets::LIMITED))
            && self.followed.has(tracee)
    }

    fn needs_scratch(&self) -> bool {
        true
    }

    fn enter(&mut self, call: &mut Call, _: &mut Outbox) -> Step {
        match Concern::of(call) {
            Concern::Stub => {
                let step = self.enter_stub(call);
                if matches!(step, Step::Return(_)) {
                    self.starting.remove(&call.tracee);
                }
                step
            }
            Concern::Reading => readings::enter(self.clock, call),
            Concern::Timer => self.timers.enter(call),
            Concern::Socket => self.sockets.enter(call, &mut self.waits),
            Concern::Wait => self.waits.enter(call),
        }
    }

    fn leave(&mut self, call: &mut Call, _: &mut Outbox) -> Leave {
        if let Some(leave) = self.timers.leave(call) {
            return leave;
        }
        match Concern::of(call) {
            Concern::Stub => {
                self.leave_stub(call);
                return Leave::CallAgain;
            }
            Concern::Socket => return self.sockets.leave(call, &mut self.waits),
            Concern::Reading => readings::leave(self.clock, call),
            Concern::Wait => self.waits.leave(call),
            Concern::Timer => {}
        }
        Leave::Continue
    }

    fn swallows(&self, tracee: Tracee, signal: i32) -> bool {
        waits::is_wake_signal(tracee, signal)
    }

    fn executed(&mut self, tracee: Tracee, _: &mut Outbox) {
        // If the program is hidden from the tracer, its waits are not published, and stop the clock.
        let _ = self.set_up(tracee);
    }

    fn ended(&mut self, tracee: Tracee, _: &mut Outbox) {
        self.followed.ended(tracee);
        self.starting.remove(&tracee);
        self.waits.forget(tracee);
        self.timers.ended(tracee);
        self.sockets.ended(tracee);
    }
}
