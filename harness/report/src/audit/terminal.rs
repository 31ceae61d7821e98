//! What an audit prints.

use super::guard::{Guard, Verdict};
use super::report::Audit;
use crate::terminal::{Tone, detail, status, story, tone};

/// `in_full` adds the timeline and output of a guard that was caught; those of the others are
/// always shown.
pub fn guard(guard: &Guard, in_full: bool) -> String {
    let judgement = &guard.judgement;
    let (tone, label) = match judgement.verdict {
        Verdict::Caught => (Tone::Good, "Caught"),
        _ if guard.accepted.is_some() => (Tone::Doubtful, "Accepted"),
        Verdict::Survived => (Tone::Bad, "SURVIVED"),
        Verdict::Invalid => (Tone::Bad, "INVALID"),
        Verdict::Timeout => (Tone::Doubtful, "Timeout"),
        Verdict::Inconclusive => (Tone::Doubtful, "Inconclusive"),
    };
    let mut out = status(tone, label, &guard.name);
    let change = &guard.change;
    out += &detail(&format!("{}\n{}", change.place(), change.diff()));
    out += &detail(&guard.reasons().join("\n"));
    if in_full || judgement.verdict != Verdict::Caught {
        out.extend(judgement.story.as_ref().map(story));
    }
    out + &detail(&format!("Replay: {}", guard.command))
}

pub fn summary(audit: &Audit) -> String {
    let tone = tone(audit.verdict());
    let objections = audit.objections.iter();
    let objections = objections.map(|objection| status(Tone::Bad, "FAIL", objection));
    objections.collect::<String>() + &status(tone, "Summary", &audit.summary())
}
