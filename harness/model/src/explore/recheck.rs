//! Runs failing plans again, one at a time: to shorten them, and to see whether they repeat.

use std::collections::{HashMap, HashSet};

use super::{Explorer, World, trace_of};
use crate::{Plan, Trace, Trial, TrialVerdict, shrink};

impl Explorer<'_> {
    fn run_alone(&self, world: &mut dyn World, plan: &Plan) -> Option<(Trial, Trace)> {
        trace_of(world, plan).map(|trace| (self.judge(plan, &trace), trace))
    }

    pub(super) fn shrink_failures(&mut self, world: &mut dyn World) {
        self.outcome.sort();
        let mut known: HashMap<Plan, usize> = self
            .outcome
            .trials
            .iter()
            .enumerate()
            .map(|(at, trial)| (trial.plan.clone(), at))
            .collect();
        for at in 0..self.outcome.trials.len() {
            let plan = self.outcome.trials[at].plan.clone();
            let Some(violation) = self.outcome.trials[at].violations.first().cloned() else {
                continue;
            };
            if !self.shrunk.insert(plan.clone()) {
                continue;
            }
            let shrunk = shrink(&plan, |shorter| {
                if !known.contains_key(shorter) {
                    let Some((trial, _)) = self.run_alone(world, shorter) else {
                        return false;
                    };
                    // A guess whose faults did not all fire is no plan that anybody asked for.
                    if trial.verdict == TrialVerdict::Unreached {
                        return false;
                    }
                    known.insert(shorter.clone(), self.outcome.trials.len());
                    self.outcome.trials.push(Trial {
                        rank: vec![u32::MAX],
                        ..trial
                    });
                }
                self.outcome.trials[known[shorter]].breaks(&violation)
            });
            self.outcome.trials[at].shrunk_to = (shrunk != plan).then_some(shrunk);
        }
    }

    /// Runs each finding's plan again on its own, unless that has been done.
    pub(super) fn confirm(&mut self, world: &mut dyn World) {
        self.outcome.sort();
        let mut tried = HashSet::new();
        loop {
            let findings = self.outcome.findings();
            let shown = findings
                .iter()
                .map(|finding| finding.trial)
                .filter(|trial| trial.confirmed.is_none());
            let fresh: HashSet<Plan> = shown
                .map(|trial| trial.plan.clone())
                .filter(|plan| tried.insert(plan.clone()))
                .collect();
            if fresh.is_empty() {
                return;
            }
            for at in 0..self.outcome.trials.len() {
                if fresh.contains(&self.outcome.trials[at].plan) {
                    self.confirm_one(world, at);
                }
            }
        }
    }

    fn confirm_one(&mut self, world: &mut dyn World, at: usize) {
        let Some((mut again, trace)) = self.run_alone(world, &self.outcome.trials[at].plan) else {
            return;
        };
        let trial = &mut self.outcome.trials[at];
        trial.confirmed = Some(
            trial
                .violations
                .iter()
                .all(|violation| again.breaks(violation)),
        );
        // An overrun among other trials that does not repeat alone was our load, not the program's
        // fault.
        if trial.is_only_slow() && again.verdict == TrialVerdict::Held {
            again.rank = trial.rank.clone();
            if let Some(task) = self.slow.remove(&again.plan) {
                self.go_deeper(&task, &mut again, &trace);
            }
            self.outcome.trials[at] = again;
        }
    }
}
