//! A search on several threads.

use std::num::NonZero;
use std::thread;

use crate::crew::Crew;
use crate::scenario::Scenario;
use crate::{Outcome, Sim, world};

/// Searches with a thread for each core. The outcome is that of [`Sim::run`], at any number.
///
/// Each thread calls `describe` for a simulation of its own. So its closures need not be `Send`,
/// and what they keep between trials, such as a database, is made there and not shared.
pub fn on_all_cores<'a, S>(describe: impl Fn() -> Sim<S> + Sync + 'a) -> Parallel<'a> {
    Parallel {
        describe: Box::new(move || describe().scenario),
        threads: thread::available_parallelism().map_or(1, NonZero::get),
    }
}

/// A simulation that is searched on several threads. See [`on_all_cores`].
#[must_use = "a simulation does nothing until `check` or `run` is called"]
pub struct Parallel<'a> {
    describe: Box<dyn Fn() -> Scenario + Sync + 'a>,
    threads: usize,
}

impl Parallel<'_> {
    /// How many threads run trials. With 0 or 1, the test's own does.
    pub fn threads(self, threads: usize) -> Self {
        Parallel { threads, ..self }
    }

    /// As [`Sim::check`].
    #[track_caller]
    pub fn check(&self) {
        self.run().check();
    }

    /// As [`Sim::run`].
    pub fn run(&self) -> Outcome {
        let scenario = (self.describe)();
        thread::scope(|scope| {
            let crew = match self.threads {
                0 | 1 => Crew::default(),
                threads => Crew::start(scope, threads, &*self.describe),
            };
            world::search(&scenario, &crew)
        })
    }
}
