//! The servers that have one template, and who is on each.
//!
//! A server can follow only one trial's clock, so such a trial has a server to itself. There is one
//! at first. Another is started, from a copy of its data, whenever trials have waited for as long
//! as that takes: a short run never pays for it, and a long one soon has one for each core.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::instance::Instance;
use super::session::Session;
use crate::error::{Error, Result};
use crate::memory::has_room_for_a_server;
use crate::process::SavedData;
use crate::turns::Company;
use crate::waiting::lock;

const MOST_SERVERS: usize = 16;
/// How often a trial that waits thinks of starting a server.
const PATIENCE: Duration = Duration::from_millis(50);
/// Two trials can each have the server that the other's automatic link waits for.
const WAIT_LIMIT: Duration = Duration::from_secs(1800);

/// A server, and the copies of the template on it that no trial has.
pub(super) struct Member {
    pub idle: Mutex<Vec<Copy>>,
    pub instance: Arc<Instance>,
}

pub(super) struct Copy {
    pub name: String,
    pub session: Session,
    pub when_clean: Vec<String>,
    pub uses: u32,
}

pub(super) struct Members {
    /// The template was built there.
    pub first: Arc<Member>,
    state: Mutex<State>,
    freed: Condvar,
}

struct State {
    all: Vec<(Arc<Member>, Occupants)>,
    /// How many more may be started.
    spare: usize,
    /// By all trials together, and not yet made up for by a new server.
    waited: Duration,
    saved: Option<Arc<SavedData>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occupants {
    Sharing(usize),
    OneAlone,
}

const NOBODY: Occupants = Occupants::Sharing(0);

impl Occupants {
    /// `None` if there is no room for such a trial.
    fn joined_by(self, company: Company) -> Option<Occupants> {
        match (self, company) {
            (Occupants::Sharing(count), Company::Shared) => Some(Occupants::Sharing(count + 1)),
            (NOBODY, _) => Some(Occupants::OneAlone),
            _ => None,
        }
    }
}

impl Member {
    fn new(instance: Arc<Instance>) -> Arc<Member> {
        Arc::new(Member {
            idle: Mutex::default(),
            instance,
        })
    }
}

impl Members {
    pub fn new(first: Arc<Instance>, can_be_copied: bool) -> Members {
        let first = Member::new(first);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let spare = cores.min(MOST_SERVERS - 1);
        Members {
            state: Mutex::new(State {
                all: vec![(first.clone(), NOBODY)],
                spare: if can_be_copied { spare } else { 0 },
                waited: Duration::ZERO,
                saved: None,
            }),
            first,
            freed: Condvar::new(),
        }
    }

    /// Waits for a server with room. It must be given back.
    pub fn take(&self, company: Company) -> Result<Arc<Member>> {
        // Trials take turns at such a server, and so need not wait here.
        if self.first.instance.clock().is_none() {
            return Ok(self.first.clone());
        }
        let started = Instant::now();
        let mut state = lock(&self.state);
        while started.elapsed() < WAIT_LIMIT {
            if let Some(member) = state.admit(company) {
                if company != Company::Shared && state.saved.is_none() && self.should_grow(&state) {
                    drop(state);
                    self.save(&member);
                }
                return Ok(member);
            }
            state = match state.saved.clone().filter(|_| self.should_grow(&state)) {
                Some(saved) => self.grow(state, &saved),
                None => self.wait(state),
            };
        }
        Err(Error::new("no server came free").hint("Try --jobs 1."))
    }

    pub fn give_back(&self, member: &Arc<Member>) {
        let mut state = lock(&self.state);
        let mut all = state.all.iter_mut();
        if let Some((_, occupants)) = all.find(|(other, _)| Arc::ptr_eq(other, member)) {
            *occupants = match *occupants {
                Occupants::Sharing(count) => Occupants::Sharing(count.saturating_sub(1)),
                Occupants::OneAlone => NOBODY,
            };
        }
        self.freed.notify_all();
    }

    fn should_grow(&self, state: &State) -> bool {
        state.spare > 0 && state.waited >= self.first.instance.cost && has_room_for_a_server()
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let began = Instant::now();
        let woken = self.freed.wait_timeout(state, PATIENCE);
        let (mut state, _) = woken.unwrap_or_else(PoisonError::into_inner);
        state.waited += began.elapsed();
        state
    }

    /// Nobody else is on the server, and its trial has not begun.
    fn save(&self, member: &Member) {
        let saved = member.instance.save();
        let mut state = lock(&self.state);
        match saved {
            Ok(saved) => state.saved = Some(Arc::new(saved)),
            Err(error) => state.stop_growing(&error),
        }
        self.freed.notify_all();
    }

    fn grow<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        saved: &SavedData,
    ) -> MutexGuard<'a, State> {
        state.spare -= 1;
        state.waited -= self.first.instance.cost;
        drop(state);
        let started = self.first.instance.start_another(saved);
        let mut state = lock(&self.state);
        match started {
            Ok(instance) => state.all.push((Member::new(Arc::new(instance)), NOBODY)),
            Err(error) => state.stop_growing(&error),
        }
        state
    }
}

impl State {
    fn admit(&mut self, company: Company) -> Option<Arc<Member>> {
        self.all.iter_mut().find_map(|(member, occupants)| {
            *occupants = occupants.joined_by(company)?;
            Some(member.clone())
        })
    }

    /// The run is only slower for it.
    fn stop_growing(&mut self, error: &Error) {
        tracing::info!(%error, "no more servers are started");
        self.spare = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_that_moves_the_clock_has_nobody_beside_it() {
        let sharing = NOBODY.joined_by(Company::Shared).unwrap();
        let alone = NOBODY.joined_by(Company::OwnClock).unwrap();
        assert!(sharing.joined_by(Company::Shared).is_some());
        assert!(sharing.joined_by(Company::OwnClock).is_none());
        assert!(alone.joined_by(Company::Shared).is_none());
        assert!(alone.joined_by(Company::OwnClock).is_none());
    }
}
