//! The ledger's one table. Each function is one transaction.

use subject_store::{Row, Schema, Store, Tx, params};

use crate::{
    CallId, Category, Diagnostic, Error, Record, Request, Resolution, Stage, State, Verdict, record::Answer,
    request::digest,
};

/// Open the ledger's store with this.
pub const SCHEMA: Schema = Schema {
    name: "ledger",
    steps: &[
        "CREATE TABLE ledger_calls (
            id {key} PRIMARY KEY, operation {text} NOT NULL, request_digest {key} NOT NULL, state {key} NOT NULL,
            created_ms BIGINT NOT NULL, deadline_ms BIGINT NOT NULL,
            result {blob}, result_digest {key}, reconciled BIGINT NOT NULL DEFAULT 0,
            stage {key}, category {key},
            verdict {key}, operator {text}, evidence {text}, resolved_ms BIGINT)",
        "CREATE INDEX ledger_calls_by_state ON ledger_calls (state, id)",
    ],
};

const SELECT: &str = "SELECT id, operation, state, created_ms, result, result_digest, reconciled, stage, category, \
    verdict, operator, evidence, request_digest, deadline_ms FROM ledger_calls";

/// A row, decoded. `Err` means that it is damaged.
type Loaded = Result<Stored, Error>;

struct Stored {
    record: Record,
    request_digest: String,
    deadline_ms: i64,
}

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
    let (key, request_digest) = (id.clone(), request.digest());
    let values = params![id.as_str(), request.operation(), &request_digest, now_ms, deadline_ms];
    let intent = store.transaction("record intent", |tx| async move {
        let sql = "INSERT INTO ledger_calls (id, operation, request_digest, state, created_ms, deadline_ms) \
            VALUES (?, ?, ?, 'unknown', ?, ?)";
        Ok((tx.insert_if_absent(sql, values).await?, load(&tx, &key).await?))
    });
    let (first, stored) = intent.await.map_err(Error::at(Stage::Intent))?;
    let stored = stored?;
    if stored.request_digest != request_digest {
        return Err(Error::Conflict);
    }
    Ok(if first { Admission::First(stored.record) } else { Admission::Repeat(stored.record) })
}

/// The first result stays for ever. It outranks an operator's verdict, which stays on record beside it.
pub(crate) async fn keep_result(store: &Store, id: &CallId, answer: Answer, reconciled: bool) -> Result<Record, Error> {
    let (id, sealed) = (id.clone(), result_digest(id, answer.state, &answer.body));
    let values = params![answer.state.as_str(), &answer.body[..], sealed, i64::from(reconciled), id.as_str()];
    let receipt = store.transaction("record result", |tx| async move {
        let sql = "UPDATE ledger_calls SET state = ?, result = ?, result_digest = ?, reconciled = ? \
            WHERE id = ? AND result_digest IS NULL";
        tx.execute(sql, values).await?;
        load(&tx, &id).await
    });
    Ok(receipt.await.map_err(Error::at(Stage::Receipt))??.record)
}

pub(crate) async fn keep_diagnostic(store: &Store, id: &CallId, diagnostic: Diagnostic) -> Result<Record, Error> {
    let id = id.clone();
    let note = store.transaction("record diagnostic", move |tx| async move {
        let values = params![diagnostic.stage.as_str(), diagnostic.category.as_str(), id.as_str()];
        tx.execute("UPDATE ledger_calls SET stage = ?, category = ? WHERE id = ?", values).await?;
        load(&tx, &id).await
    });
    Ok(note.await.map_err(Error::at(Stage::Receipt))??.record)
}

