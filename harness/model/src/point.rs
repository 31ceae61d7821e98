//! The name of one operation on a link. It is the same in every trial that gets there, which is
//! what lets a plan that was made from one trace strike in the next.

use std::fmt;
use std::str::FromStr;

use crate::words::{Unreadable, stored_as_text};

/// `[PROCESS:]LINK OPERATION #N`: the Nth time that a process did an operation on a link.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Point {
    /// Present only when the scenario has more than one job or service.
    pub process: Option<String>,
    pub link: String,
    pub operation: String,
    /// From 1, counted across the process's restarts.
    pub occurrence: u32,
}

impl Point {
    /// Ends the name of the operation at which a poll's reply has something in it.
    pub const FOUND: &str = " (found)";

    pub(crate) fn is_a_find(&self) -> bool {
        self.operation.ends_with(Point::FOUND)
    }

    /// Whether both are the same operation on the same link, whoever did it and however often.
    pub fn same_operation(&self, other: &Point) -> bool {
        self.link == other.link && self.operation == other.operation
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(process) = &self.process {
            write!(f, "{process}:")?;
        }
        write!(f, "{} {} #{}", self.link, self.operation, self.occurrence)
    }
}

impl FromStr for Point {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let wrong = |why| {
            Unreadable(format!(
                "{text:?} is not a point: {why}, as in `api POST /v1/charges #1`"
            ))
        };
        let (name, occurrence) = match text.trim().rsplit_once('#') {
            Some((name, number)) if number.trim().bytes().all(|byte| byte.is_ascii_digit()) => {
                let occurrence = number.trim().parse().ok().filter(|number| *number > 0);
                let occurrence = occurrence.ok_or_else(|| wrong("occurrences count from 1"))?;
                (name, occurrence)
            }
            _ => (text, 1),
        };
        let mut words = name.split_whitespace();
        let place = words.next().unwrap_or_default();
        let (process, link) = match place.split_once(':') {
            Some((process, "")) => (Some(process), words.next().unwrap_or_default()),
            Some((process, link)) => (Some(process), link),
            None => (None, place),
        };
        let operation = words.collect::<Vec<_>>().join(" ");
        if operation.is_empty() || process == Some("") {
            return Err(wrong("it needs a link and an operation"));
        }
        Ok(Point {
            process: process.map(str::to_owned),
            link: link.to_owned(),
            operation,
            occurrence,
        })
    }
}

stored_as_text!(Point);
