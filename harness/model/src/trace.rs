//! What happened in one trial, in order. A world records a trace, and it is all that the checks and
//! the explorer learn of that trial.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::kind::{Description, Target};
use crate::words::{self, Unreadable};
use crate::{Capabilities, Collection, Fault, FaultKind, Field, Footprint, Point};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trace {
    /// Events refer to one another by their index here.
    pub events: Vec<Event>,
    pub output: Vec<Printed>,
    /// Real time, for reports. Nothing is decided by it.
    pub took: Duration,
    /// The world saw that its programs changed no file, and reached nothing but their links. So
    /// what they did between two points ends with them.
    pub self_contained: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Started {
        process: String,
        role: Role,
    },
    Ended {
        process: String,
        role: Role,
        exit: Exit,
        cause: Cause,
    },
    Reached(Box<Visit>),
    /// A try while the link was down. It is not a point.
    Refused {
        process: String,
        link: String,
        operation: String,
        content: u64,
    },
    Effect(Effect),
    /// The late request of that visit is delivered now. What happens until `Landed` is its doing.
    Landing {
        visit: usize,
    },
    Landed,
    /// The plan has a race, so the jobs do not run in the baseline's order.
    Reordered,
    /// What was there after `setup`, and so is not the programs' doing.
    Seeded(Observation),
    /// `[claims]` and `[effects]` were read.
    Observed(Observation),
    /// A program stated a claim itself.
    Claimed {
        process: String,
        effect: String,
        claim: Claim,
    },
    /// These programs outlived a run that ended by itself or was cancelled.
    Leaked {
        process: String,
        programs: Vec<String>,
    },
    /// The trial outran its timeout. One that the user set is a check; the default one is not.
    TimedOut {
        after: Duration,
        set_by_user: bool,
    },
    /// A stall ended while its caller might still have timed out, so its plan was not tried.
    StallEndedFirst {
        after: Duration,
        /// By the scenario's `stall`.
        was_shortened: bool,
    },
    /// The value of a secret variable was in a program's output.
    Disclosed {
        process: String,
        variable: String,
    },
    /// The user's own check failed, and printed this.
    Rejected(String),
    /// The command of this action failed, so the world may not have done what the plan says.
    ActionFailed {
        action: String,
        complaint: String,
    },
    /// A request lacked a field that a template needs, or a write matched no route. Only in the
    /// baseline is that an error.
    Malformed(String),
    /// Something that the summary should say.
    Note(String),
    /// A stub gave its empty reply to a request, and these lines of a scenario would give a better
    /// one. Only a baseline that fails shows them.
    SuggestedRoute(String),
    /// The trial cannot be judged.
    Error(String),
}

impl Event {
    pub fn visit(&self) -> Option<&Visit> {
        match self {
            Event::Reached(visit) => Some(visit),
            _ => None,
        }
    }
}

/// Why a process was started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Job,
    /// A job's `recover` command.
    Recovery,
    /// The second copy of a job, under `overlap`.
    Copy,
    Service,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// What ended a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Itself,
    Crashed,
    Cancelled,
    /// It outran this deadline, and was killed.
    Deadline(Duration),
    /// It was still waiting this long after the last fault, and was killed.
    Hung(Duration),
}

/// A process at a point.
#[derive(Debug, Clone, PartialEq)]
pub struct Visit {
    pub process: String,
    pub point: Point,
    pub capabilities: &'static Capabilities,
    pub write: bool,
    pub footprint: Footprint,
    /// The index of the visit ahead of it on its connection, if the caller sent this request
    /// without waiting for the reply to that one.
    pub sent_with: Option<usize>,
    /// Kinds that suit the link but not this operation, as `abort` does not suit `connect`.
    pub declines: &'static [FaultKind],
    /// Equal when the same request or statement repeats, whatever its parameters.
    pub shape: u64,
    /// A hash of each word of its parameters. It is empty if the shape holds them.
    pub values: Vec<u64>,
    /// Equal when the request means the same.
    pub content: u64,
    /// What it carries that may write and is no effect: some calls of a batch, or the messages
    /// after an upgrade.
    pub unjudged: Vec<String>,
    /// The idempotency key's hash, if the request carried one.
    pub key: Option<u64>,
    /// It repeats a write that a fault hit, with only a part of the body.
    pub remnant: bool,
    /// The faults of the plan that fired here.
    pub fired: Vec<Fault>,
    /// A fault from an earlier point that lasts, and hit this one too.
    pub also_hit: Option<FaultKind>,
    /// What the server said, whether or not the caller heard it.
    pub answer: Option<Answer>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    /// A few words, such as `200`.
    pub text: String,
    pub success: bool,
}

