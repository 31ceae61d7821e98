//! Everything that a run of one scenario found out. The explorer fills it in, and every report and
//! the exit code are worked out from it.

use std::collections::{BTreeMap, HashSet};

use crate::{
    Accept, FaultKind, Finding, Omissions, Point, Problem, Search, Settings, Shard, Trial,
    TrialVerdict, finding, omission,
};

/// Ordered by rank: the worst verdict of a run is its greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Holds,
    Inconclusive,
    Error,
    Fails,
}

/// Why a run ended with plans untried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Budget,
    Interrupted,
    FailFast,
}

/// Which plans a run set out to try.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    /// All that the scenario describes.
    Whole,
    /// Every point, with fewer kinds or less depth than the scenario describes.
    Narrowed,
    Random {
        plans: usize,
        seed: u64,
    },
    Pinned,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    pub name: String,
    pub depth: usize,
    pub coverage: Coverage,
    /// The kinds of fault that were asked for.
    pub kinds: Vec<String>,
    pub shard: Option<Shard>,
    pub accepts: Vec<Accept>,
    pub points: Vec<Point>,
    /// The baseline first, then by depth and rank.
    pub trials: Vec<Trial>,
    pub problem: Option<Problem>,
    pub stop: Option<Stop>,
    /// The plans that were due when the run stopped.
    pub untried: usize,
    /// What the world has to say about the whole run, such as which clock it used.
    pub notes: Vec<String>,
    /// The writes of the baseline that are neither an effect nor harmless.
    pub unjudged: Vec<String>,
    pub seconds: f64,
}

impl Outcome {
    /// An outcome with no trials yet.
    pub fn new(settings: &Settings) -> Outcome {
        let (coverage, depth) = match &settings.search {
            Search::Exhaustive if settings.narrowed => (Coverage::Narrowed, settings.depth),
            Search::Exhaustive => (Coverage::Whole, settings.depth),
            &Search::Random { plans, seed } => (Coverage::Random { plans, seed }, settings.depth),
            Search::Pinned(plan) => (Coverage::Pinned, plan.depth()),
        };
        Outcome {
            name: settings.name.clone(),
            depth,
            coverage,
            kinds: Vec::from_iter(settings.all_kinds().iter().map(ToString::to_string)),
            shard: settings.shard,
            accepts: settings.accepts.clone(),
            points: Vec::new(),
            trials: Vec::new(),
            problem: None,
            stop: None,
            untried: 0,
            notes: Vec::new(),
            unjudged: Vec::new(),
            seconds: 0.0,
        }
    }

    /// The outcome of a scenario that ended before any check was judged.
    pub fn of_problem(settings: &Settings, problem: Problem) -> Outcome {
        Outcome {
            problem: Some(problem),
            ..Outcome::new(settings)
        }
    }

