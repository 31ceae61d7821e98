//! Repeats and equivalent faults, which are left out unless `--no-prune` is given, and why each is
//! safe to leave out. `merge` has the other shortcuts.
//!
//! A retry is never left out for looking like the first attempt. After a fault the repeats are
//! counted afresh, so the first two tries that follow it are always planned.

use std::collections::{HashMap, HashSet};

use crate::repeats::{EARLY, RepeatRule, Repetition};
use crate::{Capability, FaultKind, Point, Search, Selection, Settings, Trace, Visit};

pub(crate) struct Repetitions<'a> {
    rule: &'a RepeatRule,
    /// The points at which a process sent the same request or statement, in order.
    points: HashMap<Repetition<'a>, Vec<&'a Point>>,
    /// The points at which it did so for the first time after some other write of its.
    fresh: HashSet<&'a Point>,
}

impl<'a> Repetitions<'a> {
    /// The visits of each process are in order. Only a point that is selected can stand for others.
    pub fn of(
        visits: &[&'a Visit],
        rule: &'a RepeatRule,
        selection: &Selection,
    ) -> Repetitions<'a> {
        let mut all = Repetitions {
            rule,
            points: HashMap::new(),
            fresh: HashSet::new(),
        };
        let mut last_writes: HashMap<&str, Repetition> = HashMap::new();
        let mut seen = HashSet::new();
        for visit in visits {
            let this = rule.repetition(visit);
            let points = all.points.entry(this.clone()).or_default();
            points.extend(selection.has(&visit.point).then_some(&visit.point));
            let other_write = last_writes
                .get(&*visit.process)
                .filter(|write| **write != this);
            if other_write.is_some_and(|write| seen.insert((this.clone(), write.clone()))) {
                all.fresh.insert(&visit.point);
            }
            if visit.write {
                last_writes.insert(&visit.process, this);
            }
        }
        all
    }

    /// A fault in the middle of a poll or a run of chunks meets the code that one at the second
    /// point met. The last differs in what follows it, and the first after another write in what is
    /// at stake: every `BEGIN` looks the same, and one of them follows the charge. So these are
    /// planned too, if their names are stable.
    pub fn is_in_the_middle(&self, visit: &'a Visit, is_stable: bool) -> bool {
        let points = &self.points[&self.rule.repetition(visit)];
        let is_early = points
            .iter()
            .take(EARLY)
            .any(|point| **point == visit.point);
        let differs = points.last() == Some(&&visit.point) || self.fresh.contains(&visit.point);
        !(is_early || is_stable && differs)
    }
}

/// Which of the faults that could come next would only make a plan equivalent to another.
#[derive(Clone, Copy)]
pub(crate) enum EquivalentFaults<'a> {
    None,
    /// Those that a kind of these settings stands for.
    Of(&'a Settings),
    All,
}

impl<'a> EquivalentFaults<'a> {
    /// What follows such a fault is tried after the other of the two, which only an exhaustive
    /// search is sure to get to.
    pub fn after(trace: &Trace, settings: &'a Settings) -> EquivalentFaults<'a> {
        let is_redundant = |visit: &Visit| {
            visit
                .fired
                .iter()
                .any(|fault| has_equivalent(&fault.kind, visit, settings))
        };
        if !settings.prune {
            EquivalentFaults::None
        } else if settings.search == Search::Exhaustive
            && trace.visits().any(|(_, visit)| is_redundant(visit))
        {
            EquivalentFaults::All
        } else {
            EquivalentFaults::Of(settings)
        }
    }

    pub fn include(self, kind: &FaultKind, visit: &Visit) -> bool {
        match self {
            EquivalentFaults::None => false,
            EquivalentFaults::Of(settings) => has_equivalent(kind, visit, settings),
            EquivalentFaults::All => true,
        }
    }
}

/// Whether another kind that is tried does at this visit just what `kind` does.
///
/// A named point does nothing, and a simulated transaction that only reads takes no time and leaves
/// no row or lock behind. So if the caller never hears the answer, nobody can tell whether the
/// operation was carried out first.
///
/// That is not so for other reads: a GET may write, which only its server knows, and a SELECT may
/// wait for a lock. Nor is it so for `cancel-after`, whose caller may live to hear the answer.
fn has_equivalent(kind: &FaultKind, visit: &Visit, settings: &Settings) -> bool {
    let is_tried = |equivalent| settings.kinds_on(&visit.point.link).contains(equivalent);
    !visit.write
        && visit.capabilities.have(Capability::InertReads)
        && kind.describe().equivalent.is_some_and(is_tried)
}
