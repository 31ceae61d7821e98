//! The clock of a database server, which moves with that of the trial that has the server.
//!
//! A server outlives its trials, so it has a page of its own. Its monotonic time only grows. Its
//! date is set back after each trial, as NTP might do, so every trial starts in the present and
//! finds the rows of its schema equally old.
//!
//! A jump needs every thread of the server asleep, and then goes by two kinds of timer:
//!
//! | Threads | Their timers |
//! |---|---|
//! | sessions: all that start once the server is ready | are kept, as a program's are |
//! | housekeepers: those that were there by then | tick in real time, and are passed over |
//!
//! A housekeeper may be what ends a wait, as InnoDB's does for a row lock. So while a [`Request`]
//! has no answer, time moves in growing steps, and after each the housekeepers that are due run.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::time::ClockId;

use super::blocked::Blocked;
use super::census::{Census, Quiet, Sleeper};
use super::memory::{self, SharedPage};
use super::page::{self, SECOND, SERVER_WAKE_SIGNAL, Slot};
use super::{MAX_OFFSET, MILLISECOND, Skip, blame, is_current, nanos};
use crate::message::Start;
use crate::{Probe, tree};

/// A server may run as another user, who cannot open the harness's descriptors. It inherits these.
const SHIM_DESCRIPTOR: i32 = 200;
const PAGE_DESCRIPTOR: i32 = 201;

const FIRST_STEP: i64 = 10 * MILLISECOND;
/// A session that is this long in a wait which it has not published will not publish it.
const BLAME_AFTER: Duration = Duration::from_millis(100);

/// Who notices that a client has waited for too long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeouts {
    /// Its own session, by a timer.
    BySession,
    /// A housekeeper, at one of its ticks.
    ByHousekeeper,
}

pub struct ServerClock {
    page: SharedPage,
    timeouts: Timeouts,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    probe: Option<Probe>,
    census: Census,
    housekeepers: BTreeSet<i32>,
    /// As the first step of this jump found it.
    quiet: Option<Quiet>,
    /// By a serial number, the time from which each answer is due.
    requests: BTreeMap<u64, i64>,
    serial: u64,
    /// Since when a client listens for what the housekeepers do.
    listening_since: Option<i64>,
    /// Since when a session has been in a wait that it has not published.
    unpublished_since: Option<Instant>,
}

/// Something that the server has been asked, until this is dropped.
pub struct Request {
    clock: Arc<ServerClock>,
    serial: u64,
}

impl ServerClock {
    pub fn new(timeouts: Timeouts) -> io::Result<ServerClock> {
        let page = SharedPage::new()?;
        page.is_servers.store(true, SeqCst);
        Ok(ServerClock {
            page,
            timeouts,
            state: Mutex::default(),
        })
    }

    /// Puts a server on this clock. Any that was on it has ended.
    pub(crate) fn prepare(&self, start: &mut Start) -> io::Result<()> {
        let variable = page::VARIABLE.to_string_lossy();
        for (name, path, descriptor) in [
            ("LD_PRELOAD", memory::shim_path()?, SHIM_DESCRIPTOR),
            (&*variable, self.page.path(), PAGE_DESCRIPTOR),
        ] {
            let inherited = format!("/proc/self/fd/{descriptor}");
            start.env.push((name.into(), inherited.into()));
            start.inherited.push((descriptor, path.into()));
        }
        let page = &self.page;
        page.offset.store(page.date_offset.load(SeqCst), SeqCst);
        Ok(())
    }

    /// Says that the server has answered for the first time since it started.
    pub fn note_ready(&self, probe: Probe) {
        let processes = probe.supervisor().into_iter().flat_map(tree::family);
        let mut state = self.state();
        state.housekeepers = processes.flat_map(|(_, threads)| threads).collect();
        state.probe = Some(probe);
    }

    /// Whether a server that is ready has loaded the shim. It may be static, or confined.
    pub fn is_followed(&self) -> bool {
        !self.page.slots.used().is_empty()
    }

