//! Effects that belong together happen together, in order, and at all.

use super::Evidence;
use crate::{Check, Violation, words};

pub(super) fn atomic(evidence: &Evidence) -> Vec<Violation> {
    let history = evidence.history;
    let baseline = evidence.baseline;
    let rules = evidence.rules;
    let torn = |group: &Vec<String>| {
        let (some, mut rest): (Vec<_>, Vec<_>) =
            group.iter().partition(|name| history.count(name) > 0);
        rest.retain(|name| baseline.count(name) > 0 || history.seeded(name) == 0);
        let missing = rest.first().filter(|_| !some.is_empty())?;
        let some = words::quoted(&some);
        let message = format!("{some} happened, but {} did not", words::quoted(&rest));
        Some(Violation::new(Check::Atomic, Some(missing), message))
    };
    let groups = rules.atomic.iter();
    let judged = groups.filter(|_| history.trace.ran_to_its_end());
    judged.filter_map(torn).collect()
}

pub(super) fn in_order(evidence: &Evidence) -> Vec<Violation> {
    let history = evidence.history;
    let baseline = evidence.baseline;
    let rules = evidence.rules;
    let inverted = |[first, second]: &[String; 2]| {
        let later = history.happenings(second).first()?;
        let earlier = history.happenings(first).first();
        let in_time = earlier.is_some_and(|earlier| match earlier.counted {
            Some(_) => earlier.at <= later.at,
            // `[effects]` is read only now and then, so the first reading afterwards has to do.
            None => history
                .observations()
                .iter()
                .all(|(at, read)| *at >= earlier.at || (read.since <= later.at && *at != later.at)),
        });
        let message = format!("\"{second}\" happened when \"{first}\" had not");
        let was_there = baseline.count(first) == 0 && history.seeded(first) > 0;
        (!in_time && !was_there).then(|| Violation::new(Check::InOrder, Some(second), message))
    };
    rules.before.iter().filter_map(inverted).collect()
}

pub(super) fn at_least_once(evidence: &Evidence) -> Vec<Violation> {
    let history = evidence.history;
    let baseline = evidence.baseline;
    let rules = evidence.rules;
    let missing = |(name, usual): (&String, &u32)| {
        let message = match history.count(name) {
            count if count >= *usual => return None,
            0 => format!("\"{name}\" never happened"),
            count => format!(
                "\"{name}\" happened {}, not {usual}",
                words::count(count as usize, "time")
            ),
        };
        Some(Violation::new(Check::AtLeastOnce, Some(name), message))
    };
    let judged = rules.at_least_once && history.trace.ran_to_its_end();
    let effects = baseline.effects.iter().filter(|_| judged);
    effects.filter_map(missing).collect()
}