impl Visit {
    pub fn admits(&self, kind: &FaultKind) -> bool {
        let Description { needs, target, .. } = kind.describe();
        let is_target = match target {
            Target::Any => true,
            Target::Writes => self.write,
            Target::KeyedWrites => self.write && self.key.is_some(),
        };
        is_target
            && needs.is_none_or(|need| self.capabilities.have(need))
            && !self.declines.contains(kind)
    }

    pub(crate) fn is_lasting_write(&self) -> bool {
        self.write && self.footprint == Footprint::Lasting
    }

    /// The write that it makes or commits, which is what an inferred effect is named after.
    pub(crate) fn change(&self) -> &str {
        let operation = &self.point.operation;
        let committed = operation.split_once(" (").map(|(_, inner)| inner);
        let committed = committed.and_then(|inner| inner.strip_suffix(')'));
        committed.unwrap_or(operation)
    }

    /// The kinds that struck here, in order.
    pub fn kinds(&self) -> impl Iterator<Item = &FaultKind> {
        self.fired
            .iter()
            .map(|fault| &fault.kind)
            .chain(&self.also_hit)
    }
}

/// An effect that a link counted as it happened.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Effect {
    pub name: String,
    /// The index of the visit that caused it.
    pub visit: usize,
    pub counting: Counting,
}

/// How often an effect may happen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Counting {
    /// The user named it. All the effects of one route also share a total.
    Named { limit: u32, route: Option<String> },
    /// A link with no routes takes every POST for an effect. The baseline sets the limit.
    Assumed(Assumption),
    /// Such a link counts each target of a PUT or a DELETE once. The baseline sets the limit.
    Target(Assumption),
}

/// A request that was taken for an effect. It may be one call of a batch.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Assumption {
    /// Equal when the request means the same.
    pub content: u64,
    pub fields: Vec<Field>,
    /// The request says itself that it changes something, as a mutation or an idempotency key does.
    pub certain: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Observation {
    /// How many events there were when the reading began.
    pub since: usize,
    pub claims: BTreeMap<String, Claim>,
    /// Everything that `[effects]` lists now, not only what is new.
    pub effects: BTreeMap<String, u32>,
    /// What the databases hold, if effects are inferred from that.
    pub contents: Vec<Collection>,
}

/// What a program says of an effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Claim {
    Done,
    /// Nothing that was sent so far takes effect.
    Failed,
    Unknown,
}

/// What one run printed, capped and with credentials taken out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Printed {
    pub source: String,
    pub text: String,
}

impl Trace {
    /// Whether a race changed the order of the jobs.
    pub(crate) fn is_raced(&self) -> bool {
        self.events.contains(&Event::Reordered)
    }

    pub fn visits(&self) -> impl DoubleEndedIterator<Item = (usize, &Visit)> {
        let events = self.events.iter().enumerate();
        events.filter_map(|(at, event)| Some((at, event.visit()?)))
    }

    pub fn visit(&self, at: usize) -> Option<&Visit> {
        self.events.get(at)?.visit()
    }

    /// The index of the visit at which this fault fired. It must also have met its `until`.
    pub fn fired_at(&self, fault: &Fault) -> Option<usize> {
        let (at, _) = self
            .visits()
            .find(|(_, visit)| visit.fired.contains(fault))?;
        let met = |until: &Point| {
            self.visits()
                .any(|(later, visit)| later > at && visit.point == *until)
        };
        fault.until.as_ref().is_none_or(met).then_some(at)
    }

