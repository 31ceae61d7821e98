//! Says when two requests of a process are repeats of each other.
//!
//! A job's must have the same values. A service polls for as long as it runs, and may put a new id
//! in each poll. Its plans would then depend on timing, so of its values only those count that both
//! baselines sent.

use std::collections::HashSet;

use crate::{Event, Role, Trace, Visit};

/// So many of a repetition are planned: the first, and one that comes after another.
pub(crate) const EARLY: usize = 2;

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
#[derive(Debug, Clone, Default)]
pub(crate) struct RepeatRule {
    services: HashSet<String>,
    /// The values that both baselines sent, and so were not generated.
    fixed: HashSet<u64>,
}

impl RepeatRule {
    pub fn learn(baselines: &[Trace; 2]) -> RepeatRule {
        let values = |trace: &Trace| -> HashSet<u64> {
            trace
                .visits()
                .flat_map(|(_, visit)| visit.values.iter().copied())
                .collect()
        };
        let [first, second] = baselines.each_ref().map(values);
        RepeatRule {
            services: services(&baselines[0])
                .into_iter()
                .map(str::to_owned)
                .collect(),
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
        Repetition {
            process: &visit.process,
            link: &visit.point.link,
            operation: &visit.point.operation,
            shape: visit.shape,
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
