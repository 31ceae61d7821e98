//! What to explore.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use xxhash_rust::xxh3::xxh3_64;

use crate::words::{Unreadable, stored_as_text};
use crate::{Accept, Claim, FaultKind, Plan, Rules, Visit};

#[derive(Debug, Clone)]
pub struct Settings {
    pub name: String,
    pub search: Search,
    pub depth: usize,
    pub kinds: Vec<FaultKind>,
    pub offers: Offers,
    pub rules: Rules,
    pub cases: Vec<Case>,
    pub accepts: Vec<Accept>,
    pub prune: bool,
    pub fail_fast: bool,
    pub shard: Option<Shard>,
    /// The run was asked for less than the scenario describes, so an unused accept proves nothing.
    pub narrowed: bool,
    /// A case with no fault is enough to run, as it is in a test that asserts what its baseline
    /// does.
    pub baseline_suffices: bool,
    /// Keep the timeline and output of trials that held, too.
    pub keep_stories: bool,
}

impl Settings {
    /// Every default fault at every point, at depth 1.
    pub fn new(name: impl Into<String>, rules: Rules) -> Settings {
        Settings {
            name: name.into(),
            search: Search::Exhaustive,
            depth: 1,
            kinds: FaultKind::defaults(&[]),
            offers: Offers::default(),
            rules,
            cases: Vec::new(),
            accepts: Vec::new(),
            prune: true,
            fail_fast: false,
            shard: None,
            narrowed: false,
            baseline_suffices: false,
            keep_stories: false,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Search {
    Exhaustive,
    Random {
        plans: usize,
        seed: u64,
    },
    /// This plan and nothing else.
    Pinned(Plan),
}

/// The faults that are explored only where a scenario asks for them.
#[derive(Debug, Clone, Default)]
pub struct Offers {
    /// Links, by name.
    pub duplicate: Vec<String>,
    pub restart: Vec<String>,
    /// Processes, by name.
    pub overlap: Vec<String>,
    pub pause: Vec<String>,
}

impl Offers {
    pub(crate) fn include(&self, kind: &FaultKind, visit: &Visit) -> bool {
        match kind {
            FaultKind::Duplicate => self.duplicate.contains(&visit.point.link),
            FaultKind::Restart | FaultKind::RestartAfter => {
                self.restart.contains(&visit.point.link)
            }
            // At a read, `503-after` stands for the other failures of a gateway.
            FaultKind::StatusAfter(500 | 502 | 504) => visit.write,
            FaultKind::Overlap => self.overlap.contains(&visit.process),
            FaultKind::Pause => self.pause.contains(&visit.process),
            _ => true,
        }
    }
}

/// A pinned plan, and what is expected at its end.
#[derive(Debug, Clone)]
pub struct Case {
    pub name: String,
    pub plan: Plan,
    pub effects: BTreeMap<String, u32>,
    pub claims: BTreeMap<String, Claim>,
}

/// `K/N`: the Kth of N parts of a run, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard {
    pub index: u32,
    pub of: u32,
}

impl Shard {
    /// A plan goes by its first fault, so that all that follows from a trial stays with it. A hash,
    /// unlike a position, is the same on machines whose baselines differ by a poll.
    pub(crate) fn has(self, plan: &Plan) -> bool {
        let first = plan
            .faults()
            .next()
            .map(|fault| format!("{} {}", fault.kind, fault.at))
            .unwrap_or_default();
        xxh3_64(first.as_bytes()) % u64::from(self.of) == u64::from(self.index - 1)
    }
}

impl FromStr for Shard {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let numbers = text
            .split_once('/')
            .and_then(|(k, n)| Some((k.trim().parse().ok()?, n.trim().parse().ok()?)));
        match numbers {
            Some((index, of)) if (1..=of).contains(&index) => Ok(Shard { index, of }),
            _ => Err(Unreadable(format!(
                "{text:?} is not a shard; write K/N with K from 1 to N, as in 2/4"
            ))),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.of)
    }
}

stored_as_text!(Shard);
