//! What a run covered and what it left out, in sentences. Every report takes them from here, so
//! that none claims more than another.

use std::collections::BTreeSet;

use atmostonce_model::words::{count, list, quoted};
use atmostonce_model::{Accept, Coverage, FaultKind, Finding, Outcome, Stop, TrialVerdict};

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
        (TrialVerdict::Error, "not judged"),
    ];
    let present = verdicts
        .iter()
        .map(|(verdict, word)| (outcome.count(*verdict), word))
        .filter(|(number, _)| *number > 0);
    let parts: Vec<String> = present
        .map(|(number, word)| format!("{number} {word}"))
        .collect();
    format!(
        "{} in {:.1} s: {}.",
        count(outcome.trials.len(), "trial"),
        outcome.seconds,
        parts.join(", ")
    )
}

/// Says "every" only when that is true.
fn coverage(outcome: &Outcome) -> String {
    let depth = outcome.depth;
    let baseline_failed = outcome.trials.len() == 1 && !outcome.trials[0].violations.is_empty();
    let defaults = FaultKind::defaults(&[])
        .iter()
        .all(|kind| outcome.kinds.contains(&kind.to_string()));
    let tried: BTreeSet<&FaultKind> = outcome
        .trials
        .iter()
        .flat_map(|trial| trial.plan.faults())
        .map(|it| &it.kind)
        .collect();
    let tried: Vec<&String> = outcome
        .kinds
        .iter()
        .filter(|name| tried.iter().any(|it| it.to_string() == **name))
        .collect();
    let faults = if defaults {
        "Every fault was".to_owned()
    } else {
        format!("Only {} were", list(&tried))
    };
    let faults = if tried.len() == 1 {
        faults.replace(" were", " was")
    } else {
        faults
    };
    let whole =
        outcome.pruned() + outcome.equivalents() + outcome.count(TrialVerdict::Unreached) == 0;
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
            format!(
                "{} sampled at depth {depth}, with --seed {seed}.",
                count(plans, "plan")
            )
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
    Some(format!(
        "At least {} not tried: {why}.",
        count(outcome.untried.max(1), "plan")
    ))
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
    let unreached = outcome
        .trials
        .iter()
        .filter(|trial| trial.verdict == TrialVerdict::Unreached);
    let (missed, failed): (Vec<_>, Vec<_>) =
        unreached.partition(|trial| trial.failed_actions.is_empty());
    for (trials, what) in [
        (missed, "a fault whose point never came"),
        (failed, "an action that failed"),
    ] {
        let plans = count(trials.len(), "plan");
        lines.extend(
            trials
                .first()
                .map(|example| format!("{plans} had {what}, such as `{}`.", example.plan)),
        );
    }
    for (number, why) in [
        (
            outcome.pruned(),
            "in the middle of a repeated request or statement",
        ),
        (
            outcome.equivalents(),
            "that nobody could tell from one that was tried",
        ),
    ] {
        lines.extend(
            (number > 0)
                .then(|| format!("{} {why}; --no-prune tries them.", count(number, "plan"))),
        );
    }
    let unextended = outcome
        .trials
        .iter()
        .filter(|trial| !trial.violations.is_empty());
    let unextended = unextended
        .filter(|trial| (1..outcome.depth).contains(&trial.plan.depth()))
        .count();
    if unextended > 0 && outcome.coverage != Coverage::Pinned {
        lines.push(format!(
            "Further faults after {} that already failed.",
            count(unextended, "plan")
        ));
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
    let (alike, longer): (Vec<_>, Vec<_>) = finding
        .plans()
        .skip(1)
        .partition(|plan| plan.depth() == finding.trial.plan.depth());
    let mut kinds: Vec<String> = Vec::new();
    for plan in alike {
        let kind = plan
            .faults()
            .map(|fault| fault.kind.to_string())
            .collect::<Vec<_>>()
            .join(" then ");
        let shown = finding
            .trial
            .plan
            .faults()
            .map(|fault| &fault.kind)
            .eq(plan.faults().map(|fault| &fault.kind));
        if !shown && !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    let rest = kinds.split_off(kinds.len().min(8)).len() + longer.len();
    kinds.extend((rest > 0).then(|| count(rest, "other plan")));
    (!kinds.is_empty()).then(|| format!("Also with {}.", list(&kinds)))
}

pub(crate) fn accept(accept: &Accept) -> String {
    let faults = accept
        .faults
        .as_ref()
        .map(|glob| format!(" with {glob}"))
        .unwrap_or_default();
    format!("{}{faults} ({})", accept.check, accept.reason)
}