    pub fn findings(&self) -> Vec<Finding<'_>> {
        finding::group(&self.trials, &self.accepts)
    }

    /// Whether every plan that the run set out to try was tried to its end.
    pub fn complete(&self) -> bool {
        let is_cut_short = |trial: &Trial| trial.doubt.is_some() || trial.error.is_some();
        self.stop.is_none() && self.problem.is_none() && !self.trials.iter().any(is_cut_short)
    }

    /// The accepts that no finding needs, if this run was full enough to tell.
    pub fn stale_accepts(&self) -> Vec<&Accept> {
        let findings = finding::by_points(&self.trials, &self.accepts);
        let baseline = self.trials.first();
        let explored = baseline.is_some_and(|baseline| baseline.violations.is_empty())
            || findings.iter().all(|finding| finding.accepted.is_some());
        let full =
            self.coverage == Coverage::Whole && self.shard.is_none() && self.complete() && explored;
        let needed = |accept: &Accept| {
            findings
                .iter()
                .any(|each| accept.covers(each.violation.check, each.plans()))
        };
        self.accepts
            .iter()
            .filter(|accept| full && !needed(accept))
            .collect()
    }

    pub fn verdict(&self) -> Verdict {
        let any = |test: fn(&Trial) -> bool| self.trials.iter().any(test);
        let found = self.findings().iter().any(|it| it.accepted.is_none());
        let is_wrong = self.problem.as_ref().is_some_and(|it| !it.inconclusive);
        if found || any(|trial| !trial.mismatches.is_empty()) || !self.stale_accepts().is_empty() {
            Verdict::Fails
        } else if is_wrong || any(|each| each.error.is_some()) {
            Verdict::Error
        } else if self.complete() {
            Verdict::Holds
        } else {
            Verdict::Inconclusive
        }
    }

    pub fn count(&self, verdict: TrialVerdict) -> usize {
        let has_it = |trial: &&Trial| trial.verdict == verdict;
        self.trials.iter().filter(has_it).count()
    }

    pub fn pruned(&self) -> usize {
        self.trials.iter().map(|trial| trial.pruned).sum()
    }

    pub fn equivalents(&self) -> usize {
        self.trials.iter().map(|trial| trial.equivalents).sum()
    }

    /// The other plans that were left out, by the reason.
    pub fn omitted(&self) -> Omissions {
        let mut all = Omissions::new();
        for (why, plans) in self.trials.iter().flat_map(|trial| &trial.omitted) {
            omission::add(&mut all, *why, *plans);
        }
        all
    }

    /// Each note of the trials, with the number of trials that made it.
    pub fn trial_notes(&self) -> BTreeMap<&str, usize> {
        let mut notes = BTreeMap::new();
        for note in self.trials.iter().flat_map(|trial| &trial.notes) {
            *notes.entry(note.as_str()).or_default() += 1;
        }
        notes
    }

    /// Adds another shard's results. The caller has checked that both are shards of one run.
    pub fn absorb(&mut self, other: Outcome) {
        // An action that always failed in the shards so far may have worked in this one.
        if self.problem == self.futile_action() {
            self.problem = None;
        }
        self.shard = None;
        self.trials.extend(other.trials);
        self.problem = self.problem.take().or(other.problem);
        self.stop = self.stop.or(other.stop);
        self.untried += other.untried;
        self.seconds = self.seconds.max(other.seconds);
        if self.points.is_empty() {
            self.points = other.points;
            self.unjudged = other.unjudged;
        }
        let mut new_notes = other.notes;
        new_notes.retain(|note| !self.notes.contains(note));
        self.notes.extend(new_notes);
        // Every shard has the baseline. Should they disagree about a plan, the failure is what
        // counts.
        self.trials
            .sort_by_key(|trial| (trial.mismatches.is_empty(), trial.violations.is_empty()));
        let mut seen = HashSet::new();
        self.trials.retain(|trial| seen.insert(trial.plan.clone()));
        self.sort();
        self.problem = self.problem.take().or(self.futile_action());
    }

    /// An action that failed wherever it was tried is a fault that was never made. A part of a run
    /// cannot tell.
    pub(crate) fn futile_action(&self) -> Option<Problem> {
        let worked = |action: &String| {
            let kind = FaultKind::Action(action.clone());
            self.trials.iter().any(|trial| {
                trial.verdict != TrialVerdict::Unreached
                    && trial.failed_actions.iter().all(|(name, _)| name != action)
                    && trial.plan.faults().any(|fault| fault.kind == kind)
            })
        };
        let failures = self.trials.iter().flat_map(|trial| &trial.failed_actions);
        let failures: BTreeMap<_, _> = failures.cloned().collect();
        let (_, said) = failures.into_iter().find(|(action, _)| !worked(action))?;
        (self.shard.is_none() && self.stop.is_none()).then(|| {
            Problem::new(format!(
                "in every trial, {said}\nSo that fault was never made. Have its command exit 0."
            ))
        })
    }

    pub(crate) fn sort(&mut self) {
        self.trials.sort_by(|a, b| {
            (a.plan.depth(), &a.rank, &a.plan).cmp(&(b.plan.depth(), &b.rank, &b.plan))
        });
    }
}
