//! Whether a write may be applied, and what it makes of the run.

use crate::{Access, Change, Ending, Refusal, RunState};

/// The run after `change`.
pub(super) fn decide(
    run: Option<RunState>,
    generation: i64,
    change: &Change,
    now_ms: i64,
) -> Result<RunState, Refusal> {
    let mut run = match (run, change) {
        (Some(run), _) => run,
        (None, Change::Claim { owner, source, .. }) => RunState {
            generation: 0,
            owner: owner.clone(),
            source: source.clone(),
            lease_until_ms: 0,
            begun: 0,
            continued: 0,
            settled: 0,
            entries: 0,
            checkpoint: 0,
            ending: None,
            turns_digest: None,
            pruned: false,
        },
        (None, _) => return Err(Refusal::NoSuchRun),
    };
    let expected = run.generation + i64::from(matches!(change, Change::Claim { .. }));
    require(generation == expected, Refusal::Fenced)?;
    let resolves = run.ending == Some(Ending::InDoubt) && *change == Change::End(Ending::Resolved);
    require(run.ending.is_none() || resolves, Refusal::Finished)?;

    let open = |turn: i64| turn == run.begun && turn > run.settled;
    match change {
        Change::Claim {
            owner,
            source,
            lease_ms,
        } => {
            require(*source == run.source, Refusal::OtherSource)?;
            // An owner that has restarted need not wait for its own lease.
            require(
                *owner == run.owner || run.lease_until_ms <= now_ms,
                Refusal::Leased,
            )?;
            (run.generation, run.owner) = (generation, owner.clone());
            run.lease_until_ms = now_ms.saturating_add(*lease_ms);
        }
        Change::Heartbeat { lease_ms } => run.lease_until_ms = now_ms.saturating_add(*lease_ms),
        Change::Append(_) => {}
        Change::Checkpoint => run.checkpoint = run.entries,
        Change::Begin { turn } => {
            require(
                run.begun == run.settled && *turn == run.settled + 1,
                Refusal::OutOfTurn,
            )?;
            run.begun = *turn;
        }
        Change::Continue { turn } => {
            require(open(*turn) && *turn > run.continued, Refusal::OutOfTurn)?;
            run.continued = *turn;
        }
        Change::Session { turn, .. } => {
            require(open(*turn), Refusal::OutOfTurn)?;
            run.settled = *turn;
        }
        Change::End(ending) => run.ending = Some(*ending),
    }
    Ok(run)
}

/// Whether this generation may read the run's source now.
pub(super) fn access(run: &RunState, granted: bool, generation: i64, now_ms: i64) -> Access {
    if run.generation != generation || run.ending.is_some() || run.lease_until_ms <= now_ms {
        Access::Fenced
    } else if granted {
        Access::Allowed
    } else {
        Access::Revoked
    }
}

fn require(holds: bool, otherwise: Refusal) -> Result<(), Refusal> {
    holds.then_some(()).ok_or(otherwise)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Batch;

    fn claim(owner: &str) -> Change {
        Change::Claim {
            owner: owner.parse().unwrap(),
            source: "inbox".parse().unwrap(),
            lease_ms: 100,
        }
    }

    fn after(changes: &[Change]) -> Result<RunState, Refusal> {
        changes
            .iter()
            .try_fold(decide(None, 1, &claim("a"), 0)?, |run, change| {
                decide(Some(run), 1, change, 0)
            })
    }

    #[test]
    fn only_the_same_owner_can_take_over_before_the_lease_ends() {
        let take = |owner, now_ms| {
            decide(after(&[]).ok(), 2, &claim(owner), now_ms).map(|run| run.generation)
        };
        assert_eq!(
            [take("b", 99), take("b", 100), take("a", 0)],
            [Err(Refusal::Leased), Ok(2), Ok(2)]
        );
    }

    #[test]
    fn a_turn_is_begun_continued_and_settled_once() {
        let steps = [
            Change::Begin { turn: 1 },
            Change::Continue { turn: 1 },
            Change::Session {
                turn: 1,
                batch: Batch::default(),
            },
        ];
        for last in 0..steps.len() {
            let run = after(&steps[..=last]).unwrap();
            assert_eq!(
                decide(Some(run), 1, &steps[last], 0),
                Err(Refusal::OutOfTurn)
            );
        }
    }

    #[test]
    fn only_a_run_in_doubt_can_be_resolved_after_its_end() {
        let resolve = |ending| {
            after(&[Change::End(ending), Change::End(Ending::Resolved)]).map(|run| run.ending)
        };
        assert_eq!(resolve(Ending::InDoubt), Ok(Some(Ending::Resolved)));
        assert_eq!(resolve(Ending::Answered), Err(Refusal::Finished));
    }

    #[test]
    fn access_needs_the_grant_the_generation_the_lease_and_a_live_run() {
        let live = after(&[]).unwrap();
        let ended = after(&[Change::End(Ending::InDoubt)]).unwrap();
        assert_eq!(
            [access(&live, true, 1, 99), access(&live, false, 1, 99)],
            [Access::Allowed, Access::Revoked]
        );
        let fenced = [
            access(&live, true, 0, 0),
            access(&live, true, 1, 100),
            access(&ended, true, 1, 0),
        ];
        assert_eq!(fenced, [Access::Fenced; 3]);
    }
}
