//! Groups failing trials into findings.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{Check, Plan, Trial, Violation};

/// A known finding, which is reported and does not fail the run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accept {
    pub check: Check,
    pub reason: String,
    /// A glob that all the finding's plans must match.
    pub faults: Option<String>,
}

impl Accept {
    pub(crate) fn covers<'a>(
        &self,
        check: Check,
        mut plans: impl Iterator<Item = &'a Plan>,
    ) -> bool {
        let glob = WildMatch::new(self.faults.as_deref().unwrap_or("*"));
        self.check == check && plans.all(|plan| glob.matches(&plan.texts().join("; ")))
    }
}

/// Failing trials that share a check, an effect and their points.
#[derive(Debug, Clone)]
pub struct Finding<'a> {
    /// The one with the simplest plan.
    pub trial: &'a Trial,
    pub violation: &'a Violation,
    pub others: Vec<&'a Trial>,
    pub accepted: Option<&'a Accept>,
}

impl<'a> Finding<'a> {
    pub fn plans(&self) -> impl Iterator<Item = &'a Plan> {
        std::iter::once(self.trial)
            .chain(self.others.iter().copied())
            .map(|trial| &trial.plan)
    }

    pub fn confirmed(&self) -> bool {
        self.trial.confirmed == Some(true)
    }
}

/// `trials` must be in their stable order, which has the simplest plans first.
pub(crate) fn group<'a>(trials: &'a [Trial], accepts: &'a [Accept]) -> Vec<Finding<'a>> {
    let failing = || trials.iter().filter(|trial| !trial.violations.is_empty());
    let by_plan: HashMap<&Plan, &Trial> = failing().map(|trial| (&trial.plan, trial)).collect();
    let mut findings: Vec<Finding> = Vec::new();
    let mut places = BTreeMap::new();
    for trial in failing() {
        for violation in &trial.violations {
            let root = root_of(trial, violation, &by_plan);
            let points: Vec<_> = root.plan.faults().map(|fault| &fault.at).collect();
            let place = *places
                .entry((violation.check, &violation.effect, points))
                .or_insert(findings.len());
            match findings.get_mut(place) {
                Some(finding) => finding.others.push(trial),
                None => findings.push(Finding {
                    trial,
                    violation,
                    others: Vec::new(),
                    accepted: None,
                }),
            }
        }
    }
    for finding in &mut findings {
        finding.accepted = accepts
            .iter()
            .find(|accept| accept.covers(finding.violation.check, finding.plans()));
    }
    findings
}

/// A plan that only adds faults to one that already fails in the same way tells nothing new.
fn root_of<'a>(
    trial: &'a Trial,
    violation: &Violation,
    by_plan: &HashMap<&Plan, &'a Trial>,
) -> &'a Trial {
    let shorter = (0..trial.plan.depth()).map(|index| trial.plan.without(index));
    let mut known = trial
        .shrunk_to
        .clone()
        .into_iter()
        .chain(shorter)
        .filter_map(|plan| by_plan.get(&plan).copied());
    match known.find(|shorter| shorter.breaks(violation)) {
        Some(shorter) if shorter.plan.depth() < trial.plan.depth() => {
            root_of(shorter, violation, by_plan)
        }
        _ => trial,
    }
}
