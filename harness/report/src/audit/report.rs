//! The whole of `audit.json`, and what it comes to.

use std::collections::BTreeMap;

use atmostonce_model::words::count;
use atmostonce_model::{self as model, Plan, Shard};
use serde::{Deserialize, Serialize};

use super::guard::{Catcher, Guard, Verdict};
use super::policy::{Policy, Share};
use crate::stored::{FORMAT, GENERATOR};
use crate::summary;

/// `audit.json`. Its fields are a promise.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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
    /// How many mutants were left out by the tables' `sample`.
    #[serde(default)]
    pub unsampled: usize,
    /// What earlier audits found of the guards that this one did not get to, by name.
    pub earlier: BTreeMap<String, Memory>,
    /// What the guards file allows of mutants. `merge` applies it again, to the whole.
    #[serde(default)]
    pub policy: Policy,
    /// What fails the audit besides its verdicts, a sentence each.
    #[serde(default)]
    pub objections: Vec<String>,
}

/// What the next audit needs to know of a guard.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Memory {
    pub verdict: Verdict,
    /// The digest of the scenario whose exploration caught it, and the plan.
    pub plan: Option<(String, Plan)>,
}

impl Audit {
    pub fn new(digest: String, shard: Option<Shard>, cargo_mutants: Option<String>) -> Audit {
        Audit {
            format: FORMAT,
            generator: GENERATOR.to_owned(),
            cargo_mutants,
            digest,
            shard,
            ..Audit::default()
        }
    }

    /// Puts the guards in order and applies the policy. To be called when all of them are in.
    pub fn settle(&mut self) {
        self.guards.sort_by_key(|guard| guard.number);
        self.objections = self.policy.apply(&mut self.guards, self.shard.is_some());
    }

    /// The latest that is known of each guard, by name.
    pub fn memories(&self) -> BTreeMap<String, Memory> {
        let remember = |guard: &Guard| {
            let judgement = &guard.judgement;
            let explored = judgement.caught_by == Some(Catcher::Exploration);
            let digest = judgement.scenario_digest.clone().filter(|_| explored);
            let memory = Memory {
                verdict: judgement.verdict,
                plan: digest.map(|digest| (digest, judgement.faults.clone())),
            };
            (guard.name.clone(), memory)
        };
        let latest = self.guards.iter().map(remember);
        latest.chain(self.earlier.clone()).collect()
    }

    /// What the audit comes to, in the terms of a run.
    pub fn verdict(&self) -> model::Verdict {
        let of_guard = |guard: &Guard| match guard.judgement.verdict {
            Verdict::Survived => model::Verdict::Fails,
            Verdict::Invalid => model::Verdict::Error,
            _ => model::Verdict::Inconclusive,
        };
        let objected = self.objections.iter().map(|_| model::Verdict::Fails);
        let worst = self.failures().map(of_guard).chain(objected).max();
        worst.unwrap_or(model::Verdict::Holds)
    }

    /// The guards that keep the audit from passing.
    pub(crate) fn failures(&self) -> impl Iterator<Item = &Guard> {
        let invalid_fails = self.fails_for_invalid();
        let fails = move |guard: &&Guard| match guard.judgement.verdict {
            Verdict::Caught => false,
            Verdict::Invalid => invalid_fails,
            _ => guard.accepted.is_none(),
        };
        self.guards.iter().filter(fails)
    }

    fn count(&self, verdict: Verdict) -> usize {
        let has_it = |guard: &&Guard| guard.judgement.verdict == verdict;
        self.guards.iter().filter(has_it).count()
    }

    /// cargo-mutants always makes some mutants that do not build, so they fail an audit only if
    /// there are no others.
    pub(crate) fn fails_for_invalid(&self) -> bool {
        let invalid = self.count(Verdict::Invalid);
        let are_all = invalid == self.guards.len() && self.shard.is_none();
        invalid > 0 && (self.cargo_mutants.is_none() || are_all)
    }

    /// `3 guards in 1.2 s: 2 caught, 1 survived.`
    pub(crate) fn summary(&self) -> String {
        let noun = self.cargo_mutants.as_ref().map_or("guard", |_| "mutant");
        let mut parts = summary::tally(Verdict::ALL.map(|it| (self.count(it), it)));
        if parts.is_empty() {
            parts += "nothing to do";
        }
        let all = count(self.guards.len(), noun);
        let mut text = format!("{all} in {:.1} s: {parts}.", self.duration_s);
        if let Some((version, share)) = self.cargo_mutants.as_ref().zip(Share::of(&self.guards)) {
            text += &format!(" {share} of the viable were caught (cargo-mutants {version}).");
        }
        let accepted = self.guards.iter().flat_map(|it| &it.accepted).count();
        text.extend((accepted > 0).then(|| format!(" {accepted} accepted.")));
        if self.unsampled > 0 {
            let others = count(self.unsampled, "other mutant");
            text += &format!(" Not in the sample, and not tried: {others}.");
        }
        text.extend(self.shard.map(|shard| format!(" This is shard {shard}.")));
        text
    }
}
