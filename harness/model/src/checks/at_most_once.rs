//! No effect happens more often than its limit.

use std::collections::BTreeSet;

use super::Evidence;
use crate::history::Happening;
use crate::{Check, Counting, Violation, words};

pub(super) fn judge(evidence: &Evidence) -> Vec<Violation> {
    let mut violations: Vec<Violation> = Vec::new();
    let same_rows = evidence.baseline.inference.excesses(evidence.history.trace);
    for (name, happenings) in evidence.history.effects() {
        if let Some(message) = excess(evidence, name, happenings, same_rows.get(name).copied()) {
            violations.push(Violation::new(Check::AtMostOnce, Some(name), message));
        }
    }
    for (route, effects) in evidence.history.route_totals() {
        // A route that only recovery uses has no number in the baseline to be held to.
        let Some(usual) = evidence.baseline.route_totals.get(route) else {
            continue;
        };
        let (_, limit) = effects[0];
        let names: BTreeSet<&str> = effects.iter().map(|(name, _)| *name).collect();
        let mut effects_reported = violations.iter().flat_map(|each| each.effect.as_deref());
        let reported = effects_reported.any(|name| names.contains(name));
        let limit = usual.saturating_mul(limit);
        if effects.len() > limit as usize && !reported {
            let message = format!(
                "\"{route}\" had {} effects ({}); the limit is {limit}",
                effects.len(),
                words::quoted(names)
            );
            let hint = "Each has its own name, as when a retry makes up a new id.";
            violations.push(Violation::new(Check::AtMostOnce, Some(route), message).hint(hint));
        }
    }
    violations
}

fn excess(
    evidence: &Evidence,
    name: &str,
    happenings: &[Happening],
    same_rows: Option<(u32, u32)>,
) -> Option<String> {
    let history = evidence.history;
    let baseline = evidence.baseline;
    let rules = evidence.rules;
    let usual = baseline.count(name);
    let is_inferred = baseline.inference.link_of(name).is_some();
    let limit = |happening: &Happening| match happening.counted {
        Some((Counting::Named { limit, .. }, _)) => *limit,
        None if !is_inferred => rules.observed_limit,
        // An operation that only recovery uses, such as a refund for each order, has no count to be
        // held to.
        _ if usual == 0 => u32::MAX,
        _ => usual,
    };
    let limit = happenings.iter().map(limit).max()? as usize;
    let count = happenings.len();
    if count > limit && happenings[0].is_target() {
        return Some(format!(
            "\"{name}\" had {count} targets; the baseline has {limit}"
        ));
    }
    if count > limit {
        let times = words::count(count, "time");
        return Some(format!("\"{name}\" happened {times}; the limit is {limit}"));
    }
    // The baseline left it alone, since it had been done.
    if usual == 0 && history.seeded(name) > 0 && count + history.seeded(name) as usize > limit {
        return Some(format!(
            "\"{name}\" had happened before the jobs started, and happened again"
        ));
    }
    let same = |what, (count, limit)| {
        format!("\"{name}\" happened {count} times with {what}; the limit is {limit}")
    };
    let repeats = history.repeats(name).into_iter();
    let mut repeats = repeats.map(|(body, count)| (count, baseline.repeats_allowed(name, body)));
    if let Some(excess) = repeats.find(|(count, limit)| count > limit) {
        return Some(same("the same body", excess));
    }
    let likeness = baseline.likeness.get(name);
    if let Some(excess) = likeness.and_then(|likeness| likeness.excess(&history.fields(name))) {
        return Some(same("the same body but for its times and ids", excess));
    }
    same_rows.map(|excess| same("the same values", excess))
}
