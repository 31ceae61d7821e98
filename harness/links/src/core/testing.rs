//! A trial for tests, on tokio's paused clock.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{Caller, Gate, Injector, LocalFuture, ProcessFault, Redactor, TrialControl};

pub(crate) const STALL: Duration = Duration::from_secs(100);

pub(crate) struct Paused {
    started: Instant,
    /// They are only written down, so every caller lives on.
    pub process_faults: RefCell<Vec<ProcessFault>>,
}

impl TrialControl for Paused {
    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn sleep(&self, length: Duration) -> LocalFuture<'_> {
        Box::pin(sleep(length))
    }

    fn stall(&self) -> Duration {
        STALL
    }

    fn strike<'a>(
        &'a self,
        fault: ProcessFault,
        _: &'a Caller,
        _: &'a str,
    ) -> LocalFuture<'a, bool> {
        self.process_faults.borrow_mut().push(fault);
        Box::pin(async { true })
    }
}

/// A trial of this plan whose jobs have started.
pub(crate) fn begin(plan: &str) -> (Rc<Injector>, Rc<Paused>) {
    let plan = plan
        .split_terminator("; ")
        .map(|fault| fault.parse().unwrap())
        .collect();
    let control = Rc::new(Paused {
        started: Instant::now(),
        process_faults: RefCell::default(),
    });
    let injector = Injector::new(&plan, control.clone(), false, Redactor::default());
    injector.watch(true);
    (injector, control)
}

/// The way of the process `job` into this link, in a trial of this plan.
pub(crate) fn gate(link: &str, plan: &str) -> Gate {
    let caller = Caller {
        process: Some("job".into()),
        ..Caller::default()
    };
    Gate::new(&begin(plan).0, link, caller)
}
