//! Names a statement from its words.

use super::query;
use super::statement::Kind;
use super::token::{Dialect, Path, Token};

pub(super) enum Named {
    /// It is named for what it touches.
    Query,
    Other(Kind, String),
}

/// Words between a verb and the name of what it acts on.
const FILLERS: [&str; 11] = [
    "into",
    "from",
    "only",
    "table",
    "ignore",
    "low_priority",
    "high_priority",
    "delayed",
    "if",
    "not",
    "exists",
];

pub(super) fn classify(tokens: &[Token], dialect: Dialect) -> Named {
    let mysql = dialect == Dialect::Mysql;
    match tokens {
        [verb, ..] if verb.is_any(&["select", "values", "table", "with", "declare"]) => {
            Named::Query
        }
        // MySQL's SET can commit, and can hold a query or a call.
        [verb, ..] if mysql && verb.is("set") && autocommit(tokens) == Some(true) => {
            Named::Other(Kind::Autocommit, "COMMIT".to_owned())
        }
        [verb, ..] if mysql && verb.is_any(&["do", "set"]) => Named::Query,
        _ => {
            let (kind, name) = command(tokens, dialect);
            Named::Other(kind, name)
        }
    }
}

fn command(tokens: &[Token], dialect: Dialect) -> (Kind, String) {
    let Some((&Token::Word(verb), rest)) = tokens.split_first() else {
        return if tokens.is_empty() {
            (Kind::Setup, String::new())
        } else {
            (Kind::Write, "SQL".to_owned())
        };
    };
    let verb = upper(verb);
    let has = |keyword: &str| rest.iter().any(|token| token.is(keyword));
    let next_is = |keyword: &str| rest.first().is_some_and(|token| token.is(keyword));
    let after = |keyword: &str| {
        rest.iter()
            .position(|token| token.is(keyword))
            .map_or(rest, |at| &rest[at..])
    };
    let plain = |kind, name: &str| (kind, name.to_owned());
    match &*verb {
        "LOCK" if next_is("tables") => write(&verb, &rest[1..], dialect),
        "INSERT" | "REPLACE" | "UPDATE" | "MERGE" | "TRUNCATE" | "CALL" | "LOCK" => {
            write(&verb, rest, dialect)
        }
        "DELETE" => write(&verb, after("from"), dialect),
        "LOAD" if has("into") => write(&verb, after("into"), dialect),
        "COPY" => copy(rest, dialect),
        "CREATE" | "ALTER" | "DROP" if !next_is("prepare") => definition(&verb, rest, dialect),
        "BEGIN" => plain(Kind::Begin, "BEGIN"),
        "START" if next_is("transaction") => plain(Kind::Begin, "BEGIN"),
        "COMMIT" | "ROLLBACK" if next_is("prepared") => (Kind::Write, format!("{verb} PREPARED")),
        "PREPARE" if next_is("transaction") && !has("as") => {
            plain(Kind::Commit, "PREPARE TRANSACTION")
        }
        "XA" if next_is("commit") => plain(Kind::Write, "XA COMMIT"),
        "COMMIT" | "END" => plain(Kind::Commit, "COMMIT"),
        "ROLLBACK" if has("to") => plain(Kind::Savepoint, "ROLLBACK TO"),
        "ROLLBACK" | "ABORT" => plain(Kind::Rollback, "ROLLBACK"),
        "SAVEPOINT" | "RELEASE" => (Kind::Savepoint, verb),
        "FETCH" | "MOVE" | "HANDLER" | "EXPLAIN" => (Kind::Read, verb),
        "SET" | "SHOW" | "RESET" | "DISCARD" | "PREPARE" | "DEALLOCATE" | "DROP" | "CLOSE"
        | "LISTEN" | "UNLISTEN" | "USE" | "DESCRIBE" | "DESC" | "HELP" | "KILL"
        | "IDENTIFY_SYSTEM" | "START_REPLICATION" => (Kind::Setup, verb),
        _ => (Kind::Write, verb),
    }
}

/// The statement that runs, without what is wrapped around it.
pub(super) fn unwrapped<'t, 'a>(mut tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    const VERBS: [&str; 8] = [
        "select", "with", "insert", "update", "delete", "merge", "create", "execute",
    ];
    if tokens.first().is_some_and(|token| token.is("explain"))
        && let Some(at) = tokens.iter().position(|token| token.is_any(&VERBS))
        && tokens[..at]
            .iter()
            .any(|token| token.is_any(&["analyze", "analyse"]))
    {
        tokens = &tokens[at..];
    }
    if matches!(tokens, [copy, Token::Symbol(b'('), ..] if copy.is("copy")) {
        let options = tokens
            .windows(2)
            .rposition(|pair| pair[0] == Token::Symbol(b')') && pair[1].is("to"));
        tokens = &tokens[1..options.unwrap_or(tokens.len())];
    }
    while let [Token::Symbol(b'('), rest @ ..] = tokens {
        tokens = rest;
    }
    match tokens.first() {
        Some(first) if first.is("with") => &tokens[query::first_write(tokens).unwrap_or(0)..],
        _ => tokens,
    }
}

fn upper(word: &[u8]) -> String {
    let plain = |byte: &u8| {
        if byte.is_ascii_alphanumeric() {
            char::from(byte.to_ascii_uppercase())
        } else {
            '_'
        }
    };
    word.iter().take(32).map(plain).collect()
}

pub(super) fn name(verb: &str, object: Option<Path>, dialect: Dialect) -> String {
    match object.map(|object| object.shown(dialect)) {
        Some(object) if !object.is_empty() => format!("{verb} {object}"),
        _ => verb.to_owned(),
    }
}

fn object<'a>(tokens: &[Token<'a>]) -> Option<Path<'a>> {
    let start = tokens
        .iter()
        .position(|token| !token.is_any(&FILLERS) && *token != Token::Symbol(b'('))?;
    Path::read(&tokens[start..])
}

fn write(verb: &str, rest: &[Token], dialect: Dialect) -> (Kind, String) {
    (Kind::Write, name(verb, object(rest), dialect))
}

fn copy(rest: &[Token], dialect: Dialect) -> (Kind, String) {
    let direction = rest.iter().find(|token| token.is_any(&["from", "to"]));
    let kind = if direction.is_some_and(|token| token.is("to")) {
        Kind::Read
    } else {
        Kind::Write
    };
    (kind, name("COPY", object(rest), dialect))
}

/// `CREATE TABLE orders`, or `CREATE INDEX`: only a table's name is sure not to be generated.
fn definition(verb: &str, rest: &[Token], dialect: Dialect) -> (Kind, String) {
    const MODIFIERS: [&str; 9] = [
        "or",
        "replace",
        "temp",
        "temporary",
        "unlogged",
        "global",
        "local",
        "unique",
        "materialized",
    ];
    let Some(at) = rest.iter().position(|token| !token.is_any(&MODIFIERS)) else {
        return (Kind::Write, verb.to_owned());
    };
    match rest[at] {
        what if what.is("table") => write(&format!("{verb} TABLE"), &rest[at..], dialect),
        Token::Word(what) => (Kind::Write, format!("{verb} {}", upper(what))),
        _ => (Kind::Write, verb.to_owned()),
    }
}

/// What MySQL's SET sets `autocommit` to.
pub(super) fn autocommit(tokens: &[Token]) -> Option<bool> {
    let value = tokens
        .windows(3)
        .find(|window| window[0].is("autocommit") && window[1] == Token::Symbol(b'='))?[2];
    Some(value == Token::Value(b"1") || value.is_any(&["on", "true"]))
}
