//! A trial's clock: real time, plus whatever has been skipped while everything slept.

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use atmostonce_sandbox::{
    Launch, PausedClock, Probe, ServerClock, Skip, Stride, is_stopped_in_debugger,
};
use atmostonce_scenario::Scenario;
use atmostonce_trial::{Elapsed, ExactPolls, SHORT_STALL};
use tokio::sync::{Notify, SetOnce};

use crate::stopwatch::Stopwatch;
use crate::wake_counter::WakeCounter;

const SKIPPING_STALL: Duration = Duration::from_secs(15 * 60);

/// A trial that has spent this long waiting in ways that cannot be skipped does not belong on the
/// skipping clock.
const MOST_UNREACHABLE: Duration = Duration::from_secs(1);
/// After a jump, a thread usually sleeps again sooner than the runtime's timers, which count
/// milliseconds, can tell.
const SHORT_PAUSES: [Duration; 4] = [
    Duration::from_micros(20),
    Duration::from_micros(60),
    Duration::from_micros(150),
    Duration::from_micros(400),
];
const LONGEST_PAUSE_MS: u64 = 8;
const LOOK_FOR_A_DEBUGGER: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Skipping {
    Never,
    /// A trial in which time cannot be skipped is an error.
    Always,
    /// Such a trial is run again on the real clock.
    WhereSound,
}

pub(crate) struct Clock {
    real: Stopwatch,
    /// The terminal, in a trial that a debugger may stop.
    terminal: OnceCell<PathBuf>,
    stall: Duration,
    skipping: Option<atmostonce_sandbox::Clock>,
    /// Every command of the trial.
    probes: RefCell<Vec<Probe>>,
    holds: Rc<Cell<usize>>,
    /// The harness's own sleeps, by their end and a serial number. One that goes past polls has
    /// when it began.
    timers: RefCell<BTreeMap<TimerKey, Option<(Elapsed, ExactPolls)>>>,
    sleeps: Cell<u64>,
    jumps: Cell<u32>,
    jumped: Notify,
    wakes: WakeCounter,
    given_up: SetOnce<String>,
}

type TimerKey = (Duration, u64);

struct Timer<'a>(&'a Clock, TimerKey);

/// Says that something is in flight outside the trial, so that time may not jump.
pub(crate) struct Hold(Rc<Cell<usize>>);

impl Clock {
    pub fn new(scenario: &Scenario, skipping: Skipping) -> std::io::Result<Clock> {
        let skips = skipping != Skipping::Never;
        let skipping = skips.then(atmostonce_sandbox::Clock::new).transpose()?;
        Ok(Clock::of(scenario, skipping))
    }

    pub fn of(scenario: &Scenario, skipping: Option<atmostonce_sandbox::Clock>) -> Clock {
        let default_stall = skipping.as_ref().map_or(SHORT_STALL, |_| SKIPPING_STALL);
        Clock {
            real: Stopwatch::start(),
            terminal: OnceCell::new(),
            stall: scenario.stall.unwrap_or(default_stall),
            skipping,
            probes: RefCell::default(),
            holds: Rc::default(),
            timers: RefCell::default(),
            sleeps: Cell::new(0),
            jumps: Cell::new(0),
            jumped: Notify::new(),
            wakes: WakeCounter::default(),
            given_up: SetOnce::new(),
        }
    }

    /// `None` for the real clock.
    pub fn pause(&self) -> Option<PausedClock> {
        self.skipping.as_ref().map(atmostonce_sandbox::Clock::pause)
    }

    /// Whether idle time costs nothing.
    pub fn skips(&self) -> bool {
        self.skipping.is_some()
    }

    /// Puts a command on this clock. Its environment must be complete.
    pub fn prepare(&self, launch: &mut Launch) {
        self.skipping.iter().for_each(|clock| clock.prepare(launch));
    }

    /// Takes a database server along, if it can follow.
    pub fn lead(&self, server: Option<Arc<ServerClock>>) {
        if let (Some(clock), Some(server)) = (&self.skipping, server) {
            clock.lead(server);
        }
    }

    pub fn now(&self) -> Duration {
        self.elapsed().time
    }

    pub fn elapsed(&self) -> Elapsed {
        let real = self.real.elapsed();
        let skipped = self.skipping.as_ref().map(|clock| clock.skipped());
        Elapsed {
            time: real + skipped.unwrap_or_default(),
            turns: self.jumps.get(),
            real,
        }
    }

    pub async fn sleep(&self, length: Duration) {
        self.sleep_with(length, None).await;
    }

    pub async fn sleep_past_polls(&self, length: Duration, exact: ExactPolls) {
        self.sleep_with(length, Some((self.elapsed(), exact))).await;
    }

    pub async fn sleep_in_real_time(&self, length: Duration) {
        let end = self.real.elapsed().saturating_add(length);
        while self.real.elapsed() < end {
            tokio::time::sleep(end.saturating_sub(self.real.elapsed())).await;
        }
    }

