//! What a search came to, as a test may read it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use atmostonce_model::{self as model, TrialVerdict};

use crate::{Claim, Plan};

/// What a search, or one trial, came to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Every check held.
    Holds,
    /// There is a finding, a case that did not match, or an accept that is not needed.
    Fails,
    /// A fault never fired, or a trial did not end.
    Inconclusive,
    /// The description is wrong, the baseline proves nothing, or in strict mode two runs differed.
    Error,
}

/// Failing trials that have one cause, as far as can be told from outside.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finding {
    /// The check's name, such as `at-most-once`.
    pub check: String,
    /// What was wrong.
    pub message: String,
    /// The simplest plan that shows it.
    pub plan: Plan,
    /// The file that `atmostonce replay` runs, if it could be written.
    pub replay: Option<PathBuf>,
}

/// One trial, judged.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trial {
    /// Its faults and seed.
    pub plan: Plan,
    /// `Inconclusive` if a fault of the plan never fired.
    pub verdict: Verdict,
    /// How often each effect had happened at the end.
    pub effects: BTreeMap<String, u32>,
    /// What was claimed of each at the end.
    pub claims: BTreeMap<String, Claim>,
    /// The names of the checks that failed.
    pub violations: Vec<String>,
}

/// The result of a search. It displays as the report that [`Sim::check`](crate::Sim::check) prints.
///
/// With several seeds it describes the last that was searched: the one that did not hold, if any.
#[must_use = "an outcome fails no test by itself; assert on it, or call `check`"]
pub struct Outcome {
    pub(crate) judged: model::Outcome,
    pub(crate) seed: u64,
    pub(crate) text: String,
    /// For each of the model's findings.
    pub(crate) replays: Vec<PathBuf>,
}

impl Outcome {
    /// Whether the verdict is [`Verdict::Holds`].
    pub fn holds(&self) -> bool {
        self.verdict() == Verdict::Holds
    }

    /// The verdict on the whole search.
    pub fn verdict(&self) -> Verdict {
        match self.judged.verdict() {
            model::Verdict::Holds => Verdict::Holds,
            model::Verdict::Fails => Verdict::Fails,
            model::Verdict::Inconclusive => Verdict::Inconclusive,
            model::Verdict::Error => Verdict::Error,
        }
    }

    /// The findings that are not accepted, simplest first.
    pub fn findings(&self) -> Vec<Finding> {
        let all = self.judged.findings().into_iter().enumerate();
        let news = all.filter(|(_, finding)| finding.accepted.is_none());
        let describe = |(index, finding): (usize, model::Finding)| Finding {
            check: finding.violation.check.to_string(),
            message: finding.violation.message.clone(),
            plan: self.plan(&finding.trial.plan),
            replay: self.replays.get(index).cloned(),
        };
        news.map(describe).collect()
    }

    /// The names of the baseline's points.
    pub fn points(&self) -> Vec<String> {
        self.judged.points.iter().map(ToString::to_string).collect()
    }

    /// Every trial, the baseline first.
    pub fn trials(&self) -> impl ExactSizeIterator<Item = Trial> {
        let claim = |(name, claim): &(String, _)| (name.clone(), Claim::of_model(*claim));
        let check = |violation: &model::Violation| violation.check.to_string();
        self.judged.trials.iter().map(move |trial| Trial {
            plan: self.plan(&trial.plan),
            verdict: match trial.verdict {
                TrialVerdict::Held => Verdict::Holds,
                TrialVerdict::Failed => Verdict::Fails,
                TrialVerdict::Error if trial.error.is_some() => Verdict::Error,
                TrialVerdict::Unreached | TrialVerdict::Untried | TrialVerdict::Error => {
                    Verdict::Inconclusive
                }
            },
            effects: trial.effects.iter().cloned().collect(),
            claims: trial.claims.iter().map(claim).collect(),
            violations: trial.violations.iter().map(check).collect(),
        })
    }

    #[track_caller]
    pub(crate) fn check(self) {
        assert!(self.holds(), "\n{self}");
        print!("{self}");
    }

    fn plan(&self, plan: &model::Plan) -> Plan {
        Plan::new(plan.texts()).with_seed(self.seed)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}
