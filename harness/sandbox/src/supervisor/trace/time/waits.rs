//! Publishes the deadline of each wait, and ends the wait when the harness has jumped to it.
//!
//! The call stays the kernel's, so it ends by itself if its real time passes. The harness
//! interrupts it with SIGSTOP, which no program can block or handle, and which the tracer swallows.
//! The call then gets the result that it has when its time runs out.

use std::collections::HashMap;

use super::trial_clock::{Layout, Published, TrialClock};
use super::wait_calls::{self, Ending, Limit, Output};
use crate::clock::SHORTEST_JUMP;
use crate::clock::page::TRACED_WAKE_SIGNAL;
use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::handler::Step;
use crate::supervisor::trace::tracee::{INTERRUPTED, Tracee};
use crate::tree;

const MILLISECOND: i64 = 1_000_000;
/// `ERESTART_RESTARTBLOCK`: unless a signal handler runs, the thread makes `restart_syscall` next.
const WILL_RESTART: i64 = -516;

#[derive(Clone, Copy)]
struct Wait {
    deadline: i64,
    ending: Ending,
    arguments: [u64; 6],
}

pub(super) struct Waits {
    clock: TrialClock,
    running: HashMap<Tracee, (Wait, Published)>,
    interrupted: HashMap<Tracee, Wait>,
}

impl Waits {
    pub fn new(clock: TrialClock) -> Waits {
        Waits {
            clock,
            running: HashMap::new(),
            interrupted: HashMap::new(),
        }
    }

    pub fn enter(&mut self, call: &mut Call) -> Step {
        let interrupted = self.interrupted.remove(&call.tracee);
        if call.number == libc::SYS_restart_syscall {
            // The registers are still those of the call that goes on, which may be an untimed one.
            return match interrupted.filter(|wait| wait.arguments == call.arguments) {
                Some(wait) if wait.deadline <= self.clock.now() => {
                    Step::Return(wait.ending.timed_out)
                }
                Some(wait) => self.publish(call.tracee, wait),
                None => Step::Continue,
            };
        }
        let wait = wait_calls::describe(call.number, &call.arguments);
        match wait.and_then(|(limit, ending)| Some((self.length_of(call, limit)?, ending))) {
            Some((length, ending)) => self.begin(call, length, ending),
            None => Step::Continue,
        }
    }

    pub fn begin(&mut self, call: &Call, length: i64, ending: Ending) -> Step {
        // Go's monitor thread sleeps for 20 µs at a time, and each such wait is spared a stop.
        if length < SHORTEST_JUMP {
            return Step::Continue;
        }
        let wait = Wait {
            deadline: self.clock.now().saturating_add(length),
            ending,
            arguments: call.original.arguments,
        };
        self.publish(call.tracee, wait)
    }

    pub fn leave(&mut self, call: &mut Call) {
        let Some((wait, mut published)) = self.running.remove(&call.tracee) else {
            return;
        };
        let was_interrupted =
            INTERRUPTED.contains(&call.result) || call.result == -i64::from(libc::EINTR);
        let is_over = published.withdraw() && was_interrupted;
        if is_over {
            call.result = wait.ending.timed_out;
        } else if call.result == WILL_RESTART {
            self.interrupted.insert(call.tracee, wait);
        }
        let write_rest = |index: usize, layout: Layout| {
            let rest = layout.encode(wait.deadline - self.clock.now());
            let _ = call.tracee.write(wait.arguments[index], &rest);
        };
        match wait.ending.output {
            Output::RestIfInterrupted(index) if was_interrupted && !is_over => {
                write_rest(index, Layout::Timespec);
            }
            Output::Rest(index, layout) => write_rest(index, layout),
            Output::Select(layout) => {
                write_rest(4, layout);
                if is_over {
                    empty_sets(call.tracee, &wait.arguments);
                }
            }
            Output::Nothing | Output::RestIfInterrupted(_) => {}
        }
    }

    pub fn forget(&mut self, tracee: Tracee) {
        self.running.remove(&tracee);
        self.interrupted.remove(&tracee);
    }

    fn publish(&mut self, tracee: Tracee, wait: Wait) -> Step {
        self.forget(tracee);
        let published = self.clock.publish(tracee, wait.deadline, false);
        self.running.insert(tracee, (wait, published));
        Step::AwaitResult
    }

    /// Also turns a moment on the trial's clock into one on the kernel's.
    fn length_of(&self, call: &mut Call, limit: Limit) -> Option<i64> {
        match limit {
            Limit::Millis(index) => Some(i64::from(call.arguments[index] as i32) * MILLISECOND),
            Limit::Length(index, layout) => layout.read(call.tracee, call.arguments[index]),
            Limit::Moment(index, clock) => {
                let moment = Layout::Timespec.read(call.tracee, call.arguments[index])?;
                let length = moment - self.clock.read(clock)?;
                let real = Layout::Timespec.encode(moment - self.clock.offset());
                call.replace(index, &real).ok()?;
                Some(length)
            }
        }
    }
}

/// Only a debugger would send SIGSTOP to one thread of another process, and none can run here.
pub(super) fn is_wake_signal(tracee: Tracee, signal: i32) -> bool {
    signal == TRACED_WAKE_SIGNAL
        && (tracee.thread_signal_sender()).is_some_and(|pid| pid != tree::process_of(tracee.0))
}

fn empty_sets(tracee: Tracee, arguments: &[u64; 6]) {
    // The kernel takes no more of a set than the process can have descriptors.
    let count = (arguments[0] as u32 as usize).min(tree::descriptor_room(tracee.0));
    let empty = vec![0; count.div_ceil(64) * 8];
    for set in arguments[1..4].iter().filter(|set| **set != 0) {
        let _ = tracee.write(*set, &empty);
    }
}
