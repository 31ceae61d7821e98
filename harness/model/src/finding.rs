//! Groups failing trials into findings, so that one bug is reported once, with its simplest plan.
//! Findings are never stored: every report groups the trials of its outcome again.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::{Accept, Check, Plan, Trial, Violation, general_path};

/// Failing trials that have one cause, as far as can be told from outside.
#[derive(Debug, Clone)]
pub struct Finding<'a> {
    /// The one with the simplest plan.
    pub trial: &'a Trial,
    pub violation: &'a Violation,
    pub others: Vec<&'a Trial>,
    /// The effects with names like its own that went wrong in the same way.
    pub other_effects: Vec<&'a str>,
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

/// What went wrong and in which process, whatever the fault and its point.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Symptom {
    check: Check,
    effect: Option<String>,
    process: Option<String>,
}

impl Symptom {
    pub fn of(plan: &Plan, violation: &Violation) -> Symptom {
        // Either side's plan can make the same order.
        let last = plan.last().filter(|fault| !fault.kind.describe().reorders);
        Symptom {
            check: violation.check,
            effect: violation.effect.as_deref().map(without_ids),
            process: last.and_then(|fault| fault.at.process.clone()),
        }
    }
}

/// The same for `charge 41` and `charge 42`.
fn without_ids(effect: &str) -> String {
    let words = Vec::from_iter(effect.split(' ').map(general_path));
    words.join(" ").replace(|c: char| c.is_ascii_digit(), "")
}

/// What two findings with the same symptom also share, if they have one cause.
#[derive(PartialEq, Eq, Hash)]
enum Bond<'a> {
    /// A job that is lost between its pop and its mark is lost by a fault at any point in between.
    Effect(&'a str),
    /// A loop that charges one order twice does so to each.
    Operation(&'a str, &'a str),
    /// A hang or a leak is about no effect. A timeout that is missing on two links is two bugs.
    Message(&'a str, &'a str),
}

fn bonds<'a>(finding: &Finding<'a>) -> Vec<Bond<'a>> {
    let Some(fault) = finding.trial.plan.last() else {
        return vec![Bond::Operation("", "")];
    };
    let link = &fault.at.link;
    match &finding.violation.effect {
        Some(effect) => vec![
            Bond::Effect(effect),
            Bond::Operation(link, &fault.at.operation),
        ],
        None => vec![Bond::Message(link, &finding.violation.message)],
    }
}

/// `trials` must be in their stable order, which has the simplest plans first.
pub(crate) fn group<'a>(trials: &'a [Trial], accepts: &'a [Accept]) -> Vec<Finding<'a>> {
    let parts = by_points(trials, accepts);
    let mut earlier = Vec::from_iter(0..parts.len());
    let mut firsts = HashMap::new();
    for (at, part) in parts.iter().enumerate() {
        // What is accepted never hides what is not.
        let accept = part.accepted.map(std::ptr::from_ref);
        let symptom = Symptom::of(&part.trial.plan, part.violation);
        for bond in bonds(part) {
            let first = *firsts.entry((symptom.clone(), accept, bond)).or_insert(at);
            let ends = [first, at].map(|each| earliest(&earlier, each));
            earlier[ends[0].max(ends[1])] = ends[0].min(ends[1]);
        }
    }
    let mut findings: BTreeMap<usize, Finding> = BTreeMap::new();
    for (at, part) in parts.into_iter().enumerate() {
        match findings.get_mut(&earliest(&earlier, at)) {
            Some(finding) => {
                finding.others.push(part.trial);
                finding.others.extend(part.others);
                let effect = part.violation.effect.as_deref();
                finding.other_effects.extend(effect);
            }
            None => _ = findings.insert(at, part),
        }
    }
    findings.into_values().map(without_repeats).collect()
}

/// The first of all the parts that this one has been joined to.
fn earliest(earlier: &[usize], mut at: usize) -> usize {
    while earlier[at] != at {
        at = earlier[at];
    }
    at
}

fn without_repeats(mut finding: Finding<'_>) -> Finding<'_> {
    let mut plans = HashSet::from([&finding.trial.plan]);
    finding.others.retain(|trial| plans.insert(&trial.plan));
    let mut effects: HashSet<&str> = finding.violation.effect.as_deref().into_iter().collect();
    finding.other_effects.retain(|name| effects.insert(name));
    finding
}

/// The failing trials that share a check, an effect and their points. An accept covers all of such
/// a group or none of it.
pub(crate) fn by_points<'a>(trials: &'a [Trial], accepts: &'a [Accept]) -> Vec<Finding<'a>> {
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
                    other_effects: Vec::new(),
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
