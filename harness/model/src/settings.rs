//! What to explore. A scenario file and a simulation are both turned into these settings, which are
//! all that the explorer knows of either.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use wildmatch::WildMatch;
use xxhash_rust::xxh3::xxh3_64;

use crate::kind::{Offer, Tried};
use crate::story::SCREEN;
use crate::words::{Unreadable, stored_as_text};
use crate::{Check, Claim, FaultKind, JobOrder, Plan, Rules, Selection, Visit};

#[derive(Debug, Clone)]
pub struct Settings {
    pub name: String,
    pub search: Search,
    pub depth: usize,
    pub kinds: Vec<FaultKind>,
    pub offers: Offers,
    pub selection: Selection,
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
    /// A timeline of up to this many steps is not folded.
    pub whole_timeline: usize,
    /// The bytes that trials' effects, claims and stories may take in all. `None` keeps everything.
    pub room: Option<usize>,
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
            selection: Selection::default(),
            rules,
            cases: Vec::new(),
            accepts: Vec::new(),
            prune: true,
            fail_fast: false,
            shard: None,
            narrowed: false,
            baseline_suffices: false,
            keep_stories: false,
            whole_timeline: SCREEN,
            room: None,
        }
    }

    /// The kinds that are tried on this link.
    pub(crate) fn kinds_on(&self, link: &str) -> &[FaultKind] {
        self.selection.link_kinds.get(link).unwrap_or(&self.kinds)
    }

    /// The kinds that are tried on any link.
    pub(crate) fn all_kinds(&self) -> Vec<&FaultKind> {
        let mut all = Vec::from_iter(&self.kinds);
        for kind in self.selection.link_kinds.values().flatten() {
            if !all.contains(&kind) {
                all.push(kind);
            }
        }
        all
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
    pub race: Vec<String>,
}

impl Offers {
    /// Offers `race` at the jobs that have a rival, or may have a copy.
    pub fn with_races(mut self, jobs: &JobOrder) -> Offers {
        let has_copy = |job: &str| self.overlap.iter().any(|each| each == job);
        let racers = (jobs.names()).filter(|job| has_copy(job) || jobs.rivals(job).count() > 0);
        self.race = racers.map(String::from).collect();
        self
    }

    /// Whether a search tries this kind at this visit.
    pub(crate) fn include(&self, kind: &FaultKind, visit: &Visit) -> bool {
        match kind.describe().tried {
            Tried::Everywhere | Tried::WhenNamed => true,
            Tried::AtWrites => visit.write,
            Tried::WhereOffered(Offer::Duplicate) => self.duplicate.contains(&visit.point.link),
            Tried::WhereOffered(Offer::Restart) => self.restart.contains(&visit.point.link),
            Tried::WhereOffered(Offer::Overlap) => self.overlap.contains(&visit.process),
            Tried::WhereOffered(Offer::Pause) => self.pause.contains(&visit.process),
            Tried::WhereOffered(Offer::Race) => self.race.contains(&visit.process),
        }
    }

    /// The key that a scenario needs for this kind of fault, if it does not have it.
    pub fn lacking_key(&self, kind: &FaultKind) -> Option<&'static str> {
        let Tried::WhereOffered(offer) = kind.describe().tried else {
            return None;
        };
        let (offered, key) = match offer {
            Offer::Duplicate => (&self.duplicate, "`duplicate = true` on a link"),
            Offer::Restart => (&self.restart, "`restart = true` on a link"),
            Offer::Overlap => (&self.overlap, "`overlap = true` on a job"),
            Offer::Pause => (&self.pause, "`pause` on a job"),
            Offer::Race => (&self.race, "two jobs at once, or `overlap = true` on one"),
        };
        offered.is_empty().then_some(key)
    }
}

/// A known finding, which is reported and does not fail the run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Accept {
    pub check: Check,
    pub reason: String,
    /// A glob that all the finding's plans must match.
    pub faults: Option<String>,
}

impl Accept {
    pub(crate) fn covers<'a>(
        &self,
        check: Check,
        mut plans: impl Iterator<Item = &'a Plan>,
    ) -> bool {
        let glob = WildMatch::new(self.faults.as_deref().unwrap_or("*"));
        self.check == check && plans.all(|plan| glob.matches(&plan.texts().join("; ")))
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