    /// Has the harness's own time stand still, and none be skipped, whenever a program is stopped
    /// in a debugger.
    pub fn stop_for_debugger(&self, terminal: PathBuf) {
        self.terminal.get_or_init(|| terminal);
    }

    fn is_stopped(&self) -> bool {
        let is_stopped = |at: &PathBuf| is_stopped_in_debugger(&self.probes.borrow(), at);
        self.terminal.get().is_some_and(is_stopped)
    }

    async fn follow_debugger(&self) -> ! {
        while self.terminal.get().is_some() {
            self.real.set_running(!self.is_stopped());
            tokio::time::sleep(LOOK_FOR_A_DEBUGGER).await;
        }
        std::future::pending().await
    }

    async fn sleep_with(&self, length: Duration, polls: Option<(Elapsed, ExactPolls)>) {
        let end = self.now().saturating_add(length);
        let timer = Timer(self, (end, self.sleeps.replace(self.sleeps.get() + 1)));
        self.timers.borrow_mut().insert(timer.1, polls);
        while let Some(left) = end.checked_sub(self.now()).filter(|left| !left.is_zero()) {
            let _ = tokio::time::timeout(left, self.jumped.notified()).await;
        }
    }

    pub fn stall(&self) -> Duration {
        self.stall
    }

    pub fn watch(&self, probe: Probe) {
        self.probes.borrow_mut().push(probe);
    }

    pub fn probes(&self) -> Ref<'_, Vec<Probe>> {
        self.probes.borrow()
    }

    pub fn hold(&self) -> Hold {
        self.holds.set(self.holds.get() + 1);
        Hold(self.holds.clone())
    }

    /// Ends once the harness has dealt with all that the programs have sent so far.
    pub async fn catch_up(&self) {
        let _not_idle = self.hold();
        self.wakes.lull().await;
    }

    /// Runs a trial, which must be one future with all its tasks in it, and skips the time in which
    /// it is idle.
    pub async fn run<T>(&self, trial: impl Future<Output = T>) -> T {
        let drive = async {
            let _ = self.given_up.set(self.drive().await);
            std::future::pending().await
        };
        tokio::select! {
            biased;
            result = self.wakes.watch(trial) => result,
            never = drive => never,
            never = self.follow_debugger() => never,
        }
    }

    /// Ends, with the reason, if it turns out that this trial's time cannot be skipped.
    pub async fn gives_up(&self) -> &str {
        self.given_up.wait().await
    }

    async fn drive(&self) -> String {
        let Some(clock) = &self.skipping else {
            return std::future::pending().await;
        };
        let mut misses = SHORT_PAUSES.len();
        let mut unreachable = Duration::ZERO;
        loop {
            let began = Instant::now();
            pause(misses).await;
            misses += 1;
            match self.try_to_skip(clock).await {
                Skip::Jumped => {
                    misses = 0;
                    self.jumps.set(self.jumps.get() + 1);
                    self.jumped.notify_waiters();
                }
                Skip::Busy => {}
                Skip::Idle => misses = misses.max(SHORT_PAUSES.len()),
                Skip::Unreachable(reason) => {
                    unreachable += began.elapsed();
                    if unreachable > MOST_UNREACHABLE {
                        return reason;
                    }
                }
            }
        }
    }

    /// All that the programs sent before they fell asleep must have been dealt with, or the answer
    /// to it would be late.
    async fn try_to_skip(&self, clock: &atmostonce_sandbox::Clock) -> Skip {
        let Some(quiet) = clock.look(&self.probes.borrow()) else {
            return Skip::Busy;
        };
        if self.holds.get() > 0 || self.is_stopped() || !self.wakes.is_idle().await {
            return Skip::Busy;
        }
        let next = self.timers.borrow().keys().next().copied();
        let next = next.map(|(end, _)| end.saturating_sub(self.now()));
        clock.set_stride(self.stride());
        clock.skip(&self.probes.borrow(), quiet, next)
    }

    fn stride(&self) -> Stride {
        let now = self.elapsed();
        let stride = |(began, exact): &(Elapsed, ExactPolls)| match now - *began {
            waited if waited.turns >= exact.turns_of_sleeps => Stride::PastAll,
            waited if waited.turns >= exact.turns && waited.time >= exact.time => Stride::PastPolls,
            _ => Stride::None,
        };
        let timers = self.timers.borrow();
        timers
            .values()
            .flatten()
            .map(stride)
            .max()
            .unwrap_or_default()
    }
}

/// Waits a little longer for each look in a row that led to no jump.
async fn pause(misses: usize) {
    match SHORT_PAUSES.get(misses) {
        Some(length) => {
            std::thread::sleep(*length);
            tokio::task::yield_now().await;
        }
        None => {
            let length = (misses as u64 / 8).clamp(1, LONGEST_PAUSE_MS);
            tokio::time::sleep(Duration::from_millis(length)).await;
        }
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.timers.borrow_mut().remove(&self.1);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}
