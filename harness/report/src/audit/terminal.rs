//! What an audit prints.

use super::{Audit, Guard, Verdict};
use crate::terminal::{Tone, detail, status, story};

/// `in_full` adds the timeline and output of a guard that was caught; those of the others are
/// always shown.
pub fn guard(guard: &Guard, in_full: bool) -> String {
    let judgement = &guard.judgement;
    let (tone, label) = match judgement.verdict {
        Verdict::Caught => (Tone::Good, "Caught"),
        Verdict::Survived => (Tone::Bad, "SURVIVED"),
        Verdict::Invalid => (Tone::Bad, "INVALID"),
        Verdict::Timeout => (Tone::Doubtful, "Timeout"),
        Verdict::Inconclusive => (Tone::Doubtful, "Inconclusive"),
    };
    let mut out = status(tone, label, &guard.name);
    out += &detail(&format!(
        "{}\n{}",
        guard.change.place(),
        guard.change.diff()
    ));
    out += &detail(&judgement.reasons().join("\n"));
    if in_full || judgement.verdict != Verdict::Caught {
        out.extend(judgement.story.as_ref().map(story));
    }
    out + &detail(&format!("Replay: {}", guard.command))
}

pub fn summary(audit: &Audit) -> String {
    let tone = if audit.count(Verdict::Survived) > 0 || audit.fails_for_invalid() {
        Tone::Bad
    } else if audit.count(Verdict::Timeout) + audit.count(Verdict::Inconclusive) > 0 {
        Tone::Doubtful
    } else {
        Tone::Good
    };
    status(tone, "Summary", &audit.summary())
}
