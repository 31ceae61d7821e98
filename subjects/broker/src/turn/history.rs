//! The turn client's transactions. Each locks the session's row first, and each is safe to repeat.

use subject_store::{Error, Store, Tx, params};

use super::Turn;
use super::record::Record;
use crate::captures::seal_of;
use crate::schema::{from_json, name_in, now, to_json};
use crate::{Digest, Name, Problem};

/// The sessions, their turns and what each call came to.
pub struct History {
    store: Store,
}

/// One client's right to a session. Each client that opens a turn takes a higher generation.
#[derive(Clone)]
pub(super) struct Owner {
    session: Name,
    turn: Name,
    generation: i64,
}

pub(super) enum Opened {
    Owned {
        owner: Owner,
        admitted: Vec<Record>,
        /// False for a turn whose row lists no calls. It began with no such check, so a call that
        /// would fail it may have run, and must not be called refused.
        check_size: bool,
    },
    Answered {
        reply: Vec<u8>,
    },
}

/// What a new turn's row holds.
struct Opening {
    digest: Digest,
    /// Their ids, as a JSON list.
    calls: String,
    now: i64,
}

impl History {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    /// Gives up a session's unfinished turn, so that the next can begin. Says whether there was
    /// one.
    pub async fn abandon(&self, session: &Name) -> Result<bool, Problem> {
        let session = session.clone();
        let now = now();
        let abandon = move |tx: Tx| async move {
            tx.execute(
                "UPDATE sessions SET owner = owner + 1 WHERE id = ?",
                params![&session],
            )
            .await?;
            let sql = "UPDATE turns SET state = 'abandoned', changed_at = ? WHERE session_id = ? \
                AND state = 'open'";
            let given_up = tx.execute(sql, params![now, &session]).await?;
            let sql = "SELECT id FROM turns WHERE session_id = ? AND state = 'abandoned'";
            for row in tx.all(sql, params![&session]).await? {
                tx.insert_if_absent(
                    "INSERT INTO abandoned VALUES (?, ?)",
                    params![&session, &name_in(&row, 0)?],
                )
                .await?;
            }
            Ok(given_up)
        };
        Ok(self.store.transaction("abandon", abandon).await? > 0)
    }

    /// The turns to tell a broker about. One that shares the database also finds them by itself.
    pub async fn abandoned(&self, session: &Name) -> Result<Vec<Name>, Problem> {
        let key = params![session];
        let sql = "SELECT turn_id FROM abandoned WHERE session_id = ?";
        let rows = self
            .store
            .read(
                "list abandoned",
                move |tx| async move { tx.all(sql, key).await },
            )
            .await?;
        Ok(rows
            .iter()
            .map(|row| name_in(row, 0))
            .collect::<Result<_, _>>()?)
    }

    pub(super) async fn open(&self, turn: &Turn) -> Result<Opened, Problem> {
        let calls: Vec<_> = turn.calls.iter().map(|call| &call.id).collect();
        let opening = Opening {
            digest: Digest::of(to_json(turn)),
            calls: to_json(&calls),
            now: now(),
        };
        let session = turn.session.clone();
        let turn = turn.id.clone();
        let open = |tx: Tx| async move {
            let generation = lock_session(&tx, &session).await?;
            if generation.is_none() {
                tx.execute("INSERT INTO sessions VALUES (?, 1)", params![&session])
                    .await?;
            }
            let owner = Owner {
                session,
                turn,
                generation: generation.unwrap_or(0) + 1,
            };
            let opened = open_turn(&tx, owner.clone(), opening).await?;
            if generation.is_some() && matches!(opened, Ok(Opened::Owned { .. })) {
                let values = params![owner.generation, &owner.session];
                tx.execute("UPDATE sessions SET owner = ? WHERE id = ?", values)
                    .await?;
            }
            Ok(opened)
        };
        self.store.transaction("open turn", open).await?
    }

    pub(super) async fn confirm(&self, owner: &Owner) -> Result<(), Problem> {
        let owner = owner.clone();
        let current = self
            .store
            .transaction(
                "confirm owner",
                |tx| async move { owner.is_current(&tx).await },
            )
            .await?;
        current.then_some(()).ok_or(Problem::Replaced)
    }

    /// Stores all of the records or none.
    pub(super) async fn admit(&self, owner: &Owner, records: &[Record]) -> Result<(), Problem> {
        let encoded = records
            .iter()
            .map(|record| Ok((record.clone(), record.encode()?)));
        let (owner, records) = (owner.clone(), encoded.collect::<Result<Vec<_>, Problem>>()?);
        let admit = |tx: Tx| async move {
            let may_admit = owner.is_current(&tx).await?;
            if !may_admit {
                return Ok(Err(Problem::Replaced));
            }
            for receipt in records
                .iter()
                .filter_map(|(record, _)| record.receipt.as_ref())
            {
                if seal_of(&tx, &receipt.execution).await?.as_ref() != Some(receipt) {
                    return Ok(Err(Problem::blocked(
                        "the broker's receipt is not the one that it published",
                    )));
                }
            }
            for (record, json) in records {
                let row = params![
                    &owner.session,
                    &owner.turn,
                    &record.identity.call,
                    record.status,
                    json
                ];
                tx.insert_if_absent("INSERT INTO history VALUES (?, ?, ?, ?, ?)", row)
                    .await?;
            }
            Ok(Ok(()))
        };
        self.store.transaction("admit", admit).await?
    }

