//! What an audit found: `audit.json`, and the other reports that are made of it.

mod junit;
mod merge;
pub mod terminal;

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs};

use atmostonce_model::words::count;
use atmostonce_model::{Plan, Shard, Story};
use serde::{Deserialize, Serialize};

pub use self::merge::merge;
use crate::folder::{DETAILS, JUNIT, PAGE};
use crate::stored::{self, FORMAT, GENERATOR};
use crate::{Error, Folder, Replay, html};

const AUDIT: &str = "audit.json";

/// `audit.json`. Its fields are a promise.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Audit {
    format: u32,
    generator: String,
    /// The version of cargo-mutants, if the changes are its mutants.
    pub cargo_mutants: Option<String>,
    /// A hash of what was to be audited, so that shards of different audits are not merged.
    pub digest: String,
    pub shard: Option<Shard>,
    pub duration_s: f64,
    pub guards: Vec<Guard>,
    /// What earlier audits found of the guards that this one did not get to, by name.
    pub earlier: BTreeMap<String, Memory>,
}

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
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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

/// What the next audit needs to know of a guard.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Memory {
    pub verdict: Verdict,
    /// The digest of the scenario whose exploration caught it, and the plan.
    pub plan: Option<(String, Plan)>,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Verdict::Survived => "survived",
            Verdict::Inconclusive => "inconclusive",
            Verdict::Timeout => "timeout",
            Verdict::Invalid => "invalid",
            Verdict::Caught => "caught",
        })
    }
}

impl Change {
    /// `src/pay.py:12`
    pub(crate) fn place(&self) -> String {
        self.line
            .map_or_else(|| self.file.clone(), |line| format!("{}:{line}", self.file))
    }

