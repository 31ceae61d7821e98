//! Names a statement from its words alone. A query is named for what it touches, by `query`.

use atmostonce_sql::Token;

use super::dialect::Dialect;
use super::kinds::StatementKind;
use super::path::Path;

pub(super) enum Named {
    /// It is named for what it touches.
    Query,
    Other(StatementKind, String),
}

/// Words between a verb and the name of what it acts on.
const FILLERS: &str = "into from only table ignore low_priority high_priority delayed if not \
    exists";

pub(super) fn classify(tokens: &[Token], dialect: &Dialect) -> Named {
    let is_query = |verb: &Token| {
        verb.is_in("select values table with declare") || verb.is_any(dialect.query_verbs)
    };
    if (dialect.autocommit)(tokens) == Some(true) {
        Named::Other(StatementKind::Autocommit, "COMMIT".to_owned())
    } else if tokens.first().is_some_and(is_query) {
        Named::Query
    } else {
        let (kind, name) = command(tokens, dialect);
        Named::Other(kind, name)
    }
}

fn command(tokens: &[Token], dialect: &Dialect) -> (StatementKind, String) {
    let Some((&Token::Word(verb), rest)) = tokens.split_first() else {
        return if tokens.is_empty() {
            (StatementKind::Setup, String::new())
        } else {
            (StatementKind::Write, "SQL".to_owned())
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
        "BEGIN" => plain(StatementKind::Begin, "BEGIN"),
        "START" if next_is("transaction") => plain(StatementKind::Begin, "BEGIN"),
        "COMMIT" | "ROLLBACK" if next_is("prepared") => {
            (StatementKind::Write, format!("{verb} PREPARED"))
        }
        "PREPARE" if next_is("transaction") && !has("as") => {
            plain(StatementKind::Commit, "PREPARE TRANSACTION")
        }
        "XA" if next_is("commit") => plain(StatementKind::Write, "XA COMMIT"),
        "COMMIT" | "END" => plain(StatementKind::Commit, "COMMIT"),
        "ROLLBACK" if has("to") => plain(StatementKind::Savepoint, "ROLLBACK TO"),
        "ROLLBACK" | "ABORT" => plain(StatementKind::Rollback, "ROLLBACK"),
        "SAVEPOINT" | "RELEASE" => (StatementKind::Savepoint, verb),
        "FETCH" | "MOVE" | "HANDLER" | "EXPLAIN" => (StatementKind::Read, verb),
        "SET" | "SHOW" | "RESET" | "DISCARD" | "PREPARE" | "DEALLOCATE" | "DROP" | "CLOSE"
        | "LISTEN" | "UNLISTEN" | "USE" | "DESCRIBE" | "DESC" | "HELP" | "KILL"
        | "IDENTIFY_SYSTEM" | "START_REPLICATION" => (StatementKind::Setup, verb),
        _ => (StatementKind::Write, verb),
    }
}

/// The statement that runs, without what is wrapped around it.
pub(super) fn unwrapped<'t, 'a>(mut tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    const VERBS: &str = "select with insert update delete merge create execute";
    if tokens.first().is_some_and(|token| token.is("explain"))
        && let Some(at) = tokens.iter().position(|token| token.is_in(VERBS))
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
        Some(first) if first.is("with") => &tokens[first_write(tokens).unwrap_or(0)..],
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

pub(super) fn name(verb: &str, object: Option<Path>, dialect: &Dialect) -> String {
    match object.map(|object| object.shown(dialect.syntax)) {
        Some(object) if !object.is_empty() => format!("{verb} {object}"),
        _ => verb.to_owned(),
    }
}

fn object<'a>(tokens: &[Token<'a>]) -> Option<Path<'a>> {
    let start = tokens
        .iter()
        .position(|token| !token.is_in(FILLERS) && *token != Token::Symbol(b'('))?;
    Path::read(&tokens[start..])
}

fn write(verb: &str, rest: &[Token], dialect: &Dialect) -> (StatementKind, String) {
    (StatementKind::Write, name(verb, object(rest), dialect))
}

fn copy(rest: &[Token], dialect: &Dialect) -> (StatementKind, String) {
    let direction = rest.iter().find(|token| token.is_any(&["from", "to"]));
    let kind = if direction.is_some_and(|token| token.is("to")) {
        StatementKind::Read
    } else {
        StatementKind::Write
    };
    (kind, name("COPY", object(rest), dialect))
}

/// `CREATE TABLE orders`, or `CREATE INDEX`: only a table's name is sure not to be generated.
fn definition(verb: &str, rest: &[Token], dialect: &Dialect) -> (StatementKind, String) {
    const MODIFIERS: &str = "or replace temp temporary unlogged global local unique materialized";
    let Some(at) = rest.iter().position(|token| !token.is_in(MODIFIERS)) else {
        return (StatementKind::Write, verb.to_owned());
    };
    match rest[at] {
        what if what.is("table") => write(&format!("{verb} TABLE"), &rest[at..], dialect),
        Token::Word(what) => (StatementKind::Write, format!("{verb} {}", upper(what))),
        _ => (StatementKind::Write, verb.to_owned()),
    }
}

/// Where the first INSERT, UPDATE, DELETE or MERGE of a `WITH` statement starts: in a part, or
/// after the parts.
fn first_write(tokens: &[Token]) -> Option<usize> {
    let starts = |window: &[Token]| {
        matches!(window[0], Token::Symbol(b'(' | b')'))
            && window[1].is_any(&["insert", "update", "delete", "merge"])
            && window[2].name().is_some()
    };
    tokens.windows(3).position(starts).map(|at| at + 1)
}

/// The word that says what a CREATE statement makes, and what follows it and any IF NOT EXISTS.
pub(super) fn created<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<(Token<'a>, &'t [Token<'a>])> {
    const OBJECTS: &str = "function procedure view operator trigger event table index";
    // A definer and an algorithm may come first, and are shorter than this.
    const LATEST: usize = 20;
    tokens.first().filter(|first| first.is("create"))?;
    let at = tokens
        .iter()
        .take(LATEST)
        .position(|token| token.is_in(OBJECTS))?;
    let has_condition = tokens.get(at + 1).is_some_and(|token| token.is("if"));
    Some((
        tokens[at],
        tokens.get(at + if has_condition { 4 } else { 1 }..)?,
    ))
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
