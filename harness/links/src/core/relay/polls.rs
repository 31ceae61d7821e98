//! The point at which a poll finds something.
//!
//! Which poll brings a worker its task is a matter of timing, so no plan can name it by its number.
//! Its reply is therefore held, and is a point of its own: `BRPOP (found) #1`.

use std::cell::{RefCell, RefMut};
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

/// A request, as one process makes it again and again.
#[derive(Clone, Copy)]
pub(super) struct Poll<'a> {
    gate: &'a Gate,
    key: u64,
}

impl<'a> Poll<'a> {
    pub fn of(gate: &'a Gate, shape: u64, subject: &[u8]) -> Poll<'a> {
        let key = hash((&gate.caller.process, gate.link(), shape, subject));
        Poll { gate, key }
    }

    fn counts(self) -> RefMut<'a, HashMap<u64, u32>> {
        self.gate.injector.empty_polls.0.borrow_mut()
    }

    /// Its caller has heard the reply.
    pub fn note(self, found_nothing: bool) {
        if found_nothing {
            *self.counts().entry(self.key).or_default() += 1;
        } else {
            self.counts().remove(&self.key);
        }
    }

    /// A job's second request has a steady name. A service's has none, since the jobs' start takes
    /// a varying time.
    pub fn is_unsteady(self, blocks_for: Duration) -> bool {
        let Some(process) = self.gate.watched() else {
            return false;
        };
        let empty = self.counts().get(&self.key).copied().unwrap_or(0);
        let blocks_briefly = !blocks_for.is_zero() && blocks_for <= SHORT_BLOCK;
        let is_service = || self.gate.injector.is_service(process);
        empty >= 2 || ((empty == 1 || blocks_briefly) && is_service())
    }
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
