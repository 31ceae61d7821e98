//! The plans that are left out unless `--no-prune` is given, and why each is safe to leave out.
//!
//! A retry is never left out for looking like the first attempt. After a fault the repeats are counted afresh, so the
//! first two tries that follow it are always planned.

use std::collections::HashMap;

use crate::{Kind, Medium, Point, Visit};

/// So many of a repetition are planned: the first, and one that comes after another.
pub(crate) const EARLY: usize = 2;

/// The points at which a process sent the same request or statement, in order.
pub(crate) struct Repetitions<'a>(HashMap<(&'a str, &'a str, &'a str, u64), Vec<&'a Point>>);

impl<'a> Repetitions<'a> {
    pub fn of(visits: &[&'a Visit]) -> Repetitions<'a> {
        let mut all: HashMap<_, Vec<&Point>> = HashMap::new();
        for visit in visits {
            all.entry(repetition(visit)).or_default().push(&visit.point);
        }
        Repetitions(all)
    }

    /// A fault in the middle of a poll or a run of chunks meets the code that one at the second point met. The last
    /// differs, since what follows it does, and so it is planned too if `keep_last`.
    pub fn is_in_the_middle(&self, visit: &'a Visit, keep_last: bool) -> bool {
        let points = &self.0[&repetition(visit)];
        let is_early = points.iter().take(EARLY).any(|point| **point == visit.point);
        let is_kept_last = keep_last && points.last() == Some(&&visit.point);
        !is_early && !is_kept_last
    }
}

fn repetition(visit: &Visit) -> (&str, &str, &str, u64) {
    (&visit.process, &visit.point.link, &visit.point.operation, visit.shape)
}

/// Whether one of `kinds` does at this visit just what `kind` does.
///
/// A named point does nothing, and a simulated transaction that only reads takes no time and leaves no row or lock
/// behind. So if the caller never hears the answer, nobody can tell whether the operation was carried out first.
///
/// That is not so for other reads: a GET may write, which only its server knows, and a SELECT may wait for a lock. Nor
/// is it so for `cancel-after`, whose caller may live to hear the answer.
pub(crate) fn has_twin(kind: &Kind, visit: &Visit, kinds: &[Kind]) -> bool {
    let before = match kind {
        Kind::DropReply => Kind::DropRequest,
        Kind::StallReply => Kind::StallRequest,
        Kind::OutageAfter => Kind::Outage,
        Kind::CrashAfter => Kind::Crash,
        _ => return false,
    };
    !visit.write && matches!(visit.medium, Medium::Script | Medium::Transaction) && kinds.contains(&before)
}
