//! The trial's time, and the timers of the harness itself, which always fire exactly.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::time::Duration;

/// tokio's timers know no finer time.
pub(crate) const TICK: Duration = Duration::from_millis(1);
/// Keeps sums of lengths from overflowing.
const LONGEST_MS: u128 = 1 << 40;

/// The time since the trial began, readable from any thread.
#[derive(Debug, Clone, Default)]
pub(crate) struct Dial(Arc<AtomicU64>);

impl Dial {
    pub fn now(&self) -> Duration {
        Duration::from_millis(self.0.load(Relaxed))
    }
}

#[derive(Default)]
pub(crate) struct Clock {
    pub dial: Dial,
    timers: RefCell<BTreeMap<(Duration, u64), Waker>>,
    made: Cell<u64>,
}

struct Timer<'a>(&'a Clock, (Duration, u64));

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.timers.borrow_mut().remove(&self.1);
    }
}

impl Clock {
    pub fn now(&self) -> Duration {
        self.dial.now()
    }

    pub fn next_timer(&self) -> Option<Duration> {
        self.timers.borrow().keys().next().map(|(due, _)| *due)
    }

    pub fn set(&self, now: Duration) {
        self.dial.0.store(whole_ms(now), Relaxed);
        while let Some(due) = self.timers.borrow_mut().first_entry()
            && due.key().0 <= now
        {
            due.remove().wake();
        }
    }

    pub fn sleep(&self, length: Duration) -> impl Future<Output = ()> {
        let due = self.now() + Duration::from_millis(whole_ms(length));
        let timer = Timer(self, (due, self.made.replace(self.made.get() + 1)));
        poll_fn(move |cx| {
            let Timer(clock, key) = &timer;
            if clock.now() >= due {
                return Poll::Ready(());
            }
            clock.timers.borrow_mut().insert(*key, cx.waker().clone());
            Poll::Pending
        })
    }
}

/// Rounded up.
pub(crate) fn whole_ms(length: Duration) -> u64 {
    length.as_nanos().div_ceil(1_000_000).min(LONGEST_MS) as u64
}
