//! What the programs of a trial claimed, by their exit codes or in so many words. The checks judge
//! these claims, and timelines show them.

use std::collections::{BTreeMap, BTreeSet};

use crate::history::History;
use crate::{Cause, Claim, Event, Exit, Role, Rules};

/// The end of one run of a job, read as a claim.
pub(crate) struct Ending<'a> {
    pub at: usize,
    pub job: &'a str,
    pub exit: Exit,
    pub claim: Claim,
}

pub(crate) fn endings<'a>(history: &History<'a>, rules: &Rules) -> Vec<Ending<'a>> {
    let mut overlapped = BTreeSet::new();
    let mut endings = Vec::new();
    // Done speaks of the baseline's effects, and in another order a job may rightly have others.
    let is_raced = history.trace.is_raced();
    for (at, event) in history.trace.events.iter().enumerate() {
        match event {
            Event::Started {
                process,
                role: Role::Copy,
            } => drop(overlapped.insert(process)),
            Event::Ended {
                process,
                role: Role::Job | Role::Recovery,
                exit,
                cause,
            } => {
                let claim = match (exit, cause) {
                    _ if overlapped.contains(process) => Claim::Unknown,
                    (Exit::Code(code), Cause::Itself) if rules.failed_exit.contains(code) => {
                        Claim::Failed
                    }
                    (Exit::Code(code), Cause::Itself)
                        if rules.done_exit.contains(code) && !is_raced =>
                    {
                        Claim::Done
                    }
                    _ => Claim::Unknown,
                };
                endings.push(Ending {
                    at,
                    job: process,
                    exit: *exit,
                    claim,
                });
            }
            _ => {}
        }
    }
    endings
}

/// The claims that exit codes make, by the index of the run's end.
pub(crate) fn exit_claims(history: &History, rules: &Rules) -> BTreeMap<usize, Claim> {
    let counts = rules.exits_claim() && stated(history).next().is_none();
    endings(history, rules)
        .iter()
        .filter(|_| counts)
        .map(|ending| (ending.at, ending.claim))
        .collect()
}

/// What the last run of this job claimed.
pub(crate) fn last_claim(endings: &[Ending], job: &str) -> Option<Claim> {
    Some(endings.iter().rfind(|ending| ending.job == job)?.claim)
}

/// The claim that the last runs of all the jobs agree on.
pub(crate) fn joint_claim(endings: &[Ending], rules: &Rules) -> Claim {
    let mut claims = rules.jobs.iter().map(|job| last_claim(endings, job));
    let first = claims.next().flatten();
    let agreed = first.filter(|_| claims.all(|claim| claim == first));
    agreed.unwrap_or(Claim::Unknown)
}

/// The claims that programs stated themselves. For its effect, such a claim overrides any exit
/// code.
pub(crate) fn stated<'a>(history: &History<'a>) -> impl Iterator<Item = (usize, &'a str, Claim)> {
    let events = history.trace.events.iter().enumerate();
    events.filter_map(|(at, event)| match event {
        Event::Claimed { effect, claim, .. } => Some((at, effect.as_str(), *claim)),
        _ => None,
    })
}