    /// What the link can do, if any of its points was reached.
    pub(crate) fn capabilities_of(&self, link: &str) -> Option<&'static Capabilities> {
        let (_, visit) = self.visits().find(|(_, visit)| visit.point.link == link)?;
        Some(visit.capabilities)
    }

    /// The operation, named as the change that it makes is. See [`Capabilities::same_changes`].
    pub(crate) fn change_made_by(&self, link: &str, operation: &str) -> String {
        let (verb, rest) = operation.split_once(' ').unwrap_or((operation, ""));
        let link = self.capabilities_of(link);
        let mut families = link.iter().flat_map(|link| link.same_changes);
        let family = families.find(|family| family.iter().any(|it| it.eq_ignore_ascii_case(verb)));
        format!("{} {rest}", family.map_or(verb, |family| family[0]))
    }

    /// Whether each event refers only to earlier ones, of the right kind.
    pub(crate) fn is_well_formed(&self) -> bool {
        self.events
            .iter()
            .enumerate()
            .all(|(at, event)| match event {
                Event::Effect(Effect { visit, .. }) | Event::Landing { visit } => {
                    *visit < at && self.visit(*visit).is_some()
                }
                Event::Seeded(reading) | Event::Observed(reading) => reading.since <= at,
                _ => true,
            })
    }

    /// A job that has set-up of its own brings a second such reading, which replaces the first.
    pub fn seeded(&self) -> Option<&Observation> {
        self.events.iter().rev().find_map(|event| match event {
            Event::Seeded(seeded) => Some(seeded),
            _ => None,
        })
    }

    /// The actions whose commands failed, and what each said.
    pub(crate) fn failed_actions(&self) -> impl Iterator<Item = (&String, &String)> {
        self.events.iter().filter_map(|event| match event {
            Event::ActionFailed { action, complaint } => Some((action, complaint)),
            _ => None,
        })
    }

    pub(crate) fn error(&self) -> Option<&str> {
        self.events.iter().find_map(|event| match event {
            Event::Error(message) => Some(message.as_str()),
            _ => None,
        })
    }

    /// The default timeout, if the trial outran it.
    pub(crate) fn gave_up_after(&self) -> Option<Duration> {
        self.events.iter().find_map(|event| match event {
            Event::TimedOut {
                after,
                set_by_user: false,
            } => Some(*after),
            _ => None,
        })
    }

    /// How long a stall lasted that did not outlast its caller's timers, and whether the scenario
    /// had shortened it.
    pub(crate) fn stall_ended_first(&self) -> Option<(Duration, bool)> {
        self.events.iter().find_map(|event| match event {
            Event::StallEndedFirst {
                after,
                was_shortened,
            } => Some((*after, *was_shortened)),
            _ => None,
        })
    }

    /// Whether the programs were left to finish, so that the end state is theirs.
    pub(crate) fn ran_to_its_end(&self) -> bool {
        !self.events.iter().any(|event| match event {
            Event::Ended { cause, .. } => matches!(cause, Cause::Deadline(_) | Cause::Hung(_)),
            other => matches!(other, Event::TimedOut { .. }),
        })
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        let notes = self.events.iter().filter_map(|event| match event {
            Event::Note(note) | Event::Malformed(note) => Some(note.clone()),
            Event::ActionFailed { complaint, .. } => Some(format!("In some trials, {complaint}")),
            _ => None,
        });
        Vec::from_iter(BTreeSet::from_iter(notes))
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Exit::Code(code) => write!(f, "exit {code}"),
            Exit::Signal(signal) => write!(f, "signal {signal}"),
        }
    }
}

impl FromStr for Claim {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        match words::keyword(text).as_str() {
            "done" => Ok(Claim::Done),
            "failed" => Ok(Claim::Failed),
            "unknown" => Ok(Claim::Unknown),
            _ => Err(Unreadable(format!(
                "`{text}` is not a claim; write done, failed or unknown"
            ))),
        }
    }
}
