//! Finds what needs a person. It shows names and times, and never a command or its output.

use std::time::{Duration, SystemTime};

use subject_store::{Error, Row, Store, params};

use crate::schema::{from_json, name_in, now, unreadable};
use crate::service::Request;
use crate::{Identity, Problem};

const LEASES: &str = "SELECT workspace, leases.state, expires_at, root, request FROM leases \
                      LEFT JOIN executions ON id = execution WHERE leases.state <> 'prepared' \
                      ORDER BY workspace";
const TURNS: &str = "SELECT session_id, id, state, changed_at FROM turns \
                     WHERE state NOT IN ('answered', 'abandoned', 'pruned') ORDER BY session_id, \
                     id";
const CALLS: &str = "SELECT session_id, turn_id, call_id, status FROM history \
                     WHERE status NOT IN ('exited', 'cut-short', 'not-started', 'refused') \
                     ORDER BY session_id, turn_id, call_id";
/// The year 9999, which is the last that can be written as a date.
const LATEST_MS: i64 = 253_402_300_799_000;

/// Something that no broker and no client will deal with by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Concern {
    /// `blocked`, `unwatched`, `unfinished`, `unknown-request`, `unknown-call` or `damaged`.
    pub kind: &'static str,
    /// `WORKSPACE`, `SESSION/TURN` or `SESSION/TURN/CALL`.
    pub name: String,
    pub advice: String,
}

/// A concern's kind, and the advice for it.
type Finding = Option<(&'static str, String)>;

/// Everything in the database that needs a person. A row that cannot be read is one of them, and
/// hides no other.
pub async fn status(store: &Store) -> Result<Vec<Concern>, Problem> {
    let mut concerns = examine(store, LEASES, 1, lease).await?;
    concerns.extend(examine(store, TURNS, 2, turn).await?);
    concerns.extend(examine(store, CALLS, 3, call).await?);
    Ok(concerns)
}

/// The first `keys` columns name the row.
async fn examine(
    store: &Store,
    sql: &'static str,
    keys: usize,
    judge: fn(&Row) -> Result<Finding, Error>,
) -> Result<Vec<Concern>, Problem> {
    let rows = store
        .read("list concerns", move |tx| async move {
            tx.all(sql, params![]).await
        })
        .await?;
    let concern = |row: &Row| {
        let (kind, advice) =
            judge(row).unwrap_or_else(|_| Some(("damaged", "its row cannot be read".into())))?;
        Some(Concern {
            kind,
            name: row_name(row, keys),
            advice,
        })
    };
    Ok(rows.iter().filter_map(concern).collect())
}

/// The row's first `keys` columns, with `?` for one that holds no name.
pub(crate) fn row_name(row: &Row, keys: usize) -> String {
    let part =
        |column| name_in(row, column).map_or_else(|_| "?".to_owned(), |name| name.to_string());
    (0..keys).map(part).collect::<Vec<_>>().join("/")
}

fn lease(row: &Row) -> Result<Finding, Error> {
    let workspace = name_in(row, 0)?;
    let root = name_in(row, 3)?;
    let Identity {
        session,
        turn,
        call,
    } = from_json::<Request>(row, 4)?.identity;
    let call = format!("{session}/{turn}/{call}");
    Ok(match row.get::<String>(1)?.as_str() {
        "blocked" => {
            let advice = format!(
                "{call} may have left processes; run `broker recover {workspace}` on the root \
                 {root}"
            );
            Some(("blocked", advice))
        }
        "started" if row.get::<i64>(2)? > now() => None,
        "started" => {
            let advice = format!(
                "no broker watches {call}; start its own, or another with `--take-over {root}`"
            );
            Some(("unwatched", advice))
        }
        other => return Err(unreadable(other)),
    })
}

fn turn(row: &Row) -> Result<Finding, Error> {
    let session = name_in(row, 0)?;
    let begun = row
        .get::<Option<i64>>(3)?
        .map(|at| format!("begun at {}; ", date(at)))
        .unwrap_or_default();
    Ok(Some(match row.get::<String>(2)?.as_str() {
        "open" => (
            "unfinished",
            format!("{begun}unless it is running, run it again or `broker abandon {session}`"),
        ),
        "sending" => (
            "unknown-request",
            format!("{begun}look for this session and turn in the model's requests"),
        ),
        other => return Err(unreadable(other)),
    }))
}

fn call(row: &Row) -> Result<Finding, Error> {
    let identity = Identity {
        session: name_in(row, 0)?,
        turn: name_in(row, 1)?,
        call: name_in(row, 2)?,
    };
    let Identity {
        session,
        turn,
        call,
    } = &identity;
    let advice = format!(
        "any part of the execution {} may have run; see `broker read {session} {turn} {call} \
         stdout`",
        identity.execution()
    );
    match row.get::<String>(3)?.as_str() {
        "unknown" => Ok(Some(("unknown-call", advice))),
        other => Err(unreadable(other)),
    }
}

fn date(milliseconds: i64) -> impl std::fmt::Display {
    let since_epoch = Duration::from_millis(milliseconds.clamp(0, LATEST_MS).unsigned_abs());
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since_epoch)
}
