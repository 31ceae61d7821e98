//! The store's transactions.
//!
//! The primary key of `run_receipts` decides every race over a request id: whichever of the write
//! and its closing inserts that row first wins, and the other is told what the row says.

use subject_store::{Error, Row, Schema, Tx, params};

use super::rules;
use crate::{
    Access, Ending, Entry, Id, Receipt, Refusal, RunState,
    protocol::{Answer, MAX_BODY, MAX_ITEMS, REGISTRY_FORMAT, Registry, Write},
};

/// The tables of the store service.
pub const STORE_SCHEMA: Schema = Schema {
    name: "runs",
    steps: &[
        "CREATE TABLE runs (id {key} PRIMARY KEY, generation BIGINT NOT NULL, owner {key} NOT \
         NULL, source {key} NOT NULL, lease_until_ms BIGINT NOT NULL, begun BIGINT NOT NULL, \
         continued BIGINT NOT NULL, settled BIGINT NOT NULL, entries BIGINT NOT NULL, checkpoint \
         BIGINT NOT NULL, ending {key})",
        "CREATE TABLE run_entries (run {key} NOT NULL, position BIGINT NOT NULL, request {key} \
         NOT NULL, name {key}, size BIGINT NOT NULL, content {blob} NOT NULL, PRIMARY KEY (run, \
         position))",
        "CREATE TABLE run_receipts (run {key} NOT NULL, request {key} NOT NULL, generation \
         BIGINT, operation {key}, digest {key}, row_count BIGINT, attachment_count BIGINT, \
         PRIMARY KEY (run, request))",
        "CREATE TABLE run_sources (id {key} PRIMARY KEY, allowed BIGINT NOT NULL)",
        "ALTER TABLE runs ADD COLUMN turns_digest {key}",
        "ALTER TABLE runs ADD COLUMN ended_ms BIGINT",
        "ALTER TABLE runs ADD COLUMN pruned BIGINT NOT NULL DEFAULT 0",
    ],
};

pub(super) const RUN_COLUMNS: &str = "generation, owner, source, lease_until_ms, begun, \
    continued, settled, entries, checkpoint, ending, turns_digest, pruned";
/// The endings that need nobody. Any other, a damaged one too, leaves its run unresolved.
pub(super) const SETTLED: &str = "('answered', 'provider_refused', 'unreachable', \
    'storage_failure', 'revoked', 'lease_lost', 'deadline', 'cancelled', 'resolved')";
/// JSON can make a byte six bytes long.
const PAGE_BYTES: i64 = MAX_BODY as i64 / 8;

pub(super) async fn apply(tx: &Tx, id: &Id, write: &Write, now_ms: i64) -> Result<Answer, Error> {
    let receipt = Receipt::of(id, write.generation, &write.request, &write.change);
    let before = tx
        .lock(&select_run(), params![id])
        .await?
        .as_ref()
        .map(run_of)
        .transpose()?;
    let exists = before.is_some();
    let mut run = match rules::decide(before, write.generation, &write.change, now_ms) {
        Ok(run) => run,
        Err(reason) => return not_applied(tx, receipt, reason).await,
    };
    if !insert_receipt(tx, &receipt).await? {
        return not_applied(tx, receipt, Refusal::Reused).await;
    }
    if let Some(batch) = write.change.batch() {
        let rows = batch.rows.iter().map(|row| (None, row));
        let attachments = batch
            .attachments
            .iter()
            .map(|file| (Some(file.name.to_string()), &file.content));
        for (name, content) in rows.chain(attachments).collect::<Vec<_>>() {
            run.entries += 1;
            let values = params![
                id,
                run.entries,
                &write.request,
                name,
                content.len() as i64,
                content.as_bytes()
            ];
            tx.execute("INSERT INTO run_entries VALUES (?, ?, ?, ?, ?, ?)", values)
                .await?;
        }
    }
    run.turns_digest = run.turns_digest.or_else(|| write.turns_digest.clone());
    save(tx, id, &run, exists, now_ms).await?;
    Ok(Answer::Applied(receipt))
}