    /// Says that a request is on its way, to which no answer is due for `blocks_for` unless
    /// another client acts.
    pub fn request(self: &Arc<Self>, blocks_for: Duration) -> Request {
        let wait = blocks_for.as_nanos().try_into().unwrap_or(i64::MAX);
        let state = &mut *self.state();
        state.serial += 1;
        let due = self.now().saturating_add(wait);
        state.requests.insert(state.serial, due);
        Request {
            serial: state.serial,
            clock: self.clone(),
        }
    }

    /// Says that, for the rest of the trial, a client listens for what the housekeepers do.
    pub fn expect_news(&self) {
        self.state().listening_since.get_or_insert(self.now());
    }

    /// Sets the date back to the present, after a trial.
    pub fn rewind(&self) {
        self.page.date_offset.store(0, SeqCst);
        self.state().listening_since = None;
        self.free_slots(&[]);
    }

    /// Whether it has skipped so many years that the server should be started anew.
    pub fn is_far_ahead(&self) -> bool {
        self.page.offset.load(SeqCst) > MAX_OFFSET
    }

    /// Ends the sessions' waits that earlier jumps have shortened.
    pub(super) fn wake_overdue(&self) {
        self.wake_sessions(&self.state(), |slot| slot.wakes.load(SeqCst) == 0);
    }

    /// The first step to a jump.
    pub(super) fn look(&self) {
        let state = &mut *self.state();
        state.quiet = state.census.look(state.probe.as_slice());
    }

    /// The second step: how far time may jump, if the server has slept since the first.
    pub(super) fn longest_jump(&self) -> Result<Option<Duration>, Skip> {
        let state = &mut *self.state();
        // Before the threads, so that a wait which ends in between is not missed by both.
        let deadlines = self.deadlines();
        let census = state.census.take(state.probe.as_slice());
        let census = census.filter(|(quiet, _)| Some(*quiet) == state.quiet);
        let (_, mut sessions) = census.ok_or(Skip::Busy)?;
        self.free_slots(&sessions);
        sessions.retain(|sleeper| !state.housekeepers.contains(&sleeper.tid));
        state.refuse_unpublished(&sessions, &deadlines)?;
        if self.wake_sessions(state, |_| true) {
            return Err(Skip::Busy);
        }
        let now = self.now();
        let waiting = sessions.iter().filter(|it| it.blocked != Blocked::Untimed);
        let of_sessions = waiting.filter_map(|sleeper| deadlines.get(&sleeper.tid).copied());
        let steps = state.requests.values();
        let steps = steps.map(|due| next_step(self.timeouts, *due, now));
        let steps = steps.chain(state.listening_since.map(|since| next_tick(since, now)));
        let left = |deadline: i64| deadline.saturating_sub(now).max(0).unsigned_abs();
        Ok(of_sessions
            .chain(steps)
            .min()
            .map(|deadline| Duration::from_nanos(left(deadline))))
    }

    pub(super) fn advance(&self, by: i64) {
        let state = self.state();
        self.page.offset.fetch_add(by, SeqCst);
        self.page.date_offset.fetch_add(by, SeqCst);
        let now = self.now();
        if state.listening_since.is_some() || state.requests.values().any(|due| *due <= now) {
            self.wake(&state.census, |_, _| true);
        } else {
            self.wake_sessions(&state, |_| true);
        }
    }

    /// By thread.
    fn deadlines(&self) -> BTreeMap<i32, i64> {
        let slots = self.page.slots.used().iter();
        let entry = |slot: &Slot| (thread_of(slot), slot.deadline.load(SeqCst));
        slots.filter(|slot| is_current(slot)).map(entry).collect()
    }

