//! One trial as a test may read it, and the comparison of two runs of one plan.

use std::collections::BTreeMap;
use std::time::Duration;

use atmostonce_model::{Event, Plan, words};

/// What happened in one trial.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Record {
    faults: Vec<String>,
    events: Vec<String>,
    points: Vec<String>,
    effects: BTreeMap<String, u32>,
    elapsed: Duration,
}

impl Record {
    pub(crate) fn of(plan: &Plan, events: &[Event], elapsed: Duration) -> Record {
        let mut points = Vec::new();
        let mut counted = Vec::new();
        let mut observed = None;
        for event in events {
            match event {
                Event::Reached(visit) => points.push(visit.point.to_string()),
                Event::Effect(effect) => counted.push(&effect.name),
                Event::Observed(observation) => observed = Some(&observation.effects),
                _ => {}
            }
        }
        let mut effects = observed.cloned().unwrap_or_default();
        for name in counted {
            *effects.entry(name.clone()).or_default() += 1;
        }
        Record {
            faults: plan.texts(),
            events: events.iter().filter_map(describe).collect(),
            points,
            effects,
            elapsed,
        }
    }

    /// The faults of its plan.
    pub fn faults(&self) -> &[String] {
        &self.faults
    }

    /// The names of the points that were reached, in order.
    pub fn points(&self) -> &[String] {
        &self.points
    }

    /// How often this effect happened.
    pub fn count(&self, effect: &str) -> u32 {
        self.effects.get(effect).copied().unwrap_or(0)
    }

    /// A line for each start, point, effect, claim and exit. The wording may change: compare lines
    /// with each other.
    pub fn events(&self) -> &[String] {
        &self.events
    }

    /// How long it took, in virtual time.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }
}

/// Requests' bodies are left out: a random id in one changes nothing that is judged.
fn describe(event: &Event) -> Option<String> {
    Some(match event {
        Event::Started { process, .. } => format!("{process} starts"),
        Event::Ended { process, exit, .. } => format!("{process} ends with {exit}"),
        Event::Reached(visit) => {
            let answer = visit.answer.as_ref().map(|it| format!(", {}", it.text));
            let answer = answer.unwrap_or_default();
            let faults: String = visit.kinds().map(|kind| format!(", {kind}")).collect();
            format!("{}{answer}{faults}", visit.point)
        }
        Event::Refused {
            process,
            link,
            operation,
            ..
        } => format!("{process}:{link} {operation} is refused"),
        Event::Effect(effect) => format!("effect {:?}", effect.name),
        Event::Landing { .. } => "a late request lands".to_owned(),
        Event::Observed(seen) => format!(
            "stored claims {:?}, effects {:?}",
            seen.claims, seen.effects
        ),
        Event::Claimed {
            process,
            effect,
            claim,
        } => format!("{process} claims {effect:?} {claim}"),
        Event::TimedOut { after, .. } => format!("timed out after {}", words::duration(*after)),
        _ => return None,
    })
}

/// Names the first event at which two runs of one plan differ.
pub(crate) fn first_difference(plan: &Plan, first: &[Event], second: &[Event]) -> Option<String> {
    if first == second {
        return None;
    }
    let lines = |events: &[Event]| -> Vec<String> {
        let described = events.iter().filter_map(describe);
        let named = described.map(|line| format!("`{line}`"));
        named.chain(["the end".to_owned()]).collect()
    };
    let pairs = std::iter::zip(lines(first), lines(second));
    let (number, (one, other)) = (1..).zip(pairs).find(|(_, (a, b))| a != b)?;
    Some(format!(
        "The simulation is not deterministic. Two runs with {plan} differ at event {number}: first \
         {one}, then {other}. Look for state that outlives a trial, random numbers, the real \
         clock, the order of a HashMap, and an unbiased `select!` without `--cfg tokio_unstable`."
    ))
}
