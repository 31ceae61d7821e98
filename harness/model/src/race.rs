//! Which orders of two runs the fault `race` tries.
//!
//! ```text
//!   race at P           this run up to P │ its rivals         │ this run from P
//!   race at P until Q   this run up to P │ its rivals up to Q │ this run from P │ its rivals from Q
//! ```
//!
//! A plain race is planned at each point, as any fault is. Only its trace shows what the rivals do
//! in that gap, so the rest are planned from there.

use crate::merge::lands_as_before;
use crate::omission::{self, Omission};
use crate::prune::Repetitions;
use crate::{Baseline, Event, Fault, FaultKind, Plan, Role, Settings, Trace, Trial, Visit};

/// A trial has one race at most, and none after another fault has started a second run.
pub(crate) fn may_follow(trace: &Trace) -> bool {
    use FaultKind::{Overlap, Pause, Race};
    let mut kinds = trace.visits().flat_map(|(_, visit)| visit.kinds());
    !kinds.any(|kind| matches!(kind, Race | Overlap | Pause))
}

/// The further orders that the trial of a plain race brings to light. Those that are left out are
/// counted in `trial`.
pub(crate) fn orders(
    trial: &mut Trial,
    trace: &Trace,
    baseline: &Baseline,
    settings: &Settings,
) -> Vec<Plan> {
    let is_plain = |fault: &&Fault| fault.kind == FaultKind::Race && fault.until.is_none();
    let race = trial.plan.last().filter(is_plain).cloned();
    let Some((resumed, race)) = race.and_then(|race| Some((trace.fired_at(&race)?, race))) else {
        return Vec::new();
    };
    let gap = gap(trace, resumed, settings);
    let repetitions = Repetitions::of(&gap, &baseline.repeat_rule, &settings.selection);
    let mut faults = Vec::new();
    // To stop a rival before its first point is to run the two one after the other.
    for visit in gap.iter().skip(1) {
        if !settings.selection.has(&visit.point) {
            omission::add(&mut trial.omitted, Omission::Unchosen, 1);
        } else if settings.prune && lands_as_before(visit, trace) {
            omission::add(&mut trial.omitted, Omission::Queued, 1);
        } else if settings.prune && visit.point.operation == "connect" {
            omission::add(&mut trial.omitted, Omission::NoFootprint, 1);
        } else if settings.prune && repetitions.is_in_the_middle(visit, true) {
            trial.pruned += 1;
        } else {
            faults.push(Fault {
                until: Some(visit.point.clone()),
                ..race.clone()
            });
        }
    }
    if trial.plan.depth() == 1 {
        let is_new = |visit: &&&Visit| {
            settings.selection.has(&visit.point) && ran_first_only(visit, &race, baseline, settings)
        };
        let race_at = |visit: &&Visit| Fault::new(FaultKind::Race, visit.point.clone());
        faults.extend(gap.iter().filter(is_new).map(race_at));
    }
    let earlier = trial.plan.without(trial.plan.depth() - 1);
    faults.into_iter().map(|it| earlier.then(it)).collect()
}

/// What the rivals did while the run was held. Its own visit is recorded as it goes on.
fn gap<'a>(trace: &'a Trace, resumed: usize, settings: &Settings) -> Vec<&'a Visit> {
    let held = trace.visit(resumed).map(|visit| &visit.process);
    let is_copy =
        |event: &Event| matches!(event, Event::Started { role, .. } if *role == Role::Copy);
    let before = &trace.events[..resumed];
    let copy = before.iter().rposition(is_copy);
    // Jobs that it comes after have had their points by its start.
    let is_its_start =
        |it: &Event| matches!(it, Event::Started { process, .. } if Some(process) == held);
    let start = copy.or_else(|| before.iter().position(is_its_start));
    let is_rivals = |visit: &&Visit| {
        settings.offers.race.contains(&visit.process)
            && (Some(&visit.process) == held) == copy.is_some()
    };
    let visits = before[start.unwrap_or(0)..].iter().filter_map(Event::visit);
    visits.filter(is_rivals).collect()
}

/// Whether a rival has this point only when it goes first, so that the baseline planned no race
/// there. One plan speaks for each rival: the race at the very start of the first other job.
fn ran_first_only(visit: &Visit, race: &Fault, baseline: &Baseline, settings: &Settings) -> bool {
    let known = || baseline.traces.iter().flat_map(Trace::visits);
    let mut others = settings.offers.race.iter();
    let other = others.find(|job| **job != visit.process);
    let its_start = known().find(|(_, each)| Some(&each.process) == other);
    its_start.is_some_and(|(_, start)| start.point == race.at)
        && known().all(|(_, each)| each.point != visit.point)
}
