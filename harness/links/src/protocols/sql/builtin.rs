//! Tells the server's own functions and tables from the user's.
//!
//! A function that is missing here is taken for the user's, which makes its statement a write: more
//! faults are tried, and none fewer.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::token::{Dialect, Path, Token};

type Words = LazyLock<HashSet<&'static str>>;

/// Keywords that a parenthesis may follow.
static KEYWORDS: Words = LazyLock::new(|| words(include_str!("words/keywords.txt")));
static MYSQL_FUNCTIONS: Words = LazyLock::new(|| words(include_str!("words/mysql-functions.txt")));
static POSTGRES_FUNCTIONS: Words =
    LazyLock::new(|| words(include_str!("words/postgres-functions.txt")));
static POSTGRES_CATALOGS: Words =
    LazyLock::new(|| words(include_str!("words/postgres-catalogs.txt")));

static WRITING: Words = LazyLock::new(|| {
    words(
        "nextval setval pg_notify pg_logical_emit_message pg_logical_slot_get_changes \
         pg_logical_slot_get_binary_changes \
         lo_creat lo_create lo_from_bytea lo_import lo_put lo_truncate lo_truncate64 lo_unlink lowrite",
    )
});

static WAITING: Words = LazyLock::new(|| {
    words(
        "pg_advisory_lock pg_advisory_lock_shared pg_advisory_xact_lock pg_advisory_xact_lock_shared",
    )
});

// A deadlock in GET_LOCK has an error of its own, which leaves the transaction alone.
static SIGNALLING: Words = LazyLock::new(|| {
    words(
        "pg_try_advisory_lock pg_try_advisory_lock_shared pg_try_advisory_xact_lock pg_try_advisory_xact_lock_shared \
         pg_advisory_unlock pg_advisory_unlock_shared pg_cancel_backend pg_terminate_backend get_lock release_lock",
    )
});

static READING: Words = LazyLock::new(|| {
    words(
        "currval lastval last_insert_id lo_get loread pg_sleep pg_sleep_for pg_sleep_until sleep \
         pg_xact_status txid_status",
    )
});

fn words(list: &'static str) -> HashSet<&'static str> {
    list.split_ascii_whitespace().collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    /// It computes a value, or tells of the server.
    Plain,
    /// A program's call of it is worth a point, though it names no table and changes nothing.
    Reads,
    /// It acts on other sessions and stores nothing, so neither a conflict nor a replica fails it.
    Signals,
    /// The same, but it waits for a lock, and so can deadlock.
    Waits,
    /// One of the server's that a replica refuses.
    Writes,
    Users,
}

/// What the name alone says.
pub(super) fn function(path: Path, dialect: Dialect) -> Function {
    let name = path.lowercase();
    let own = match path.schema {
        Some(schema) => is_system_schema(schema, dialect),
        None => is_builtin(&name, dialect) || is_keyword(path.last),
    };
    let lists = [
        (&WRITING, Function::Writes),
        (&WAITING, Function::Waits),
        (&SIGNALLING, Function::Signals),
        (&READING, Function::Reads),
    ];
    let listed = lists.into_iter().find(|(list, _)| list.contains(&*name));
    if own {
        listed.map_or(Function::Plain, |(_, function)| function)
    } else {
        Function::Users
    }
}

fn is_builtin(name: &str, dialect: Dialect) -> bool {
    match dialect {
        Dialect::Mysql => MYSQL_FUNCTIONS.contains(name) || name.starts_with("st_"),
        Dialect::Postgres => {
            POSTGRES_FUNCTIONS.contains(name)
                || ["pg_get_", "pg_stat_", "pg_ls_", "pg_control_", "txid_"]
                    .iter()
                    .any(|start| name.starts_with(start))
                || (name.starts_with("pg_") && name.ends_with("_is_visible"))
                || (name.starts_with("has_") && name.ends_with("_privilege"))
        }
    }
}

pub(super) fn is_keyword(token: Token) -> bool {
    matches!(token, Token::Word(word) if KEYWORDS.contains(&*String::from_utf8_lossy(word).to_ascii_lowercase()))
}

pub(super) fn is_catalog(path: Path, dialect: Dialect) -> bool {
    let name = path.lowercase();
    match (path.schema, dialect) {
        (Some(schema), _) => is_system_schema(schema, dialect),
        (None, Dialect::Postgres) => {
            POSTGRES_CATALOGS.contains(&*name) || name.starts_with("pg_stat")
        }
        (None, Dialect::Mysql) => name == "dual",
    }
}

fn is_system_schema(schema: &[u8], dialect: Dialect) -> bool {
    let schemas: &[&str] = match dialect {
        Dialect::Postgres => &["pg_catalog", "information_schema"],
        Dialect::Mysql => &["information_schema", "performance_schema", "mysql", "sys"],
    };
    Token::Word(schema).is_any(schemas)
}