pub(crate) async fn resolve(store: &Store, id: &CallId, resolution: Resolution, now_ms: i64) -> Result<Record, Error> {
    let id = id.clone();
    let resolving = store.transaction("resolve call", move |tx| async move {
        let row = tx.lock(&format!("{SELECT} WHERE id = ?"), params![id.as_str()]).await?;
        match decode(row).and_then(|stored| needs_resolving(&stored, &resolution, now_ms)) {
            Err(refusal) => return Ok(Err(refusal)),
            Ok(false) => return load(&tx, &id).await,
            Ok(true) => {}
        }
        let Resolution { verdict, operator, evidence } = resolution;
        let sql = "UPDATE ledger_calls SET state = ?, verdict = ?, operator = ?, evidence = ?, resolved_ms = ? \
            WHERE id = ?";
        tx.execute(sql, params![verdict.as_str(), verdict.as_str(), operator, evidence, now_ms, id.as_str()]).await?;
        load(&tx, &id).await
    });
    Ok(resolving.await.map_err(Error::at(Stage::Resolve))??.record)
}

/// `false` for a repeat of the recorded resolution, which is what an operator sends after a lost reply.
fn needs_resolving(stored: &Stored, resolution: &Resolution, now_ms: i64) -> Result<bool, Error> {
    let Stored { record, deadline_ms, .. } = stored;
    if record.resolution.as_ref() == Some(resolution) {
        return Ok(false);
    }
    if record.state != State::Unknown {
        return Err(Error::Settled);
    }
    if record.diagnostic.is_none() && now_ms <= *deadline_ms {
        return Err(Error::InFlight);
    }
    Ok(true)
}

pub(crate) async fn get(store: &Store, id: &CallId) -> Result<Record, Error> {
    let id = id.clone();
    let read = store.read("read call", |tx| async move { load(&tx, &id).await });
    Ok(read.await.map_err(Error::at(Stage::Read))??.record)
}

pub(crate) async fn unknown(store: &Store, after: Option<&CallId>, limit: u32) -> Result<Vec<Record>, Error> {
    let values = params![after.map_or("", CallId::as_str), limit];
    let read = store.read("list unknown", |tx| async move {
        tx.all(&format!("{SELECT} WHERE state = 'unknown' AND id > ? ORDER BY id LIMIT ?"), values).await
    });
    read.await.map_err(Error::at(Stage::Read))?.into_iter().map(|row| Ok(decode(Some(row))?.record)).collect()
}

async fn load(tx: &Tx, id: &CallId) -> Result<Loaded, subject_store::Error> {
    Ok(decode(tx.optional(&format!("{SELECT} WHERE id = ?"), params![id.as_str()]).await?))
}

/// The id and the state are sealed too, so a result that was copied to another row does not pass.
fn result_digest(id: &CallId, state: State, body: &[u8]) -> String {
    digest(&[id.as_str().as_bytes(), state.as_str().as_bytes(), body])
}

fn decode(row: Option<Row>) -> Loaded {
    let (stored, sealed) = columns(&row.ok_or(Error::NoSuchCall)?).ok_or(Error::Corrupt)?;
    let Record { id, state, result, resolution, .. } = &stored.record;
    if sealed != result.as_ref().map(|body| result_digest(id, *state, body)) {
        return Err(Error::Corrupt);
    }
    let settled_by_nothing = *state != State::Unknown && result.is_none() && resolution.is_none();
    if settled_by_nothing { Err(Error::Corrupt) } else { Ok(stored) }
}

fn columns(row: &Row) -> Option<(Stored, Option<String>)> {
    let text = |index| row.get::<String>(index).ok();
    let diagnostic = match text(7) {
        Some(stage) => Some(Stage::from_word(&stage)?.failed(Category::from_word(&text(8)?)?)),
        None => None,
    };
    let resolution = match text(9) {
        Some(word) => {
            Some(Resolution { verdict: Verdict::from_word(&word)?, operator: text(10)?, evidence: text(11)? })
        }
        None => None,
    };
    let record = Record {
        id: CallId::new(&text(0)?).ok()?,
        operation: text(1)?,
        state: State::from_word(&text(2)?)?,
        created_ms: row.get(3).ok()?,
        result: row.get::<Option<Vec<u8>>>(4).ok()?.map(Into::into),
        reconciled: row.get::<i64>(6).ok()? != 0,
        diagnostic,
        resolution,
    };
    Some((Stored { record, request_digest: text(12)?, deadline_ms: row.get(13).ok()? }, text(5)))
}