    /// Those of threads that ended in a wait, as one does with each of Postgres's sessions.
    fn free_slots(&self, living: &[Sleeper]) {
        for slot in self.page.slots.used() {
            let owner = slot.owner.load(SeqCst);
            let thread = (owner & !Slot::LOCKED).cast_signed();
            if owner != Slot::FREE
                && !living.iter().any(|sleeper| sleeper.tid == thread)
                && !tree::thread_exists_anywhere(thread)
            {
                slot.pass(owner, Slot::FREE);
            }
        }
    }

    fn wake_sessions(&self, state: &State, wanted: impl Fn(&Slot) -> bool) -> bool {
        self.wake(&state.census, |thread, slot| {
            !state.housekeepers.contains(&thread) && wanted(slot)
        })
    }

    /// Ends those of the wanted waits whose time is up, and says whether there was any.
    fn wake(&self, census: &Census, wanted: impl Fn(i32, &Slot) -> bool) -> bool {
        let now = self.now();
        super::wake(&self.page, census, SERVER_WAKE_SIGNAL, |slot| {
            slot.deadline.load(SeqCst) <= now && wanted(thread_of(slot), slot)
        })
    }

    fn now(&self) -> i64 {
        nanos(ClockId::CLOCK_MONOTONIC).saturating_add(self.page.offset.load(SeqCst))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn refuse_unpublished(
        &mut self,
        sessions: &[Sleeper],
        deadlines: &BTreeMap<i32, i64>,
    ) -> Result<(), Skip> {
        let is_unpublished =
            |it: &&Sleeper| it.blocked == Blocked::Timed && !deadlines.contains_key(&it.tid);
        let Some(session) = sessions.iter().find(is_unpublished) else {
            self.unpublished_since = None;
            return Ok(());
        };
        let since = self.unpublished_since.get_or_insert_with(Instant::now);
        if since.elapsed() < BLAME_AFTER {
            return Err(Skip::Busy);
        }
        let why = "waits in a way that the clock cannot shorten";
        Err(Skip::Unreachable(blame(session, why)))
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.clock.state().requests.remove(&self.serial);
    }
}

fn thread_of(slot: &Slot) -> i32 {
    (slot.owner.load(SeqCst) & !Slot::LOCKED).cast_signed()
}

/// When the housekeepers next get to run, for a request whose answer is due from `due` on.
fn next_step(timeouts: Timeouts, due: i64, now: i64) -> i64 {
    let waited = now.saturating_sub(due);
    let step = match timeouts {
        Timeouts::BySession => waited,
        // InnoDB looks at its lock waits once a second.
        Timeouts::ByHousekeeper => (waited / 2).min(SECOND.max(waited / 16)),
    };
    due.max(now).saturating_add(step.max(FIRST_STEP))
}

/// The same for a listener. Redis takes 16 of its ticks, which are 100 ms apart, to look for expired
/// keys in all its databases.
fn next_tick(since: i64, now: i64) -> i64 {
    now + (100 * MILLISECOND).max((now - since) / 256)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times at which the housekeepers run, up to the first from `end` on.
    fn steps(timeouts: Timeouts, due: i64, end: i64) -> Vec<i64> {
        let next = |now: &i64| (*now < end).then(|| next_step(timeouts, due, *now));
        std::iter::successors(Some(0), next).skip(1).collect()
    }

    #[test]
    fn a_blocking_read_costs_one_jump() {
        let due = 300 * SECOND;
        assert_eq!(steps(Timeouts::ByHousekeeper, due, due), [due + FIRST_STEP]);
        assert_eq!(next_step(Timeouts::ByHousekeeper, i64::MAX, 0), i64::MAX);
    }

    #[test]
    fn a_housekeepers_timeout_is_hardly_late_and_an_hours_wait_takes_few_jumps() {
        let last = *steps(Timeouts::ByHousekeeper, 0, 50 * SECOND)
            .last()
            .unwrap();
        assert!(last < 54 * SECOND, "{last}");
        assert!(steps(Timeouts::ByHousekeeper, 0, 3600 * SECOND).len() < 125);
        assert!(steps(Timeouts::BySession, 0, 3600 * SECOND).len() < 25);
    }
}
