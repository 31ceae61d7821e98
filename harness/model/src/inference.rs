//! The effects of a scenario that declares none: the rows that its baseline added, the items that
//! it appended and the numbers that it moved.
//!
//! A world only reads its databases. Here those readings become counts of effects, as if
//! `[effects]` had listed them.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::contents::{Added, Changes, Collection, Measure};
use crate::likeness::Likeness;
use crate::{Event, Exit, FaultKind, Role, Rules, Trace, Visit, words};

#[derive(Debug, Clone, Default)]
pub struct Inference {
    effects: BTreeMap<String, Inferred>,
    /// The link and the name of each change that the baseline made, be it an effect or not.
    changes: BTreeSet<(String, String)>,
}

#[derive(Debug, Clone)]
struct Inferred {
    /// The links and names of the collections in which it happened.
    places: BTreeSet<(String, String)>,
    usual: Usual,
}

#[derive(Debug, Clone)]
enum Usual {
    Added {
        count: u32,
        rows: Likeness,
        numbers: BTreeMap<(u64, String), f64>,
    },
    Moved(BTreeMap<Measure, f64>),
}

/// How far a trial's jobs came.
#[derive(Clone, Copy, PartialEq)]
enum Course {
    Finished,
    CutShort,
    /// They failed, and nothing was written after the fault. So nothing was written again.
    Stopped,
}

impl Course {
    fn of(trace: &Trace, rules: &Rules) -> Course {
        if jobs_finished(trace, rules) {
            return Course::Finished;
        }
        let visits = trace.visits().map(|(_, visit)| visit);
        let mut from_the_fault = visits.skip_while(|visit| visit.fired.is_empty());
        let brings_more = |kind: &FaultKind| kind.describe().brings_more;
        let has_stopped = from_the_fault.next().is_some_and(|struck| {
            // What was taken for a read may write, and may have been tried again.
            let is_idle =
                |it: &Visit| !it.write && it.fired.is_empty() && it.content != struck.content;
            !struck.kinds().any(brings_more) && from_the_fault.all(is_idle)
        });
        if has_stopped {
            Course::Stopped
        } else {
            Course::CutShort
        }
    }
}

impl Inference {
    /// Only what both baselines changed alike is an effect. The rest depends on timing or on
    /// chance.
    pub fn learn(traces: &[Trace; 2], rules: &Rules) -> Inference {
        let [first, second] = traces.each_ref().map(final_changes);
        let added = first.added.iter().filter_map(|(name, one)| {
            let other = second.added.get(name).filter(|it| it.count == one.count)?;
            let numbers = agreed(&one.numbers, &other.numbers);
            let numbers = numbers.map(|((key, column), number)| ((key, column.to_owned()), number));
            let usual = Usual::Added {
                count: one.count,
                rows: Likeness::learn(&one.rows, &other.rows),
                numbers: numbers.collect(),
            };
            Some((name, usual))
        });
        let moved = first.moved.iter().filter_map(|(name, one)| {
            let measures: BTreeMap<_, _> = agreed(one, second.moved.get(name)?).collect();
            (!measures.is_empty()).then_some((name, Usual::Moved(measures)))
        });
        let inferred = added.chain(moved).filter_map(|(name, usual)| {
            let places = first.places[name].iter().filter(|place| {
                !place.passing && !rules.is_harmless(&traces[0], &place.link, name)
            });
            let places: BTreeSet<_> = places
                .map(|place| (place.link.clone(), place.name.clone()))
                .collect();
            (!places.is_empty()).then(|| (name.clone(), Inferred { places, usual }))
        });
        let changes = first.places.iter().flat_map(|(name, places)| {
            places
                .iter()
                .map(|place| (place.link.clone(), name.clone()))
        });
        Inference {
            effects: inferred.collect(),
            changes: changes.collect(),
        }
    }

    /// Whether the baseline was seen to make this change.
    pub(crate) fn has_seen(&self, link: &str, change: &str) -> bool {
        self.changes
            .iter()
            .any(|(on, name)| on == link && words::starts_with(name, change))
    }

    /// The changes of the baseline that are no effects, each with its link.
    pub(crate) fn passed_over(&self) -> impl Iterator<Item = &(String, String)> {
        self.changes
            .iter()
            .filter(|(_, name)| !self.effects.contains_key(name))
    }

    /// The links and names of the collections that trials have to read.
    pub fn places(&self) -> BTreeSet<(String, String)> {
        self.effects
            .values()
            .flat_map(|inferred| inferred.places.iter().cloned())
            .collect()
    }

    /// The link on which this effect was inferred, if it was.
    pub(crate) fn link_of(&self, effect: &str) -> Option<&str> {
        let (link, _) = self.effects.get(effect)?.places.first()?;
        Some(link)
    }

    pub(crate) fn effects_on<'a>(&'a self, link: &'a str) -> impl Iterator<Item = &'a str> {
        let is_here =
            move |inferred: &Inferred| inferred.places.iter().any(|(other, _)| other == link);
        self.effects
            .iter()
            .filter(move |(_, inferred)| is_here(inferred))
            .map(|(name, _)| name.as_str())
    }

