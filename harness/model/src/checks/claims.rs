//! What a program says of its effects is true.

use std::collections::BTreeSet;

use super::Evidence;
use crate::claimed::{Ending, endings, joint_claim, stated};
use crate::history::{Counts, Happening, History};
use crate::{Check, Claim, Event, Role, Violation, words};

pub(super) fn no_false_success(evidence: &Evidence) -> Vec<Violation> {
    let history = evidence.history;
    let baseline = evidence.baseline;
    let mut violations = Vec::new();
    let mut judge = |name: &str, at: usize, wanted: u32, how: &str| {
        let truth = match history.count_at(name, at) {
            count if count >= wanted => return,
            _ if baseline.count(name) == 0 && history.seeded(name) > 0 => return,
            0 => "it had not happened".to_owned(),
            count => format!(
                "it had happened {}, not {wanted}",
                words::count(count as usize, "time")
            ),
        };
        let message = format!("\"{name}\" was claimed done ({how}), but {truth}");
        violations.push(Violation::new(Check::NoFalseSuccess, Some(name), message));
    };
    for (at, observation) in history.observations() {
        for (name, claim) in &observation.claims {
            if *claim == Claim::Done && !history.was_done_before(name) {
                let wanted = baseline.count(name).max(1);
                judge(name, *at, wanted, "in the stored state");
            }
        }
    }
    for (at, name, _) in stated(history).filter(|(.., claim)| *claim == Claim::Done) {
        judge(name, at, 1, "by the program");
    }
    if history.trace.ran_to_its_end() {
        for (name, wanted) in done_by_exit(evidence) {
            judge(&name, usize::MAX, wanted, "by the exit code");
        }
    }
    violations
}

fn done_by_exit(evidence: &Evidence) -> Counts {
    let history = evidence.history;
    let baseline = evidence.baseline;
    let rules = evidence.rules;
    let endings = endings(history, rules);
    let done = |job: &str| {
        endings
            .iter()
            .any(|it| it.job == job && it.claim == Claim::Done)
    };
    let owned = baseline.owned.iter();
    let owned = owned.filter_map(|(job, effects)| done(job).then_some(effects));
    let unowned = (joint_claim(&endings, rules) == Claim::Done).then_some(&baseline.unowned);
    let mut wanted = Counts::new();
    for (name, count) in owned.chain(unowned).flatten() {
        *wanted.entry(name.clone()).or_default() += count;
    }
    for (_, name, _) in stated(history) {
        wanted.remove(name);
    }
    wanted
}

pub(super) fn no_false_failure(evidence: &Evidence) -> Vec<Violation> {
    let history = evidence.history;
    let mut violations = Vec::new();
    for (at, observation) in history.observations() {
        let is_earlier = |it: &Happening| it.sent < observation.since || it.sent == *at;
        for (name, claim) in &observation.claims {
            if *claim == Claim::Failed && history.happenings(name).iter().any(is_earlier) {
                violations.push(false_failure(name, "in the stored state"));
            }
        }
    }
    for (at, name, _) in stated(history).filter(|(.., claim)| *claim == Claim::Failed) {
        if history.happenings(name).iter().any(|each| each.sent < at) {
            violations.push(false_failure(name, "by the program"));
        }
    }
    let endings = endings(history, evidence.rules);
    let numbered = endings.iter().enumerate();
    for (index, ending) in numbered.filter(|(_, ending)| ending.claim == Claim::Failed) {
        let jointly = joint_claim(&endings[..=index], evidence.rules) == Claim::Failed;
        let name = failed_by_exit(evidence, ending, jointly);
        violations.extend(name.map(|name| false_failure(name, &format!("by {}", ending.exit))));
    }
    violations
}

/// The first of the effects that this exit denied, if they all happened.
fn failed_by_exit<'a>(evidence: &Evidence<'a>, ending: &Ending, jointly: bool) -> Option<&'a str> {
    let history = evidence.history;
    let baseline = evidence.baseline;
    let rules = evidence.rules;
    let cutoff = next_job_activity(history, ending.at);
    let overridden: BTreeSet<&str> = stated(history).map(|(_, name, _)| name).collect();
    // A charge that went through makes `failed` false, even if the lock was not released or the row
    // not written.
    let only_incidental = |all: &Counts| all.keys().all(|it| baseline.incidental.contains(it));
    let has_nothing_else = only_incidental(&baseline.unowned)
        && baseline.owned.get(ending.job).is_none_or(only_incidental);
    let is_the_work = |name: &String| has_nothing_else || !baseline.incidental.contains(name);
    let denied = |effects: &'a Counts, owner: Option<&str>| -> Vec<(&'a str, bool)> {
        let unstated = effects
            .iter()
            .filter(|(name, _)| !overridden.contains(name.as_str()) && is_the_work(name));
        let happened = |(name, wanted): (&'a String, &u32)| {
            let counts =
                |it: &&Happening| it.sent < cutoff && (owner.is_none() || it.owner == owner);
            let sent = history.happenings(name).iter().filter(counts).count();
            (name.as_str(), sent >= *wanted as usize)
        };
        unstated.map(happened).collect()
    };
    let owned = baseline.owned.get(ending.job);
    let owned = owned.map_or(Vec::new(), |effects| denied(effects, Some(ending.job)));
    let unowned = if jointly {
        denied(&baseline.unowned, None)
    } else {
        Vec::new()
    };
    // A lone job caused everything, so its failure is true as long as any part is missing.
    let groups = if rules.jobs.len() == 1 {
        vec![[owned, unowned].concat()]
    } else {
        vec![owned, unowned]
    };
    let whole = groups
        .iter()
        .filter(|group| group.iter().all(|(_, happened)| *happened));
    whole.flatten().map(|(name, _)| *name).next()
}

/// Until this event, nothing can have been sent that had not been sent by event `at`.
fn next_job_activity(history: &History, at: usize) -> usize {
    let mut running = 0_usize;
    for (index, event) in history.trace.events.iter().enumerate() {
        match event {
            Event::Started { role, .. } if *role != Role::Service => running += 1,
            Event::Ended { role, .. } if *role != Role::Service => {
                running = running.saturating_sub(1)
            }
            _ => {}
        }
        if index >= at && running > 0 {
            return index;
        }
    }
    usize::MAX
}

fn false_failure(name: &str, how: &str) -> Violation {
    let message = format!("\"{name}\" was claimed failed ({how}), but it happened");
    Violation::new(Check::NoFalseFailure, Some(name), message)
        .hint("The program could not know: the truth was `unknown`.")
}
