//! One trial, judged: what is kept of a trace once the checks have read it. An outcome is a list of
//! these.

use std::collections::BTreeMap;

use crate::checks::{self, Evidence};
use crate::history::History;
use crate::story::SCREEN;
use crate::{
    Baseline, Case, Check, Claim, Fault, FaultKind, Omissions, Plan, Rules, Story, Trace,
    Violation, Visit, words,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TrialVerdict {
    Held,
    Failed,
    /// A fault of the plan never fired, or its action failed.
    Unreached,
    /// A stall ended before its caller's timeout could fire.
    Untried,
    Error,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Trial {
    pub plan: Plan,
    /// Its place among the plans of its depth, which no scheduling or sharding changes.
    pub rank: Vec<u32>,
    pub verdict: TrialVerdict,
    pub effects: Vec<(String, u32)>,
    pub claims: Vec<(String, Claim)>,
    pub violations: Vec<Violation>,
    /// The pinned cases with this plan that did not match: each one's name, and how it differed.
    pub mismatches: Vec<(String, String)>,
    /// Why it could not be judged.
    pub error: Option<String>,
    /// Why it makes the run inconclusive.
    pub doubt: Option<String>,
    pub notes: Vec<String>,
    /// Whether it failed again on its own. `None` if it was not run again.
    pub confirmed: Option<bool>,
    /// A shorter plan that fails in the same way.
    pub shrunk_to: Option<Plan>,
    /// The plans that would follow from this one, and were pruned as repeats.
    pub pruned: usize,
    /// Those that were pruned as equivalent to others.
    pub equivalents: usize,
    /// Those that were left out for any other reason.
    pub omitted: Omissions,
    /// The run had no room left, so of its effects, claims and violations only a few are kept.
    pub abridged: bool,
    /// The actions whose commands failed, and what each said.
    pub failed_actions: Vec<(String, String)>,
    pub story: Option<Box<Story>>,
    pub seconds: f64,
}

impl Trial {
    pub fn judge(plan: &Plan, trace: &Trace, baseline: &Baseline, rules: &Rules) -> Trial {
        let trace = baseline.inference.apply(trace, rules);
        Trial::of(plan, &History::of(&trace), baseline, rules)
    }

    /// The history must have the inferred effects in it already.
    pub(crate) fn of(plan: &Plan, history: &History, baseline: &Baseline, rules: &Rules) -> Trial {
        let trace = history.trace;
        let error = trace.error().map(str::to_owned);
        // With a reading missing, a check would take "not seen" for "did not happen".
        let violations = match error {
            None => checks::judge(&Evidence {
                history,
                baseline,
                rules,
            }),
            Some(_) => Vec::new(),
        };
        let overrun = trace.gave_up_after().filter(|_| violations.is_empty());
        let doubt = overrun.map(|after| {
            let after = words::duration(after);
            format!(
                "it did not end within {after}. Set `timeout` to wait longer, or to \
                 make this a finding"
            )
        });
        let verdict = if !violations.is_empty() {
            TrialVerdict::Failed
        } else if error.is_some() || doubt.is_some() {
            TrialVerdict::Error
        } else {
            clean_verdict(plan, trace)
        };
        let doubt = doubt.or_else(|| too_short(trace).filter(|_| verdict == TrialVerdict::Untried));
        let story = (verdict != TrialVerdict::Held)
            .then(|| Story::judged(history, rules, &violations, SCREEN));
        Trial {
            plan: plan.clone(),
            rank: Vec::new(),
            verdict,
            effects: history.counts().into_iter().collect(),
            claims: baseline.final_claims(history, rules).into_iter().collect(),
            violations,
            mismatches: Vec::new(),
            error,
            doubt,
            notes: trace.notes(),
            confirmed: None,
            shrunk_to: None,
            pruned: 0,
            equivalents: 0,
            omitted: Omissions::new(),
            abridged: false,
            failed_actions: trace
                .failed_actions()
                .map(|(name, said)| (name.clone(), said.clone()))
                .collect(),
            story,
            seconds: trace.took.as_secs_f64(),
        }
    }

    pub fn breaks(&self, like: &Violation) -> bool {
        self.violations.iter().any(|each| each.is_like(like))
    }

    pub(crate) fn is_only_slow(&self) -> bool {
        let is_overrun = |violation: &Violation| violation.check == Check::Settles;
        !self.violations.is_empty() && self.violations.iter().all(is_overrun)
    }

    /// How this trial differs from what a case expects.
    pub(crate) fn mismatch(&self, case: &Case, trace: &Trace) -> Option<String> {
        if self.verdict == TrialVerdict::Error {
            return None;
        }
        if let Some(fault) = unfired(&self.plan, trace) {
            return Some(format!("`{fault}` never fired"));
        }
        let effects: BTreeMap<_, _> = self.effects.iter().cloned().collect();
        let claims: BTreeMap<_, _> = self.claims.iter().cloned().collect();
        let wrong_effects = case.effects.iter().filter_map(|(name, wanted)| {
            let count = effects.get(name).unwrap_or(&0);
            let times = words::count(*count as usize, "time");
            (count != wanted).then(|| format!("\"{name}\" happened {times}, not {wanted}"))
        });
        let wrong_claims = case.claims.iter().filter_map(|(name, wanted)| {
            let claim = claims.get(name).unwrap_or(&Claim::Unknown);
            (claim != wanted).then(|| format!("\"{name}\" was claimed {claim}, not {wanted}"))
        });
        let differences: Vec<String> = wrong_effects.chain(wrong_claims).collect();
        (!differences.is_empty()).then(|| differences.join("; "))
    }
}

/// The verdict on a trial that broke no check.
pub(crate) fn clean_verdict(plan: &Plan, trace: &Trace) -> TrialVerdict {
    if !was_made(plan, trace) {
        TrialVerdict::Unreached
    } else if trace.stall_ended_first().is_some() {
        TrialVerdict::Untried
    } else {
        TrialVerdict::Held
    }
}

fn too_short(trace: &Trace) -> Option<String> {
    let (after, _) = trace.stall_ended_first().filter(|(_, short)| *short)?;
    Some(format!(
        "on the real clock, its stall ended after {} and the caller had yet to time out. Remove \
         `stall`, so that it waits for that",
        words::duration(after)
    ))
}

/// Whether all that the plan says came about.
pub(crate) fn was_made(plan: &Plan, trace: &Trace) -> bool {
    // A procedure may end without coming to the transaction that was to be aborted.
    let escaped = |visit: &Visit| {
        visit.kinds().any(|kind| *kind == FaultKind::Abort)
            && visit.answer.as_ref().is_some_and(|answer| answer.success)
    };
    unfired(plan, trace).is_none()
        && trace.failed_actions().next().is_none()
        && !trace.visits().any(|(_, visit)| escaped(visit))
}

/// The first fault of the plan that did not fire.
pub(crate) fn unfired<'a>(plan: &'a Plan, trace: &Trace) -> Option<&'a Fault> {
    plan.faults().find(|fault| trace.fired_at(fault).is_none())
}
