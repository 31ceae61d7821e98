//! The service's transactions. Each that writes locks in the same order: execution, lease, quota.

use serde::Serialize;
use subject_store::{Error, Row, Store, Tx, params};

use super::{Limits, Request};
use crate::schema::{UNRECORDED, from_json, int, to_json, unreadable};
use crate::{Digest, Name, Problem, Receipt};

pub(super) const BLOCKED: &str = "blocked";
const EXECUTION: &str =
    "SELECT request, state, quota, due_at, receipt, root FROM executions WHERE id = ?";
const LEASE: &str = "SELECT execution, state, expires_at, renewals FROM leases WHERE workspace = ?";

/// Who has a workspace.
#[derive(Debug, Serialize)]
pub(super) struct Lease {
    pub execution: Digest,
    /// `prepared`, `started` or `blocked`.
    pub state: String,
    /// In milliseconds. Passing it frees a prepared workspace; for a started one it shows that no
    /// broker is watching.
    pub expires_at: i64,
    pub renewals: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Stage {
    Prepared,
    Started,
    Settled(Box<Receipt>),
    Acknowledged(Box<Receipt>),
}

#[derive(Clone)]
pub(super) struct Execution {
    pub request: Request,
    pub stage: Stage,
    pub quota: u64,
    /// When a worker that is still there is taken to be stuck.
    pub due_at: i64,
    /// The id of the root that has its spool and its workspace.
    pub root: String,
}

impl Execution {
    pub fn foreign(&self) -> Problem {
        let root = &self.root;
        Problem::Conflict(format!(
            "this call belongs to the broker with the root id {root}; use that broker or, if it \
             is gone for good, start this one with `--take-over {root}`"
        ))
    }

    fn is_prepared_elsewhere(&self, root: &str) -> bool {
        self.stage == Stage::Prepared && self.root != root && self.root != UNRECORDED
    }
}

pub(super) struct Leases {
    store: Store,
    limits: Limits,
    root: String,
}

impl Leases {
    pub fn new(store: Store, limits: Limits, root: String) -> Self {
        Self {
            store,
            limits,
            root,
        }
    }

    fn expiry(&self, now: i64) -> i64 {
        now.saturating_add(int(self.limits.lease.as_millis()))
    }

    pub async fn prepare(&self, request: Request, now: i64) -> Result<Stage, Problem> {
        let id = request.identity.execution();
        let expiry = self.expiry(now);
        let root = self.root.clone();
        let prepare = move |tx: Tx| async move {
            let known = lock_execution(&tx, &id).await?;
            match &known {
                // No valid command is empty.
                Some(known) if known.request.arguments.command.is_empty() => {
                    return Ok(Err(Problem::conflict(
                        "this call is over, and has been pruned",
                    )));
                }
                Some(known) if known.is_prepared_elsewhere(&root) => {
                    return Ok(Err(known.foreign()));
                }
                Some(known) if known.request != request => {
                    return Ok(Err(Problem::conflict(
                        "this call was prepared with other arguments",
                    )));
                }
                Some(known) if known.stage != Stage::Prepared => {
                    return Ok(Ok(known.stage.clone()));
                }
                _ => {}
            }
            if let Err(problem) = take_lease(&tx, &request.workspace, &id, now, expiry).await? {
                return Ok(Err(problem));
            }
            if known.is_none() {
                let sql = "INSERT INTO executions VALUES (?, ?, 'prepared', 0, 0, NULL, ?, NULL)";
                tx.execute(sql, params![&id, to_json(&request), root])
                    .await?;
            }
            Ok(Ok(Stage::Prepared))
        };
        self.store.transaction("prepare", prepare).await?
    }

    /// Also says whether this is the call that started the execution.
    pub async fn start(&self, id: &Digest, now: i64) -> Result<(Execution, bool), Problem> {
        let id = id.clone();
        let expiry = self.expiry(now);
        let limits = self.limits;
        let root = self.root.clone();
        let start = move |tx: Tx| async move {
            let Some(execution) = lock_execution(&tx, &id).await? else {
                return Ok(Err(unprepared()));
            };
            if execution.stage != Stage::Prepared {
                return Ok(Ok((execution, false)));
            }
            if execution.is_prepared_elsewhere(&root) {
                return Ok(Err(execution.foreign()));
            }
            let request = execution.request;
            let sql = "UPDATE leases SET state = 'started', expires_at = ? WHERE workspace = ? \
                AND execution = ?";
            if tx
                .execute(sql, params![expiry, &request.workspace, &id])
                .await?
                == 0
            {
                return Ok(Err(Problem::Busy));
            }
            let quota = reserve_quota(&tx, &request.identity.session, limits).await?;
            let allowed = request
                .arguments
                .timeout()
                .saturating_add(limits.drain)
                .saturating_add(limits.slack);
            let due_at = now.saturating_add(int(allowed.as_millis()));
            let sql = "UPDATE executions SET state = 'started', quota = ?, due_at = ?, root = ? \
                WHERE id = ?";
            tx.execute(sql, params![int(quota), due_at, &root, &id])
                .await?;
            Ok(Ok((
                Execution {
                    request,
                    stage: Stage::Started,
                    quota,
                    due_at,
                    root,
                },
                true,
            )))
        };
        self.store.transaction("start", start).await?
    }

