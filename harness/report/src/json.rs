//! `report.json`. Its fields are a promise, so they are spelt out here and not derived from the
//! model.

use std::collections::BTreeMap;

use atmostonce_model::{
    Check, Finding, Omission, Outcome, Plan, Point, Shard, Trial, TrialVerdict,
};
use serde::{Deserialize, Serialize, Serializer};

use crate::format::{self, Stored};
use crate::replay::mismatched;
use crate::stored::{FORMAT, GENERATOR};
use crate::{Saved, summary};

#[derive(Serialize)]
pub(crate) struct Report<'a> {
    format: u32,
    generator: &'static str,
    scenarios: Vec<Scenario<'a>>,
}

#[derive(Serialize)]
struct Scenario<'a> {
    name: &'a str,
    verdict: format::Verdict,
    depth: usize,
    complete: bool,
    shard: Option<Shard>,
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_cause: Option<format::Unfit>,
    stopped: Option<format::Stop>,
    left_out: LeftOut,
    points: &'a [Point],
    #[serde(serialize_with = "one_by_one")]
    trials: &'a [Trial],
    findings: Vec<FindingEntry<'a>>,
    mismatched_cases: Vec<Mismatch<'a>>,
    unneeded_accepts: Vec<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    unjudged: &'a [String],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    duration_s: f64,
}

#[derive(Serialize)]
struct LeftOut {
    unreached: usize,
    untried: usize,
    /// Those that are the same as one that was planned.
    #[serde(skip_serializing_if = "is_zero")]
    merged: usize,
    /// Those that `only`, `skip` or a link's `faults` left out.
    #[serde(skip_serializing_if = "is_zero")]
    skipped: usize,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

#[derive(Serialize)]
struct TrialEntry<'a> {
    faults: &'a Plan,
    verdict: format::TrialVerdict,
    effects: BTreeMap<&'a str, u32>,
    claims: BTreeMap<&'a str, format::Claim>,
    violations: Vec<Check>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    abridged: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    duration_s: f64,
}

#[derive(Serialize)]
struct FindingEntry<'a> {
    check: Check,
    effect: Option<&'a str>,
    faults: &'a Plan,
    also: Vec<&'a Plan>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    other_effects: Vec<&'a str>,
    message: &'a str,
    confirmed: bool,
    accepted: bool,
    replay: &'a str,
}

#[derive(Serialize)]
struct Mismatch<'a> {
    name: &'a str,
    faults: &'a Plan,
    message: &'a str,
    replay: &'a str,
}

impl<'a> Report<'a> {
    /// Each outcome comes with its replay files.
    pub fn of(outcomes: impl Iterator<Item = (&'a Outcome, &'a [Saved<'a>])>) -> Report<'a> {
        Report {
            format: FORMAT,
            generator: GENERATOR,
            scenarios: outcomes.map(scenario).collect(),
        }
    }
}

fn scenario<'a>((outcome, replays): (&'a Outcome, &'a [Saved<'a>])) -> Scenario<'a> {
    let mut replays = replays.iter().map(|saved| &saved.path);
    let findings = outcome.findings().into_iter().zip(&mut replays);
    let findings = findings.map(finding).collect();
    let mut mismatched_cases = Vec::new();
    for (trial, replay) in mismatched(outcome).zip(replays) {
        mismatched_cases.extend(trial.mismatches.iter().map(|(name, message)| Mismatch {
            name,
            faults: &trial.plan,
            message,
            replay,
        }));
    }
    let problem = outcome.problem.as_ref();
    let mut notes = summary::notes(outcome);
    notes.extend(problem.iter().flat_map(|problem| problem.notes.clone()));
    let omissions = outcome.omitted();
    let omitted = |reasons: &[Omission]| reasons.iter().flat_map(|why| omissions.get(why)).sum();
    let stale_accepts = outcome.stale_accepts().into_iter();
    Scenario {
        name: &outcome.name,
        verdict: outcome.verdict().store(),
        depth: outcome.depth,
        complete: outcome.complete(),
        shard: outcome.shard,
        error: problem.map(|problem| &*problem.message),
        error_cause: problem.and_then(|problem| problem.unfit).store(),
        stopped: outcome.stop.store(),
        left_out: LeftOut {
            unreached: outcome.count(TrialVerdict::Unreached),
            untried: outcome.untried + outcome.count(TrialVerdict::Untried),
            merged: omitted(&[Omission::Queued, Omission::SameCrash, Omission::NoFootprint]),
            skipped: omitted(&[Omission::Unchosen, Omission::NotOnLink]),
        },
        points: &outcome.points,
        trials: &outcome.trials,
        findings,
        mismatched_cases,
        unneeded_accepts: stale_accepts.map(summary::accept).collect(),
        unjudged: &outcome.unjudged,
        notes,
        duration_s: milliseconds(outcome.seconds),
    }
}

/// The entries of a long run would take more memory than its trials do.
fn one_by_one<S: Serializer>(trials: &[Trial], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(trials.iter().map(trial))
}

fn trial(trial: &Trial) -> TrialEntry<'_> {
    let mut violations = Vec::from_iter(trial.violations.iter().map(|it| it.check));
    violations.dedup();
    let effects = trial.effects.iter().map(|(name, count)| (&**name, *count));
    let claims = trial.claims.iter().map(|(name, it)| (&**name, it.store()));
    TrialEntry {
        faults: &trial.plan,
        verdict: trial.verdict.store(),
        effects: effects.collect(),
        claims: claims.collect(),
        violations,
        abridged: trial.abridged,
        error: trial.error.as_deref().or(trial.doubt.as_deref()),
        duration_s: milliseconds(trial.seconds),
    }
}

fn finding<'a>((finding, replay): (Finding<'a>, &'a String)) -> FindingEntry<'a> {
    FindingEntry {
        check: finding.violation.check,
        effect: finding.violation.effect.as_deref(),
        faults: &finding.trial.plan,
        also: finding.plans().skip(1).collect(),
        message: &finding.violation.message,
        confirmed: finding.confirmed(),
        accepted: finding.accepted.is_some(),
        other_effects: finding.other_effects,
        replay,
    }
}

fn milliseconds(seconds: f64) -> f64 {
    (seconds * 1000.0).round() / 1000.0
}

/// As much of an earlier report as says which replay files it came with.
#[derive(Deserialize)]
pub(crate) struct Earlier {
    scenarios: Vec<EarlierScenario>,
}

#[derive(Deserialize)]
struct EarlierScenario {
    findings: Vec<WithReplay>,
    mismatched_cases: Vec<WithReplay>,
}

#[derive(Deserialize)]
struct WithReplay {
    replay: String,
}

impl Earlier {
    pub fn replays(self) -> impl Iterator<Item = String> {
        let scenarios = self.scenarios.into_iter();
        let entries = scenarios.flat_map(|it| it.findings.into_iter().chain(it.mismatched_cases));
        entries.map(|entry| entry.replay)
    }
}
