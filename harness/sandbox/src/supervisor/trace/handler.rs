//! What the tracer asks of each concern that it serves. Handlers know nothing of each other: each
//! sees a call as the ones before it left it.

use libc::c_long;
use nix::errno::Errno;

use super::call::Call;
use super::filter::When;
use super::tracee::Tracee;
use crate::message::{Order, Outbox};

pub(super) trait Handler {
    /// The calls to stop at. A call that is listed twice stops if either condition holds.
    fn wanted(&self) -> Vec<(c_long, When)>;

    /// Whether it wants this call too, having given some programs a filter of its own.
    fn follows(&self, _tracee: Tracee, _number: c_long, _arguments: &[u64; 6]) -> bool {
        false
    }

    /// Whether it uses [`Call::scratch`], for which the tracer must first map memory.
    fn needs_scratch(&self) -> bool {
        false
    }

    /// A wanted call is about to be made. The same call may come again with no `leave` between.
    fn enter(&mut self, call: &mut Call, outbox: &mut Outbox) -> Step;

    /// The call has its result, for which [`Step::AwaitResult`] asked.
    fn leave(&mut self, _call: &mut Call, _outbox: &mut Outbox) -> Leave {
        Leave::Continue
    }

    /// Returns the thread that the order is for. If this handler holds it, `enter` or `leave` is
    /// called again.
    fn obey(&mut self, _order: &Order) -> Option<Tracee> {
        None
    }

    /// Whether a signal that the thread is about to take was meant for the handler.
    fn swallows(&self, _tracee: Tracee, _signal: i32) -> bool {
        false
    }

    /// The thread has just replaced its program.
    fn executed(&mut self, _tracee: Tracee, _outbox: &mut Outbox) {}

    /// The thread has ended, or has replaced its program.
    fn ended(&mut self, _tracee: Tracee, _outbox: &mut Outbox) {}
}

/// What becomes of a call that is about to be made.
pub(super) enum Step {
    Continue,
    /// Continue, and then call [`Handler::leave`].
    AwaitResult,
    /// The handler has put a call of its own in place of the program's. No other handler sees it,
    /// and [`Handler::leave`] gets its result.
    Substitute,
    /// The call is not made, and has this result.
    Return(i64),
    /// The thread waits for an order.
    Hold,
    /// The thread makes this call, and then its own anew. If this one fails, so does its own.
    RunFirst(c_long, [u64; 6]),
    /// The system does not let the tracer see what the call would do, so it is never made.
    Hidden,
}

impl Step {
    pub fn fail(error: Errno) -> Step {
        Step::Return(-(error as i64))
    }
}

impl From<Errno> for Step {
    fn from(error: Errno) -> Step {
        Step::fail(error)
    }
}

/// What becomes of a call that has its result.
pub(super) enum Leave {
    Continue,
    Hold,
    /// The handler had put another call in its place. Now the thread makes its own anew.
    CallAgain,
}
