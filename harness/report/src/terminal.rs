//! What a run prints: aligned status lines, each with its details below. Styles are ANSI; the
//! printer strips them.

use std::collections::BTreeSet;

use anstyle::{AnsiColor, Style};
use atmostonce_model::words::{count, list};
use atmostonce_model::{
    Baseline, Finding, Outcome, Printed, Problem, Rules, Step, Story, Trial, TrialVerdict, Verdict,
};

use crate::replay::mismatched;
use crate::{summary, text};

const INDENT: usize = 14;

/// What is longer in a timeline pushes its own line out, and not the others.
const WIDEST_COLUMN: usize = 60;

/// Beyond this many, findings and errors are shown in brief.
const IN_FULL: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Good,
    Bad,
    Doubtful,
    Plain,
}

/// `label`, right-aligned, and `message` beside it. The message is taken as text.
pub fn status(tone: Tone, label: &str, message: &str) -> String {
    let style = match tone {
        Tone::Good => AnsiColor::Green.on_default().bold(),
        Tone::Bad => AnsiColor::Red.on_default().bold(),
        Tone::Doubtful => AnsiColor::Yellow.on_default().bold(),
        Tone::Plain => Style::new().bold(),
    };
    let message = detail(message);
    format!("{style}{label:>12}{style:#}  {}", message.trim_start())
}

/// Lines below a status line.
pub(crate) fn detail(message: &str) -> String {
    indented(INDENT, &text::block(message))
}

fn indented(by: usize, block: &str) -> String {
    let indent = |line| match line {
        "" => "\n".to_owned(),
        line => format!("{:by$}{line}\n", ""),
    };
    block.lines().map(indent).collect()
}

/// `1 point, 1 effect, claims done`
pub fn baseline(baseline: &Baseline, rules: &Rules) -> String {
    let effects: u32 = baseline.effects().values().sum();
    let claims = BTreeSet::from_iter(baseline.claims(rules).values().map(ToString::to_string));
    let claims = if claims.is_empty() {
        "nothing".to_owned()
    } else {
        list(&Vec::from_iter(claims))
    };
    let points = count(baseline.points().len(), "point");
    let effects = count(effects as usize, "effect");
    let message = format!("{points}, {effects}, claims {claims}");
    status(Tone::Plain, "Baseline", &message)
}

/// Everything after the baseline's line. `replays` has a command for each finding, and then for
/// each trial with a case that did not match.
pub fn outcome(outcome: &Outcome, replays: &[String]) -> String {
    let mut out = String::new();
    let mut replays = replays.iter().map(|it| detail(&format!("Replay: {it}")));
    let mut told = BTreeSet::new();
    for (index, each) in outcome.findings().iter().enumerate() {
        // One trial can break several checks, and its timeline is the same for each.
        let is_new = each.accepted.is_none() && told.insert(&each.trial.plan);
        out += &finding(each, index < IN_FULL, is_new);
        out.extend(replays.next());
    }
    for trial in mismatched(outcome) {
        for (name, why) in &trial.mismatches {
            let message = format!("case \"{name}\" did not match: {why}\n{}", trial.plan);
            out += &status(Tone::Bad, "FAIL", &message);
        }
        out += &steps_of(trial);
        out.extend(replays.next());
    }
    for accept in outcome.stale_accepts().into_iter().map(summary::accept) {
        let message = format!("no finding needs this [[accept]] any more, so remove it: {accept}");
        out += &status(Tone::Bad, "FAIL", &message);
    }
    out += &unjudged(outcome);
    out.extend(outcome.problem.as_ref().map(problem));
    out + &closing(outcome)
}

/// Like [`outcome`], for a replay: its trial is shown once, with its output, whatever became of it.
pub fn replayed(whole: &Outcome) -> String {
    let mut out = String::new();
    let mut brief = whole.clone();
    if let Some(trial) = brief.trials.last_mut()
        && let Some(told) = trial.story.take()
    {
        out += &(status(Tone::Plain, "Trial", &trial.plan.to_string()) + &story(&told));
        if trial.verdict == TrialVerdict::Held {
            out += &status(Tone::Good, "Held", "every check held in this trial");
        }
    }
    out + &outcome(&brief, &[])
}

fn finding(finding: &Finding, in_full: bool, with_timeline: bool) -> String {
    let violation = finding.violation;
    let trial = finding.trial;
    let message = format!("{}\n{}: {}", trial.plan, violation.check, violation.message);
    if let Some(accept) = finding.accepted {
        let reason = format!("Reason: {}", accept.reason);
        return status(Tone::Doubtful, "Accepted", &message) + &detail(&reason);
    }
    let mut out = status(Tone::Bad, "FAIL", &message);
    if in_full {
        out.extend(with_timeline.then(|| steps_of(trial)));
        for line in summary::also(finding).iter().chain(&violation.hints) {
            out += &detail(line);
        }
    }
    if trial.confirmed == Some(false) {
        out +=
            &detail("Not confirmed: it happened, but not again when the plan was run on its own.");
    }
    out
}

