//! Says when two requests of a process are repeats of each other.
//!
//! A job's must have the same values. A service polls for as long as it runs, and may put a new id
//! in each poll. Its plans would then depend on timing, so of its values only those count that both
//! baselines sent.

use std::collections::HashSet;

use crate::{Baseline, Event, Role, Trace, Visit};

/// Equal for the visits that repeat each other.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Repetition<'a> {
    process: &'a str,
    link: &'a str,
    operation: &'a str,
    shape: u64,
    values: Vec<u64>,
}

/// By default, every value counts.
#[derive(Default)]
pub(crate) struct RepeatRule<'a> {
    services: HashSet<&'a str>,
    /// The values that both baselines sent, and so were not generated.
    fixed: HashSet<u64>,
}

impl<'a> RepeatRule<'a> {
    pub fn of(baseline: &'a Baseline) -> RepeatRule<'a> {
        let values = |trace: &Trace| -> HashSet<u64> {
            trace
                .visits()
                .flat_map(|(_, visit)| visit.values.iter().copied())
                .collect()
        };
        let [first, second] = baseline.traces.each_ref().map(values);
        RepeatRule {
            services: services(&baseline.traces[0]),
            fixed: &first & &second,
        }
    }

    pub fn repetition<'v>(&self, visit: &'v Visit) -> Repetition<'v> {
        let mut values = visit.values.clone();
        if self.services.contains(&*visit.process) {
            values.retain(|value| self.fixed.contains(value));
        }
        Repetition {
            values,
            ..Repetition::whatever_its_values(visit)
        }
    }
}

impl Repetition<'_> {
    pub fn whatever_its_values(visit: &Visit) -> Repetition<'_> {
        let Visit {
            process,
            point,
            shape,
            ..
        } = visit;
        Repetition {
            process,
            link: &point.link,
            operation: &point.operation,
            shape: *shape,
            values: Vec::new(),
        }
    }
}

pub(crate) fn services(trace: &Trace) -> HashSet<&str> {
    let started = trace.events.iter().filter_map(|event| match event {
        Event::Started {
            process,
            role: Role::Service,
        } => Some(process.as_str()),
        _ => None,
    });
    started.collect()
}
