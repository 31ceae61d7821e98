//! Which faults to try next, given the points that a trial reached. The order of the faults here is
//! the order of the plans in every report, so it depends on nothing but the trace.

use std::cell::LazyCell;
use std::collections::HashSet;

use crate::likelihood::Likelihood;
use crate::merge::{lands_as_before, merge};
use crate::omission::{self, Omission, Omissions};
use crate::polls::Polls;
use crate::prune::{EquivalentFaults, Repetitions};
use crate::repeats::RepeatRule;
use crate::{Baseline, Fault, FaultKind, Plan, Point, Settings, Trace, Visit, race};

/// How many later points a `late` request is made to land before.
const LANDINGS: usize = 3;

#[derive(Debug, Default)]
pub struct Candidates {
    pub faults: Vec<Fault>,
    /// The faults left out in the middle of a repetition. All of a service's further polls count as
    /// one point.
    pub pruned: usize,
    /// The faults left out because nobody could tell them from others.
    pub equivalents: usize,
    pub omitted: Omissions,
    /// For each fault, when it is to be run. The lowest goes first.
    pub(crate) turns: Vec<u32>,
}

/// The faults of depth 1. Equivalent faults at a named point are cheap here, and are all tried.
pub(crate) fn first_faults(baseline: &Baseline, settings: &Settings) -> Candidates {
    let [first, second] = baseline
        .traces
        .each_ref()
        .map(|trace| trace.visits().map(|(_, visit)| visit));
    let mut visits: Vec<&Visit> = first.collect();
    let once: HashSet<&Point> = visits.iter().map(|visit| &visit.point).collect();
    let (twice, only_second): (Vec<&Visit>, Vec<&Visit>) =
        second.partition(|visit| once.contains(&visit.point));
    let twice: HashSet<&Point> = twice.iter().map(|visit| &visit.point).collect();
    visits.extend(only_second);
    let traces = &baseline.traces;
    let rule = &baseline.repeat_rule;
    let is_steady = |point: &Point| twice.contains(point);
    let none = EquivalentFaults::None;
    plan_at(visits, traces, rule, settings, is_steady, none)
}

/// The faults that can follow this plan: those at the points reached after its last one.
pub fn next_faults(plan: &Plan, trace: &Trace, settings: &Settings) -> Candidates {
    faults_after(plan, trace, &RepeatRule::default(), settings)
}

pub(crate) fn faults_after(
    plan: &Plan,
    trace: &Trace,
    rule: &RepeatRule,
    settings: &Settings,
) -> Candidates {
    let last = plan.faults().filter_map(|it| trace.fired_at(it)).max();
    let later = trace
        .visits()
        .filter(|(at, visit)| Some(*at) > last && visit.also_hit.is_none());
    let later = later.map(|(_, visit)| visit).collect();
    let traces = std::slice::from_ref(trace);
    let equivalents = EquivalentFaults::after(trace, settings);
    plan_at(later, traces, rule, settings, |_| true, equivalents)
}

/// The variants of a plan that ends in a plain `late`, each landing just before a later point on
/// that link. Those that would land as another does are only counted.
pub(crate) fn landings(
    plan: &Plan,
    trace: &Trace,
    rule: &RepeatRule,
    settings: &Settings,
    omitted: &mut Omissions,
) -> Vec<Plan> {
    let is_plain_late = |fault: &&Fault| fault.kind == FaultKind::Late && fault.until.is_none();
    let late = plan.last().filter(is_plain_late);
    let Some((late, sent)) = late.and_then(|late| Some((late, trace.fired_at(late)?))) else {
        return Vec::new();
    };
    let later = trace
        .visits()
        .filter(|(at, visit)| *at > sent && visit.point.link == late.at.link);
    let polls = Polls::among(trace, rule);
    let later = later.filter(|(_, visit)| !polls.has(&visit.point));
    let earlier = plan.without(plan.depth() - 1);
    let until = |(_, visit): (usize, &Visit)| {
        earlier.then(Fault {
            until: Some(visit.point.clone()),
            ..late.clone()
        })
    };
    let mut points = Vec::from_iter(later.take(LANDINGS));
    let planned = Vec::from_iter(points.iter().map(|(at, _)| Some(*at)));
    points.retain(|(_, visit)| {
        !(settings.prune && planned.contains(&visit.sent_with) && lands_as_before(visit, trace))
    });
    omission::add(omitted, Omission::Queued, planned.len() - points.len());
    points.into_iter().map(until).collect()
}

fn plan_at(
    mut visits: Vec<&Visit>,
    traces: &[Trace],
    rule: &RepeatRule,
    settings: &Settings,
    is_steady: impl Fn(&Point) -> bool,
    equivalents: EquivalentFaults,
) -> Candidates {
    // Which of two processes gets to a point first is chance, and must not reorder the plans.
    visits.sort_by(|a, b| a.process.cmp(&b.process));
    let repetitions = Repetitions::of(&visits, rule, &settings.selection);
    let polls =
        LazyCell::new(|| Vec::from_iter(traces.iter().map(|trace| Polls::among(trace, rule))));
    let is_counted = |visit: &Visit| !polls.iter().any(|polls| polls.is_surplus(&visit.point));
    let mut all_kinds = settings.all_kinds();
    all_kinds.retain(|kind| **kind != FaultKind::Race || race::may_follow(&traces[0]));
    let mut candidates = Candidates::default();
    for visit in visits {
        let applies =
            |kind: &&FaultKind| visit.admits(kind) && settings.offers.include(kind, visit);
        let on_link = settings.kinds_on(&visit.point.link);
        let kinds = all_kinds.iter().copied().filter(applies);
        let (kinds, elsewhere): (Vec<_>, Vec<_>) = kinds.partition(|kind| on_link.contains(kind));
        let omitted = &mut candidates.omitted;
        if !elsewhere.is_empty() && is_counted(visit) {
            omission::add(omitted, Omission::NotOnLink, elsewhere.len());
        }
        // A service polls for as long as it is left running, so its later polls have no stable
        // names.
        let is_stable = settings.rules.jobs.contains(&visit.process) && is_steady(&visit.point);
        if !settings.selection.has(&visit.point) {
            let plans = if is_counted(visit) { kinds.len() } else { 0 };
            omission::add(omitted, Omission::Unchosen, plans);
        } else if !settings.prune || !repetitions.is_in_the_middle(visit, is_stable) {
            let is_equivalent = |kind: &&FaultKind| equivalents.include(kind, visit);
            let (left_out, planned): (Vec<_>, Vec<_>) = kinds.into_iter().partition(is_equivalent);
            candidates.equivalents += left_out.len();
            let fault = |kind: &FaultKind| Fault::new(kind.clone(), visit.point.clone());
            candidates.faults.extend(planned.into_iter().map(fault));
        } else if is_counted(visit) {
            candidates.pruned += kinds.len();
        }
    }
    if settings.prune {
        merge(&mut candidates.faults, traces, &mut candidates.omitted);
    }
    let likelihood = Likelihood::of(&traces[0]);
    candidates.turns = Vec::from_iter(candidates.faults.iter().map(|it| likelihood.turn(it)));
    candidates
}