    pub async fn renew(&self, request: &Request, now: i64) -> Result<(), Problem> {
        let sql = "UPDATE leases SET expires_at = ?, renewals = renewals + 1 WHERE workspace = ? \
            AND execution = ?";
        let values = params![
            self.expiry(now),
            &request.workspace,
            &request.identity.execution()
        ];
        self.store
            .transaction(
                "renew",
                move |tx| async move { tx.execute(sql, values).await },
            )
            .await?;
        Ok(())
    }

    /// The first receipt stands, and is returned.
    pub async fn settle(&self, receipt: Receipt, now: i64) -> Result<Receipt, Problem> {
        let settle = move |tx: Tx| async move {
            let id = &receipt.execution;
            let Some(execution) = lock_execution(&tx, id).await? else {
                return Ok(Err(unprepared()));
            };
            if let Stage::Settled(first) | Stage::Acknowledged(first) = execution.stage {
                return Ok(Ok(*first));
            }
            let sql =
                "UPDATE executions SET state = 'settled', receipt = ?, settled_at = ? WHERE id = ?";
            tx.execute(sql, params![to_json(&receipt), now, id]).await?;
            let sql = match receipt.ending.contained {
                true => "DELETE FROM leases WHERE workspace = ? AND execution = ?",
                false => {
                    "UPDATE leases SET state = 'blocked' WHERE workspace = ? AND execution = ?"
                }
            };
            tx.execute(sql, params![&execution.request.workspace, id])
                .await?;
            let unused = execution
                .quota
                .saturating_sub(receipt.ending.stdout.length + receipt.ending.stderr.length);
            let sql = "UPDATE quotas SET used = used - ? WHERE session_id = ?";
            tx.execute(sql, params![int(unused), &receipt.identity.session])
                .await?;
            Ok(Ok(receipt))
        };
        self.store.transaction("settle", settle).await?
    }

    pub async fn acknowledge(&self, id: &Digest, receipt: Receipt) -> Result<(), Problem> {
        let id = id.clone();
        let acknowledge = |tx: Tx| async move {
            match lock_execution(&tx, &id)
                .await?
                .map(|execution| execution.stage)
            {
                Some(Stage::Settled(settled) | Stage::Acknowledged(settled))
                    if *settled == receipt => {}
                _ => {
                    return Ok(Err(Problem::conflict(
                        "the execution has not settled with this receipt",
                    )));
                }
            }
            let sql =
                "UPDATE executions SET state = 'acknowledged' WHERE id = ? AND state = 'settled'";
            tx.execute(sql, params![&id]).await?;
            Ok(Ok(()))
        };
        self.store.transaction("acknowledge", acknowledge).await?
    }

    pub async fn unblock(&self, workspace: &Name, id: &Digest) -> Result<(), Problem> {
        let sql = "DELETE FROM leases WHERE workspace = ? AND execution = ? AND state = 'blocked'";
        let values = params![workspace, id];
        self.store
            .transaction(
                "unblock",
                move |tx| async move { tx.execute(sql, values).await },
            )
            .await?;
        Ok(())
    }

    pub async fn execution(&self, id: &Digest) -> Result<Execution, Problem> {
        let key = params![id];
        let read = |tx: Tx| async move {
            tx.optional(EXECUTION, key)
                .await?
                .map(read_execution)
                .transpose()
        };
        self.store
            .read("read execution", read)
            .await?
            .ok_or_else(unprepared)
    }

    pub async fn lease(&self, workspace: &Name) -> Result<Option<Lease>, Problem> {
        let key = params![workspace];
        let read =
            |tx: Tx| async move { tx.optional(LEASE, key).await?.map(read_lease).transpose() };
        Ok(self.store.read("read lease", read).await?)
    }

    /// A row that cannot be read is an error of its own, so that it keeps no other execution from
    /// being watched.
    pub async fn started(&self) -> Result<Vec<Result<Execution, Error>>, Problem> {
        let sql = "SELECT request, executions.state, quota, due_at, receipt, root FROM leases \
                   JOIN executions ON id = execution WHERE leases.state = 'started' ORDER BY id";
        let rows = self
            .store
            .read("list started", move |tx| async move {
                tx.all(sql, params![]).await
            })
            .await?;
        Ok(rows.into_iter().map(read_execution).collect())
    }

    /// The execution, if it is acknowledged or its turn is abandoned.
    pub async fn unwanted(&self, id: &Digest) -> Result<Option<Execution>, Problem> {
        let key = params![id];
        let read = |tx: Tx| async move {
            let Some(execution) = tx
                .optional(EXECUTION, key)
                .await?
                .map(read_execution)
                .transpose()?
            else {
                return Ok(None);
            };
            let identity = &execution.request.identity;
            let sql = "SELECT turn_id FROM abandoned WHERE session_id = ? AND turn_id = ?";
            let abandoned = tx
                .optional(sql, params![&identity.session, &identity.turn])
                .await?
                .is_some();
            Ok(
                (abandoned || matches!(execution.stage, Stage::Acknowledged(_)))
                    .then_some(execution),
            )
        };
        Ok(self.store.read("read unwanted", read).await?)
    }

