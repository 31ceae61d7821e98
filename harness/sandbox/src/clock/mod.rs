//! The skipping clock. Trial time is real time plus an offset, which grows only while every thread
//! of the trial sleeps.
//!
//! The programs' half is in `shim/` and the tracer, which share `page`. `census` shows that all
//! threads sleep, and `reach` finds what would keep real time regardless. A database `server` has a
//! page of its own, which moves with the trial's.

mod blocked;
mod census;
pub(crate) mod futex;
mod memory;
pub(crate) mod page;
mod paused;
mod reach;
mod server;
pub(crate) mod shared;
mod sleep;

use std::cell::RefCell;
use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use self::blocked::Blocked;
pub use self::census::Quiet;
use self::census::{Census, Sleeper};
pub(crate) use self::memory::PAGE_NAME;
use self::memory::SharedPage;
use self::page::{Page, SECOND, Slot, WAKE_SIGNAL};
pub use self::paused::PausedClock;
pub use self::server::{Request, ServerClock, Timeouts};
pub use self::sleep::{Sleep, SleepSampler};
use crate::network::Network;
use crate::{Launch, Probe, tree};

const MILLISECOND: i64 = SECOND / 1000;
/// A wait that is shorter than this ends sooner by itself.
pub(crate) const SHORTEST_JUMP: i64 = MILLISECOND / 2;
/// A wait that would take the offset past this is a way of saying "for ever".
const MAX_OFFSET: i64 = 5 * 365 * 24 * 3600 * SECOND;
/// A thread that sleeps on after this many signals is not in the wait that its slot describes: it
/// left by `longjmp`.
const MAX_WAKES: u32 = 3;
/// Waits of a few microseconds are not published, and must not be taken for waits that the shim has
/// missed.
const BLAME_AFTER: i64 = 2 * MILLISECOND;

/// Threads of the Java virtual machine that wake many times a second and run none of the program's
/// code. A jump may pass over their timers, and they catch up after it. Only a stride passes over
/// other timers: a loop that counts its own short sleeps looks just the same from outside.
const HOUSEKEEPERS: [&str; 14] = [
    "VM Periodic Tas",
    "VM Thread",
    "Monitor Deflati",
    "Service Thread",
    "Sweeper thread",
    "C1 CompilerThre",
    "C2 CompilerThre",
    "G1 Service",
    "G1 Young RemSet",
    "G1 Refine#0",
    "ZDirector",
    "ZStat",
    "Shenandoah Cont",
    "Shenandoah Peri",
];

/// As a Java virtual machine exits, its "VM Thread" counts waits of this length. Passing over them
/// would make an exit of 0.3 s outlast any grace or deadline.
const EXIT_POLL: i64 = 10 * MILLISECOND;

/// Whose timers a jump may pass by up to a second, to get through a long wait in fewer jumps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stride {
    #[default]
    None,
    /// Those of drivers and event loops, which go by the clock. A plain sleep may be counted.
    PastPolls,
    PastAll,
}

impl Stride {
    fn length_past(self, sleeper: &Sleeper) -> i64 {
        match self {
            Stride::PastPolls if !sleeper.only_sleeps => SECOND,
            Stride::PastAll => SECOND,
            _ => 0,
        }
    }
}

/// What came of trying to skip.
#[derive(Debug, PartialEq, Eq)]
pub enum Skip {
    Jumped,
    /// Something has run, or is about to.
    Busy,
    /// All is quiet, but there is no timer to jump to, or the jump must wait a few milliseconds.
    Idle,
    /// Only real time can pass, for this reason.
    Unreachable(String),
}

/// One trial's clock.
pub struct Clock {
    shim: String,
    page: Arc<SharedPage>,
    /// The offset with which it began.
    head_start: i64,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    census: Census,
    servers: Vec<Arc<ServerClock>>,
    network: Option<Network>,
    /// The present quiet, and the real time at which it was first seen.
    quiet: Option<(Quiet, i64)>,
    jumps: u64,
    /// The offset at the last search for timers that the shim does not know of.
    searched_at: i64,
    stride: Stride,
}

impl Clock {
    pub fn new() -> io::Result<Clock> {
        Clock::on(Arc::new(SharedPage::new()?))
    }

    fn on(page: Arc<SharedPage>) -> io::Result<Clock> {
        Ok(Clock {
            shim: memory::shim_path()?,
            page,
            head_start: 0,
            state: RefCell::default(),
        })
    }

    /// Puts a command on this clock. Call it last, when its environment and its network are set.
    pub fn prepare(&self, launch: &mut Launch) {
        // Last, because a sanitizer's runtime insists on being first.
        let mut preload = reach::variable(launch, "LD_PRELOAD").unwrap_or_default();
        preload.extend([if preload.is_empty() { "" } else { ":" }, &self.shim].map(OsString::from));
        launch.env.push(("LD_PRELOAD".into(), preload));
        let variable = page::VARIABLE.to_string_lossy().into_owned();
        launch.env.push((variable.into(), self.page.path().into()));
        let mut state = self.state.borrow_mut();
        state.network = launch.network.clone().or(state.network.take());
    }

