//! One entry of `audit.json`: a change, and what became of it.

use atmostonce_model::words::count;
use atmostonce_model::{Plan, Story};
use serde::{Deserialize, Serialize};

use crate::Replay;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Guard {
    pub name: String,
    /// Its place among all the guards, from 1, whatever the shard.
    pub number: usize,
    pub change: Change,
    #[serde(flatten)]
    pub judgement: Judgement,
    /// The path of its replay file, from the report's folder.
    pub replay: Option<String>,
    /// Audits this guard alone.
    pub command: String,
    pub duration_s: f64,
    /// The audit was stopped before it had a verdict on this.
    #[serde(default)]
    pub untried: bool,
    /// The verdict is from the verdict cache.
    #[serde(default)]
    pub cached: bool,
    /// Why it is no failure that this was not caught.
    #[serde(default)]
    pub accepted: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub file: String,
    /// `None` if the change does not apply.
    pub line: Option<usize>,
    pub find: String,
    pub replace: String,
}

/// What became of one change, and the evidence.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub caught_by: Option<Catcher>,
    /// The name of the check that failed, or else `case` or `test`.
    pub check: Option<String>,
    pub faults: Plan,
    pub message: String,
    /// The scenario file or the test's command that the verdict rests on.
    pub witness: Option<String>,
    /// The digest of that scenario.
    pub scenario_digest: Option<String>,
    /// The scenarios and tests that held.
    pub missed_by: Vec<String>,
    #[serde(default, with = "crate::format")]
    pub story: Option<Story>,
    /// What goes in the replay file.
    #[serde(skip)]
    pub trial: Option<Replay>,
}

/// Ordered by how much it says about a change that several scenarios were run on.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Survived,
    Inconclusive,
    Timeout,
    Invalid,
    Caught,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Catcher {
    Exploration,
    Case,
    Test,
}

impl Verdict {
    /// In the order that summaries give them.
    pub(crate) const ALL: [Verdict; 5] = [
        Verdict::Caught,
        Verdict::Survived,
        Verdict::Invalid,
        Verdict::Timeout,
        Verdict::Inconclusive,
    ];
}

impl Change {
    /// `src/pay.py:12`
    pub(crate) fn place(&self) -> String {
        let line = self.line.map(|line| format!(":{line}"));
        self.file.clone() + &line.unwrap_or_default()
    }

    /// The lines that go, each after a `-`, and those that come, each after a `+`.
    pub(crate) fn diff(&self) -> String {
        const MOST: usize = 12;
        let side = |sign: char, text: &str| {
            let mut lines = Vec::from_iter(text.lines().map(|line| format!("{sign} {line}\n")));
            if lines.len() > MOST {
                let more = lines.split_off(MOST).len();
                lines.push(format!("{sign} ... {}\n", count(more, "more line")));
            }
            lines.concat()
        };
        side('-', &self.find) + &side('+', &self.replace)
    }
}

impl Judgement {
    pub fn new(verdict: Verdict, message: impl Into<String>) -> Judgement {
        Judgement {
            verdict,
            caught_by: None,
            check: None,
            faults: Plan::default(),
            message: message.into(),
            witness: None,
            scenario_digest: None,
            missed_by: Vec::new(),
            story: None,
            trial: None,
        }
    }

    fn reasons(&self) -> Vec<String> {
        let witness = self.witness.as_deref().unwrap_or_default();
        let faults = &self.faults;
        let mut lines = Vec::from_iter(match self.caught_by {
            Some(Catcher::Test) => Some(format!("By the test {witness}")),
            Some(Catcher::Case) => Some(format!("By a pinned case of {witness}, with {faults}")),
            Some(Catcher::Exploration) => Some(format!("By exploring {witness}, with {faults}")),
            None => self.witness.as_ref().map(|witness| format!("In {witness}")),
        });
        match self.check.as_deref() {
            None | Some("test" | "case") if self.message.is_empty() => {}
            None | Some("test" | "case") => lines.push(self.message.clone()),
            Some(check) => lines.push(format!("{check}: {}", self.message)),
        }
        if self.verdict != Verdict::Caught {
            lines.extend(self.missed_by.iter().map(|it| format!("Missed by {it}")));
        }
        lines
    }
}

impl Guard {
    pub fn replay_path(number: usize) -> String {
        format!("replays/guard.{number}.json")
    }

    /// Whether it was tried, is a fair change, and was not caught.
    pub fn is_missed(&self) -> bool {
        !self.untried && !matches!(self.judgement.verdict, Verdict::Caught | Verdict::Invalid)
    }

    /// The reason for the verdict, a sentence a line.
    pub(crate) fn reasons(&self) -> Vec<String> {
        let mut lines = self.judgement.reasons();
        lines.extend(self.accepted.iter().map(|why| format!("Accepted: {why}")));
        lines.extend(self.cached.then(|| "From the verdict cache".to_owned()));
        lines
    }
}
