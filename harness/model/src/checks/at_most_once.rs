//! No effect happens more often than its limit.

use std::collections::BTreeSet;

use super::{Check, Evidence, Violation};
use crate::history::Happening;
use crate::{Counting, Medium, Visit, words};

pub(super) fn judge(evidence: &Evidence) -> Vec<Violation> {
    let mut violations: Vec<Violation> = Vec::new();
    for (name, happenings) in evidence.history.effects() {
        if let Some(message) = excess(evidence, name, happenings) {
            violations.push(explain(Violation::new(Check::AtMostOnce, Some(name), message), evidence, happenings));
        }
    }
    for (route, effects) in evidence.history.route_totals() {
        // A route that only recovery uses has no number in the baseline to be held to.
        let (Some(usual), Some((_, limit))) = (evidence.baseline.route_totals.get(route), effects.first()) else {
            continue;
        };
        let names: BTreeSet<&str> = effects.iter().map(|(name, _)| *name).collect();
        let reported = violations.iter().any(|each| each.effect.as_deref().is_some_and(|name| names.contains(name)));
        let limit = usual.saturating_mul(*limit);
        if effects.len() > limit as usize && !reported {
            let message =
                format!("\"{route}\" had {} effects ({}); the limit is {limit}", effects.len(), words::quoted(names));
            let hint = "Each has its own name, as when a retry makes up a new id.";
            violations.push(Violation::new(Check::AtMostOnce, Some(route), message).hint(hint));
        }
    }
    violations
}

fn excess(evidence: &Evidence, name: &str, happenings: &[Happening]) -> Option<String> {
    let limit = |happening: &Happening| match happening.counted {
        Some((Counting::Named { limit, .. }, _)) => *limit,
        Some((Counting::Assumed, _)) => evidence.baseline.count(name).max(1),
        None => evidence.rules.observed_limit,
    };
    let limit = happenings.iter().map(limit).max()?;
    // An operation that only recovery uses, such as a refund for each order, has no count to be held to.
    let uncounted = is_assumed(happenings) && evidence.baseline.count(name) == 0;
    if happenings.len() > limit as usize && !uncounted {
        return Some(format!("\"{name}\" happened {}; the limit is {limit}", words::count(happenings.len(), "time")));
    }
    if !is_assumed(happenings) {
        return None;
    }
    evidence.history.repeats(name).into_iter().find_map(|(content, count)| {
        let limit = evidence.baseline.repeats_allowed(name, content);
        (count > limit).then(|| format!("\"{name}\" happened {count} times with the same body; the limit is {limit}"))
    })
}

fn is_assumed(happenings: &[Happening]) -> bool {
    happenings.iter().all(|each| matches!(each.counted, Some((Counting::Assumed, _))))
}

fn explain(mut violation: Violation, evidence: &Evidence, happenings: &[Happening]) -> Violation {
    if evidence.history.trace.visits().all(|(_, visit)| visit.fired.is_empty()) {
        let table = if matches!(happenings[0].counted, Some((Counting::Named { route: Some(_), .. }, _))) {
            "its route"
        } else {
            "[effects]"
        };
        return violation.hint(format!("If that is meant, put `limit = {}` under {table}.", happenings.len()));
    }
    let visits = happenings.iter().filter_map(|each| evidence.history.trace.visit(each.counted?.1));
    let requests: Vec<&Visit> = visits.filter(|visit| visit.medium == Medium::Http).collect();
    let [first, _, ..] = requests.as_slice() else { return violation };
    let keys: BTreeSet<_> = requests.iter().map(|visit| visit.key).collect();
    violation = violation.hint(match (keys.len(), first.key) {
        (1, None) => "The requests carried no idempotency key.",
        (1, Some(_)) => "The requests carried the same idempotency key, but this route does not honour it.",
        _ => "The requests did not carry the same idempotency key.",
    });
    if is_assumed(happenings) {
        let (link, operation) = (&first.point.link, &first.point.operation);
        violation = violation.hint(format!(
            "This takes every POST and PATCH for an effect. If this one is safe to repeat, pass\n  \
             --harmless {operation:?}\nor put under [http.{link}]\n  harmless = [{operation:?}]"
        ));
    }
    violation
}
