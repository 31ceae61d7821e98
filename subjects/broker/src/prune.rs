//! Deletes old commands, output and replies. Every row that stops an id from running again stays,
//! with its receipt.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Map, Value};
use subject_store::{Error, Row, Store, Tx, params};

use crate::captures::seal_of;
use crate::schema::{from_json, int, name_in, now, to_json};
use crate::service::Request;
use crate::status::row_name;
use crate::{Digest, Identity, Name, Outcome, Problem, Receipt, Stream};

const PAGE: i64 = 200;
/// Keeps each transaction short, since SQLite has one writer.
const CHUNKS_AT_ONCE: i64 = 32;

/// What [`prune`] did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pruned {
    pub turns: u64,
    /// The service's own copies of commands.
    pub executions: u64,
    /// What could not be pruned. It held up nothing else.
    pub failures: Vec<String>,
}

/// Prunes what ended at least `age` ago. A turn that is unfinished, or has anything unknown in it,
/// is kept whole. An interrupted pass is finished by the next.
pub async fn prune(store: &Store, age: Duration) -> Result<Pruned, Problem> {
    let now = now();
    date_undated_rows(store, now).await?;
    let mut pass = Pass {
        store,
        cutoff: now.saturating_sub(int(age.as_millis())),
        failures: Vec::new(),
    };
    let sql = "SELECT session_id, id, calls FROM turns WHERE state IN ('answered', 'abandoned') \
        AND changed_at <= ? ORDER BY session_id, id LIMIT ? OFFSET ?";
    let turns = pass.over(sql, 2, prune_turn).await?;
    let sql = "SELECT id, request, receipt FROM executions WHERE state = 'acknowledged' AND \
        settled_at <= ? ORDER BY id LIMIT ? OFFSET ?";
    let executions = pass.over(sql, 1, prune_execution).await?;
    Ok(Pruned {
        turns,
        executions,
        failures: pass.failures,
    })
}

/// The age of a row that has no time counts from the first pass that sees it.
async fn date_undated_rows(store: &Store, now: i64) -> Result<(), Error> {
    let date = move |tx: Tx| async move {
        let sql = "UPDATE turns SET changed_at = ? WHERE changed_at IS NULL AND state IN \
            ('answered', 'abandoned')";
        tx.execute(sql, params![now]).await?;
        let sql = "UPDATE executions SET settled_at = ? WHERE settled_at IS NULL AND state = \
            'acknowledged'";
        tx.execute(sql, params![now]).await.map(drop)
    };
    store.transaction("date rows", date).await
}

struct Pass<'a> {
    store: &'a Store,
    cutoff: i64,
    failures: Vec<String>,
}

impl Pass<'_> {
    /// Offers each row of `sql` to `prune`, and counts those that it takes, which the query then no
    /// longer finds.
    async fn over(
        &mut self,
        sql: &'static str,
        keys: usize,
        prune: impl AsyncFn(&Store, &Row) -> Result<bool, Error>,
    ) -> Result<u64, Error> {
        let mut pruned = 0;
        let mut kept = 0_i64;
        loop {
            let values = params![self.cutoff, PAGE, kept];
            let rows = self
                .store
                .read(
                    "list old",
                    move |tx| async move { tx.all(sql, values).await },
                )
                .await?;
            if rows.is_empty() {
                return Ok(pruned);
            }
            for row in &rows {
                match prune(self.store, row).await {
                    Ok(true) => pruned += 1,
                    Ok(false) => kept += 1,
                    Err(error) => {
                        self.failures
                            .push(format!("{}: {error}", row_name(row, keys)));
                        kept += 1;
                    }
                }
            }
        }
    }
}

