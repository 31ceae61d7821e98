//! What a run prints: aligned status lines, each with its details below. Styles are ANSI; the
//! printer strips them.

use std::collections::BTreeSet;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use atmostonce_model::words::{count, list};
use atmostonce_model::{
    Baseline, Finding, Outcome, Printed, Problem, Rules, Step, Story, Trial, TrialVerdict, Verdict,
};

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
    format!(
        "{style}{label:>12}{style:#}  {}",
        detail(message).trim_start()
    )
}

/// Lines below a status line.
pub(crate) fn detail(message: &str) -> String {
    indented(INDENT, &text::block(message))
}

fn indented(by: usize, block: &str) -> String {
    let indent = |line: &str| {
        if line.is_empty() {
            "\n".to_owned()
        } else {
            format!("{:by$}{line}\n", "")
        }
    };
    block.lines().map(indent).collect()
}

/// `1 point, 1 effect, claims done`
pub fn baseline(baseline: &Baseline, rules: &Rules) -> String {
    let effects: u32 = baseline.effects().values().sum();
    let claims: BTreeSet<String> = baseline
        .claims(rules)
        .values()
        .map(ToString::to_string)
        .collect();
    let claims = if claims.is_empty() {
        "nothing".to_owned()
    } else {
        list(&Vec::from_iter(claims))
    };
    let points = count(baseline.points().len(), "point");
    let effects = count(effects as usize, "effect");
    status(
        Tone::Plain,
        "Baseline",
        &format!("{points}, {effects}, claims {claims}"),
    )
}

/// Everything after the baseline's line. `replays` has a command for each finding, and then for
/// each trial with a case that did not match.
pub fn outcome(outcome: &Outcome, replays: &[String]) -> String {
    let mut out = String::new();
    let mut replays = replays
        .iter()
        .map(|command| detail(&format!("Replay: {command}")));
    for (index, each) in outcome.findings().iter().enumerate() {
        out += &finding(each, index < IN_FULL);
        out.extend(replays.next());
    }
    for trial in outcome
        .trials
        .iter()
        .filter(|trial| !trial.mismatches.is_empty())
    {
        for (name, why) in &trial.mismatches {
            out += &status(
                Tone::Bad,
                "FAIL",
                &format!("case \"{name}\" did not match: {why}\n{}", trial.plan),
            );
        }
        out += &steps_of(trial);
        out.extend(replays.next());
    }
    for accept in outcome.stale_accepts() {
        let message = format!(
            "no finding needs this [[accept]] any more, so remove it: {}",
            summary::accept(accept)
        );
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

fn finding(finding: &Finding, in_full: bool) -> String {
    let violation = finding.violation;
    let trial = finding.trial;
    let (tone, label) = if finding.accepted.is_some() {
        (Tone::Doubtful, "Accepted")
    } else {
        (Tone::Bad, "FAIL")
    };
    let mut out = status(
        tone,
        label,
        &format!("{}\n{}: {}", trial.plan, violation.check, violation.message),
    );
    if let Some(accept) = finding.accepted {
        return out + &detail(&format!("Reason: {}", accept.reason));
    }
    if in_full {
        out += &steps_of(trial);
        out.extend(
            summary::also(finding)
                .iter()
                .chain(&violation.hints)
                .map(|line| detail(line)),
        );
    }
    if trial.confirmed == Some(false) {
        out +=
            &detail("Not confirmed: it happened, but not again when the plan was run on its own.");
    }
    out
}

fn unjudged(outcome: &Outcome) -> String {
    let errors = outcome
        .trials
        .iter()
        .filter_map(|trial| Some((trial, Tone::Bad, "ERROR", trial.error.as_ref()?)));
    let doubts = outcome
        .trials
        .iter()
        .filter_map(|trial| Some((trial, Tone::Doubtful, "Inconclusive", trial.doubt.as_ref()?)));
    let all: Vec<_> = errors.chain(doubts).collect();
    let mut out = String::new();
    for (trial, tone, label, why) in all.iter().take(IN_FULL) {
        out += &status(*tone, label, &format!("{}\n{why}", trial.plan));
    }
    if all.len() > IN_FULL {
        out += &detail(&format!(
            "... and {} like these, in report.json",
            count(all.len() - IN_FULL, "more trial")
        ));
    }
    out
}

fn problem(problem: &Problem) -> String {
    let (tone, label) = if problem.inconclusive {
        (Tone::Doubtful, "Inconclusive")
    } else {
        (Tone::Bad, "ERROR")
    };
    let mut out = status(tone, label, &problem.message);
    out.extend(problem.story.as_ref().map(story));
    out.extend(
        problem
            .notes
            .iter()
            .map(|note| status(Tone::Plain, "Note", note)),
    );
    out
}

fn closing(outcome: &Outcome) -> String {
    let Some(sentence) = summary::closing(outcome) else {
        return outcome
            .notes
            .iter()
            .map(|note| status(Tone::Plain, "Note", note))
            .collect();
    };
    let mut out = status(tone(outcome.verdict()), "Summary", &sentence);
    out.extend(
        summary::left_out(outcome)
            .iter()
            .map(|line| status(Tone::Doubtful, "Left out", line)),
    );
    out.extend(
        summary::notes(outcome)
            .iter()
            .map(|note| status(Tone::Plain, "Note", note)),
    );
    out
}

/// The last line of a run of several scenarios.
pub fn total(verdicts: &[Verdict]) -> String {
    let words = [
        (Verdict::Holds, "held"),
        (Verdict::Fails, "failed"),
        (Verdict::Error, "with an error"),
        (Verdict::Inconclusive, "inconclusive"),
    ];
    let counts = words.map(|(verdict, word)| {
        (
            verdicts.iter().filter(|each| **each == verdict).count(),
            word,
        )
    });
    let parts: Vec<String> = counts
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, word)| format!("{number} {word}"))
        .collect();
    let tone = tone(verdicts.iter().copied().max().unwrap_or(Verdict::Error));
    status(
        tone,
        "Total",
        &format!(
            "{}: {}.",
            count(verdicts.len(), "scenario"),
            parts.join(", ")
        ),
    )
}

fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Holds => Tone::Good,
        Verdict::Inconclusive => Tone::Doubtful,
        Verdict::Error | Verdict::Fails => Tone::Bad,
    }
}

fn steps_of(trial: &Trial) -> String {
    trial
        .story
        .as_ref()
        .map(|story| set_off(&steps(&story.steps)))
        .unwrap_or_default()
}

/// A trial's timeline and what its programs printed.
pub fn story(story: &Story) -> String {
    set_off(&plain_story(story))
}

fn set_off(block: &str) -> String {
    if block.is_empty() {
        String::new()
    } else {
        format!("\n{}\n", indented(INDENT + 2, block))
    }
}

pub(crate) fn plain_story(story: &Story) -> String {
    let parts = [steps(&story.steps)]
        .into_iter()
        .chain(story.output.iter().map(printed));
    parts
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn printed(printed: &Printed) -> String {
    let lines: String = text::block(printed.text.trim_end())
        .lines()
        .map(|line| format!("| {line}\n"))
        .collect();
    format!("{} printed:\n{lines}", text::line(&printed.source))
}

fn steps(steps: &[Step]) -> String {
    let who = |step: &Step| match &step.link {
        Some(link) => text::line(&format!("{} -> {link}", step.process)),
        None => text::line(&step.process),
    };
    let width = |text: String| text.chars().count();
    let who_width = steps
        .iter()
        .map(|step| width(who(step)))
        .max()
        .unwrap_or(0)
        .min(WIDEST_COLUMN);
    let calls = steps.iter().filter(|step| step.link.is_some());
    let what_width = calls
        .map(|step| width(text::line(&step.what)))
        .max()
        .unwrap_or(0)
        .min(WIDEST_COLUMN);
    let mut out = String::new();
    for step in steps {
        let what = text::line(&step.what);
        let result = text::line(&step.result);
        let _ = writeln!(
            out,
            "{}",
            format!("{:who_width$}  {what:what_width$}   {result}", who(step)).trim_end()
        );
    }
    out
}
