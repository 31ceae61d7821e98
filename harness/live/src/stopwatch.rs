//! The real time that a trial has taken, without that in which a debugger held it.

use std::cell::Cell;
use std::time::{Duration, Instant};

pub(crate) struct Stopwatch {
    /// Up to the last stop.
    counted: Cell<Duration>,
    running_since: Cell<Option<Instant>>,
}

impl Stopwatch {
    pub fn start() -> Stopwatch {
        Stopwatch {
            counted: Cell::default(),
            running_since: Cell::new(Some(Instant::now())),
        }
    }

    pub fn elapsed(&self) -> Duration {
        let running = self.running_since.get().map(|since| since.elapsed());
        self.counted.get() + running.unwrap_or_default()
    }

    pub fn set_running(&self, is_running: bool) {
        self.counted.set(self.elapsed());
        self.running_since.set(is_running.then(Instant::now));
    }
}