async fn prune_turn(store: &Store, row: &Row) -> Result<bool, Error> {
    let session = name_in(row, 0)?;
    let turn = name_in(row, 1)?;
    let listed = if row.get::<Option<String>>(2)?.is_some() {
        from_json(row, 2)?
    } else {
        BTreeSet::new()
    };
    let key = (session.clone(), turn.clone());
    let marking = store.transaction("mark pruned", |tx| async move {
        mark_pruned(&tx, key.0, key.1, listed).await
    });
    let Some(executions) = marking.await? else {
        return Ok(false);
    };
    for id in &executions {
        for stream in Stream::BOTH {
            while delete_chunks(store, id, stream).await? {}
        }
    }
    let sql = "UPDATE turns SET state = 'pruned', reply = NULL WHERE session_id = ? AND id = ?";
    let key = params![&session, &turn];
    Ok(store
        .transaction(
            "prune turn",
            move |tx| async move { tx.execute(sql, key).await },
        )
        .await?
        > 0)
}

/// Empties the turn's records and closes its output to readers. Returns its executions, or `None`
/// if one is unknown.
async fn mark_pruned(
    tx: &Tx,
    session: Name,
    turn: Name,
    mut calls: BTreeSet<Name>,
) -> Result<Option<Vec<Digest>>, Error> {
    let sql = "SELECT call_id, record FROM history WHERE session_id = ? AND turn_id = ?";
    let mut records = Vec::new();
    for row in tx.all(sql, params![&session, &turn]).await? {
        records.push((name_in(&row, 0)?, from_json::<Map<String, Value>>(&row, 1)?));
    }
    calls.extend(records.iter().map(|(call, _)| call.clone()));
    let execution = |call| {
        Identity {
            session: session.clone(),
            turn: turn.clone(),
            call,
        }
        .execution()
    };
    let executions: Vec<_> = calls.into_iter().map(execution).collect();
    for id in &executions {
        if seal_of(tx, id).await?.as_ref().is_some_and(is_unknown) {
            return Ok(None);
        }
    }
    for (call, mut record) in records {
        record.remove("command");
        record.insert("text".into(), "[pruned]".into());
        let sql =
            "UPDATE history SET record = ? WHERE session_id = ? AND turn_id = ? AND call_id = ?";
        tx.execute(sql, params![to_json(&record), &session, &turn, &call])
            .await?;
    }
    for id in &executions {
        tx.execute(
            "UPDATE seals SET pruned_at = ? WHERE execution = ?",
            params![now(), id],
        )
        .await?;
    }
    Ok(Some(executions))
}

/// Deletes the stream's first few chunks, and says whether it had any.
async fn delete_chunks(store: &Store, id: &Digest, stream: Stream) -> Result<bool, Error> {
    let id = id.clone();
    let delete = move |tx: Tx| async move {
        let sql = "SELECT start_at FROM chunks WHERE execution = ? AND kind = ? ORDER BY start_at \
            LIMIT ?";
        let Some(last) = tx
            .all(sql, params![&id, stream.name(), CHUNKS_AT_ONCE])
            .await?
            .pop()
        else {
            return Ok(false);
        };
        let values = params![&id, stream.name(), last.get::<i64>(0)?];
        Ok(tx
            .execute(
                "DELETE FROM chunks WHERE execution = ? AND kind = ? AND start_at <= ?",
                values,
            )
            .await?
            > 0)
    };
    store.transaction("delete chunks", delete).await
}

async fn prune_execution(store: &Store, row: &Row) -> Result<bool, Error> {
    if is_unknown(&from_json(row, 2)?) {
        return Ok(false);
    }
    let mut request: Request = from_json(row, 1)?;
    request.arguments.command.clear();
    request.arguments.cwd.clear();
    let sql = "UPDATE executions SET state = 'pruned', request = ? WHERE id = ?";
    let values = params![to_json(&request), row.get::<String>(0)?];
    Ok(store
        .transaction("prune execution", move |tx| async move {
            tx.execute(sql, values).await
        })
        .await?
        > 0)
}

fn is_unknown(receipt: &Receipt) -> bool {
    receipt.ending.outcome == Outcome::Unknown
}
