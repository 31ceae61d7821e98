//! The order in which plans are run: the likeliest to fail first.
//!
//! An effect goes wrong when its caller cannot tell that it happened, or when the write that should
//! record it is lost. So the order starts at the effects and moves outwards, write by write. Reads,
//! handshakes and queued commands come after every write. It decides only when a plan is run, and
//! never its rank in a report.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::{Event, Fault, FaultKind, Footprint, Point, Trace, Visit};

/// Writes that are further than this from any effect are all alike.
const FARTHEST: u32 = 20;

/// Where the writes start of a process that has no effect, such as the one that asks for it.
const BYSTANDER: u32 = 3;

/// For each point, how many lasting writes away from an effect it is.
pub(crate) struct Likelihood<'a>(HashMap<&'a Point, u32>);

impl<'a> Likelihood<'a> {
    pub fn of(trace: &'a Trace) -> Likelihood<'a> {
        let effects = effects(trace);
        let mut by_process: BTreeMap<&str, Vec<(bool, &Visit)>> = BTreeMap::new();
        for (at, visit) in trace.visits() {
            let visits = by_process.entry(&visit.process).or_default();
            visits.push((effects.contains(&at), visit));
        }
        let mut distances = HashMap::new();
        for visits in by_process.values() {
            let has_effects = visits.iter().any(|(is_effect, _)| *is_effect);
            let start = if has_effects { FARTHEST } else { BYSTANDER };
            let after = distances_from(visits.iter(), start, 1);
            let before = distances_from(visits.iter().rev(), FARTHEST, 2);
            let nearest = after.into_iter().zip(before.into_iter().rev());
            for ((is_effect, visit), (after, before)) in visits.iter().zip(nearest) {
                let is_at_stake = (visit.write && visit.footprint != Footprint::Queued)
                    || visit.point.is_a_find();
                let behind = if *is_effect || is_at_stake {
                    0
                } else {
                    2 * FARTHEST
                };
                distances.insert(&visit.point, after.min(before) + behind);
            }
        }
        Likelihood(distances)
    }

    /// Plans are run from the lowest turn to the highest.
    pub fn turn(&self, fault: &Fault) -> u32 {
        use FaultKind::*;
        let distance = self.0.get(&fault.at).copied().unwrap_or(3 * FARTHEST);
        let oddity = match &fault.kind {
            // Each needs the server to itself, so they wait until nothing else does.
            Restart | RestartAfter => return u32::MAX,
            DropReply => 0,
            CrashAfter if distance == 0 => 0,
            Crash | DropRequest | Abort if distance > 0 => 0,
            kind if kind.describe().leaves_doubt => 1,
            _ => 2,
        };
        // The plainest faults at the next write come before the odder ones at this.
        2 * distance + 3 * oddity
    }
}

/// The distance of each visit from the last effect before it, in this direction.
fn distances_from<'a>(
    visits: impl Iterator<Item = &'a (bool, &'a Visit)>,
    start: u32,
    beside_an_effect: u32,
) -> Vec<u32> {
    let mut distance = start;
    let step = |(is_effect, visit): &(bool, &Visit)| {
        let own = if *is_effect { 0 } else { distance };
        if *is_effect {
            distance = beside_an_effect;
        } else if visit.is_lasting_write() {
            distance = FARTHEST.min(distance + 1);
        }
        own
    };
    visits.map(step).collect()
}

/// The indices of the visits that cause effects. An effect that was only read afterwards may be
/// named after its write. If it is not, any write may have caused it.
fn effects(trace: &Trace) -> HashSet<usize> {
    let mut visits = HashSet::new();
    let mut observed: HashSet<&str> = HashSet::new();
    for event in &trace.events {
        match event {
            Event::Effect(effect) => _ = visits.insert(effect.visit),
            Event::Observed(reading) => observed.extend(reading.effects.keys().map(String::as_str)),
            _ => {}
        }
    }
    let writes = || trace.visits().filter(|(_, it)| it.is_lasting_write());
    let named = writes().filter(|(_, visit)| observed.contains(visit.change()));
    let named = Vec::from_iter(named.map(|(at, _)| at));
    if named.is_empty() && (visits.is_empty() || !observed.is_empty()) {
        visits.extend(writes().map(|(at, _)| at));
    }
    visits.extend(named);
    visits
}
