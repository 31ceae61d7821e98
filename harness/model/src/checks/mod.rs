//! The checks. Each is a pure function of a trial's history and the baseline.

mod at_most_once;
pub(crate) mod claims;
mod conduct;
mod effects;
mod hints;
mod requests;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Baseline;
use crate::history::History;
use crate::inference::as_a_change;
use crate::words::{self, Unreadable, stored_as_text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Check {
    AtMostOnce,
    NoFalseSuccess,
    NoFalseFailure,
    Intact,
    NoLeaks,
    Settles,
    Atomic,
    InOrder,
    AtLeastOnce,
    BoundedRetries,
    NoSecrets,
    Custom,
}

type Judge = fn(&Evidence) -> Vec<Violation>;

/// A check is added here, and nowhere else.
const CHECKS: [(Check, &str, Judge); 12] = [
    (Check::AtMostOnce, "at-most-once", at_most_once::judge),
    (
        Check::NoFalseSuccess,
        "no-false-success",
        claims::no_false_success,
    ),
    (
        Check::NoFalseFailure,
        "no-false-failure",
        claims::no_false_failure,
    ),
    (Check::Intact, "intact", requests::intact),
    (Check::NoLeaks, "no-leaks", conduct::no_leaks),
    (Check::Settles, "settles", conduct::settles),
    (Check::Atomic, "atomic", effects::atomic),
    (Check::InOrder, "in-order", effects::in_order),
    (Check::AtLeastOnce, "at-least-once", effects::at_least_once),
    (
        Check::BoundedRetries,
        "bounded-retries",
        requests::bounded_retries,
    ),
    (Check::NoSecrets, "no-secrets", conduct::no_secrets),
    (Check::Custom, "custom", conduct::custom),
];

/// What a scenario says about claims and checks.
#[derive(Debug, Clone)]
pub struct Rules {
    pub jobs: Vec<String>,
    /// The scenario has `[claims]`, so at least one `done` must match an effect.
    pub claims_given: bool,
    /// The exit codes that claim `done`. Empty if exit codes claim nothing.
    pub done_exit: Vec<i32>,
    pub failed_exit: Vec<i32>,
    /// The limit of each effect that `[effects]` lists.
    pub observed_limit: u32,
    /// The link and the text of `[effects] sql`.
    pub effects_sql: Option<(String, String)>,
    /// Links, and the first words of operations or inferred effects on them that are safe to repeat
    /// or to lose.
    pub harmless: Vec<(String, String)>,
    pub at_least_once: bool,
    pub atomic: Vec<Vec<String>>,
    pub before: Vec<[String; 2]>,
    pub max_attempts: Option<u32>,
    pub skip: Vec<Check>,
}

impl Default for Rules {
    fn default() -> Rules {
        Rules {
            jobs: Vec::new(),
            claims_given: false,
            done_exit: vec![0],
            failed_exit: Vec::new(),
            observed_limit: 1,
            effects_sql: None,
            harmless: Vec::new(),
            at_least_once: false,
            atomic: Vec::new(),
            before: Vec::new(),
            max_attempts: None,
            skip: Vec::new(),
        }
    }
}

impl Rules {
    /// Whether a run with this exit code needs no recovery.
    pub fn is_success(&self, code: i32) -> bool {
        code == 0 || self.done_exit.contains(&code)
    }

    pub(crate) fn is_harmless(&self, link: &str, operation: &str) -> bool {
        self.harmless.iter().any(|(on, first)| {
            on == link && words::starts_with(&as_a_change(operation), &as_a_change(first))
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    pub check: Check,
    /// The effect that it is about, if it is about one.
    pub effect: Option<String>,
    pub message: String,
    /// Why it may have happened, or how to correct an assumption that it rests on.
    pub hints: Vec<String>,
}

impl Violation {
    fn new(check: Check, effect: Option<&str>, message: String) -> Violation {
        Violation {
            check,
            effect: effect.map(str::to_owned),
            message,
            hints: Vec::new(),
        }
    }

    fn hint(mut self, hint: impl Into<String>) -> Violation {
        self.hints.push(hint.into());
        self
    }

    /// Whether both break the same check for the same effect.
    pub fn is_like(&self, other: &Violation) -> bool {
        self.check == other.check && self.effect == other.effect
    }
}

pub(crate) struct Evidence<'a> {
    pub history: &'a History<'a>,
    pub baseline: &'a Baseline,
    pub rules: &'a Rules,
}

/// The first violation of each check for each effect.
pub(crate) fn judge(evidence: &Evidence) -> Vec<Violation> {
    let active = CHECKS
        .iter()
        .filter(|(check, ..)| !evidence.rules.skip.contains(check));
    let mut seen = std::collections::BTreeSet::new();
    let all = active.flat_map(|(_, _, judge)| judge(evidence));
    let first = all.filter(|violation| seen.insert((violation.check, violation.effect.clone())));
    first
        .map(|violation| hints::add(violation, evidence))
        .collect()
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        CHECKS
            .iter()
            .filter(|(check, ..)| check == self)
            .try_for_each(|(_, name, _)| f.write_str(name))
    }
}

impl FromStr for Check {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let found = CHECKS
            .iter()
            .find(|(_, name, _)| *name == words::keyword(text));
        found.map(|(check, ..)| *check).ok_or_else(|| {
            Unreadable(format!(
                "`{text}` is not a check; {}",
                words::suggest(text, &CHECKS.map(|(_, name, _)| name))
            ))
        })
    }
}

stored_as_text!(Check);
