//! The point at which a poll finds something.
//!
//! Which poll brings a worker its task is a matter of timing, so no plan can name it by its number.
//! Its reply is therefore held, and is a point of its own: `BRPOP (found) #1`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use atmostonce_model::{FaultKind, Point};

use super::hash;
use crate::{Close, Exchange, Flow, Gate, Operation, Ticket, carry};

/// A blocking read that gives up sooner than this may or may not outlast a job's start.
const SHORT_BLOCK: Duration = Duration::from_secs(10);

static ALL_BUT_REPLY_FAULTS: LazyLock<Vec<FaultKind>> = LazyLock::new(|| {
    use FaultKind::*;
    let kept = [
        DropReply,
        StallReply,
        SlowReply,
        OutageAfter,
        CrashAfter,
        CancelAfter,
    ];
    FaultKind::all().filter(|it| !kept.contains(it)).collect()
});

/// For each request of each process, how often in a row it has found nothing.
#[derive(Default)]
pub(crate) struct EmptyPolls(RefCell<HashMap<u64, u32>>);

fn key(gate: &Gate, shape: u64) -> u64 {
    hash((&gate.caller.process, gate.link(), shape))
}

pub(super) fn note(gate: &Gate, shape: u64, found_nothing: bool) {
    let mut all = gate.injector.empty_polls.0.borrow_mut();
    if found_nothing {
        *all.entry(key(gate, shape)).or_default() += 1;
    } else if !all.is_empty() {
        all.remove(&key(gate, shape));
    }
}

/// A job's second request has a steady name. A service's has none, since the jobs' start takes a
/// varying time.
pub(super) fn is_poll(gate: &Gate, shape: u64, blocks_for: Duration) -> bool {
    let Some(process) = gate.watched() else {
        return false;
    };
    let all = gate.injector.empty_polls.0.borrow();
    let empty = all.get(&key(gate, shape)).copied().unwrap_or(0);
    let blocks_briefly = !blocks_for.is_zero() && blocks_for <= SHORT_BLOCK;
    empty >= 2 || ((empty == 1 || blocks_briefly) && gate.injector.late.is_service(process))
}

/// Takes the reply that `poll` holds through its point.
pub(super) async fn hand_over(
    gate: &Gate,
    request: &Operation,
    poll: &mut impl Exchange,
) -> io::Result<Flow> {
    let name = format!("{}{}", request.name, Point::FOUND);
    let operation = Operation {
        declines: &ALL_BUT_REPLY_FAULTS,
        ..Operation::new(request.capabilities, name, false)
    };
    carry(gate, operation, &mut Found(poll)).await
}

struct Found<'a, E>(&'a mut E);

impl<E: Exchange> Exchange for Found<'_, E> {
    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        ticket.answer("ok", true);
        Ok(())
    }

    async fn release(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        self.0.release(ticket).await
    }

    async fn hung_up(&mut self) {
        self.0.hung_up().await;
    }

    async fn moved_on(&mut self) {
        self.0.moved_on().await;
    }

    async fn close(&mut self, how: Close) {
        self.0.close(how).await;
    }
}
