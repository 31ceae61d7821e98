//! A trial as a person reads it: its timeline, and what its programs printed.
//!
//! A long timeline is folded. It keeps each fault of the plan and each occurrence of the effects
//! that went wrong, and as much else as fits on a screen.

use std::collections::{BTreeMap, BTreeSet};

use crate::claimed::exit_claims;
use crate::history::History;
use crate::timeline::{Timeline, Weight, timeline};
use crate::{Printed, Rules, Step, Trace, Violation, words};

/// A timeline of up to this many steps is shown whole.
pub(crate) const SCREEN: usize = 30;

/// An effect that happens without end would fill any report.
const MOST_OCCURRENCES: usize = 200;

/// The effects of so many violations are followed. A run that starts over breaks a check for each.
const MOST_SUBJECTS: usize = 10;

const MOST_NOTABLE: usize = 12;

/// The steps that are shown on each side of a fault, and at the end.
const CONTEXT: usize = 2;

#[derive(Debug, Clone, PartialEq)]
pub struct Story {
    pub steps: Vec<Step>,
    pub output: Vec<Printed>,
}

impl Story {
    pub fn of(trace: &Trace) -> Story {
        let all = timeline(trace, BTreeMap::new(), BTreeSet::new());
        Story::folded(all, trace, SCREEN)
    }

    /// The story of these violations, with what each exit code claimed. A timeline of up to `whole`
    /// steps is not folded.
    pub(crate) fn judged(
        history: &History,
        rules: &Rules,
        violations: &[Violation],
        whole: usize,
    ) -> Box<Story> {
        let subjects = violations.iter().filter_map(|it| it.effect.as_deref());
        let subjects = subjects.take(MOST_SUBJECTS).collect();
        let all = timeline(history.trace, exit_claims(history, rules), subjects);
        Box::new(Story::folded(all, history.trace, whole))
    }

    fn folded(all: Timeline, trace: &Trace, whole: usize) -> Story {
        let steps = if all.steps.len() <= whole {
            all.steps
        } else {
            only(&all.steps, shown(&all))
        };
        Story {
            steps,
            output: trace.output.clone(),
        }
    }
}

/// The indices of the steps that a folded timeline keeps.
fn shown(all: &Timeline) -> BTreeSet<usize> {
    let end = all.steps.len();
    let weighing = |wanted| {
        let weights = all.weights.iter();
        weights.filter_map(move |(at, weight)| (*weight == wanted).then_some(*at))
    };
    let around = |at: usize| at.saturating_sub(CONTEXT)..end.min(at + CONTEXT + 1);
    let mut shown: BTreeSet<usize> = weighing(Weight::Fault).flat_map(around).collect();
    // With no fault, what went wrong is at the end.
    let first_fault = weighing(Weight::Fault).next();
    let last_steps = first_fault.map_or(SCREEN / 2, |_| CONTEXT);
    shown.extend(end.saturating_sub(last_steps)..end);
    shown.extend(weighing(Weight::Occurrence).take(MOST_OCCURRENCES));
    let mut notable = Vec::from_iter(weighing(Weight::Notable));
    notable.sort_by_key(|at| at.abs_diff(first_fault.unwrap_or(end)));
    shown.extend(notable.into_iter().take(MOST_NOTABLE));
    shown
}

/// These steps, with a line for each run of the others. The last step must be among them.
fn only(all: &[Step], shown: BTreeSet<usize>) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut next = 0;
    for at in shown {
        match &all[next..at] {
            [] => {}
            [single] => steps.push(single.clone()),
            hidden => steps.push(Step {
                what: format!("... {} ...", words::count(hidden.len(), "more step")),
                ..Step::default()
            }),
        }
        steps.push(all[at].clone());
        next = at + 1;
    }
    steps
}
