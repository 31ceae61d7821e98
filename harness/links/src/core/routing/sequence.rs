//! Which of a route's `replies` a request gets: the next, or the one that it got before.

use std::collections::HashMap;

/// For each route, the turn of each different request that has arrived.
#[derive(Default)]
pub(super) struct Turns(HashMap<String, HashMap<u64, usize>>);

impl Turns {
    /// From 0.
    pub fn of(&mut self, route: String, request: u64) -> usize {
        let turns = self.0.entry(route).or_default();
        let next = turns.len();
        *turns.entry(request).or_insert(next)
    }
}
