//! A service's polls. How many there are, and which comes when, is a matter of timing, so neither
//! plans nor reports may depend on it.

use std::collections::{BTreeMap, HashMap};

use crate::repeats::{EARLY, RepeatRule, Repetition, services};
use crate::{Point, Trace, Visit};

/// For each visit that is a poll, how many like it came before.
pub(crate) struct Polls<'a>(BTreeMap<&'a Point, usize>);

impl<'a> Polls<'a> {
    /// A poll is a request that a service repeats.
    pub fn among(trace: &'a Trace, rule: &RepeatRule) -> Polls<'a> {
        Polls::by(trace, |visit| rule.repetition(visit))
    }

    /// For a timeline, which has no baseline to tell it which values were generated, and so ignores
    /// those of a read.
    pub fn of(trace: &'a Trace) -> Polls<'a> {
        let exact = RepeatRule::default();
        Polls::by(trace, |visit| {
            if visit.write {
                exact.repetition(visit)
            } else {
                Repetition::whatever_its_values(visit)
            }
        })
    }

    fn by(trace: &'a Trace, repetition: impl Fn(&'a Visit) -> Repetition<'a>) -> Polls<'a> {
        let services = services(trace);
        let mut repetitions: HashMap<_, Vec<&Point>> = HashMap::new();
        for (_, visit) in trace.visits() {
            if services.contains(&*visit.process) {
                let points = repetitions.entry(repetition(visit)).or_default();
                points.push(&visit.point);
            }
        }
        let polls = repetitions.into_values().filter(|all| all.len() > EARLY);
        Polls(polls.flat_map(|all| all.into_iter().zip(0..)).collect())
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
