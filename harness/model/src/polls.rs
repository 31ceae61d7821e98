//! A service's polls. How many there are, and which comes when, is a matter of timing, so neither plans nor reports
//! may depend on it.

use std::collections::{BTreeMap, BTreeSet};

use crate::prune::EARLY;
use crate::{Event, Point, Role, Trace, Visit};

/// For each visit that is a poll, how many like it came before.
pub(crate) struct Polls<'a>(BTreeMap<&'a Point, usize>);

impl<'a> Polls<'a> {
    /// A poll is a read that a service repeats, or a write that it repeats with the very same content.
    pub fn of(trace: &'a Trace) -> Polls<'a> {
        let services: BTreeSet<&String> = trace
            .events
            .iter()
            .filter_map(|event| match event {
                Event::Started { process, role: Role::Service } => Some(process),
                _ => None,
            })
            .collect();
        let mut repetitions: BTreeMap<_, Vec<&Point>> = BTreeMap::new();
        for (_, Visit { process, point, write, content, shape, .. }) in trace.visits() {
            if services.contains(process) {
                let request = (process, &point.link, &point.operation, if *write { content } else { shape });
                repetitions.entry(request).or_default().push(point);
            }
        }
        let polls = repetitions.into_values().filter(|points| points.len() > EARLY);
        Polls(polls.flat_map(|points| points.into_iter().zip(0..)).collect())
    }

    pub fn has(&self, point: &Point) -> bool {
        self.0.contains_key(point)
    }

    /// Whether it comes after those that are planned. Another run may well not reach it.
    pub fn is_later(&self, point: &Point) -> bool {
        self.0.get(point).is_some_and(|earlier| *earlier >= EARLY)
    }

    /// The first that is not planned stands for the rest, so that what was left out can be counted.
    pub fn is_surplus(&self, point: &Point) -> bool {
        self.0.get(point).is_some_and(|earlier| *earlier > EARLY)
    }
}
