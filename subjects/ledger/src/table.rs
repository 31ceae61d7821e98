//! The ledger's one table. Each function is one transaction.

use subject_store::{Row, Schema, Store, Tx, params};

use crate::{
    CallId, Category, Diagnostic, Error, Record, Request, Resolution, Stage, State,
    record::Answer,
    row::{SELECT, Stored, decode, result_digest, salvage},
};

/// Small enough that a call does not wait long for SQLite's one write lock.
const PRUNE_BATCH: u32 = 100;

/// Open the ledger's store with this.
pub const SCHEMA: Schema = Schema {
    name: "ledger",
    steps: &[
        "CREATE TABLE ledger_calls (
            id {key} PRIMARY KEY, operation {text} NOT NULL, request_digest {key} NOT NULL, state \
            {key} NOT NULL,
            created_ms BIGINT NOT NULL, deadline_ms BIGINT NOT NULL,
            result {blob}, result_digest {key}, reconciled BIGINT NOT NULL DEFAULT 0,
            stage {key}, category {key},
            verdict {key}, operator {text}, evidence {text}, resolved_ms BIGINT)",
        "CREATE INDEX ledger_calls_by_state ON ledger_calls (state, id)",
        "ALTER TABLE ledger_calls ADD COLUMN provider {key}",
        "ALTER TABLE ledger_calls ADD COLUMN request_id {key}",
        "ALTER TABLE ledger_calls ADD COLUMN reference {key}",
        "ALTER TABLE ledger_calls ADD COLUMN settled_ms BIGINT",
        "ALTER TABLE ledger_calls ADD COLUMN pruned_ms BIGINT",
    ],
};

/// A row, decoded. `Err` means that it is missing or damaged.
type Loaded = Result<Stored, Error>;

pub(crate) enum Admission {
    /// This caller, and no other, may dispatch.
    First(Record),
    Repeat(Record),
}

pub(crate) async fn admit(
    store: &Store,
    id: &CallId,
    request: &Request,
    now_ms: i64,
    deadline_ms: i64,
) -> Result<Admission, Error> {
    let key = id.clone();
    let request_digest = request.digest();
    let mut values = params![
        id.as_str(),
        request.operation(),
        &request_digest,
        now_ms,
        deadline_ms
    ];
    values.extend(params![
        request.provider(),
        request.request_id.as_ref(),
        request.reference.as_ref()
    ]);
    let intent = store.transaction("record intent", |tx| async move {
        let sql = "INSERT INTO ledger_calls \
            (id, operation, request_digest, state, created_ms, deadline_ms, provider, request_id, \
            reference) VALUES (?, ?, ?, 'unknown', ?, ?, ?, ?, ?)";
        Ok((
            tx.insert_if_absent(sql, values).await?,
            load(&tx, &key).await?,
        ))
    });
    let (first, stored) = intent.await.map_err(Error::at(Stage::Intent))?;
    // The row that was in the way has been released since.
    let vanished = Error::Store(Stage::Intent.failed(Category::NotStored));
    let stored = stored.map_err(|error| {
        if error == Error::NoSuchCall {
            vanished
        } else {
            error
        }
    })?;
    if stored.request_digest != request_digest {
        let was_rounded = stored.record.provider.is_none()
            && request.rounded_digest() == Some(stored.request_digest);
        return Err(if was_rounded {
            Error::Rounded
        } else {
            Error::Conflict
        });
    }
    Ok(if first {
        Admission::First(stored.record)
    } else {
        Admission::Repeat(stored.record)
    })
}

/// Forgets the intent of a call that is known not to have been sent, unless somebody has settled it
/// meanwhile.
pub(crate) async fn release(store: &Store, id: &CallId) -> Result<bool, subject_store::Error> {
    let values = params![id.as_str()];
    let sql = "DELETE FROM ledger_calls WHERE id = ? AND state = 'unknown'";
    store
        .transaction("release intent", move |tx| async move {
            Ok(tx.execute(sql, values).await? > 0)
        })
        .await
}

/// The first result is never replaced. It outranks an operator's verdict, which stays on record
/// beside it.
pub(crate) async fn keep_result(
    store: &Store,
    id: &CallId,
    answer: Answer,
    reconciled: bool,
    now_ms: i64,
) -> Result<Record, Error> {
    let (id, sealed) = (id.clone(), result_digest(id, answer.state, &answer.body));
    let values = params![
        answer.state.as_str(),
        &answer.body[..],
        sealed,
        i64::from(reconciled),
        now_ms,
        id.as_str()
    ];
    let receipt = store.transaction("record result", |tx| async move {
        let sql = "UPDATE ledger_calls SET state = ?, result = ?, result_digest = ?, reconciled = \
            ?, settled_ms = ? WHERE id = ? AND result_digest IS NULL";
        tx.execute(sql, values).await?;
        load(&tx, &id).await
    });
    Ok(receipt.await.map_err(Error::at(Stage::Receipt))??.record)
}

pub(crate) async fn keep_diagnostic(
    store: &Store,
    id: &CallId,
    diagnostic: Diagnostic,
) -> Result<Record, Error> {
    let id = id.clone();
    let note = store.transaction("record diagnostic", move |tx| async move {
        let values = params![
            diagnostic.stage.as_str(),
            diagnostic.category.as_str(),
            id.as_str()
        ];
        tx.execute(
            "UPDATE ledger_calls SET stage = ?, category = ? WHERE id = ?",
            values,
        )
        .await?;
        load(&tx, &id).await
    });
    Ok(note.await.map_err(Error::at(Stage::Receipt))??.record)
}