async fn insert_receipt(tx: &Tx, receipt: &Receipt) -> Result<bool, Error> {
    let Receipt {
        run,
        generation,
        request,
        operation,
        digest,
        rows,
        attachments,
    } = receipt;
    let values = params![
        run,
        request,
        *generation,
        operation,
        digest,
        *rows,
        *attachments
    ];
    tx.insert_if_absent(
        "INSERT INTO run_receipts VALUES (?, ?, ?, ?, ?, ?, ?)",
        values,
    )
    .await
}

/// A write that the network delivered twice is told of its first delivery, not refused.
async fn not_applied(tx: &Tx, wanted: Receipt, reason: Refusal) -> Result<Answer, Error> {
    Ok(match receipt(tx, &wanted.run, &wanted.request).await? {
        Some(Answer::Applied(stored)) if stored != wanted => Answer::Refused {
            request: wanted.request,
            reason: Refusal::Reused,
        },
        Some(earlier) => earlier,
        None => Answer::Refused {
            request: wanted.request,
            reason,
        },
    })
}

async fn save(tx: &Tx, id: &Id, run: &RunState, exists: bool, now_ms: i64) -> Result<(), Error> {
    // Of two first claims, the second breaks the primary key here and rolls back with its receipt.
    let sql = if exists {
        "UPDATE runs SET generation = ?, owner = ?, source = ?, lease_until_ms = ?, begun = ?, \
         continued = ?, settled = ?, entries = ?, checkpoint = ?, ending = ?, turns_digest = ?, \
         ended_ms = ? WHERE id = ?"
    } else {
        "INSERT INTO runs (generation, owner, source, lease_until_ms, begun, continued, settled, \
         entries, checkpoint, ending, turns_digest, ended_ms, id) VALUES (?, ?, ?, ?, ?, ?, ?, ?, \
         ?, ?, ?, ?, ?)"
    };
    let mut values = params![
        run.generation,
        &run.owner,
        &run.source,
        run.lease_until_ms,
        run.begun,
        run.continued
    ];
    values.extend(params![
        run.settled,
        run.entries,
        run.checkpoint,
        run.ending.map(|end| end.to_string())
    ]);
    values.extend(params![
        run.turns_digest.as_ref(),
        run.ending.map(|_| now_ms),
        id
    ]);
    tx.execute(sql, values).await.map(drop)
}

/// Returns the write's receipt, or bars its request id for ever.
pub(super) async fn close(tx: &Tx, run: &Id, request: &Id) -> Result<Answer, Error> {
    if tx
        .insert_if_absent(
            "INSERT INTO run_receipts (run, request) VALUES (?, ?)",
            params![run, request],
        )
        .await?
    {
        return Ok(Answer::Barred {
            run: run.clone(),
            request: request.clone(),
        });
    }
    receipt(tx, run, request)
        .await?
        .ok_or_else(|| Error::NotCommitted("a receipt has vanished".into()))
}

pub(super) async fn receipt(tx: &Tx, run: &Id, request: &Id) -> Result<Option<Answer>, Error> {
    let sql = "SELECT generation, operation, digest, row_count, attachment_count FROM run_receipts \
        WHERE run = ? AND request = ?";
    let Some(row) = tx.optional(sql, params![run, request]).await? else {
        return Ok(None);
    };
    let run = run.clone();
    let request = request.clone();
    let Some(generation) = row.get(0)? else {
        return Ok(Some(Answer::Barred { run, request }));
    };
    let operation = row.get(1)?;
    let digest = row.get(2)?;
    let rows = row.get(3)?;
    let attachments = row.get(4)?;
    Ok(Some(Answer::Applied(Receipt {
        run,
        generation,
        request,
        operation,
        digest,
        rows,
        attachments,
    })))
}

pub(super) async fn state(tx: &Tx, id: &Id) -> Result<Option<RunState>, Error> {
    tx.optional(&select_run(), params![id])
        .await?
        .as_ref()
        .map(run_of)
        .transpose()
}

fn select_run() -> String {
    format!("SELECT {RUN_COLUMNS} FROM runs WHERE id = ?")
}

