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
                    (Exit::Code(code), Cause::Itself) if rules.done_exit.contains(code) => {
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

/// The claim that the last runs of all the jobs agree on.
pub(crate) fn joint_claim(endings: &[Ending], rules: &Rules) -> Claim {
    let last = |job: &String| {
        endings
            .iter()
            .rfind(|ending| ending.job == job)
            .map(|ending| ending.claim)
    };
    let agreed = |claim: &Claim| {
        !rules.jobs.is_empty() && rules.jobs.iter().all(|job| last(job) == Some(*claim))
    };
    [Claim::Done, Claim::Failed]
        .into_iter()
        .find(agreed)
        .unwrap_or(Claim::Unknown)
}

/// The claims that programs stated themselves. For its effect, such a claim overrides any exit
/// code.
pub(crate) fn stated<'a>(history: &History<'a>) -> impl Iterator<Item = (usize, &'a str, Claim)> {
    history
        .trace
        .events
        .iter()
        .enumerate()
        .filter_map(|(at, event)| match event {
            Event::Claimed { effect, claim, .. } => Some((at, effect.as_str(), *claim)),
            _ => None,
        })
}
