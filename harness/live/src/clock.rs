//! A trial's clock.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::rc::Rc;
use std::time::{Duration, Instant};

use atmostonce_os::Probe;

use crate::world::Rig;

/// How long a stall lasts on the real clock, unless the scenario says.
pub(crate) const REAL_STALL: Duration = Duration::from_secs(3);

pub(crate) struct Clock {
    started: Instant,
    stall: Duration,
    /// Every command of the trial.
    probes: RefCell<Vec<Probe>>,
    holds: Rc<Cell<usize>>,
}

/// Says that something is in flight outside the trial, so that time may not jump.
pub(crate) struct Hold(Rc<Cell<usize>>);

impl Clock {
    pub fn new(rig: &Rig) -> std::io::Result<Clock> {
        let stall = rig.scenario.stall.unwrap_or(REAL_STALL);
        Ok(Clock { started: Instant::now(), stall, probes: RefCell::default(), holds: Rc::default() })
    }

    /// Whether idle time costs nothing.
    pub fn skips(&self) -> bool {
        false
    }

    /// What puts a command on this clock.
    pub fn env(&self) -> Vec<(OsString, OsString)> {
        Vec::new()
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    pub async fn sleep(&self, length: Duration) {
        if !length.is_zero() {
            tokio::time::sleep(length).await;
        }
    }

    pub fn stall(&self) -> Duration {
        self.stall
    }

    pub fn watch(&self, probe: Probe) {
        self.probes.borrow_mut().push(probe);
    }

    pub fn hold(&self) -> Hold {
        self.holds.set(self.holds.get() + 1);
        Hold(self.holds.clone())
    }

    /// Runs for as long as the trial does.
    pub async fn drive(&self) -> ! {
        loop {
            std::future::pending::<()>().await;
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}
