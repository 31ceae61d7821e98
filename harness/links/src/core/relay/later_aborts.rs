//! The further points of a request that commits more than once.
//!
//! A conflict can fail each of its transactions, and leaves the earlier ones done. No other fault
//! can come between them, because the wire carries them as one.

use std::io;
use std::sync::LazyLock;

use atmostonce_model::FaultKind;

use super::{Described, Refusal};
use crate::{Close, Exchange, Flow, Forgery, Gate, Operation, Ticket, carry};

static ALL_BUT_ABORT: LazyLock<Vec<FaultKind>> = LazyLock::new(|| {
    FaultKind::all()
        .filter(|kind| *kind != FaultKind::Abort)
        .collect()
});

/// Takes a request through those points before it is sent. Returns the abort that the plan has at
/// one of them.
pub(super) async fn planned(
    gate: &Gate,
    request: &Described,
    whole: &Operation,
) -> io::Result<Option<Refusal>> {
    for (place, number) in request.later_aborts.iter().zip(1..) {
        let name = format!("{} ({place})", request.name);
        let operation = Operation {
            name,
            declines: &ALL_BUT_ABORT,
            ..whole.clone()
        };
        let mut point = LaterPoint { aborted: false };
        carry(gate, operation, &mut point).await?;
        if point.aborted {
            return Ok(Some(Refusal::Abort(number)));
        }
    }
    Ok(None)
}

/// It has no bytes of its own, and only notes the fault.
struct LaterPoint {
    aborted: bool,
}

impl Exchange for LaterPoint {
    async fn deliver(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        Ok(())
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        Ok(())
    }

    async fn hung_up(&mut self) {}

    async fn close(&mut self, _: Close) {}

    async fn forge(&mut self, forgery: Forgery, _: &Ticket<'_>) -> io::Result<Flow> {
        self.aborted = forgery == Forgery::Abort;
        Ok(Flow::Open)
    }
}
