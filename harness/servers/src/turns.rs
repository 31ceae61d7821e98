//! Who may use the servers that keep real time: any number of trials together, or one alone.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::waiting::lock;

/// Whether other trials may be on a trial's servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Company {
    Shared,
    /// Alone on a server that follows the trial's clock, and shared on any other.
    OwnClock,
    Alone,
}

/// Turns are given in the order in which they were asked for, so nobody starves. Trials have time
/// limits, and those bound the wait.
#[derive(Default)]
pub(crate) struct Turns {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    tickets: u64,
    admitted: u64,
    inside: usize,
    alone: bool,
}

pub(crate) struct Turn {
    turns: Arc<Turns>,
    pub company: Company,
}

impl Turns {
    pub fn take(self: &Arc<Self>, company: Company) -> Turn {
        let mut state = lock(&self.state);
        let ticket = state.tickets;
        state.tickets += 1;
        let alone = company == Company::Alone;
        let must_wait = |state: &mut State| {
            state.admitted != ticket || (state.inside > 0 && (alone || state.alone))
        };
        let mut state = self
            .changed
            .wait_while(state, must_wait)
            .unwrap_or_else(PoisonError::into_inner);
        state.admitted += 1;
        state.inside += 1;
        state.alone = alone;
        self.changed.notify_all();
        Turn {
            turns: self.clone(),
            company,
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        lock(&self.turns.state).inside -= 1;
        self.turns.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_alone_waits_for_earlier_turns_and_holds_back_later_ones() {
        let turns = Arc::new(Turns::default());
        let order = Mutex::new(Vec::new());
        let first = [turns.take(Company::Shared), turns.take(Company::Shared)];
        std::thread::scope(|scope| {
            for (tickets, company) in [(3, Company::Alone), (4, Company::Shared)] {
                let turns = &turns;
                let order = &order;
                scope.spawn(move || {
                    let _turn = turns.take(company);
                    lock(order).push((company, lock(&turns.state).inside));
                });
                while lock(&turns.state).tickets < tickets {
                    std::thread::yield_now();
                }
            }
            drop(first);
        });
        assert_eq!(*lock(&order), [(Company::Alone, 1), (Company::Shared, 1)]);
    }
}
