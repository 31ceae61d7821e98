//! A scenario's outcome with where it came from: what every report is made of, and what `merge`
//! joins. `details.json` is a list of these, so the names of their fields are a promise.

use std::collections::HashMap;

use atmostonce_model::{Check, Finding, Outcome, Plan, Violation};
use serde::{Deserialize, Serialize};

use crate::{Error, Replay, ReplayOptions, Source, shards};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub source: Source,
    pub options: ReplayOptions,
    /// A hash of the scenario's text, so that shards of different scenarios are not merged.
    pub digest: String,
    #[serde(default)]
    pub no_prune: bool,
    /// The variables that a replay needs, because they hold credentials.
    #[serde(default)]
    pub variables: Vec<String>,
    #[serde(with = "crate::format")]
    pub outcome: Outcome,
}

impl Record {
    pub fn replay(&self, plan: &Plan, check: Option<Check>) -> Replay {
        let source = self.source.clone();
        let options = self.options.clone();
        let mut replay = Replay::new(&self.outcome.name, source, plan.clone(), check, options);
        replay.variables.clone_from(&self.variables);
        replay
    }

    /// What shards of one run have in common.
    fn identity(&self) -> impl PartialEq {
        let run = &self.outcome;
        let search = (&run.name, run.depth, run.coverage, &run.kinds);
        (&self.digest, &self.options, self.no_prune, search)
    }
}

/// For each plan that fails the run by a check, the first of its violations that no accept covers.
pub(crate) fn unaccepted<'a>(findings: &[Finding<'a>]) -> HashMap<&'a Plan, &'a Violation> {
    let mut violations = HashMap::new();
    for finding in findings.iter().filter(|finding| finding.accepted.is_none()) {
        for trial in [finding.trial].iter().chain(&finding.others) {
            let own = || trial.violations.iter();
            let same = own().find(|violation| violation.is_like(finding.violation));
            let alike = || own().find(|violation| violation.check == finding.violation.check);
            let violation = same.or_else(alike).unwrap_or(finding.violation);
            violations.entry(&trial.plan).or_insert(violation);
        }
    }
    violations
}

/// Joins the shards of one run. Each part is a folder's name and its records.
pub fn merge(mut parts: Vec<(String, Vec<Record>)>) -> Result<Vec<Record>, Error> {
    let shard_of = |records: &[Record]| records.first().and_then(|record| record.outcome.shard);
    parts.sort_by_key(|(_, records)| shard_of(records));
    let described = parts.iter().map(|(name, records)| {
        let identities = Vec::from_iter(records.iter().map(Record::identity));
        (name.as_str(), shard_of(records), identities)
    });
    shards::check_whole(&Vec::from_iter(described), "scenarios")?;

    let mut parts = parts.into_iter().map(|(_, records)| records);
    let mut merged = parts.next().unwrap_or_default();
    merged.iter_mut().for_each(|it| it.outcome.shard = None);
    for records in parts {
        for (whole, part) in merged.iter_mut().zip(records) {
            whole.outcome.absorb(part.outcome);
        }
    }
    Ok(merged)
}
