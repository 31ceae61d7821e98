//! Retries are whole, and come to an end.

use std::collections::BTreeMap;

use super::Evidence;
use crate::{Check, Event, ReplyFate, Violation, Visit};

pub(super) fn intact(evidence: &Evidence) -> Vec<Violation> {
    let history = evidence.history;
    let baseline = evidence.baseline;
    let remnants = history
        .trace
        .visits()
        .filter(|(_, visit)| visit.remnant && !baseline.contents.contains(&visit.content));
    let violation = |(_, visit): (usize, &Visit)| {
        let message = format!(
            "\"{}\" was sent again with only a part of its body, or none",
            visit.point.operation
        );
        Violation::new(Check::Intact, Some(&visit.point.operation), message)
            .hint("A stream or file that the first attempt had read was probably not rewound.")
    };
    remnants.map(violation).collect()
}

pub(super) fn bounded_retries(Evidence { history, rules, .. }: &Evidence) -> Vec<Violation> {
    let Some(most) = rules.max_attempts else {
        return Vec::new();
    };
    let mut streaks: BTreeMap<(&str, &str, &str, u64), u32> = BTreeMap::new();
    for event in &history.trace.events {
        let (request, succeeded) = match event {
            Event::Reached(visit) => {
                let at = &visit.point;
                let request = (&*visit.process, &*at.link, &*at.operation, visit.content);
                (request, succeeded(visit))
            }
            Event::Refused {
                process,
                link,
                operation,
                content,
            } => ((&**process, &**link, &**operation, *content), false),
            // A new run cannot know how often the last one tried.
            Event::Started { process, .. } => {
                streaks.retain(|(caller, ..), _| caller != process);
                continue;
            }
            _ => continue,
        };
        let (process, link, operation, _) = request;
        let capabilities = history.trace.capabilities_of(link);
        if capabilities.is_some_and(|link| link.goodbyes.contains(&operation)) {
            continue;
        }
        if succeeded {
            // Where connecting is no point, only a later operation shows that it worked.
            streaks.retain(|other, _| {
                *other == request || (other.0, other.1, other.2) != (process, link, "connect")
            });
        }
        let tries = streaks.remove(&request).unwrap_or(0) + 1;
        if tries > most {
            let message = format!("\"{operation}\" was tried more than {most} times in a row");
            let violation = Violation::new(Check::BoundedRetries, Some(operation), message);
            return vec![violation];
        }
        // Asking again after an answer is polling, not retrying.
        if !succeeded {
            streaks.insert(request, tries);
        }
    }
    Vec::new()
}

fn succeeded(visit: &Visit) -> bool {
    let heard = visit
        .kinds()
        .all(|kind| kind.describe().reply == ReplyFate::Heard);
    heard && visit.answer.as_ref().is_none_or(|answer| answer.success)
}
