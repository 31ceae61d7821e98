//! What an operator asks of the store: the runs that need a person, and the deletion of old logs.

use std::time::Duration;

use subject_store::{Error, Store, Tx, params};

use super::tables::{RUN_COLUMNS, SETTLED, run_of};
use crate::{Clock, Id, Stuck, clock::millis};

/// Few enough that a write does not wait long for SQLite's one write lock.
const PRUNE_BATCH: i64 = 20;

/// The runs that are in doubt, that have no ending and no live owner, or whose row is damaged.
pub(super) async fn stuck(tx: &Tx, now_ms: i64) -> Result<Vec<Stuck>, Error> {
    let sql = format!(
        "SELECT {RUN_COLUMNS}, id FROM runs WHERE ending IS NULL OR ending NOT IN {SETTLED} ORDER \
         BY id"
    );
    let mut stuck = Vec::new();
    for row in tx.all(&sql, params![]).await? {
        let state = run_of(&row).ok();
        if !state
            .as_ref()
            .is_some_and(|run| run.ending.is_none() && run.lease_until_ms > now_ms)
        {
            stuck.push(Stuck {
                run: Id::salvage(&row, 12),
                state,
            });
        }
    }
    Ok(stuck)
}

/// Deletes the logs of the runs that ended at least `age` ago and are not in doubt, and says of how
/// many.
///
/// The runs and their receipts stay, so nothing is sent or applied again.
pub async fn prune(store: &Store, clock: &Clock, age: Duration) -> Result<usize, Error> {
    let cutoff_ms = clock.now_ms().saturating_sub(millis(age));
    let mut pruned = 0;
    let mut after = String::new();
    loop {
        let mut runs = store
            .transaction("prune", move |tx| prune_some(tx, after, cutoff_ms))
            .await?;
        pruned += runs.len();
        let Some(last) = runs.pop() else {
            return Ok(pruned);
        };
        after = last;
    }
}

async fn prune_some(tx: Tx, after: String, cutoff_ms: i64) -> Result<Vec<String>, Error> {
    // The first schema kept no time of ending. The end of the last lease is the nearest thing.
    let sql = format!(
        "SELECT id FROM runs WHERE id > ? AND ending IN {SETTLED} AND entries > 0 AND pruned = 0 \
         AND COALESCE(ended_ms, lease_until_ms) <= ? ORDER BY id LIMIT ?"
    );
    let rows = tx.all(&sql, params![after, cutoff_ms, PRUNE_BATCH]).await?;
    // A damaged id must not keep the rest from being pruned.
    let runs = Vec::from_iter(rows.iter().filter_map(|row| row.get::<String>(0).ok()));
    for run in &runs {
        tx.execute("UPDATE runs SET pruned = 1 WHERE id = ?", params![run])
            .await?;
        tx.execute("DELETE FROM run_entries WHERE run = ?", params![run])
            .await?;
    }
    Ok(runs)
}
