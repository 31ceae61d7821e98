//! Checks of what a world saw for itself: leaks, overruns, secrets and the user's own check.

use super::Evidence;
use crate::{Cause, Check, Event, Exit, Role, Violation, words};

fn each(
    evidence: &Evidence,
    check: Check,
    message: impl Fn(&Event) -> Option<String>,
) -> Vec<Violation> {
    let messages = evidence.history.trace.events.iter().filter_map(message);
    Vec::from_iter(messages.map(|text| Violation::new(check, None, text)))
}

pub(super) fn no_leaks(evidence: &Evidence) -> Vec<Violation> {
    each(evidence, Check::NoLeaks, |event| match event {
        Event::Leaked { process, programs } if !evidence.baseline.leaky.contains(process) => {
            let programs = words::quoted(programs);
            Some(format!("`{process}` ended and left {programs} running"))
        }
        _ => None,
    })
}

pub(super) fn settles(evidence: &Evidence) -> Vec<Violation> {
    each(evidence, Check::Settles, |event| match event {
        Event::Ended {
            process,
            cause: Cause::Deadline(deadline),
            ..
        } => Some(format!(
            "`{process}` was still running at its deadline of {}",
            words::duration(*deadline)
        )),
        Event::Ended {
            process,
            cause: Cause::Hung(after),
            ..
        } => Some(format!(
            "`{process}` hangs: it was still waiting {} after the last fault had ended",
            words::duration(*after)
        )),
        Event::TimedOut {
            after,
            set_by_user: true,
        } => Some(format!(
            "the trial was still running at its timeout of {}",
            words::duration(*after)
        )),
        _ => None,
    })
}

pub(super) fn no_secrets(evidence: &Evidence) -> Vec<Violation> {
    each(evidence, Check::NoSecrets, |event| match event {
        Event::Disclosed { process, variable } => {
            Some(format!("`{process}` printed the value of {variable}"))
        }
        _ => None,
    })
}

/// Only a job's last run counts, and only if no fault ended it.
pub(super) fn must_pass(evidence: &Evidence) -> Vec<Violation> {
    let rules = evidence.rules;
    let failure = |job: &String| {
        let mut events = evidence.history.trace.events.iter().rev();
        let (exit, cause) = events.find_map(|event| match event {
            Event::Ended {
                process,
                role: Role::Job | Role::Recovery,
                exit,
                cause,
            } if process == job => Some((*exit, *cause)),
            _ => None,
        })?;
        let has_passed = matches!(exit, Exit::Code(code) if rules.is_success(code));
        let message = format!("`{job}` must pass under every fault, and it failed ({exit})");
        (cause == Cause::Itself && !has_passed)
            .then(|| Violation::new(Check::MustPass, None, message))
    };
    rules.must_pass.iter().filter_map(failure).collect()
}

pub(super) fn custom(evidence: &Evidence) -> Vec<Violation> {
    each(evidence, Check::Custom, |event| match event {
        Event::Rejected(why) => Some(why.clone()),
        _ => None,
    })
}
