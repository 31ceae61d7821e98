//! A trace as the few lines that tell a person what happened. A story holds these steps, and each
//! report lays them out in its own way.

use std::collections::{BTreeMap, BTreeSet};

use crate::polls::Polls;
use crate::{Cause, Claim, Event, FaultKind, Observation, Point, Role, Trace, Visit, words};

/// One line of a timeline: `job -> api  POST /v1/charges #1   effect 1, reply dropped`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Step {
    pub process: String,
    /// The link that was called, if this is a call.
    pub link: Option<String>,
    pub what: String,
    pub result: String,
    /// A fault struck here.
    pub fault: bool,
}

/// Why a step is worth showing when there is no room for all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Weight {
    /// A run's start or end, a claim, another effect, a retry, or a further hit of a lasting fault.
    Notable,
    /// An effect that went wrong happens here, or something is said of it.
    Occurrence,
    /// A fault of the plan.
    Fault,
}

pub(crate) struct Timeline {
    pub steps: Vec<Step>,
    /// By the index of the step. Most have none.
    pub weights: BTreeMap<usize, Weight>,
}

#[derive(Default)]
struct Writer<'a> {
    steps: Vec<Step>,
    weights: BTreeMap<usize, Weight>,
    /// The effects that went wrong.
    subjects: BTreeSet<&'a str>,
    /// The points at which a fault has fired.
    faulted: Vec<&'a Point>,
    /// For each visit, the step that its effects are shown on, and those effects.
    shown_on: BTreeMap<usize, (usize, Vec<String>)>,
    tally: BTreeMap<&'a str, usize>,
    observed: Observation,
    seeded: Option<&'a Observation>,
    refusals: usize,
    /// The polls at which nothing happened.
    dull: BTreeSet<usize>,
    /// By process and operation, the step that shows such polls, and the occurrence that it starts
    /// with.
    polling: BTreeMap<(&'a str, &'a str), (usize, u32)>,
    exit_claims: BTreeMap<usize, Claim>,
}

/// `exit_claims` has what each run's exit code claimed, by the index of its end. `subjects` are the
/// effects that went wrong.
pub(crate) fn timeline<'a>(
    trace: &'a Trace,
    exit_claims: BTreeMap<usize, Claim>,
    subjects: BTreeSet<&'a str>,
) -> Timeline {
    let mut writer = Writer {
        exit_claims,
        subjects,
        dull: dull_polls(trace),
        ..Writer::default()
    };
    for (at, event) in trace.events.iter().enumerate() {
        writer.add(trace, at, event);
        writer.refusals = if matches!(event, Event::Refused { .. }) {
            writer.refusals + 1
        } else {
            0
        };
    }
    for (step, mut parts) in writer.shown_on.into_values() {
        let result = &mut writer.steps[step].result;
        parts.extend((!result.is_empty()).then(|| result.clone()));
        *result = parts.join(", ");
    }
    Timeline {
        steps: writer.steps,
        weights: writer.weights,
    }
}

fn dull_polls(trace: &Trace) -> BTreeSet<usize> {
    let polls = Polls::of(trace);
    let unharmed = trace
        .visits()
        .filter(|(_, visit)| polls.has(&visit.point) && visit.kinds().next().is_none());
    let mut dull: BTreeSet<usize> = unharmed.map(|(at, _)| at).collect();
    for event in &trace.events {
        if let Event::Effect(effect) = event {
            dull.remove(&effect.visit);
        }
    }
    dull
}

impl<'a> Writer<'a> {
    fn add(&mut self, trace: &'a Trace, at: usize, event: &'a Event) {
        match event {
            Event::Started {
                process,
                role: Role::Recovery,
            } => self.say(process, "`recover` starts".into()),
            Event::Started {
                process,
                role: Role::Copy,
            } => self.say(process, "a second copy starts".into()),
            Event::Ended {
                process,
                role,
                exit,
                cause,
            } => {
                let who = match role {
                    Role::Copy => "second copy: ",
                    _ => "",
                };
                let how = match cause {
                    Cause::Itself => match self.exit_claims.get(&at) {
                        Some(claim) => format!("{exit}: {claim}"),
                        None => exit.to_string(),
                    },
                    Cause::Crashed => "killed".to_owned(),
                    Cause::Cancelled => format!("cancelled, {exit}"),
                    Cause::Hung(after) => {
                        format!("still waiting {} later, killed", words::duration(*after))
                    }
                    Cause::Deadline(deadline) => {
                        format!("killed at its deadline of {}", words::duration(*deadline))
                    }
                };
                self.say(process, format!("{who}{how}"));
            }
            Event::Reached(visit) if self.dull.contains(&at) => self.poll(at, visit),
            Event::Reached(visit) => {
                self.polling
                    .retain(|(process, _), _| *process != visit.process);
                self.call(at, visit, outcome(visit));
            }
            Event::Landing { visit: at } => {
                trace
                    .visit(*at)
                    .into_iter()
                    .for_each(|visit| self.call(*at, visit, "lands now".into()));
            }
            Event::Refused {
                process,
                link,
                operation,
                ..
            } => {
                if self.refusals > 0 {
                    self.steps.pop();
                }
                let result = format!("link down, {}", words::count(self.refusals + 1, "attempt"));
                self.steps.push(Step {
                    process: process.clone(),
                    link: Some(link.clone()),
                    what: operation.clone(),
                    result,
                    fault: true,
                });
                self.weigh(self.steps.len() - 1, Weight::Notable);
            }
            Event::Effect(effect) => {
                let count = self.tally.entry(&effect.name).or_default();
                *count += 1;
                if let Some((step, effects)) = self.shown_on.get_mut(&effect.visit) {
                    effects.push(format!("effect {count}"));
                    let step = *step;
                    self.weigh(step, self.weight_of(&effect.name));
                }
            }
            Event::Seeded(seeded) => self.seeded = Some(seeded),
            Event::Observed(observation) => self.observe(observation),
            Event::Claimed {
                process,
                effect,
                claim,
            } => self.say_of(effect, process, format!("claims \"{effect}\" {claim}")),
            Event::Leaked { process, programs } => {
                self.say(process, format!("left {} running", words::quoted(programs)))
            }
            Event::TimedOut { after, .. } => self.say(
                "trial",
                format!("timed out after {}", words::duration(*after)),
            ),
            _ => {}
        }
    }

