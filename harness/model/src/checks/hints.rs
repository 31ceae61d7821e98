//! What a violation may be owed to, and how to correct an assumption that it rests on.
//!
//! People paste what a hint offers. So a line is offered only if it would change the verdict on
//! this effect alone.

use std::collections::BTreeSet;

use super::Evidence;
use crate::history::Happening;
use crate::{Capability, Cause, Check, Counting, Event, Role, Violation, Visit, words};

pub(super) fn add(mut violation: Violation, evidence: &Evidence) -> Violation {
    let Some(name) = violation.effect.as_deref() else {
        return violation;
    };
    let mut hints = Vec::new();
    if violation.check == Check::AtMostOnce {
        let mut visits = evidence.history.trace.visits();
        if visits.all(|(_, visit)| visit.fired.is_empty()) {
            hints.extend(higher_limit(name, evidence));
        } else {
            hints.extend(keys(name, evidence));
        }
        hints.extend(harmless_request(name, evidence));
    }
    if matches!(violation.check, Check::NoFalseSuccess | Check::AtLeastOnce) {
        hints.extend(redelivery(name, evidence));
    }
    hints.extend(harmless_change(name, evidence));
    violation.hints.extend(hints);
    violation
}

fn redelivery(
    name: &str,
    Evidence {
        history, baseline, ..
    }: &Evidence,
) -> Option<String> {
    let is_struck_service = |event: &Event| matches!(event, Event::Ended { role: Role::Service, cause, .. } if *cause != Cause::Itself);
    let may_come_back =
        baseline.unowned.contains_key(name) && history.trace.events.iter().any(is_struck_service);
    may_come_back.then(|| {
        "The trial ended once the services had settled. If the queue delivers again only after a \
         long visibility timeout, set `linger` to outlast it."
            .to_owned()
    })
}

/// The route whose `limit` applies, or `None` for that of `[effects]`.
fn route<'a>(happening: &Happening<'a>) -> Option<&'a str> {
    match happening.counted? {
        (Counting::Named { route, .. }, _) => route.as_deref(),
        _ => None,
    }
}

fn has_a_limit(happening: &Happening) -> bool {
    matches!(happening.counted, None | Some((Counting::Named { .. }, _)))
}

fn higher_limit(name: &str, Evidence { history, .. }: &Evidence) -> Option<String> {
    let happenings = history.happenings(name);
    let own = route(happenings.first().filter(|first| has_a_limit(first))?);
    let mut sharing = history
        .effects()
        .filter(|(_, others)| has_a_limit(&others[0]) && route(&others[0]) == own);
    let table = own.map_or("[effects]", |_| "its route");
    let limit = happenings.len();
    Some(if sharing.all(|(_, others)| others.len() == limit) {
        format!("If that is meant, put `limit = {limit}` under {table}.")
    } else {
        "If these are different effects, put what tells them apart in their names.".to_owned()
    })
}

fn requests<'a>(name: &str, Evidence { history, .. }: &Evidence<'a>) -> Vec<&'a Visit> {
    let visits = history
        .happenings(name)
        .iter()
        .filter_map(|each| history.trace.visit(each.counted?.1));
    visits
        .filter(|visit| visit.capabilities.have(Capability::Keys))
        .collect()
}

fn keys(name: &str, evidence: &Evidence) -> Option<String> {
    if evidence.history.happenings(name).first()?.is_target() {
        return Some("A repeat is safe only if it has the same address.".to_owned());
    }
    let requests = requests(name, evidence);
    let [first, _, ..] = requests.as_slice() else {
        return None;
    };
    let keys: BTreeSet<_> = requests.iter().map(|visit| visit.key).collect();
    let hint = match (keys.len(), first.key) {
        (1, None) => "The requests carried no idempotency key.",
        (1, Some(_)) => {
            "The requests carried the same idempotency key, but this route does not honour it."
        }
        _ => "The requests did not carry the same idempotency key.",
    };
    Some(hint.to_owned())
}

fn harmless_request(name: &str, evidence: &Evidence) -> Option<String> {
    let history = evidence.history;
    let baseline = evidence.baseline;
    if history.assumptions(name).next().is_none()
        || history.assumptions(name).any(|request| request.certain)
    {
        return None;
    }
    let first = *requests(name, evidence).first()?;
    let assumed = first.capabilities.assumed?;
    let mut others = history
        .effects()
        .map(|(other, _)| other)
        .chain(baseline.effects.keys().map(String::as_str));
    let covers_more = others.any(|other| other != name && (assumed.covers)(name, other))
        // Requests that differ may be a look-up and a charge at one address.
        || baseline.distinct_requests(name) > 1;
    let why = format!("This takes every {} for an effect.", assumed.requests);
    let link = &first.point.link;
    // A name with a dot is a host's, which may have no table yet.
    let table = match link.contains('.') {
        true => format!("[{}.{link:?}] (with its `host`)", assumed.table),
        false => format!("[{}.{link}]", assumed.table),
    };
    Some(if covers_more {
        format!("{why} If only some of these are, give {table} routes that name their effects.")
    } else {
        let lines = lines(name, &table);
        format!("{why} If this one is safe to repeat, {lines}")
    })
}

fn harmless_change(name: &str, Evidence { baseline, .. }: &Evidence) -> Option<String> {
    let link = baseline.inference.link_of(name)?;
    let why = "No effect is declared, so what the baseline changed in its databases counts.";
    let mut others = baseline.inference.effects_on(link);
    if others.any(|other| other != name && words::starts_with(other, name)) {
        let advice = "If this is no effect, list those that are under [effects].";
        return Some(format!("{why} {advice}"));
    }
    let lines = lines(name, &format!("the table of `{link}`"));
    Some(format!(
        "{why} If this is safe to repeat and to lose, {lines}"
    ))
}

fn lines(name: &str, table: &str) -> String {
    let is_plain = !name.contains(['$', '`', '\\', '"', '!']);
    let word = if is_plain {
        format!("\"{name}\"")
    } else {
        format!("'{}'", name.replace('\'', r"'\''"))
    };
    format!(
        "pass\n  --harmless {word}\nor, in a scenario file, put under {table}\n  \
         harmless = [{name:?}]"
    )
}
