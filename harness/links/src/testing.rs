//! A trial for tests, on tokio's paused clock.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{Blow, Caller, Conductor, LocalFuture, Redactor, Stage};

pub(crate) const STALL: Duration = Duration::from_secs(100);

pub(crate) struct Paused {
    started: Instant,
    /// They are only written down, so every caller lives on.
    pub blows: RefCell<Vec<Blow>>,
}

impl Stage for Paused {
    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn sleep(&self, length: Duration) -> LocalFuture<'_> {
        Box::pin(sleep(length))
    }

    fn stall(&self) -> Duration {
        STALL
    }

    fn strike<'a>(&'a self, blow: Blow, _: &'a Caller, _: &'a str) -> LocalFuture<'a, bool> {
        self.blows.borrow_mut().push(blow);
        Box::pin(async { true })
    }
}

/// A trial of this plan whose jobs have started.
pub(crate) fn begin(plan: &str) -> (Rc<Conductor>, Rc<Paused>) {
    let plan = plan
        .split_terminator("; ")
        .map(|fault| fault.parse().unwrap())
        .collect();
    let stage = Rc::new(Paused {
        started: Instant::now(),
        blows: RefCell::default(),
    });
    let conductor = Conductor::new(&plan, stage.clone(), false, Redactor::default());
    conductor.watch(true);
    (conductor, stage)
}