pub(crate) async fn resolve(
    store: &Store,
    id: &CallId,
    resolution: Resolution,
    now_ms: i64,
) -> Result<Record, Error> {
    let id = id.clone();
    let resolving = store.transaction("resolve call", move |tx| async move {
        let row = tx
            .lock(&format!("{SELECT} WHERE id = ?"), params![id.as_str()])
            .await?;
        match decode(row.as_ref())
            .and_then(|stored| needs_resolving(&stored.record, &resolution, now_ms))
        {
            Err(refusal) => return Ok(Err(refusal)),
            Ok(false) => return load(&tx, &id).await,
            Ok(true) => {}
        }
        let Resolution {
            verdict,
            operator,
            evidence,
        } = resolution;
        let sql = "UPDATE ledger_calls SET state = ?, verdict = ?, operator = ?, evidence = ?, \
            resolved_ms = ? WHERE id = ?";
        tx.execute(
            sql,
            params![
                verdict.as_str(),
                verdict.as_str(),
                operator,
                evidence,
                now_ms,
                id.as_str()
            ],
        )
        .await?;
        load(&tx, &id).await
    });
    Ok(resolving.await.map_err(Error::at(Stage::Resolve))??.record)
}

/// `false` for a repeat of the recorded resolution, which is what an operator sends after a lost
/// reply.
fn needs_resolving(record: &Record, resolution: &Resolution, now_ms: i64) -> Result<bool, Error> {
    if record.resolution.as_ref() == Some(resolution) {
        return Ok(false);
    }
    if record.state != State::Unknown {
        return Err(Error::Settled);
    }
    if record.diagnostic.is_none() && now_ms <= record.deadline_ms {
        return Err(Error::InFlight);
    }
    Ok(true)
}

pub(crate) async fn get(store: &Store, id: &CallId) -> Result<Record, Error> {
    let id = id.clone();
    let read = store.read("read call", |tx| async move { load(&tx, &id).await });
    Ok(read.await.map_err(Error::at(Stage::Read))??.record)
}

/// A row with no known state, or that nothing has settled, is listed too: it may be an unknown call
/// that was damaged.
pub(crate) async fn unknown(
    store: &Store,
    after: Option<&CallId>,
    limit: u32,
) -> Result<Vec<Record>, Error> {
    let unsettled = "state NOT IN ('done', 'errored', 'failed') \
        OR (result IS NULL AND verdict IS NULL AND pruned_ms IS NULL)";
    let (later, values) = after.map_or(("", params![limit]), |id| {
        ("AND id > ?", params![id.as_str(), limit])
    });
    let sql = format!("{SELECT} WHERE ({unsettled}) {later} ORDER BY id LIMIT ?");
    let rows = store
        .read(
            "list unknown",
            |tx| async move { tx.all(&sql, values).await },
        )
        .await;
    let record =
        |row: &Row| decode(Some(row)).map_or_else(|_| salvage(row), |stored| stored.record);
    Ok(rows
        .map_err(Error::at(Stage::Read))?
        .iter()
        .map(record)
        .collect())
}

/// Deletes the next few results that were stored by `cutoff_ms`, and returns the ids of their
/// calls.
pub(crate) async fn prune(
    store: &Store,
    after: String,
    cutoff_ms: i64,
    now_ms: i64,
) -> Result<Vec<String>, Error> {
    let pruning = store.transaction("prune", move |tx| async move {
        let sql = "SELECT id FROM ledger_calls WHERE id > ? AND state IN ('done', 'errored') AND \
            result IS NOT NULL AND COALESCE(settled_ms, created_ms) <= ? ORDER BY id LIMIT ?";
        let rows = tx.all(sql, params![after, cutoff_ms, PRUNE_BATCH]).await?;
        // A damaged id must not keep the rest from being pruned.
        let ids = Vec::from_iter(rows.iter().filter_map(|row| row.get::<String>(0).ok()));
        for id in &ids {
            tx.execute(
                "UPDATE ledger_calls SET result = NULL, pruned_ms = ? WHERE id = ?",
                params![now_ms, id],
            )
            .await?;
        }
        Ok(ids)
    });
    pruning.await.map_err(Error::at(Stage::Prune))
}

async fn load(tx: &Tx, id: &CallId) -> Result<Loaded, subject_store::Error> {
    Ok(decode(
        tx.optional(&format!("{SELECT} WHERE id = ?"), params![id.as_str()])
            .await?
            .as_ref(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_intent_is_said_to_be_released_only_if_it_was_there_to_release() {
        let folder = tempfile::tempdir().unwrap();
        let url = subject_store::sqlite_url(&folder.path().join("ledger.db"));
        let store = Store::open(&url, &crate::SCHEMA).await.unwrap();
        let id = CallId::new("a").unwrap();
        let endpoint = crate::Endpoint::new("http://127.0.0.1:0").unwrap();
        let request = Request::http(endpoint, "post", "").unwrap();
        admit(&store, &id, &request, 0, 1).await.unwrap();
        assert!(release(&store, &id).await.unwrap());
        assert!(!release(&store, &id).await.unwrap());
    }
}