    pub fn set_stride(&self, stride: Stride) {
        self.state.borrow_mut().stride = stride;
    }

    /// Takes a server along on every jump, and makes none while it works. No other trial may have
    /// it, and it must have been rewound since the last that did.
    pub fn lead(&self, server: Arc<ServerClock>) {
        server.advance(self.offset());
        self.state.borrow_mut().servers.push(server);
    }

    pub fn skipped(&self) -> Duration {
        Duration::from_nanos((self.offset() - self.head_start).unsigned_abs())
    }

    /// The first step to a jump; `None` if a thread is at work. Call it every few milliseconds,
    /// because it also ends the waits that earlier jumps have shortened.
    pub fn look(&self, probes: &[Probe]) -> Option<Quiet> {
        let mut state = self.state.borrow_mut();
        if self.offset() > 0 {
            self.wake(&state.census, |slot| {
                slot.wakes.load(SeqCst) == 0 && self.left(slot) <= 0
            });
        }
        state
            .servers
            .iter()
            .for_each(|server| server.wake_overdue());
        let quiet = state.census.look(probes)?;
        state.servers.iter().for_each(|server| server.look());
        Some(quiet)
    }

    /// The second step, once the harness has dealt with all that the programs had sent. If nothing
    /// has run since `quiet`, jumps to the earliest of the programs' timers and the harness's own.
    pub fn skip(&self, probes: &[Probe], quiet: Quiet, own_timer: Option<Duration>) -> Skip {
        let state = &mut *self.state.borrow_mut();
        let at = |left: Duration| self.now().checked_add(left.as_nanos().try_into().ok()?);
        let mut own_timer = own_timer.and_then(at);
        for server in &state.servers {
            match server.longest_jump() {
                Ok(left) => own_timer = own_timer.into_iter().chain(left.and_then(at)).min(),
                Err(refusal) => return refusal,
            }
        }
        let Some((_, sleepers)) = state.census.take(probes).filter(|(now, _)| *now == quiet) else {
            return Skip::Busy;
        };
        let same = state.quiet.filter(|(known, _)| *known == quiet);
        let since = same.map_or_else(real_time, |(_, since)| since);
        state.quiet = Some((quiet, since));
        let blame = |reason| {
            if real_time() - since < BLAME_AFTER {
                Skip::Idle
            } else {
                Skip::Unreachable(reason)
            }
        };

        let waits = self.waits_of(&sleepers);
        if let Some(reason) = unpublished(&sleepers, &waits)
            .or_else(|| reach::obstacle(&self.page, state.network.as_ref()))
        {
            return blame(reason);
        }
        let matter = waits
            .iter()
            .filter(|(sleeper, slot)| match sleeper.name.as_str() {
                "VM Thread" if self.left(slot) <= EXIT_POLL => true,
                name => !HOUSEKEEPERS.contains(&name),
            });
        let deadline = matter
            .map(|(sleeper, slot)| {
                let soonest = self.now() + state.stride.length_past(sleeper);
                slot.deadline.load(SeqCst).max(soonest)
            })
            .chain(own_timer)
            .min();
        let by = deadline.map_or(i64::MAX, |deadline| deadline.saturating_sub(self.now()));
        if by < SHORTEST_JUMP {
            self.wake(&state.census, |slot| {
                is_among(slot, &waits) && self.left(slot) <= 0
            });
            return Skip::Busy;
        }
        if by > MAX_OFFSET - self.offset() || must_wait_for_tick(by, state.jumps, since) {
            return Skip::Idle;
        }
        if self.offset() + by - state.searched_at >= SECOND {
            if let Some(reason) = unknown_timer(&sleepers, &waits) {
                return blame(reason);
            }
            state.searched_at = self.offset() + by;
        }
        state.jumps += 1;
        state.servers.iter().for_each(|server| server.advance(by));
        self.advance(by);
        let is_due = |slot: &Slot| slot.watches_timers.load(SeqCst) || self.left(slot) <= 0;
        self.wake(&state.census, |slot| is_due(slot) && is_among(slot, &waits));
        Skip::Jumped
    }

    fn offset(&self) -> i64 {
        self.page.offset.load(SeqCst)
    }

    fn now(&self) -> i64 {
        nanos(ClockId::CLOCK_MONOTONIC).saturating_add(self.offset())
    }

    fn left(&self, slot: &Slot) -> i64 {
        slot.deadline.load(SeqCst).saturating_sub(self.now())
    }