fn unjudged(outcome: &Outcome) -> String {
    let mut all = Vec::new();
    let mut add = |tone, label, why: fn(&Trial) -> Option<&String>| {
        let line = |it: &Trial| Some(status(tone, label, &format!("{}\n{}", it.plan, why(it)?)));
        all.extend(outcome.trials.iter().filter_map(line));
    };
    add(Tone::Bad, "ERROR", |trial| trial.error.as_ref());
    add(Tone::Doubtful, "Inconclusive", |trial| trial.doubt.as_ref());
    if all.len() > IN_FULL {
        let more = count(all.split_off(IN_FULL).len(), "more trial");
        all.push(detail(&format!(
            "... and {more} like these, in report.json"
        )));
    }
    all.concat()
}

fn problem(problem: &Problem) -> String {
    let mut out = if problem.inconclusive {
        status(Tone::Doubtful, "Inconclusive", &problem.message)
    } else {
        status(Tone::Bad, "ERROR", &problem.message)
    };
    out.extend(problem.story.as_ref().map(story));
    out + &statuses(Tone::Plain, "Note", &problem.notes)
}

fn closing(outcome: &Outcome) -> String {
    let Some(sentence) = summary::closing(outcome) else {
        return statuses(Tone::Plain, "Note", &outcome.notes);
    };
    status(tone(outcome.verdict()), "Summary", &sentence)
        + &statuses(Tone::Doubtful, "Left out", &summary::left_out(outcome))
        + &statuses(Tone::Plain, "Note", &summary::notes(outcome))
}

/// The plans that a run would not make, for `points`.
pub fn unplanned(outcome: &Outcome) -> String {
    statuses(Tone::Doubtful, "Left out", &summary::unplanned(outcome))
}

fn statuses(tone: Tone, label: &str, messages: &[String]) -> String {
    messages.iter().map(|it| status(tone, label, it)).collect()
}

/// The last line of a run of several scenarios.
pub fn total(verdicts: &[Verdict]) -> String {
    let words = [
        (Verdict::Holds, "held"),
        (Verdict::Fails, "failed"),
        (Verdict::Error, "with an error"),
        (Verdict::Inconclusive, "inconclusive"),
    ];
    let number = |verdict| verdicts.iter().filter(|each| **each == verdict).count();
    let parts = summary::tally(words.map(|(verdict, word)| (number(verdict), word)));
    let tone = tone(verdicts.iter().copied().max().unwrap_or(Verdict::Error));
    let all = count(verdicts.len(), "scenario");
    status(tone, "Total", &format!("{all}: {parts}."))
}

pub(crate) fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Holds => Tone::Good,
        Verdict::Inconclusive => Tone::Doubtful,
        Verdict::Error | Verdict::Fails => Tone::Bad,
    }
}

fn steps_of(trial: &Trial) -> String {
    set_off(&steps(trial.story.as_ref().map_or(&[], |it| &it.steps)))
}

/// A trial's timeline and what its programs printed.
pub fn story(story: &Story) -> String {
    set_off(&plain_story(Some(story)))
}

fn set_off(block: &str) -> String {
    if block.is_empty() {
        String::new()
    } else {
        format!("\n{}\n", indented(INDENT + 2, block))
    }
}

pub(crate) fn plain_story(story: Option<&Story>) -> String {
    let mut parts = Vec::from_iter(story.map(|story| steps(&story.steps)));
    parts.extend(story.iter().flat_map(|story| &story.output).map(printed));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn printed(printed: &Printed) -> String {
    let block = text::block(printed.text.trim_end());
    let lines: String = block.lines().map(|line| format!("| {line}\n")).collect();
    format!("{} printed:\n{lines}", text::line(&printed.source))
}

fn steps(steps: &[Step]) -> String {
    let who = |step: &Step| match &step.link {
        Some(link) => text::line(&format!("{} -> {link}", step.process)),
        None => text::line(&step.process),
    };
    let width = |text: String| text.chars().count().min(WIDEST_COLUMN);
    let who_width = steps.iter().map(who).map(width).max().unwrap_or(0);
    let calls = steps.iter().filter(|step| step.link.is_some());
    let whats = calls.map(|step| text::line(&step.what));
    let what_width = whats.map(width).max().unwrap_or(0);
    let mut out = String::new();
    for step in steps {
        let what = text::line(&step.what);
        let result = text::line(&step.result);
        out += format!("{:who_width$}  {what:what_width$}   {result}", who(step)).trim_end();
        out += "\n";
    }
    out
}
