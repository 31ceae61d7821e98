//! Describing a simulation: what must hold.

use std::rc::Rc;

use atmostonce_model::{Accept, Check};

use super::{Sim, state_of};
use crate::scenario::{Scenario, Verifier};
use crate::{Case, Record, outside};

impl<S: 'static> Sim<S> {
    /// How often each effect from [`Host::effect`](crate::Host::effect) or
    /// [`effects`](Self::effects) may happen. The default is 1.
    pub fn limit(self, limit: u32) -> Self {
        self.with(|it| it.rules.observed_limit = limit)
    }

    /// Checks that every effect of the baseline has happened by the end.
    pub fn at_least_once(self) -> Self {
        self.with(|it| it.rules.at_least_once = true)
    }

    /// Checks that all of these effects happen, or none.
    pub fn atomic(self, effects: &[&str]) -> Self {
        self.with(|it| {
            it.rules
                .atomic
                .push(effects.iter().map(ToString::to_string).collect())
        })
    }

    /// Checks that `second` never happens unless `first` has.
    pub fn before(self, first: &str, second: &str) -> Self {
        self.with(|it| it.rules.before.push([first.to_owned(), second.to_owned()]))
    }

    /// Checks that no request is tried more often than this in a row.
    pub fn max_attempts(self, most: u32) -> Self {
        self.with(|it| it.rules.max_attempts = Some(most))
    }

    /// Adds a check of your own, run at the end of each trial. An `Err` fails `custom`.
    pub fn verify(self, check: impl AsyncFn(&S, &Record) -> Result<(), String> + 'static) -> Self {
        let verifier: Verifier = Rc::new(move |state, record| {
            outside::run("`verify`", async {
                check(state_of::<S>(state), record).await
            })
        });
        self.with(|it| it.verifiers.push(verifier))
    }

    /// Turns a check off, by its name.
    pub fn skip(self, check: &str) -> Self {
        self.with_check(check, |it, check| it.rules.skip.push(check))
    }

    /// Accepts the findings of `check` whose plans all match the glob `faults`. One that no seed
    /// needs fails the test.
    pub fn accept(self, check: &str, faults: &str, reason: &str) -> Self {
        let (reason, faults) = (reason.to_owned(), Some(faults.to_owned()));
        self.with_check(check, |it, check| {
            it.accepts.push(Accept {
                check,
                reason,
                faults,
            })
        })
    }

    /// Adds a pinned plan. At depth 0 only the cases run.
    pub fn case(self, case: Case) -> Self {
        self.with(|it| it.cases.push(case))
    }

    fn with_check(self, name: &str, change: impl FnOnce(&mut Scenario, Check)) -> Self {
        self.with(|it| match name.parse() {
            Ok(check) => change(it, check),
            Err(error) => it.mistakes.push(error.to_string()),
        })
    }
}