    fn weigh(&mut self, step: usize, weight: Weight) {
        let known = self.weights.entry(step).or_insert(weight);
        *known = weight.max(*known);
    }

    fn weight_of(&self, effect: &str) -> Weight {
        if self.subjects.contains(effect) {
            Weight::Occurrence
        } else {
            Weight::Notable
        }
    }

    fn say_of(&mut self, effect: &str, process: &str, what: String) {
        self.weigh(self.steps.len(), self.weight_of(effect));
        self.say(process, what);
    }

    fn say(&mut self, process: &str, what: String) {
        self.weigh(self.steps.len(), Weight::Notable);
        self.steps.push(Step {
            process: process.to_owned(),
            what,
            ..Step::default()
        });
    }

    fn call(&mut self, at: usize, visit: &'a Visit, result: String) {
        let step = self.steps.len();
        let is_retry = self
            .faulted
            .iter()
            .any(|it| it.same_operation(&visit.point));
        if !visit.fired.is_empty() {
            self.faulted.push(&visit.point);
            self.weigh(step, Weight::Fault);
        } else if visit.write && self.subjects.contains(visit.change()) {
            self.weigh(step, Weight::Occurrence);
        } else if visit.also_hit.is_some() || (is_retry && visit.write) {
            self.weigh(step, Weight::Notable);
        }
        self.shown_on.insert(at, (step, Vec::new()));
        self.steps.push(Step {
            process: visit.process.clone(),
            link: Some(visit.point.link.clone()),
            what: format!("{} #{}", visit.point.operation, visit.point.occurrence),
            result,
            fault: visit.kinds().next().is_some(),
        });
    }

    /// Polls that get the same answer share a step, until their process does something else.
    fn poll(&mut self, at: usize, visit: &'a Visit) {
        let key = (&*visit.process, &*visit.point.operation);
        let result = outcome(visit);
        match self.polling.get(&key) {
            Some(&(step, first)) if self.steps[step].result == result => {
                self.steps[step].what = format!(
                    "{} #{first} to #{}",
                    visit.point.operation, visit.point.occurrence
                );
            }
            _ => {
                self.polling
                    .insert(key, (self.steps.len(), visit.point.occurrence));
                self.call(at, visit, result);
            }
        }
    }

    fn observe(&mut self, now: &Observation) {
        let before = std::mem::replace(&mut self.observed, now.clone());
        let is_new = |(name, it): &(&String, &Claim)| before.claims.get(*name) != Some(it);
        for (name, claim) in now.claims.iter().filter(is_new) {
            self.say_of(name, "stored", format!("\"{name}\" is {claim}"));
        }
        let is_new = |(name, it): &(&String, &u32)| before.effects.get(*name) != Some(it);
        for (name, count) in now.effects.iter().filter(is_new) {
            let seeded = self.seeded.and_then(|seeded| seeded.effects.get(name));
            let count = count.saturating_sub(*seeded.unwrap_or(&0));
            if count > 0 {
                let times = words::count(count as usize, "time");
                self.say_of(name, "seen", format!("\"{name}\" has happened {times}"));
            }
        }
    }
}

fn outcome(visit: &Visit) -> String {
    let answer = visit.answer.as_ref().map_or("", |answer| &answer.text);
    let mut parts: Vec<String> = visit.kinds().map(|kind| kind.narrate(answer)).collect();
    if visit
        .kinds()
        .all(|kind| matches!(kind, FaultKind::Action(_)))
    {
        parts.push(answer.to_owned());
    }
    parts.extend(visit.remnant.then(|| "body cut short".to_owned()));
    parts.retain(|part| !part.is_empty());
    parts.join(", ").trim_matches([',', ' ']).to_owned()
}