    /// Records the intent to send the model request. No other client gets to open the turn after
    /// this.
    pub(super) async fn intend_request(&self, owner: &Owner) -> Result<(), Problem> {
        self.move_turn("intend request", owner, "sending").await
    }

    /// For a request that provably never left.
    pub(super) async fn withdraw_request(&self, owner: &Owner) -> Result<(), Problem> {
        self.move_turn("withdraw request", owner, "open").await
    }

    async fn move_turn(
        &self,
        name: &'static str,
        owner: &Owner,
        state: &'static str,
    ) -> Result<(), Problem> {
        let owner = owner.clone();
        let change = move |tx: Tx| async move {
            if !owner.is_current(&tx).await? {
                return Ok(Err(Problem::Replaced));
            }
            let sql = "UPDATE turns SET state = ? WHERE session_id = ? AND id = ?";
            tx.execute(sql, params![state, &owner.session, &owner.turn])
                .await?;
            Ok(Ok(()))
        };
        self.store.transaction(name, change).await?
    }

    /// A reply is a fact, so it is kept whoever owns the session by now.
    pub(super) async fn keep_reply(&self, owner: &Owner, reply: &[u8]) -> Result<(), Problem> {
        let sql = "UPDATE turns SET state = 'answered', reply = ?, changed_at = ? WHERE \
            session_id = ? AND id = ?";
        let values = params![reply, now(), &owner.session, &owner.turn];
        self.store
            .transaction("keep reply", move |tx| async move {
                tx.execute(sql, values).await
            })
            .await?;
        Ok(())
    }
}

impl Owner {
    async fn is_current(&self, tx: &Tx) -> Result<bool, Error> {
        Ok(lock_session(tx, &self.session).await? == Some(self.generation))
    }
}

async fn lock_session(tx: &Tx, session: &Name) -> Result<Option<i64>, Error> {
    tx.lock("SELECT owner FROM sessions WHERE id = ?", params![session])
        .await?
        .map(|row| row.get(0))
        .transpose()
}

async fn open_turn(
    tx: &Tx,
    owner: Owner,
    opening: Opening,
) -> Result<Result<Opened, Problem>, Error> {
    let Opening { digest, calls, now } = opening;
    let sql = "SELECT id, digest, state, reply, calls FROM turns WHERE session_id = ? AND (id = ? \
        OR state = 'open') ORDER BY CASE WHEN id = ? THEN 0 ELSE 1 END";
    let Some(row) = tx
        .optional(sql, params![&owner.session, &owner.turn, &owner.turn])
        .await?
    else {
        let row = params![&owner.session, &owner.turn, &digest, calls, now];
        tx.execute(
            "INSERT INTO turns VALUES (?, ?, ?, 'open', NULL, ?, ?)",
            row,
        )
        .await?;
        return Ok(Ok(Opened::Owned {
            owner,
            admitted: Vec::new(),
            check_size: true,
        }));
    };
    let found: String = row.get(0)?;
    if found != owner.turn.as_str() {
        return Ok(Err(Problem::blocked(format!(
            "turn {found} is unfinished; run it again, or `broker abandon` it"
        ))));
    }
    if row.get::<String>(1)? != digest.as_str() {
        return Ok(Err(Problem::conflict(
            "this turn was begun with other calls or in another workspace",
        )));
    }
    Ok(match row.get::<String>(2)?.as_str() {
        "open" => {
            let sql = "SELECT record FROM history WHERE session_id = ? AND turn_id = ?";
            let rows = tx.all(sql, params![&owner.session, &owner.turn]).await?;
            let admitted = rows
                .iter()
                .map(|row| from_json(row, 0))
                .collect::<Result<_, _>>()?;
            Ok(Opened::Owned {
                owner,
                admitted,
                check_size: row.get::<Option<String>>(4)?.is_some(),
            })
        }
        "answered" => Ok(Opened::Answered { reply: row.get(3)? }),
        "sending" => Err(Problem::ModelUnknown),
        "pruned" => Err(Problem::conflict("this turn is over, and has been pruned")),
        "abandoned" => Err(Problem::conflict("this turn was abandoned")),
        other => Err(Problem::Conflict(format!(
            "this turn's row is damaged: {other:?} is not a state"
        ))),
    })
}
