//! Faults and plans, and their syntax. People type this text and reports store it, so it must read
//! back the same in every release.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::words::{self, Unreadable, stored_as_text};
use crate::{FaultKind, Length, Point};

/// `KIND at POINT [until POINT] [for DURATION]`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fault {
    pub kind: FaultKind,
    pub at: Point,
    /// For `late`: the request lands just before this point. For `race`: a rival stops there.
    pub until: Option<Point>,
    pub lasting: Option<Duration>,
}

impl Fault {
    pub fn new(kind: FaultKind, at: Point) -> Fault {
        Fault {
            kind,
            at,
            until: None,
            lasting: None,
        }
    }

    /// Reads a fault that a user wrote, for a scenario with these actions.
    pub fn parse(text: &str, actions: &[String]) -> Result<Fault, Unreadable> {
        Fault::parse_with(text, true, |kind| FaultKind::parse(kind, actions))
    }

    fn parse_with(
        text: &str,
        lenient: bool,
        kind: impl Fn(&str) -> Result<FaultKind, Unreadable>,
    ) -> Result<Fault, Unreadable> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let (name, rest) = text.split_once(" at ").ok_or_else(|| {
            Unreadable(format!(
                "{text:?} is not `KIND at POINT`, as in `drop-reply at api POST /v1/charges #1`"
            ))
        })?;
        let kind = kind(name)?;
        let (rest, lasting) = split_length(rest)?;
        if lasting.is_some() && kind.describe().length == Length::Instant {
            return Err(Unreadable(format!(
                "`{kind}` has no length; take `for ...` off {text:?}"
            )));
        }
        // An operation's name may hold the word, so an `until` that follows an occurrence is
        // preferred. People leave occurrences out; stored faults never do.
        let mut splits = rest
            .match_indices(" until ")
            .map(|(at, word)| (&rest[..at], &rest[at + word.len()..]));
        let split = splits.clone().find(|(at, _)| ends_with_occurrence(at));
        let (at, until) = match split.or_else(|| {
            splits
                .next()
                .filter(|_| lenient && kind.describe().takes_until)
        }) {
            Some(_) if !kind.describe().takes_until => {
                return Err(Unreadable(format!(
                    "only `late` and `race` take `until`: {text:?}"
                )));
            }
            Some((at, until)) => (at, Some(until.parse()?)),
            None => (rest, None),
        };
        Ok(Fault {
            kind,
            at: at.parse()?,
            until,
            lasting,
        })
    }
}

fn ends_with_occurrence(text: &str) -> bool {
    text.rsplit_once('#')
        .is_some_and(|(_, number)| number.parse::<u32>().is_ok())
}

fn split_length(text: &str) -> Result<(&str, Option<Duration>), Unreadable> {
    let Some((point, length)) = text.rsplit_once(" for ") else {
        return Ok((text, None));
    };
    match words::parse_duration(length) {
        Ok(length) => Ok((point, Some(length))),
        Err(error) if ends_with_occurrence(point) && !ends_with_occurrence(text) => Err(error),
        Err(_) => Ok((text, None)),
    }
}

/// Reads a stored fault, in which any word that is not built in names an action.
impl FromStr for Fault {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        Fault::parse_with(text, false, |name| {
            Ok(FaultKind::built_in(name).unwrap_or_else(|| FaultKind::Action(name.to_owned())))
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.kind, self.at)?;
        if let Some(until) = &self.until {
            write!(f, " until {until}")?;
        }
        self.lasting.map_or(Ok(()), |length| {
            write!(f, " for {}", words::duration(length))
        })
    }
}

stored_as_text!(Fault);

/// The faults of one trial, in order. Plans share their faults, since deep runs hold very many.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Plan(Vec<Arc<Fault>>);

impl Plan {
    pub fn faults(&self) -> impl DoubleEndedIterator<Item = &Fault> + ExactSizeIterator {
        self.0.iter().map(|fault| &**fault)
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    pub fn last(&self) -> Option<&Fault> {
        self.faults().next_back()
    }

    pub fn then(&self, fault: Fault) -> Plan {
        Plan(self.0.iter().cloned().chain([Arc::new(fault)]).collect())
    }

    pub fn without(&self, index: usize) -> Plan {
        let mut faults = self.0.clone();
        faults.remove(index);
        Plan(faults)
    }

    pub fn texts(&self) -> Vec<String> {
        self.faults().map(Fault::to_string).collect()
    }
}

impl FromIterator<Fault> for Plan {
    fn from_iter<I: IntoIterator<Item = Fault>>(faults: I) -> Plan {
        Plan(faults.into_iter().map(Arc::new).collect())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            f.write_str("no fault")
        } else {
            f.write_str(&self.texts().join("; "))
        }
    }
}
