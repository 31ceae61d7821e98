//! What a run covered and what it left out, in sentences. Every report takes them from here, so
//! that none claims more than another.

use std::collections::BTreeSet;
use std::fmt::Display;

use atmostonce_model::words::{count, list, quoted};
use atmostonce_model::{Accept, Coverage, FaultKind, Finding, Outcome, Plan, Stop, TrialVerdict};

/// The counts and the coverage, unless the scenario ended before any check was judged.
pub(crate) fn closing(outcome: &Outcome) -> Option<String> {
    let judged = !outcome.trials.is_empty() && outcome.problem.is_none();
    judged.then(|| format!("{} {}", counts(outcome), coverage(outcome)))
}

/// `16 trials in 0.4 s: 11 held, 5 failed.`
fn counts(outcome: &Outcome) -> String {
    let verdicts = [
        (TrialVerdict::Held, "held"),
        (TrialVerdict::Failed, "failed"),
        (TrialVerdict::Unreached, "unreached"),
        (TrialVerdict::Untried, "untried"),
        (TrialVerdict::Error, "not judged"),
    ];
    let parts = tally(verdicts.map(|(verdict, word)| (outcome.count(verdict), word)));
    let all = count(outcome.trials.len(), "trial");
    format!("{all} in {:.1} s: {parts}.", outcome.seconds)
}

/// `11 held, 5 failed`, without what there is none of.
pub(crate) fn tally(counts: impl IntoIterator<Item = (usize, impl Display)>) -> String {
    let present = counts.into_iter().filter(|(number, _)| *number > 0);
    Vec::from_iter(present.map(|(number, word)| format!("{number} {word}"))).join(", ")
}

/// Says "every" only when that is true.
fn coverage(outcome: &Outcome) -> String {
    let depth = outcome.depth;
    let baseline_failed = outcome.trials.len() == 1 && !outcome.trials[0].violations.is_empty();
    let defaults = FaultKind::defaults(&[])
        .iter()
        .all(|kind| outcome.kinds.contains(&kind.to_string()));
    let faults = outcome.trials.iter().flat_map(|trial| trial.plan.faults());
    let kinds: BTreeSet<&FaultKind> = faults.map(|fault| &fault.kind).collect();
    let mut tried = outcome.kinds.clone();
    tried.retain(|name| kinds.iter().any(|kind| kind.to_string() == *name));
    let faults = match &tried[..] {
        _ if defaults => "Every fault was".to_owned(),
        [only] => format!("Only {only} was"),
        _ => format!("Only {} were", list(&tried)),
    };
    let unmade = outcome.count(TrialVerdict::Unreached) + outcome.count(TrialVerdict::Untried);
    let whole = outcome.pruned() + outcome.equivalents() + unmade == 0;
    let sentence = match outcome.coverage {
        _ if outcome.stop.is_some() => return "The run is incomplete.".to_owned(),
        _ if baseline_failed && depth > 0 => {
            "No fault was tried, since the baseline already fails.".to_owned()
        }
        Coverage::Pinned => "Only that plan was tried.".to_owned(),
        _ if depth == 0 && outcome.trials.len() == 1 => {
            "No fault was tried, since the depth is 0.".to_owned()
        }
        _ if depth == 0 => "Only the pinned cases were tried.".to_owned(),
        Coverage::Random { plans, seed } => {
            let plans = count(plans, "plan");
            format!("{plans} sampled at depth {depth}, with --seed {seed}.")
        }
        _ if outcome.shard.is_some() => format!("The run's depth is {depth}."),
        _ if whole => format!("{faults} tried at every point, at depth {depth}."),
        _ => format!("{faults} tried at depth {depth}, but for what is left out below."),
    };
    outcome.shard.map_or(sentence.clone(), |shard| {
        format!("This is shard {shard}. {sentence}")
    })
}

pub(crate) fn stop(outcome: &Outcome) -> Option<String> {
    let why = match outcome.stop? {
        Stop::Budget => "the budget ran out (--budget)",
        Stop::Interrupted => "the run was interrupted",
        Stop::FailFast => "the run stopped at its first failure (--fail-fast)",
    };
    let plans = count(outcome.untried.max(1), "plan");
    Some(format!("At least {plans} not tried: {why}."))
}

pub(crate) fn left_out(outcome: &Outcome) -> Vec<String> {
    let mut lines: Vec<String> = stop(outcome).into_iter().collect();
    if !outcome.unjudged.is_empty() {
        lines.push(format!(
            "Not judged, as no effect is known to come of them: {}. Unless [effects] lists what \
             they do, name their effects or list them as `harmless`.",
            quoted(&outcome.unjudged)
        ));
    }
    let trials = || outcome.trials.iter();
    let unreached = trials().filter(|trial| trial.verdict == TrialVerdict::Unreached);
    let (missed, failed): (Vec<_>, Vec<_>) = unreached.partition(|it| it.failed_actions.is_empty());
    for (trials, what) in [
        (missed, "a fault whose point never came"),
        (failed, "an action that failed"),
        (
            Vec::from_iter(trials().filter(|it| it.verdict == TrialVerdict::Untried)),
            "a stall that ended before any timeout of the caller's",
        ),
    ] {
        if let Some(example) = trials.first() {
            let plans = count(trials.len(), "plan");
            lines.push(format!("{plans} had {what}, such as `{}`.", example.plan));
        }
    }
    let repeats = "in the middle of a repeated request or statement";
    let alike = "that nobody could tell from one that was tried";
    for (number, why) in [(outcome.pruned(), repeats), (outcome.equivalents(), alike)] {
        let plans = count(number, "plan");
        lines.extend((number > 0).then(|| format!("{plans} {why}; --no-prune tries them.")));
    }
    let unextended = trials()
        .filter(|it| !it.violations.is_empty() && (1..outcome.depth).contains(&it.plan.depth()))
        .count();
    if unextended > 0 && outcome.coverage != Coverage::Pinned {
        let plans = count(unextended, "plan");
        lines.push(format!("Further faults after {plans} that already failed."));
    }
    lines
}

pub(crate) fn notes(outcome: &Outcome) -> Vec<String> {
    const MOST: usize = 20;
    let of_trials = outcome.trial_notes().into_keys().map(str::to_owned);
    let mut notes: Vec<String> = outcome.notes.iter().cloned().chain(of_trials).collect();
    if notes.len() > MOST {
        let more = notes.split_off(MOST).len();
        notes.push(format!("{} in details.json.", count(more, "more note")));
    }
    notes
}

/// `Also with cut-reply, 503-after and late.`
pub(crate) fn also(finding: &Finding) -> Option<String> {
    let shown = &finding.trial.plan;
    let others = finding.plans().skip(1);
    let (alike, longer): (Vec<_>, Vec<_>) = others.partition(|it| it.depth() == shown.depth());
    let kinds_of = |plan: &Plan| Vec::from_iter(plan.faults().map(|it| it.kind.to_string()));
    let mut kinds: Vec<String> = Vec::new();
    for plan in alike {
        let kind = kinds_of(plan).join(" then ");
        if kinds_of(plan) != kinds_of(shown) && !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    let rest = kinds.split_off(kinds.len().min(8)).len() + longer.len();
    kinds.extend((rest > 0).then(|| count(rest, "other plan")));
    (!kinds.is_empty()).then(|| format!("Also with {}.", list(&kinds)))
}

pub(crate) fn accept(accept: &Accept) -> String {
    let Accept { check, reason, .. } = accept;
    match &accept.faults {
        Some(glob) => format!("{check} with {glob} ({reason})"),
        None => format!("{check} ({reason})"),
    }
}
