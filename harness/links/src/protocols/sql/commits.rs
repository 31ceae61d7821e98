//! The statements that commit without saying so, and those that no conflict can fail.

use super::token::Token;

/// When a write commits, apart from the transaction around it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Commits {
    #[default]
    Never,
    /// MySQL commits the open transaction first, whatever becomes of the statement.
    First,
    /// MySQL's LOCK TABLES, which does that too.
    Locking,
    /// MySQL's UNLOCK TABLES, which commits only if there are any.
    Unlocking,
    /// It runs a procedure or a block that may commit, and write again.
    Midway,
}

/// From "Statements That Cause an Implicit Commit" in MySQL's manual. BEGIN and `SET autocommit`
/// are kinds of their own.
pub(super) fn in_mysql(tokens: &[Token]) -> Commits {
    const ALWAYS: [&str; 16] = [
        "alter",
        "rename",
        "truncate",
        "install",
        "uninstall",
        "grant",
        "revoke",
        "analyze",
        "cache",
        "check",
        "flush",
        "optimize",
        "repair",
        "change",
        "stop",
        "import",
    ];
    let [verb, next, ..] = tokens else {
        return Commits::Never;
    };
    let is_first = verb.is_any(&ALWAYS)
        || (verb.is_any(&["create", "drop"]) && !next.is_any(&["temporary", "prepare"]))
        || (verb.is("set") && next.is("password"))
        || (verb.is("load") && next.is("index"))
        || (verb.is("reset") && !next.is("persist"))
        || (verb.is("start") && !next.is("transaction"));
    match next.is_any(&["table", "tables"]) {
        true if verb.is("lock") => Commits::Locking,
        true if verb.is("unlock") => Commits::Unlocking,
        _ if is_first => Commits::First,
        _ => Commits::Never,
    }
}

/// A prepared transaction has been promised its commit, and the other statements here wait for no
/// lock.
pub(super) fn cannot_conflict(tokens: &[Token]) -> bool {
    let [verb, next, rest @ ..] = tokens else {
        return false;
    };
    let is_one_phase = rest.last().is_some_and(|last| last.is("phase"));
    (verb.is_any(&["commit", "rollback"]) && next.is("prepared"))
        || (verb.is("xa") && !next.is("prepare") && !is_one_phase)
        || verb.is_any(&["unlock", "notify"])
}
