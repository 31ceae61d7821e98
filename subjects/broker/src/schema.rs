//! The tables, and the JSON that some of their columns hold.

use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;
use subject_store::{Error, Row, Schema};

use crate::Name;

/// The root of an execution whose row does not name one. The broker that has its spool owns it.
pub(crate) const UNRECORDED: &str = "unrecorded";

/// The service uses `executions`, `leases` and `quotas`, both use `abandoned`, and the turn client
/// uses the rest. They need not share a database.
pub const SCHEMA: Schema = Schema {
    name: "broker",
    steps: &[
        "CREATE TABLE executions (id {key} PRIMARY KEY, request {text} NOT NULL, state {key} NOT \
         NULL, quota BIGINT NOT NULL, due_at BIGINT NOT NULL, receipt {text})",
        "CREATE TABLE leases (workspace {key} PRIMARY KEY, execution {key} NOT NULL, state {key} \
         NOT NULL, expires_at BIGINT NOT NULL, renewals BIGINT NOT NULL)",
        "CREATE TABLE quotas (session_id {key} PRIMARY KEY, used BIGINT NOT NULL)",
        "CREATE TABLE sessions (id {key} PRIMARY KEY, owner BIGINT NOT NULL)",
        "CREATE TABLE turns (session_id {key} NOT NULL, id {key} NOT NULL, digest {key} NOT NULL, \
         state {key} NOT NULL, reply {blob}, PRIMARY KEY (session_id, id))",
        "CREATE TABLE history (session_id {key} NOT NULL, turn_id {key} NOT NULL, call_id {key} \
         NOT NULL, status {key} NOT NULL, record {text} NOT NULL, PRIMARY KEY (session_id, \
         turn_id, call_id))",
        "CREATE TABLE chunks (execution {key} NOT NULL, kind {key} NOT NULL, start_at BIGINT NOT \
         NULL, size BIGINT NOT NULL, bytes {blob} NOT NULL, PRIMARY KEY (execution, kind, \
         start_at))",
        "CREATE TABLE seals (execution {key} PRIMARY KEY, receipt {text} NOT NULL)",
        "ALTER TABLE executions ADD COLUMN root {key} NOT NULL DEFAULT 'unrecorded'",
        "ALTER TABLE executions ADD COLUMN settled_at BIGINT",
        "ALTER TABLE turns ADD COLUMN calls {text}",
        "ALTER TABLE turns ADD COLUMN changed_at BIGINT",
        "ALTER TABLE seals ADD COLUMN pruned_at BIGINT",
        "CREATE TABLE abandoned (session_id {key} NOT NULL, turn_id {key} NOT NULL, PRIMARY KEY \
         (session_id, turn_id))",
    ],
};

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("this crate's types have string keys and UTF-8 text only")
}

pub(crate) fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T, Error> {
    serde_json::from_str(&row.get::<String>(column)?).map_err(unreadable)
}

pub(crate) fn name_in(row: &Row, column: usize) -> Result<Name, Error> {
    row.get::<String>(column)?.parse().map_err(unreadable)
}

/// Milliseconds on the wall clock.
pub(crate) fn now() -> i64 {
    int(SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis())
}

pub(crate) fn unreadable(why: impl std::fmt::Display) -> Error {
    Error::NotCommitted(format!("a stored value cannot be read: {why}"))
}

/// Sizes and times beyond 63 bits do not occur, and would only compare as "very large".
pub(crate) fn int(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
