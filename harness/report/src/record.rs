//! A scenario's outcome with where it came from: what every report is made of, and what `merge` joins.

use std::collections::HashSet;

use atmostonce_model::{Check, Outcome, Plan};
use serde::{Deserialize, Serialize};

use crate::{Error, Replay, ReplayOptions, Source, shards};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub source: Source,
    pub options: ReplayOptions,
    /// A hash of the scenario's text, so that shards of different scenarios are not merged.
    pub digest: String,
    pub outcome: Outcome,
}

impl Record {
    pub fn replay(&self, plan: &Plan, check: Option<Check>) -> Replay {
        Replay::new(&self.outcome.name, self.source.clone(), plan.clone(), check, self.options.clone())
    }

    /// What shards of one run have in common.
    fn identity(&self) -> impl PartialEq {
        let Outcome { name, depth, coverage, kinds, .. } = &self.outcome;
        (&self.digest, &self.options, name, depth, coverage, kinds)
    }
}

/// Gives each scenario of a run its own names for replay files.
#[derive(Debug, Default)]
pub struct ReplayNames(HashSet<String>);

impl ReplayNames {
    /// The paths, from the report's folder, of the replays of each finding, and then of each case that did not match.
    pub fn next(&mut self, outcome: &Outcome) -> Vec<String> {
        let safe: String = outcome.name.chars().take(50).map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
        let base = Some(safe.trim_matches('-')).filter(|base| !base.is_empty()).unwrap_or("scenario");
        let candidates = (1..).map(|copy| if copy == 1 { base.to_owned() } else { format!("{base}.{copy}") });
        let stem = candidates.into_iter().find(|stem| self.0.insert(stem.to_lowercase())).unwrap_or_default();
        let count = outcome.findings().len() + outcome.trials.iter().filter(|each| !each.mismatches.is_empty()).count();
        (1..=count).map(|number| format!("replays/{stem}-{number}.json")).collect()
    }
}

/// Joins the shards of one run. Each part is a folder's name and its records.
pub fn merge(mut parts: Vec<(String, Vec<Record>)>) -> Result<Vec<Record>, Error> {
    let shard_of = |records: &[Record]| records.first().and_then(|record| record.outcome.shard);
    parts.sort_by_key(|(_, records)| shard_of(records));
    let described: Vec<_> = parts
        .iter()
        .map(|(name, records)| (name.as_str(), shard_of(records), Vec::from_iter(records.iter().map(Record::identity))))
        .collect();
    shards::check_whole(&described, "scenarios")?;
    drop(described);

    let mut parts = parts.into_iter().map(|(_, records)| records);
    let mut merged = parts.next().unwrap_or_default();
    merged.iter_mut().for_each(|record| record.outcome.shard = None);
    for records in parts {
        merged.iter_mut().zip(records).for_each(|(whole, part)| whole.outcome.absorb(part.outcome));
    }
    Ok(merged)
}
