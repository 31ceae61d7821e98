//! The writes of the baseline that no check would see repeated or lost. A summary lists them, so
//! that a run which holds does not seem to vouch for them.

use std::collections::BTreeSet;

use crate::{Baseline, Event, Point, Rules, Visit, words};

/// Each as `LINK OPERATION`: the writes that are neither an effect nor harmless.
pub(crate) fn unjudged(baseline: &Baseline, rules: &Rules) -> Vec<String> {
    let trace = &baseline.traces[0];
    let causes = trace.events.iter().filter_map(|event| match event {
        Event::Effect(effect) => trace.visit(effect.visit),
        _ => None,
    });
    let judged: BTreeSet<_> = causes
        .map(|visit| (&visit.point.link, &visit.point.operation))
        .collect();
    let mut unjudged = BTreeSet::new();
    for (_, visit) in trace.visits() {
        let Point {
            link, operation, ..
        } = &visit.point;
        unjudged.extend(visit.unjudged.iter().map(|part| format!("{link} {part}")));
        let is_covered = judged.contains(&(link, operation))
            || baseline
                .inference
                .has_seen(link, &trace.change_made_by(link, operation))
            || is_queried(visit, rules)
            || only_commits(visit);
        if visit.write && !is_covered && !rules.is_harmless(trace, link, operation) {
            unjudged.insert(format!("{link} {operation}"));
        }
    }
    let changes = baseline
        .inference
        .passed_over()
        .filter(|(link, name)| !rules.is_harmless(trace, link, name));
    unjudged.extend(changes.map(|(link, name)| format!("{link} {name}")));
    unjudged.into_iter().collect()
}

/// Whether it adds rows to a table that the query of `[effects]` names.
fn is_queried(visit: &Visit, rules: &Rules) -> bool {
    let words = visit.point.operation.split_once(' ');
    let Some(((link, query), (verb, table))) = rules.effects_sql.as_ref().zip(words) else {
        return false;
    };
    let mut names = query.split(|c: char| !c.is_alphanumeric() && c != '_');
    *link == visit.point.link
        && visit.capabilities.inserts.contains(&verb)
        && names.any(|name| name.eq_ignore_ascii_case(table))
}

/// Such a write is judged, or not, by the statements that it commits.
fn only_commits(visit: &Visit) -> bool {
    let commits = visit.capabilities.commits;
    commits
        .iter()
        .any(|verb| words::starts_with(&visit.point.operation, verb))
}
