//! The writes of the baseline that no check would see repeated or lost.

use std::collections::BTreeSet;

use crate::{Baseline, Event, Point, Rules, Visit, words};

impl Baseline {
    /// Each as `LINK OPERATION`: the writes that are neither an effect nor harmless.
    pub(crate) fn unjudged(&self, rules: &Rules) -> Vec<String> {
        let trace = &self.traces[0];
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
            let is_covered = judged.contains(&(link, operation)) || self.is_read_back(visit, rules);
            if visit.write
                && !is_covered
                && !rules.is_harmless(link, operation)
                && !only_commits(visit)
            {
                unjudged.insert(format!("{link} {operation}"));
            }
        }
        let changes = self
            .inference
            .passed_over()
            .filter(|(link, name)| !rules.is_harmless(link, name));
        unjudged.extend(changes.map(|(link, name)| format!("{link} {name}")));
        unjudged.into_iter().collect()
    }

    /// Whether what this statement or command writes to is known to be read for effects.
    fn is_read_back(&self, visit: &Visit, rules: &Rules) -> bool {
        let Point {
            link, operation, ..
        } = &visit.point;
        let is_inferred = self.inference.has_seen(link, operation);
        let table = operation
            .split_once(' ')
            .filter(|(verb, _)| ["INSERT", "COPY"].contains(verb));
        let is_queried =
            rules
                .effects_sql
                .as_ref()
                .zip(table)
                .is_some_and(|((on, sql), (_, table))| {
                    let mut names = sql.split(|c: char| !c.is_alphanumeric() && c != '_');
                    on == link && names.any(|name| name.eq_ignore_ascii_case(table))
                });
        is_inferred || is_queried
    }
}

/// Such a write is judged, or not, by the statements that it commits.
fn only_commits(visit: &Visit) -> bool {
    let commits = visit.capabilities.commits;
    commits
        .iter()
        .any(|verb| words::starts_with(&visit.point.operation, verb))
}