pub(super) fn run_of(row: &Row) -> Result<RunState, Error> {
    let unknown =
        || Error::NotCommitted("a run has an ending that this version does not know".into());
    Ok(RunState {
        generation: row.get(0)?,
        owner: Id::read(row, 1)?,
        source: Id::read(row, 2)?,
        lease_until_ms: row.get(3)?,
        begun: row.get(4)?,
        continued: row.get(5)?,
        settled: row.get(6)?,
        entries: row.get(7)?,
        checkpoint: row.get(8)?,
        ending: row
            .get::<Option<String>>(9)?
            .map(|name| Ending::parse(&name).ok_or_else(unknown))
            .transpose()?,
        turns_digest: row.get(10)?,
        pruned: row.get::<i64>(11)? != 0,
    })
}

/// The next page of the log: as many entries as fit in a reply, and at least one if there is any.
pub(super) async fn entries(tx: &Tx, run: &Id, after: i64) -> Result<Vec<Entry>, Error> {
    let sql = "SELECT position, size FROM run_entries WHERE run = ? AND position > ? ORDER BY \
        position LIMIT ?";
    let mut last = after;
    let mut bytes = 0;
    for row in tx.all(sql, params![run, after, MAX_ITEMS as i64]).await? {
        bytes = row
            .get::<i64>(1)
            .unwrap_or(PAGE_BYTES)
            .saturating_add(bytes);
        if bytes > PAGE_BYTES && last > after {
            break;
        }
        last = row.get(0)?;
    }
    let sql = "SELECT position, name, content, size FROM run_entries WHERE run = ? AND position > \
        ? AND position <= ? ORDER BY position";
    let entry = |row: &Row| {
        let content = row
            .get::<Vec<u8>>(2)
            .ok()
            .filter(|bytes| row.get(3) == Ok(bytes.len() as i64));
        let content = content.and_then(|bytes| String::from_utf8(bytes).ok());
        let name = row.get(1);
        let damaged = content.is_none() || name.is_err();
        let content = content.filter(|_| !damaged).unwrap_or_default();
        Ok(Entry {
            position: row.get(0)?,
            name: name.unwrap_or_default(),
            content,
            damaged,
        })
    };
    tx.all(sql, params![run, after, last])
        .await?
        .iter()
        .map(entry)
        .collect()
}

pub(super) async fn access(
    tx: &Tx,
    id: &Id,
    generation: i64,
    now_ms: i64,
) -> Result<Access, Error> {
    let Some(run) = state(tx, id).await? else {
        return Ok(Access::Fenced);
    };
    let grant = tx
        .optional(
            "SELECT id FROM run_sources WHERE id = ? AND allowed = 1",
            params![&run.source],
        )
        .await?;
    Ok(rules::access(&run, grant.is_some(), generation, now_ms))
}

pub(super) async fn grant(tx: &Tx, source: &Id, allowed: bool) -> Result<(), Error> {
    let update = || {
        tx.execute(
            "UPDATE run_sources SET allowed = ? WHERE id = ?",
            params![i64::from(allowed), source],
        )
    };
    let insert = || {
        tx.insert_if_absent(
            "INSERT INTO run_sources VALUES (?, ?)",
            params![source, i64::from(allowed)],
        )
    };
    if update().await? == 0 && !insert().await? {
        update().await?;
    }
    Ok(())
}

pub(super) async fn registry(tx: &Tx) -> Result<Registry, Error> {
    let runs = tx
        .one("SELECT COUNT(*) FROM runs", params![])
        .await?
        .get(0)?;
    let sql = format!(
        "SELECT id FROM runs WHERE ending IS NULL OR ending NOT IN {SETTLED} ORDER BY id LIMIT ?"
    );
    let rows = tx.all(&sql, params![MAX_ITEMS as i64]).await?;
    let unresolved = rows.iter().map(|row| Id::salvage(row, 0)).collect();
    Ok(Registry {
        format: REGISTRY_FORMAT,
        runs,
        empty: runs == 0,
        unresolved,
    })
}