    pub async fn abandon(&self, session: Name, turns: Vec<Name>) -> Result<(), Problem> {
        let abandon = |tx: Tx| async move {
            for turn in &turns {
                tx.insert_if_absent(
                    "INSERT INTO abandoned VALUES (?, ?)",
                    params![&session, turn],
                )
                .await?;
            }
            Ok(())
        };
        Ok(self.store.transaction("note abandoned", abandon).await?)
    }

    pub async fn take_over(&self, other: &Name, now: i64) -> Result<u64, Problem> {
        let other = other.clone();
        let root = self.root.clone();
        let take_over = move |tx: Tx| async move {
            let sql = "SELECT workspace FROM leases JOIN executions ON id = execution \
                       WHERE leases.state = 'started' AND root = ? AND expires_at > ?";
            if tx.optional(sql, params![&other, now]).await?.is_some() {
                let why =
                    format!("the broker of {other} still has a lease; stop it, and let that lapse");
                return Ok(Err(Problem::Conflict(why)));
            }
            tx.execute(
                "UPDATE executions SET root = ? WHERE root = ?",
                params![root, &other],
            )
            .await
            .map(Ok)
        };
        self.store.transaction("take over", take_over).await?
    }
}

fn unprepared() -> Problem {
    Problem::conflict("this execution has not been prepared")
}

/// Time alone never frees a workspace in which a command may be running.
async fn take_lease(
    tx: &Tx,
    workspace: &Name,
    id: &Digest,
    now: i64,
    expiry: i64,
) -> Result<Result<(), Problem>, Error> {
    let taken = match tx
        .lock(LEASE, params![workspace])
        .await?
        .map(read_lease)
        .transpose()?
    {
        None => {
            let sql = "INSERT INTO leases VALUES (?, ?, 'prepared', ?, 0)";
            tx.insert_if_absent(sql, params![workspace, id, expiry])
                .await?
        }
        Some(lease) if lease.state == BLOCKED => {
            let why = format!(
                "an earlier command may still be running; run `broker recover {workspace}`"
            );
            return Ok(Err(Problem::Blocked(why)));
        }
        Some(lease)
            if lease.state == "prepared" && (lease.execution == *id || lease.expires_at <= now) =>
        {
            let sql = "UPDATE leases SET execution = ?, expires_at = ? WHERE workspace = ?";
            tx.execute(sql, params![id, expiry, workspace]).await?;
            true
        }
        Some(_) => false,
    };
    Ok(taken.then_some(()).ok_or(Problem::Busy))
}

/// Counts a call's whole quota against its session until it settles, so that concurrent calls
/// cannot overdraw it.
async fn reserve_quota(tx: &Tx, session: &Name, limits: Limits) -> Result<u64, Error> {
    let row = tx
        .lock(
            "SELECT used FROM quotas WHERE session_id = ?",
            params![session],
        )
        .await?;
    let used = row
        .as_ref()
        .map_or(Ok(0), |row| row.get::<i64>(0))?
        .unsigned_abs();
    let quota = limits
        .call_quota
        .min(limits.session_quota.saturating_sub(used));
    let sql = match row {
        Some(_) => "UPDATE quotas SET used = ? WHERE session_id = ?",
        None => "INSERT INTO quotas (used, session_id) VALUES (?, ?)",
    };
    tx.execute(sql, params![int(used.saturating_add(quota)), session])
        .await?;
    Ok(quota)
}

async fn lock_execution(tx: &Tx, id: &Digest) -> Result<Option<Execution>, Error> {
    tx.lock(EXECUTION, params![id])
        .await?
        .map(read_execution)
        .transpose()
}

fn read_execution(row: Row) -> Result<Execution, Error> {
    let stage = match row.get::<String>(1)?.as_str() {
        "prepared" => Stage::Prepared,
        "started" => Stage::Started,
        "settled" => Stage::Settled(from_json(&row, 4)?),
        "acknowledged" | "pruned" => Stage::Acknowledged(from_json(&row, 4)?),
        other => return Err(unreadable(format!("{other:?} is not a state"))),
    };
    let quota = row.get::<i64>(2)?.unsigned_abs();
    Ok(Execution {
        request: from_json(&row, 0)?,
        stage,
        quota,
        due_at: row.get(3)?,
        root: row.get(5)?,
    })
}

fn read_lease(row: Row) -> Result<Lease, Error> {
    let execution = row.get::<String>(0)?.parse().map_err(unreadable)?;
    Ok(Lease {
        execution,
        state: row.get(1)?,
        expires_at: row.get(2)?,
        renewals: row.get(3)?,
    })
}
