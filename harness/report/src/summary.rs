//! What a run covered and what it left out, in sentences. Every report takes them from here, so
//! that none claims more than another.

use std::collections::BTreeSet;
use std::fmt::Display;

use atmostonce_model::words::{count, list, quoted};
use atmostonce_model::{
    Accept, Coverage, Fault, FaultKind, Finding, Omission, Outcome, Plan, Stop, TrialVerdict,
};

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
    let whole = unmade == 0 && unplanned(outcome).is_empty();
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
    lines.extend(unplanned(outcome));
    let unextended = trials()
        .filter(|it| !it.violations.is_empty() && (1..outcome.depth).contains(&it.plan.depth()))
        .count();
    if unextended > 0 && outcome.coverage != Coverage::Pinned {
        let plans = count(unextended, "plan");
        lines.push(format!("Further faults after {plans} that already failed."));
    }
    lines
}

/// The plans that shortcuts and the user's own choices left out.
pub(crate) fn unplanned(outcome: &Outcome) -> Vec<String> {
    let omitted = outcome.omitted();
    let number = |why| omitted.get(&why).copied().unwrap_or(0);
    let mut lines = Vec::new();
    let mut add = |number: usize, why: &str| {
        lines.extend((number > 0).then(|| format!("{} {why}.", count(number, "plan"))));
    };
    add(
        number(Omission::Unchosen),
        "at points that `only` or `skip` leaves out",
    );
    add(
        number(Omission::NotOnLink),
        "of kinds that a link's `faults` leaves out",
    );
    let repeats = "in the middle of a repeated request or statement; --no-prune tries them";
    add(outcome.pruned(), repeats);
    let merged = [
        (number(Omission::Queued), "inside a MULTI or a pipeline"),
        (
            number(Omission::SameCrash),
            "with a crash between the same two lasting changes",
        ),
        (
            number(Omission::NoFootprint) + outcome.equivalents(),
            "at an operation that leaves nothing behind",
        ),
    ];
    let alike = format!(
        "merged with others that nobody could tell them from: {}; --no-prune tries them",
        tally(merged)
    );
    add(merged.iter().map(|(number, _)| number).sum(), &alike);
    lines
}

pub(crate) fn notes(outcome: &Outcome) -> Vec<String> {
    const MOST: usize = 20;
    let of_trials = outcome.trial_notes().into_keys().map(str::to_owned);
    let mut notes: Vec<String> = outcome.notes.iter().cloned().chain(of_trials).collect();
    let abridged = outcome.trials.iter().filter(|trial| trial.abridged).count();
    if abridged > 0 {
        let trials = count(abridged, "trial");
        let note = format!(
            "To save memory, the reports list only the effects that went wrong in {trials}. A \
             replay has them all."
        );
        notes.insert(0, note);
    }
    if notes.len() > MOST {
        let more = notes.split_off(MOST).len();
        notes.push(format!("{} in details.json.", count(more, "more note")));
    }
    notes
}

/// What else a finding stands for, a sentence each: other kinds of fault, points and effects.
pub(crate) fn also(finding: &Finding) -> Vec<String> {
    let shown = &finding.trial.plan;
    let same_points = |plan: &Plan| {
        let points = plan.faults().map(|fault| &fault.at);
        points.eq(shown.faults().map(|fault| &fault.at))
    };
    let others = finding.plans().skip(1);
    let (alike, longer): (Vec<_>, Vec<_>) = others.partition(|it| it.depth() == shown.depth());
    let (here, elsewhere): (Vec<_>, Vec<_>) = alike.into_iter().partition(|it| same_points(it));
    let each = |plan: &Plan, part: fn(&Fault) -> String| {
        Vec::from_iter(plan.faults().map(part)).join(" then ")
    };
    let kinds_of = |plan: &Plan| each(plan, |fault| fault.kind.to_string());
    let kinds = here.into_iter().map(kinds_of);
    let kinds = kinds.filter(|kinds| *kinds != kinds_of(shown));
    let points = elsewhere
        .iter()
        .map(|it| each(it, |fault| fault.at.to_string()));
    let effects = finding.other_effects.iter().map(|it| format!("\"{it}\""));
    let sentences = [
        first_few(kinds, 8, longer.len(), "other plan").map(|it| format!("Also with {it}.")),
        first_few(points, 3, 0, "other point").map(|it| format!("Also at {it}.")),
        first_few(effects, 3, 0, "other effect").map(|it| format!("Also for {it}.")),
    ];
    sentences.into_iter().flatten().collect()
}

/// Lists so many different items, and counts the rest together with `more`.
fn first_few(
    items: impl Iterator<Item = String>,
    most: usize,
    more: usize,
    noun: &str,
) -> Option<String> {
    let mut seen = BTreeSet::new();
    let mut items = Vec::from_iter(items.filter(|item| seen.insert(item.clone())));
    let rest = items.split_off(items.len().min(most)).len() + more;
    items.extend((rest > 0).then(|| count(rest, noun)));
    (!items.is_empty()).then(|| list(&items))
}

pub(crate) fn accept(accept: &Accept) -> String {
    let Accept { check, reason, .. } = accept;
    match &accept.faults {
        Some(glob) => format!("{check} with {glob} ({reason})"),
        None => format!("{check} ({reason})"),
    }
}
