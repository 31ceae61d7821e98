//! Describing a simulation: what to try, and trying it.

use std::ops::RangeInclusive;
use std::time::Duration;

use proptest::strategy::Strategy;

use super::Sim;
use crate::clock::whole_ms;
use crate::plans::Plans;
use crate::{Outcome, Plan, Record, world};

impl<S: 'static> Sim<S> {
    /// The most faults in one trial. The default is 1.
    pub fn depth(self, depth: usize) -> Self {
        self.with(|it| it.depth = depth)
    }

    /// The kinds of fault to try, actions included. `"default"` stands for the default kinds.
    pub fn faults(self, kinds: &[&str]) -> Self {
        self.with(|it| it.kinds = kinds.iter().map(ToString::to_string).collect())
    }

    /// Plans every repeat of an operation, not only the first two and the last, and both of two
    /// faults that nobody could tell apart.
    pub fn no_prune(self) -> Self {
        self.with(|it| it.prune = false)
    }

    /// Stops at the first finding.
    pub fn fail_fast(self) -> Self {
        self.with(|it| it.fail_fast = true)
    }

    /// Samples this many plans in place of trying all, and shrinks those that fail.
    pub fn random(self, plans: usize) -> Self {
        self.with(|it| it.random = Some(plans))
    }

    /// Searches under each of these seeds, until one does not hold. The default is the seed 0.
    ///
    /// A seed sets the latencies, the order in which hosts run, the sample, and with `--cfg
    /// tokio_unstable` the ties of `select!`.
    pub fn seeds(self, seeds: impl IntoIterator<Item = u64>) -> Self {
        const MOST: usize = 1 << 20;
        self.with(|it| {
            it.seeds = seeds.into_iter().take(MOST + 1).collect();
            it.mistakes
                .extend((it.seeds.len() > MOST).then(|| format!("give at most {MOST} seeds")));
        })
    }

    /// The range from which each hop's latency is drawn, in whole milliseconds. The default is 1 to
    /// 3 ms.
    pub fn latency(self, range: RangeInclusive<Duration>) -> Self {
        self.with(|it| {
            it.latency_ms = whole_ms(*range.start())..=whole_ms(*range.end());
            it.mistakes.extend(
                range
                    .is_empty()
                    .then(|| "the latency's range is empty; put the lower end first".into()),
            );
        })
    }

    /// How long a stall, an outage or a delay lasts when its fault does not say. The default is 15
    /// minutes.
    pub fn stall(self, stall: Duration) -> Self {
        self.with(|it| it.stall = Duration::from_millis(whole_ms(stall)))
    }

    /// Time for services to finish after the last job. By default they get it until they have
    /// settled.
    pub fn linger(self, linger: Duration) -> Self {
        self.with(|it| it.linger = Some(linger))
    }

    /// A trial that takes longer, in virtual time, fails `settles`. Without this, one of over 6
    /// hours is inconclusive.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|it| it.timeout = Some(timeout))
    }

    /// Makes it an error, not a warning, when two runs of one plan differ, and runs every plan of
    /// one fault twice.
    pub fn strict(self) -> Self {
        self.with(|it| it.strict = true)
    }

    /// Runs the search, and prints its summary.
    ///
    /// # Panics
    ///
    /// Unless the verdict is that it holds. The message has each finding's timeline and the command
    /// that replays it.
    #[track_caller]
    pub fn check(&self) {
        let outcome = self.run();
        assert!(outcome.holds(), "\n{outcome}");
        print!("{outcome}");
    }

    /// Runs the search, and returns what [`check`](Self::check) would judge.
    pub fn run(&self) -> Outcome {
        world::search(&self.scenario)
    }

    /// Judges one plan, after the baseline.
    pub fn run_plan(&self, plan: &Plan) -> Outcome {
        world::judge(&self.scenario, plan)
    }

    /// Runs one trial and judges nothing. The error says why it could not be run.
    pub fn record(&self, plan: &Plan) -> Result<Record, String> {
        world::record(&self.scenario, plan)
    }

    /// A proptest strategy for plans of up to [`depth`](Self::depth) faults that all fire, each
    /// with a seed of its own. A plan shrinks to fewer faults, and to the seed 0.
    pub fn plans(&self) -> impl Strategy<Value = Plan> + use<S> {
        Plans::new(self.scenario.clone())
    }
}