    /// The trace, with the inferred effects in its readings.
    pub(crate) fn apply<'a>(&self, trace: &'a Trace, rules: &Rules) -> Cow<'a, Trace> {
        if self.effects.is_empty() {
            return Cow::Borrowed(trace);
        }
        let course = Course::of(trace, rules);
        let at_the_end = self.counts(&final_changes(trace), course);
        let mut applied = trace.clone();
        for event in &mut applied.events {
            let Event::Observed(observation) = event else {
                continue;
            };
            let changes = Changes::between(seeded(trace), &observation.contents);
            for (name, count) in self.counts(&changes, course) {
                // What was taken back before the end, as by a recovery that starts over, has not
                // happened.
                let lasting = count.min(at_the_end[name]);
                if lasting > 0 {
                    observation.effects.insert(name.to_owned(), lasting);
                }
            }
        }
        Cow::Owned(applied)
    }

    /// The effects of which a trial ended with more rows of one sort than the baseline, with the
    /// count and the limit.
    pub(crate) fn excesses(&self, trace: &Trace) -> BTreeMap<&str, (u32, u32)> {
        let changes = LazyCell::new(|| final_changes(trace));
        let excesses = self.effects.iter().filter_map(|(name, inferred)| {
            let Usual::Added { rows, .. } = &inferred.usual else {
                return None;
            };
            Some((name.as_str(), rows.excess(&changes.added.get(name)?.rows)?))
        });
        excesses.collect()
    }

    fn counts(&self, changes: &Changes, course: Course) -> BTreeMap<&str, u32> {
        let count = |name: &String, usual: &Usual| match usual {
            Usual::Added { count, numbers, .. } => changes.added.get(name).map_or(0, |added| {
                if added.count == *count {
                    times_added(added, numbers)
                } else {
                    added.count
                }
            }),
            Usual::Moved(usual) => changes
                .moved
                .get(name)
                .map_or(0, |moved| times_moved(moved, usual, course)),
        };
        self.effects
            .iter()
            .map(|(name, inferred)| (name.as_str(), count(name, &inferred.usual)))
            .collect()
    }
}

fn times_added(added: &Added, usual: &BTreeMap<(u64, String), f64>) -> u32 {
    let multiples = usual.iter().filter_map(|((key, column), usual)| {
        whole_number(added.numbers.get(&(*key, column.as_str()))? / usual)
    });
    added
        .count
        .saturating_add(multiples.max().unwrap_or(0).saturating_sub(1))
}

/// A run that was cut short may have made a move and not the one that takes a part of it back. So
/// only a whole multiple of the usual distance is a repeat there.
fn times_moved(
    moved: &BTreeMap<Measure, f64>,
    usual: &BTreeMap<Measure, f64>,
    course: Course,
) -> u32 {
    let times = usual.iter().map(|(measure, usual)| {
        let ratio = moved.get(measure).unwrap_or(&0.0) / usual;
        whole_number(ratio).unwrap_or(match ratio {
            ..1.0 => 0,
            _ if course == Course::Finished => ratio.ceil() as u32,
            _ => 1,
        })
    });
    let most = times.clone().max().unwrap_or(0);
    if most > 1 && course != Course::Stopped {
        most
    } else {
        times.min().unwrap_or(0).min(1)
    }
}

/// Sums of decimal fractions are not exact.
fn whole_number(ratio: f64) -> Option<u32> {
    ((ratio - ratio.round()).abs() < 1e-6).then_some(ratio.round() as u32)
}

fn agreed<K: Ord + Copy>(
    one: &BTreeMap<K, f64>,
    other: &BTreeMap<K, f64>,
) -> impl Iterator<Item = (K, f64)> {
    let same = |key: &K, number: f64| {
        other
            .get(key)
            .is_some_and(|theirs| whole_number(theirs / number) == Some(1))
    };
    one.iter()
        .map(|(key, number)| (*key, *number))
        .filter(move |(key, number)| same(key, *number))
}

fn seeded(trace: &Trace) -> &[Collection] {
    trace.seeded().map_or(&[], |seeded| &seeded.contents)
}

fn final_changes(trace: &Trace) -> Changes<'_> {
    let last = trace.events.iter().rev().find_map(|event| match event {
        Event::Observed(observation) => Some(observation.contents.as_slice()),
        _ => None,
    });
    Changes::between(seeded(trace), last.unwrap_or_default())
}

fn jobs_finished(trace: &Trace, rules: &Rules) -> bool {
    let mut last_exits = BTreeMap::new();
    for event in &trace.events {
        if let Event::Ended {
            process,
            role: Role::Job | Role::Recovery,
            exit,
            ..
        } = event
        {
            last_exits.insert(process, exit);
        }
    }
    last_exits
        .into_values()
        .all(|exit| matches!(exit, Exit::Code(code) if rules.is_success(*code)))
}