    /// The lines that go, each after a `-`, and those that come, each after a `+`.
    pub(crate) fn diff(&self) -> String {
        const MOST: usize = 12;
        let side = |sign: char, text: &str| {
            let shown = text
                .lines()
                .take(MOST)
                .map(|line| format!("{sign} {line}\n"));
            let more = text
                .lines()
                .count()
                .checked_sub(MOST)
                .filter(|more| *more > 0);
            shown
                .chain(more.map(|more| format!("{sign} ... {}\n", count(more, "more line"))))
                .collect::<String>()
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

    /// The reason for the verdict, a sentence a line.
    pub(crate) fn reasons(&self) -> Vec<String> {
        let witness = self.witness.as_deref().unwrap_or_default();
        let mut lines = match (self.caught_by, &self.check) {
            (Some(Catcher::Test), _) => vec![format!("By the test {witness}")],
            (Some(Catcher::Case), _) => vec![format!(
                "By a pinned case of {witness}, with {}",
                self.faults
            )],
            (Some(Catcher::Exploration), _) => {
                vec![format!("By exploring {witness}, with {}", self.faults)]
            }
            (None, _) => self
                .witness
                .iter()
                .map(|witness| format!("In {witness}"))
                .collect(),
        };
        match self
            .check
            .as_ref()
            .filter(|check| !["test", "case"].contains(&check.as_str()))
        {
            Some(check) => lines.push(format!("{check}: {}", self.message)),
            None => lines.extend((!self.message.is_empty()).then(|| self.message.clone())),
        }
        if self.verdict != Verdict::Caught {
            lines.extend(
                self.missed_by
                    .iter()
                    .map(|witness| format!("Missed by {witness}")),
            );
        }
        lines
    }
}

impl Guard {
    pub fn replay_path(number: usize) -> String {
        format!("replays/guard.{number}.json")
    }
}

impl Audit {
    pub fn new(digest: String, shard: Option<Shard>, cargo_mutants: Option<String>) -> Audit {
        let (generator, guards, earlier) = (GENERATOR.to_owned(), Vec::new(), BTreeMap::new());
        Audit {
            format: FORMAT,
            generator,
            cargo_mutants,
            digest,
            shard,
            duration_s: 0.0,
            guards,
            earlier,
        }
    }

    /// Whether the latest thing that was written to this folder is an audit, and not a run.
    pub fn is_in(folder: &Path) -> bool {
        let written = |name| {
            fs::metadata(folder.join(name))
                .and_then(|file| file.modified())
                .ok()
        };
        written(AUDIT) > written(DETAILS)
    }

    /// The audit in a folder, if there is one. Its replay files are read too.
    pub fn read(folder: &Path) -> Result<Option<Audit>, Error> {
        if !folder.join(AUDIT).exists() {
            return Ok(None);
        }
        let mut audit: Audit =
            stored::read(&folder.join(AUDIT), "the report of an audit", u64::MAX)?;
        for guard in audit
            .guards
            .iter_mut()
            .filter(|guard| guard.replay.is_some())
        {
            guard.judgement.trial =
                Replay::read(&folder.join(Guard::replay_path(guard.number))).ok();
            guard.replay = guard
                .judgement
                .trial
                .as_ref()
                .map(|_| Guard::replay_path(guard.number));
        }
        Ok(Some(audit))
    }

    /// The latest that is known of each guard, by name.
    pub fn memories(&self) -> BTreeMap<String, Memory> {
        let remember = |guard: &Guard| {
            let Judgement {
                verdict,
                caught_by,
                scenario_digest,
                faults,
                ..
            } = &guard.judgement;
            let digest = scenario_digest
                .clone()
                .filter(|_| *caught_by == Some(Catcher::Exploration));
            (
                guard.name.clone(),
                Memory {
                    verdict: *verdict,
                    plan: digest.map(|digest| (digest, faults.clone())),
                },
            )
        };
        self.guards
            .iter()
            .map(remember)
            .chain(self.earlier.clone())
            .collect()
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.guards
            .iter()
            .filter(|guard| guard.judgement.verdict == verdict)
            .count()
    }

    /// cargo-mutants always makes some mutants that do not build, so they fail an audit only if
    /// there are no others.
    pub fn fails_for_invalid(&self) -> bool {
        let invalid = self.count(Verdict::Invalid);
        invalid > 0
            && (self.cargo_mutants.is_none()
                || (invalid == self.guards.len() && self.shard.is_none()))
    }

    /// `3 guards in 1.2 s: 2 caught, 1 survived.`
    pub(crate) fn summary(&self) -> String {
        let noun = if self.cargo_mutants.is_some() {
            "mutant"
        } else {
            "guard"
        };
        let verdicts = [
            Verdict::Caught,
            Verdict::Survived,
            Verdict::Invalid,
            Verdict::Timeout,
            Verdict::Inconclusive,
        ];
        let present = verdicts
            .into_iter()
            .filter(|verdict| self.count(*verdict) > 0);
        let parts: Vec<String> = present
            .map(|verdict| format!("{} {verdict}", self.count(verdict)))
            .collect();
        let parts = if parts.is_empty() {
            "nothing to do".to_owned()
        } else {
            parts.join(", ")
        };
        let mut text = format!(
            "{} in {:.1} s: {parts}.",
            count(self.guards.len(), noun),
            self.duration_s
        );
        let viable = self.guards.len() - self.count(Verdict::Invalid);
        if let Some(version) = self.cargo_mutants.as_ref().filter(|_| viable > 0) {
            let tenths = self.count(Verdict::Caught) * 1000 / viable;
            text += &format!(
                " {}.{}% of the viable were caught (cargo-mutants {version}).",
                tenths / 10,
                tenths % 10
            );
        }
        text + &self
            .shard
            .map(|shard| format!(" This is shard {shard}."))
            .unwrap_or_default()
    }

    pub fn write(&self, folder: &Folder) -> Result<(), Error> {
        let earlier = Audit::read(folder.path())
            .ok()
            .flatten()
            .map(|audit| audit.guards)
            .unwrap_or_default();
        for path in earlier.into_iter().filter_map(|guard| guard.replay) {
            // One that stays behind does no harm.
            let _ = fs::remove_file(folder.path().join(path));
        }
        for (path, trial) in self
            .guards
            .iter()
            .filter_map(|each| each.replay.as_ref().zip(each.judgement.trial.as_ref()))
        {
            folder.put_json(path, trial)?;
        }
        folder.put_json(AUDIT, self)?;
        folder.put(PAGE, |out| html::audit(out, self, folder.path()))?;
        folder.put(JUNIT, |out| crate::junit::write(out, [junit::suite(self)]))
    }
}