    /// The waits that a timer can end. Frees the slots of threads that died waiting.
    fn waits_of<'a>(&'a self, sleepers: &'a [Sleeper]) -> Vec<Wait<'a>> {
        let mut waits = Vec::new();
        for slot in self.page.slots.used() {
            let owner = slot.owner.load(SeqCst);
            let tid = owner.cast_signed();
            match sleepers.iter().find(|sleeper| sleeper.tid == tid) {
                Some(sleeper)
                    if matches!(sleeper.blocked, Blocked::Timed | Blocked::PerhapsTimed) =>
                {
                    waits.extend(is_current(slot).then_some((sleeper, slot)));
                }
                None if owner != Slot::FREE
                    && !tree::thread_exists_anywhere((owner & !Slot::LOCKED).cast_signed()) =>
                {
                    slot.pass(owner, Slot::FREE);
                }
                _ => {}
            }
        }
        waits
    }

    fn advance(&self, by: i64) {
        let offset = self.offset() + by;
        let since = nanos(ClockId::CLOCK_REALTIME_COARSE);
        let jumps = &self.page.jumps;
        let last = || jumps.used().last();
        if last().is_none_or(|last| last.since.load(SeqCst) < since) {
            jumps.push(|jump| jump.since.store(since, SeqCst));
        }
        last().inspect(|jump| jump.offset.store(offset, SeqCst));
        self.page.offset.store(offset, SeqCst);
    }

    fn wake(&self, census: &Census, wanted: impl Fn(&Slot) -> bool) {
        wake(&self.page, census, WAKE_SIGNAL, wanted);
    }
}

/// Says whether it woke any. The slot is locked while the signal is sent, so the thread cannot have
/// moved on to another call.
fn wake(page: &Page, census: &Census, signal: i32, wanted: impl Fn(&Slot) -> bool) -> bool {
    let wanted = |slot| is_current(slot) && wanted(slot);
    let mut has_woken = false;
    for slot in page.slots.used() {
        let owner = slot.owner.load(SeqCst);
        if owner != Slot::FREE
            && wanted(slot)
            && let Some(pid) = census.process_of(owner.cast_signed())
            && slot.pass(owner, owner | Slot::LOCKED)
        {
            if wanted(slot) {
                slot.timeout.iter().for_each(|part| part.store(0, SeqCst));
                slot.wakes.fetch_add(1, SeqCst);
                has_woken |= tree::signal_thread(pid, owner.cast_signed(), slot.signal(signal));
            }
            slot.owner.store(owner, SeqCst);
            futex::wake(&slot.owner);
        }
    }
    has_woken
}

type Wait<'a> = (&'a Sleeper, &'a Slot);

fn is_current(slot: &Slot) -> bool {
    !slot.abandoned.load(SeqCst) && slot.wakes.load(SeqCst) < MAX_WAKES
}

fn is_among(slot: &Slot, waits: &[Wait]) -> bool {
    waits.iter().any(|(_, other)| std::ptr::eq(slot, *other))
}

/// A sleeper whose timers the shim does not show.
fn unpublished(sleepers: &[Sleeper], waits: &[Wait]) -> Option<String> {
    sleepers.iter().find_map(|sleeper| {
        let why = match sleeper.blocked {
            _ if !sleeper.handles_wake_signal && !reach::is_reached(sleeper.pid) => {
                "has not loaded the clock's library"
            }
            Blocked::Hidden => "cannot be inspected through /proc",
            Blocked::Timed if !waits.iter().any(|(waiter, _)| waiter.tid == sleeper.tid) => {
                "waits in a way that the clock cannot shorten"
            }
            _ => return None,
        };
        Some(blame(sleeper, why))
    })
}

fn unknown_timer(sleepers: &[Sleeper], waits: &[Wait]) -> Option<String> {
    let watchers = waits
        .iter()
        .filter(|(_, slot)| slot.watches_timers.load(SeqCst));
    let is_watched = |pid| watchers.clone().any(|(waiter, _)| waiter.pid == pid);
    let mut processes = sleepers
        .iter()
        .filter(|sleeper| sleeper.tid == sleeper.pid && sleeper.blocked != Blocked::Stopped);
    let process = processes
        .find(|process| !is_watched(process.pid) && reach::has_armed_timerfd(process.pid))?;
    Some(blame(process, "sets timers without the C library"))
}

fn blame(sleeper: &Sleeper, why: &str) -> String {
    let process = tree::live_process(sleeper.pid);
    let name = process.as_ref().map_or(&sleeper.name, |it| &it.name);
    format!("`{name}` {why}")
}

/// Files are stamped from a clock that ticks every few milliseconds. Unless it ticks between the
/// last write and the jump, a file from before the jump passes for one from after it. Waiting for
/// every jump would make a program that polls crawl, so later short jumps go without, and a file
/// may then look a few seconds younger than it is.
fn must_wait_for_tick(by: i64, jumps: u64, quiet_since: i64) -> bool {
    (by >= 2 * SECOND || (jumps < 16 && by >= 10 * MILLISECOND))
        && nanos(ClockId::CLOCK_REALTIME_COARSE) <= quiet_since
}

fn real_time() -> i64 {
    nanos(ClockId::CLOCK_REALTIME)
}

fn nanos(clock: ClockId) -> i64 {
    clock_gettime(clock).map_or(0, |time| time.tv_sec() * SECOND + time.tv_nsec())
}
