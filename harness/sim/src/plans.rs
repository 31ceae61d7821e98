//! The proptest strategy that makes plans and shrinks them.

use std::fmt;
use std::rc::Rc;

use atmostonce_model::{self as model, Settings, next_faults};
use proptest::prelude::any;
use proptest::sample::Index;
use proptest::strategy::{NewTree, Strategy, ValueTree};
use proptest::test_runner::{Reason, TestRunner};

use crate::scenario::Scenario;
use crate::trial::Trials;
use crate::{Plan, world};

type Seeded = (model::Plan, u64);

pub(crate) struct Plans(Rc<Trials>);

impl fmt::Debug for Plans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the plans of {:?}", self.0.scenario.name)
    }
}

impl Plans {
    pub fn new(scenario: Scenario) -> Plans {
        Plans(Rc::new(Trials::new(Rc::new(scenario))))
    }

    /// Which points exist depends on the faults so far, so each step of the walk is a trial.
    fn walk(&self, settings: &Settings, seed: u64, choices: &[Index]) -> model::Plan {
        let mut plan = model::Plan::default();
        for choice in choices {
            let faults = next_faults(&plan, &self.0.run(&plan, seed), settings).faults;
            if faults.is_empty() {
                break;
            }
            plan = plan.then(choice.get(&faults).clone());
        }
        plan
    }
}

impl Strategy for Plans {
    type Tree = Shrinker;
    type Value = Plan;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let scenario = &self.0.scenario;
        let depths = scenario.depth.min(1)..=scenario.depth;
        let settings = world::settings(scenario, 0).map_err(Reason::from)?;
        let choices = proptest::collection::vec(any::<Index>(), depths);
        let seeded = (any::<u64>(), choices);
        let (seed, choices) = seeded.new_tree(runner)?.current();
        let failing = (self.walk(&settings, seed, &choices), seed);
        // Plans with no fault would all pass, and prove nothing.
        if failing.0.depth() == 0 && !choices.is_empty() {
            let why = "no chosen fault applies at any point that the baseline reached";
            return Err(format!("{why}; `check` says why").into());
        }
        Ok(Shrinker {
            trials: self.0.clone(),
            current: failing.clone(),
            failing,
            untried: Vec::new(),
        })
    }
}

pub(crate) struct Shrinker {
    trials: Rc<Trials>,
    /// The simplest plan that is known to fail.
    failing: Seeded,
    current: Seeded,
    /// The plans one step simpler than `failing`, last first.
    untried: Vec<Seeded>,
}

impl Shrinker {
    fn try_next(&mut self) -> bool {
        while let Some((plan, seed)) = self.untried.pop() {
            let trace = self.trials.run(&plan, seed);
            if plan.faults().all(|fault| trace.fired_at(fault).is_some()) {
                self.current = (plan, seed);
                return true;
            }
        }
        self.current = self.failing.clone();
        false
    }
}

impl ValueTree for Shrinker {
    type Value = Plan;

    fn current(&self) -> Plan {
        Plan::new(self.current.0.texts()).with_seed(self.current.1)
    }

    fn simplify(&mut self) -> bool {
        self.failing = self.current.clone();
        let (plan, seed) = &self.failing;
        let mut simpler = Vec::new();
        // Told that every shorter plan passes, the model's shrinker lists them all.
        model::shrink(plan, |shorter| {
            simpler.push((shorter.clone(), *seed));
            false
        });
        simpler.extend((*seed != 0).then(|| (plan.clone(), 0)));
        simpler.reverse();
        self.untried = simpler;
        self.try_next()
    }

    fn complicate(&mut self) -> bool {
        self.try_next()
    }
}
