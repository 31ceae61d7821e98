//! The idempotency keys that a provider has seen: the first request and reply under each, and what
//! a fault has left there for the tries that follow.

use std::collections::HashMap;
use std::time::Duration;

use atmostonce_model::FaultKind;

use super::key::{Key, Scope};
use crate::core::gate::Ticket;

/// A stored failure is also forgotten after this many tries. A caller that retries without sleeping
/// would otherwise keep a skipping clock from ever reaching its end.
const MOST_REPLAYS: u32 = 100;

#[derive(Default)]
pub(super) struct KeyLedger<R>(HashMap<(Scope, String), FirstUse<R>>);

pub(super) struct FirstUse<R> {
    /// What a repeat must share with it: on a stub the request, and behind an upstream its effect.
    pub content: u64,
    pub reply: R,
    obstacle: Option<Obstacle>,
}

/// What keeps a try under a key from getting the first reply.
#[derive(Clone, Copy)]
pub(super) enum Obstacle {
    InFlight,
    StoredFailure {
        until: Duration,
        lifts: u32,
        tries_left: u32,
    },
}

impl<R> KeyLedger<R> {
    pub fn first_use(&mut self, key: &Key) -> Option<&mut FirstUse<R>> {
        self.0.get_mut(&(key.scope.clone(), key.value.clone()))
    }

    pub fn insert(&mut self, key: &Key, content: u64, reply: R) {
        let first = FirstUse {
            content,
            reply,
            obstacle: None,
        };
        self.0.insert((key.scope.clone(), key.value.clone()), first);
    }

    /// Takes one more try under the key, and returns what it runs into.
    pub fn meet_obstacle(&mut self, key: &Key, ticket: &Ticket) -> Option<Obstacle> {
        let injector = &ticket.gate.injector;
        let slot = &mut self.first_use(key)?.obstacle;
        let mut obstacle = slot.take()?;
        if let Obstacle::StoredFailure {
            until,
            lifts,
            tries_left,
        } = &mut obstacle
        {
            if injector.control.now() >= *until || injector.lasting.lifts() != *lifts {
                return None;
            }
            *tries_left = tries_left.checked_sub(1)?;
            *slot = Some(obstacle);
        }
        Some(obstacle)
    }

    /// Leaves under the key what the ticket's fault does to later tries, if anything.
    pub fn leave_obstacle(&mut self, key: &Key, ticket: &Ticket) {
        let injector = &ticket.gate.injector;
        let (Some(fault), Some(first)) = (&ticket.fault, self.first_use(key)) else {
            return;
        };
        first.obstacle = Some(match fault.kind {
            FaultKind::InFlight => Obstacle::InFlight,
            FaultKind::StatusAfter(500) => Obstacle::StoredFailure {
                until: injector.control.now() + fault.lasting.unwrap_or(injector.control.stall()),
                lifts: injector.lasting.lifts(),
                tries_left: MOST_REPLAYS,
            },
            _ => return,
        });
    }
}
