//! The client's own record of its writes, which outlasts both a crash and the store's outage.

use subject_store::{Error, Row, Schema, Store, params};

use crate::{Id, Receipt};

/// The table of a [`Journal`]. A write's state is `unknown`, `done` or `failed`.
pub const JOURNAL_SCHEMA: Schema = Schema {
    name: "runs journal",
    steps: &[
        "CREATE TABLE run_writes (run {key} NOT NULL, generation BIGINT NOT NULL, request {key} \
         NOT NULL, operation {key} NOT NULL, digest {key} NOT NULL, row_count BIGINT NOT NULL, \
         attachment_count BIGINT NOT NULL, state {key} NOT NULL, PRIMARY KEY (run, request))",
        "CREATE INDEX run_writes_by_state ON run_writes (state, run)",
    ],
};

const SELECT: &str = "SELECT run, generation, request, operation, digest, row_count, \
    attachment_count, state FROM run_writes";

/// A database opened with [`JOURNAL_SCHEMA`].
#[derive(Clone)]
pub struct Journal(Store);

/// The writes that are neither done nor failed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unsettled {
    /// The receipts that they would have.
    pub unknown: Vec<Receipt>,
    /// The run and the request id of each row that cannot be read.
    pub damaged: Vec<(Id, Id)>,
}

/// What the journal makes of a write that is about to be sent.
pub(crate) enum Intent {
    New,
    /// This very write was noted before.
    Unknown,
    Done,
    Failed,
    /// Another write has this request id.
    Reused,
    /// Another write to this run is unknown.
    Held,
}

impl Journal {
    pub fn new(store: Store) -> Self {
        Self(store)
    }

    /// The receipts that the unknown writes would have, for one run or for all. A damaged row makes
    /// it an error.
    pub async fn unknown(&self, run: Option<&Id>) -> Result<Vec<Receipt>, Error> {
        let Unsettled { unknown, damaged } = self.unsettled(run).await?;
        if damaged.is_empty() {
            Ok(unknown)
        } else {
            Err(Error::NotCommitted("a row is damaged".into()))
        }
    }

    /// The unknown writes and the damaged rows, for one run or for all.
    pub async fn unsettled(&self, run: Option<&Id>) -> Result<Unsettled, Error> {
        let (filter, values) = run.map_or(("", params![]), |run| ("AND run = ?", params![run]));
        let sql = format!(
            "{SELECT} WHERE state NOT IN ('done', 'failed') {filter} ORDER BY run, request"
        );
        let mut unsettled = Unsettled::default();
        for row in self
            .0
            .read("unknown", |tx| async move { tx.all(&sql, values).await })
            .await?
        {
            match receipt_of(&row) {
                Ok(write) if row.get::<String>(7).is_ok_and(|state| state == "unknown") => {
                    unsettled.unknown.push(write)
                }
                _ => unsettled
                    .damaged
                    .push((Id::salvage(&row, 0), Id::salvage(&row, 2))),
            }
        }
        Ok(unsettled)
    }

    pub(crate) async fn is_empty(&self) -> Result<bool, Error> {
        let sql = "SELECT run FROM run_writes LIMIT 1";
        self.0
            .read("any", move |tx| async move {
                Ok(tx.optional(sql, params![]).await?.is_none())
            })
            .await
    }

    pub(crate) async fn intend(&self, write: &Receipt) -> Result<Intent, Error> {
        let write = write.clone();
        let body = |tx: subject_store::Tx| async move {
            let Receipt {
                run,
                generation,
                request,
                operation,
                digest,
                rows,
                attachments,
            } = &write;
            let sql = format!("{SELECT} WHERE run = ? AND request = ?");
            if let Some(row) = tx.optional(&sql, params![run, request]).await? {
                return Ok(match row.get::<String>(7)?.as_str() {
                    _ if receipt_of(&row)? != write => Intent::Reused,
                    "done" => Intent::Done,
                    "failed" => Intent::Failed,
                    _ => Intent::Unknown,
                });
            }
            let sql = "SELECT request FROM run_writes WHERE state = 'unknown' AND run = ? LIMIT 1";
            if tx.optional(sql, params![run]).await?.is_some() {
                return Ok(Intent::Held);
            }
            let values = params![
                run,
                *generation,
                request,
                operation,
                digest,
                *rows,
                *attachments
            ];
            let new = tx.insert_if_absent(
                "INSERT INTO run_writes VALUES (?, ?, ?, ?, ?, ?, ?, 'unknown')",
                values,
            );
            Ok(if new.await? {
                Intent::New
            } else {
                Intent::Held
            })
        };
        self.0.transaction("intend", body).await
    }

    pub(crate) async fn record(&self, write: &Receipt, applied: bool) -> Result<(), Error> {
        let sql =
            "UPDATE run_writes SET state = ? WHERE run = ? AND request = ? AND state = 'unknown'";
        let values = params![
            if applied { "done" } else { "failed" },
            &write.run,
            &write.request
        ];
        self.0
            .transaction("record", move |tx| async move {
                tx.execute(sql, values).await.map(drop)
            })
            .await
    }
}

fn receipt_of(row: &Row) -> Result<Receipt, Error> {
    Ok(Receipt {
        run: Id::read(row, 0)?,
        generation: row.get(1)?,
        request: Id::read(row, 2)?,
        operation: row.get(3)?,
        digest: row.get(4)?,
        rows: row.get(5)?,
        attachments: row.get(6)?,
    })
}
