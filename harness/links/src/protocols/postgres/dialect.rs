//! What is particular to Postgres in reading a statement.

use atmostonce_sql::{Syntax, Token};

use crate::protocols::sql::{Commits, Dialect, Function, Replica, Words, words};

static FUNCTIONS: Words = Words::new(|| words(include_str!("functions.txt")));
static CATALOGS: Words = Words::new(|| words(include_str!("catalogs.txt")));

const WRITING: &str = "nextval setval pg_notify pg_logical_emit_message \
    pg_logical_slot_get_changes pg_logical_slot_get_binary_changes lo_creat lo_create \
    lo_from_bytea lo_import lo_put lo_truncate lo_truncate64 lo_unlink lowrite";
const WAITING: &str = "pg_advisory_lock pg_advisory_lock_shared pg_advisory_xact_lock \
    pg_advisory_xact_lock_shared";
const SIGNALLING: &str = "pg_try_advisory_lock pg_try_advisory_lock_shared \
    pg_try_advisory_xact_lock pg_try_advisory_xact_lock_shared pg_advisory_unlock \
    pg_advisory_unlock_shared pg_cancel_backend pg_terminate_backend";
const READING: &str = "currval lastval lo_get loread pg_sleep pg_sleep_for pg_sleep_until \
    pg_xact_status txid_status";

pub(crate) const DIALECT: &Dialect = &Dialect {
    syntax: Syntax::STANDARD,
    system_schemas: &["pg_catalog", "information_schema"],
    is_own_function,
    is_own_table: |name| CATALOGS.contains(name) || name.starts_with("pg_stat"),
    functions: &[
        (Function::Writes, WRITING),
        (Function::Waits, WAITING),
        (Function::Signals, SIGNALLING),
        (Function::Reads, READING),
    ],
    query_verbs: &[],
    table_modifiers: &["temp", "temporary", "unlogged"],
    code_is_quoted: true,
    languages: &["sql", "plpgsql"],
    implicit_transactions: false,
    commits: |_| Commits::Never,
    autocommit: |_| None,
    replica_runs,
    replica_on_row_locks: (Replica::Decides, &["update", "share", "no", "key"]),
    replica_has_temporary_tables: false,
    always_rolls_back: true,
};

fn is_own_function(name: &str) -> bool {
    const STARTS: [&str; 5] = ["pg_get_", "pg_stat_", "pg_ls_", "pg_control_", "txid_"];
    FUNCTIONS.contains(name)
        || STARTS.iter().any(|start| name.starts_with(start))
        || (name.starts_with("pg_") && name.ends_with("_is_visible"))
        || (name.starts_with("has_") && name.ends_with("_privilege"))
}

fn replica_runs(verb: Token, rest: &[Token]) -> bool {
    match rest.rsplit(|token| token.is("in")).next() {
        // A standby grants the three weakest modes.
        Some([first, second, ..]) if verb.is("lock") => {
            (first.is("row") && second.is_any(&["share", "exclusive"]))
                || (first.is("access") && second.is("share"))
        }
        _ => verb.is_any(&["checkpoint", "load"]),
    }
}
