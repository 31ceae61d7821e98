//! Which faults to try next, given the points that a trial reached.

use std::collections::{HashMap, HashSet};

use crate::polls::Polls;
use crate::{Baseline, Fault, Kind, Plan, Point, Settings, Trace, Visit};

/// How many later points a `late` request is made to land before.
const LANDINGS: usize = 3;

#[derive(Debug, Default)]
pub struct Candidates {
    pub faults: Vec<Fault>,
    /// The faults left out because they were at the middle of a long repetition.
    pub pruned: usize,
}

/// The faults of depth 1.
pub fn first_faults(baseline: &Baseline, settings: &Settings) -> Candidates {
    let [first, second] = baseline.traces.each_ref().map(|trace| trace.visits().map(|(_, visit)| visit));
    let mut visits: Vec<&Visit> = first.collect();
    let once: HashSet<&Point> = visits.iter().map(|visit| &visit.point).collect();
    let (twice, only_second): (Vec<&Visit>, Vec<&Visit>) = second.partition(|visit| once.contains(&visit.point));
    let twice: HashSet<&Point> = twice.iter().map(|visit| &visit.point).collect();
    visits.extend(only_second);
    let polls = baseline.traces.each_ref().map(Polls::of);
    visits.retain(|visit| !settings.prune || !polls.iter().any(|polls| polls.is_surplus(&visit.point)));
    plan_at(visits, settings, |point| twice.contains(point))
}

/// The faults that can follow this plan: those at the points reached after its last one.
pub fn next_faults(plan: &Plan, trace: &Trace, settings: &Settings) -> Candidates {
    let last = plan.faults().filter_map(|fault| trace.fired_at(fault)).max();
    let later = trace.visits().filter(|(at, visit)| Some(*at) > last && visit.also_hit.is_none());
    plan_at(later.map(|(_, visit)| visit).collect(), settings, |_| true)
}

/// The variants of a plan that ends in a plain `late`, each landing just before a later point on that link.
pub(crate) fn landings(plan: &Plan, trace: &Trace) -> Vec<Plan> {
    let Some(late) = plan.last().filter(|fault| fault.kind == Kind::Late && fault.until.is_none()) else {
        return Vec::new();
    };
    let Some(sent) = trace.fired_at(late) else { return Vec::new() };
    let later = trace.visits().filter(|(at, visit)| *at > sent && visit.point.link == late.at.link);
    let polls = Polls::of(trace);
    let later = later.filter(|(_, visit)| !polls.has(&visit.point));
    let earlier = plan.without(plan.depth() - 1);
    let until = |(_, visit): (usize, &Visit)| earlier.then(Fault { until: Some(visit.point.clone()), ..late.clone() });
    later.take(LANDINGS).map(until).collect()
}

fn plan_at(mut visits: Vec<&Visit>, settings: &Settings, steady: impl Fn(&Point) -> bool) -> Candidates {
    // Which of two processes gets to a point first is chance, and must not reorder the plans.
    visits.sort_by(|a, b| a.process.cmp(&b.process));
    let mut repetitions: HashMap<_, Vec<&Point>> = HashMap::new();
    for visit in &visits {
        repetitions.entry(repetition(visit)).or_default().push(&visit.point);
    }
    let mut candidates = Candidates::default();
    for visit in visits {
        let points = &repetitions[&repetition(visit)];
        let early = points.iter().take(2).any(|point| **point == visit.point);
        // A service polls for as long as it is left running, so its last poll has no stable name.
        let last = points.last() == Some(&&visit.point) && settings.rules.jobs.contains(&visit.process);
        let kinds = settings.kinds.iter().filter(|kind| visit.admits(kind) && settings.offers.include(kind, visit));
        if !settings.prune || early || (last && steady(&visit.point)) {
            candidates.faults.extend(kinds.map(|kind| Fault::new(kind.clone(), visit.point.clone())));
        } else {
            candidates.pruned += kinds.count();
        }
    }
    candidates
}

fn repetition(visit: &Visit) -> (&str, &str, &str, u64) {
    (&visit.process, &visit.point.link, &visit.point.operation, visit.shape)
}
