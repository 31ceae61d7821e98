//! What is particular to MySQL in reading a statement.

use atmostonce_sql::{Lexer, Syntax, Token};

use crate::protocols::sql::{Commits, Dialect, Function, Path, Replica, Words, words};

static FUNCTIONS: Words = Words::new(|| words(include_str!("functions.txt")));

pub(crate) const DIALECT: &Dialect = &Dialect {
    syntax: Syntax::BACKTICKED,
    system_schemas: &["information_schema", "performance_schema", "mysql", "sys"],
    is_own_function: |name| FUNCTIONS.contains(name) || name.starts_with("st_"),
    is_own_table: |name| name == "dual",
    functions: &[
        // A deadlock in GET_LOCK has an error of its own, which leaves the transaction alone.
        (Function::Signals, "get_lock release_lock"),
        (Function::Reads, "last_insert_id sleep"),
    ],
    // Either can hold a query or a call.
    query_verbs: &["do", "set"],
    table_modifiers: &[],
    code_is_quoted: false,
    languages: &["sql"],
    implicit_transactions: true,
    commits,
    autocommit,
    replica_runs,
    replica_on_row_locks: (Replica::Refuses, &["update"]),
    replica_has_temporary_tables: true,
    always_rolls_back: false,
};

/// From "Statements That Cause an Implicit Commit" in MySQL's manual. BEGIN and `SET autocommit`
/// are kinds of their own.
fn commits(tokens: &[Token]) -> Commits {
    const ALWAYS: &str = "alter rename truncate install uninstall grant revoke analyze cache \
        check flush optimize repair change stop import";
    let [verb, next, ..] = tokens else {
        return Commits::Never;
    };
    let is_first = verb.is_in(ALWAYS)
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

fn autocommit(tokens: &[Token]) -> Option<bool> {
    tokens.first().filter(|verb| verb.is("set"))?;
    let sets = |three: &&[Token]| three[0].is("autocommit") && three[1] == Token::Symbol(b'=');
    let value = tokens.windows(3).find(sets)?[2];
    Some(value == Token::Value(b"1") || value.is_any(&["on", "true"]))
}

fn replica_runs(verb: Token, rest: &[Token]) -> bool {
    let next_is = |words: &[&str]| rest.first().is_some_and(|token| token.is_any(words));
    if verb.is("lock") {
        !rest.iter().any(|token| token.is("write"))
    } else if verb.is("xa") {
        next_is(&["start", "begin", "end", "recover", "rollback"])
    } else {
        verb.is_any(&["unlock", "flush", "check", "checksum"]) || next_is(&["temporary"])
    }
}

/// `CALL old(...)` as `CALL name(...)`.
pub(super) fn redirect(call: &[u8], name: &str) -> Option<Vec<u8>> {
    let tokens: Vec<_> = Lexer::new(call, DIALECT.syntax).collect();
    let mut reader = Lexer::new(call, DIALECT.syntax);
    reader.nth(Path::read(tokens.get(1..)?)?.length)?;
    Some([b"CALL ", name.as_bytes(), &call[reader.offset()..]].concat())
}
