//! A program that has heard that its effect happened does not end up not knowing.

use super::Evidence;
use crate::claimed::{endings, last_claim, stated};
use crate::history::Happening;
use crate::{Check, Claim, Event, Trace, Violation, Visit};

pub(super) fn no_false_unknown(evidence: &Evidence) -> Vec<Violation> {
    let Evidence {
        history,
        baseline,
        rules,
        ..
    } = evidence;
    // What a job does in another order says nothing of what it did in the baseline's.
    if !rules.no_false_unknown || history.trace.is_raced() || !history.trace.ran_to_its_end() {
        return Vec::new();
    }
    let was_heard = |name: &str, times: u32| {
        let all = history.happenings(name).iter();
        all.filter(|it| is_heard(history.trace, it)).count() >= times as usize
    };
    let endings = endings(history, rules);
    let exits_say_done = !rules.done_exit.is_empty() && stated(history).next().is_none();
    let mut violations = Vec::new();
    for (job, effects) in &baseline.owned {
        // An exit code speaks of all the job's effects at once.
        let exit_forgets = exits_say_done
            && last_claim(&endings, job) == Some(Claim::Unknown)
            && effects.iter().all(|(name, times)| was_heard(name, *times));
        for (name, times) in effects {
            let how = match [&baseline.traces[0], history.trace].map(|it| last_word(it, name)) {
                [Some(Claim::Done), None | Some(Claim::Unknown)] => "by its own word",
                [None, None] if exit_forgets => "by its exit code",
                _ => continue,
            };
            if was_heard(name, *times) {
                let message = format!(
                    "\"{name}\" ended as unknown ({how}), but `{job}` had the whole reply before \
                     any fault"
                );
                violations.push(Violation::new(Check::NoFalseUnknown, Some(name), message));
            }
        }
    }
    violations
}

/// Its reply came before the first fault, and every fault is one of its own link. One on another
/// link may have kept the program from storing what it knew.
fn is_heard(trace: &Trace, happening: &Happening) -> bool {
    let Some(request) = happening.counted.and_then(|(_, at)| trace.visit(at)) else {
        return false;
    };
    let takes_nothing_away = |at: usize, visit: &Visit| {
        let is_later = at > happening.at && visit.point.link == request.point.link;
        (visit.kinds()).all(|kind| is_later && kind.describe().needs.is_some())
    };
    (trace.visits()).all(|(at, visit)| takes_nothing_away(at, visit))
}

/// What was last stated of an effect, or else what is stored at the end.
fn last_word(trace: &Trace, name: &str) -> Option<Claim> {
    let backwards = || trace.events.iter().rev();
    let stated = backwards().find_map(|event| match event {
        Event::Claimed { effect, claim, .. } if effect == name => Some(*claim),
        _ => None,
    });
    let stored = backwards().find_map(|event| match event {
        Event::Observed(reading) => Some(reading.claims.get(name).copied()),
        _ => None,
    });
    stated.or(stored.flatten())
}
