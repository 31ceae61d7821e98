//! A trial's timeout, and the waits that it does not count or that make it no finding.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use atmostonce_model::{Event, Plan, words};

use crate::changes::Changes;
use crate::spec::{SHORT_STALL, TrialSpec};

pub struct Timeout {
    pub(crate) length: Duration,
    set_by_user: bool,
    stops: Cell<u32>,
    changes: Changes,
    waiting_for: RefCell<Vec<String>>,
}

struct Guard<F: FnMut()>(F);

impl<F: FnMut()> Drop for Guard<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Timeout {
    /// The default does not count the waits that the scenario itself asks for.
    pub(crate) fn new(spec: &TrialSpec, plan: &Plan) -> Timeout {
        let pauses = spec.jobs.iter().filter_map(|job| job.pause);
        let longest_wait = pauses.fold(spec.stall, Duration::max);
        let extra = longest_wait.saturating_sub(SHORT_STALL);
        let waits = plan.faults().map(|fault| fault.lasting.unwrap_or(extra));
        let default = spec.default_timeout + waits.filter(|_| !spec.skips).sum::<Duration>();
        Timeout {
            length: spec.timeout.unwrap_or(default),
            set_by_user: spec.timeout.is_some(),
            stops: Cell::new(0),
            changes: Changes::default(),
            waiting_for: RefCell::default(),
        }
    }

    /// The timeout does not run while the value lives. Such a wait must have a bound of its own.
    pub fn stop(&self) -> impl Sized {
        self.stops.update(|stops| stops + 1);
        self.changes.announce();
        Guard(|| {
            self.stops.update(|stops| stops - 1);
            self.changes.announce();
        })
    }

    /// While the value lives, the trial waits for this and not for the programs under test.
    pub fn waiting_for(&self, what: &str) -> impl Sized + use<'_> {
        let what = what.to_owned();
        self.waiting_for.borrow_mut().push(what.clone());
        Guard(move || {
            let mut all = self.waiting_for.borrow_mut();
            if let Some(at) = all.iter().position(|other| *other == what) {
                all.remove(at);
            }
        })
    }

    /// Ends when the time has run out by this clock, with the event that says so.
    pub(crate) async fn expired(
        &self,
        now: impl Fn() -> Duration,
        sleep: impl AsyncFn(Duration),
    ) -> Event {
        let mut left = self.length;
        while !left.is_zero() {
            self.changes.until(|| self.stops.get() == 0).await;
            let began = now();
            tokio::select! {
                biased;
                () = self.changes.until(|| self.stops.get() > 0) => {}
                () = sleep(left) => break,
            }
            left = left.saturating_sub(now() - began);
        }
        match self.waiting_for.borrow().last() {
            Some(what) => Event::Error(format!(
                "after {}, the trial was still waiting for {what}",
                words::duration(self.length)
            )),
            None => self.timed_out(),
        }
    }

    pub(crate) fn timed_out(&self) -> Event {
        Event::TimedOut {
            after: self.length,
            set_by_user: self.set_by_user,
        }
    }
}
