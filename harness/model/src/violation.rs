//! The names of the checks, and what it is to break one. The checks themselves are in `checks`.

use std::fmt;
use std::str::FromStr;

use strum::VariantArray;

use crate::words::{self, Unreadable, stored_as_text};

/// Declared in the order in which a trial's violations are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, VariantArray)]
pub enum Check {
    AtMostOnce,
    NoFalseSuccess,
    NoFalseFailure,
    NoFalseUnknown,
    Intact,
    NoLeaks,
    Settles,
    Atomic,
    InOrder,
    AtLeastOnce,
    BoundedRetries,
    NoSecrets,
    MustPass,
    Custom,
}

impl Check {
    fn name(self) -> &'static str {
        match self {
            Check::AtMostOnce => "at-most-once",
            Check::NoFalseSuccess => "no-false-success",
            Check::NoFalseFailure => "no-false-failure",
            Check::NoFalseUnknown => "no-false-unknown",
            Check::Intact => "intact",
            Check::NoLeaks => "no-leaks",
            Check::Settles => "settles",
            Check::Atomic => "atomic",
            Check::InOrder => "in-order",
            Check::AtLeastOnce => "at-least-once",
            Check::BoundedRetries => "bounded-retries",
            Check::NoSecrets => "no-secrets",
            Check::MustPass => "must-pass",
            Check::Custom => "custom",
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Check {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let names: Vec<&str> = Check::VARIANTS.iter().map(|check| check.name()).collect();
        let found = names.iter().position(|name| *name == words::keyword(text));
        found.map(|at| Check::VARIANTS[at]).ok_or_else(|| {
            let suggestion = words::suggest(text, &names);
            Unreadable(format!("`{text}` is not a check; {suggestion}"))
        })
    }
}

stored_as_text!(Check);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    pub check: Check,
    /// The effect that it is about, if it is about one.
    pub effect: Option<String>,
    pub message: String,
    /// Why it may have happened, or how to correct an assumption that it rests on.
    pub hints: Vec<String>,
}

impl Violation {
    pub(crate) fn new(check: Check, effect: Option<&str>, message: String) -> Violation {
        Violation {
            check,
            effect: effect.map(str::to_owned),
            message,
            hints: Vec::new(),
        }
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Violation {
        self.hints.push(hint.into());
        self
    }

    /// Whether both break the same check for the same effect.
    pub fn is_like(&self, other: &Violation) -> bool {
        self.check == other.check && self.effect == other.effect
    }
}
