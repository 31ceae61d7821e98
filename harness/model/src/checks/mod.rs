//! The checks. Each is a pure function of a trial's history and the baseline. To add one, add a
//! variant to [`Check`]: the compiler then asks for its name there, and for its function here.

mod at_most_once;
mod claims;
mod conduct;
mod effects;
mod evidence;
mod hints;
mod knowledge;
mod requests;

use std::collections::BTreeSet;

use strum::VariantArray;

pub(crate) use self::evidence::Evidence;
use crate::{Check, Violation};

/// The first violation of each check for each effect.
pub(crate) fn judge(evidence: &Evidence) -> Vec<Violation> {
    let mut seen = BTreeSet::new();
    Check::VARIANTS
        .iter()
        .filter(|check| !evidence.rules.skip.contains(check))
        .flat_map(|check| violations(*check, evidence))
        .filter(|violation| seen.insert((violation.check, violation.effect.clone())))
        .map(|violation| hints::add(violation, evidence))
        .collect()
}

fn violations(check: Check, evidence: &Evidence) -> Vec<Violation> {
    match check {
        Check::AtMostOnce => at_most_once::judge(evidence),
        Check::NoFalseSuccess => claims::no_false_success(evidence),
        Check::NoFalseFailure => claims::no_false_failure(evidence),
        Check::NoFalseUnknown => knowledge::no_false_unknown(evidence),
        Check::Intact => requests::intact(evidence),
        Check::NoLeaks => conduct::no_leaks(evidence),
        Check::Settles => conduct::settles(evidence),
        Check::Atomic => effects::atomic(evidence),
        Check::InOrder => effects::in_order(evidence),
        Check::AtLeastOnce => effects::at_least_once(evidence),
        Check::BoundedRetries => requests::bounded_retries(evidence),
        Check::NoSecrets => conduct::no_secrets(evidence),
        Check::MustPass => conduct::must_pass(evidence),
        Check::Custom => conduct::custom(evidence),
    }
}
