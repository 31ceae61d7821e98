//! Groups failing trials into findings, so that one bug is reported once, with its simplest plan.
//! Findings are never stored: every report groups the trials of its outcome again.

use std::collections::{BTreeMap, HashMap};

use crate::{Accept, Plan, Trial, Violation};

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
