//! Says what one statement is, and names it.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::query::{self, Touched};
use super::token::{Dialect, Path, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A driver's ping or set-up.
    Setup,
    Begin,
    Commit,
    Rollback,
    /// Makes, releases or returns to a savepoint.
    Savepoint,
    /// MySQL's `SET autocommit = 1`, which commits an open transaction and is set-up otherwise.
    Autocommit,
    Read,
    Write,
}

#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub(super) kind: Kind,
    pub(super) name: String,
    /// A hash of the tokens without the values, which many drivers write into the text.
    pub(super) shape: u64,
    /// A hash of all the tokens.
    pub(super) content: u64,
    /// It is COPY FROM STDIN, or LOAD DATA LOCAL.
    pub(super) takes_input: bool,
    /// Where it starts in the text that it came in.
    pub(crate) offset: usize,
}

impl Statement {
    pub(super) fn new(tokens: &[Token], offset: usize, dialect: Dialect) -> Self {
        let (kind, name) = classify(tokens, dialect);
        let (mut shape, mut content) = (DefaultHasher::new(), DefaultHasher::new());
        tokens.hash(&mut content);
        // A sign belongs to its value.
        for token in tokens.iter().filter(|token| !matches!(token, Token::Value(_) | Token::Symbol(b'-'))) {
            token.hash(&mut shape);
        }
        let reads = |verb, source| {
            tokens.first().is_some_and(|first| first.is(verb)) && tokens.iter().any(|token| token.is(source))
        };
        let takes_input = reads("copy", "stdin") || reads("load", "local");
        Statement { kind, name, shape: shape.finish(), content: content.finish(), takes_input, offset }
    }

    pub(super) fn named(kind: Kind, name: &str) -> Self {
        Statement { kind, name: name.to_owned(), shape: 0, content: 0, takes_input: false, offset: 0 }
    }

    /// Stands for something that the link cannot read, which may therefore write.
    pub(crate) fn unread(name: &str) -> Self {
        Statement::named(Kind::Write, name)
    }
}

/// Words between a verb and the name of what it acts on.
const FILLERS: [&str; 11] =
    ["into", "from", "only", "table", "ignore", "low_priority", "high_priority", "delayed", "if", "not", "exists"];

fn classify(tokens: &[Token], dialect: Dialect) -> (Kind, String) {
    let tokens = unwrapped(tokens);
    let Some((&Token::Word(verb), rest)) = tokens.split_first() else {
        return if tokens.is_empty() { (Kind::Setup, String::new()) } else { (Kind::Write, "SQL".to_owned()) };
    };
    let verb = upper(verb);
    let has = |keyword: &str| rest.iter().any(|token| token.is(keyword));
    let next_is = |keyword: &str| rest.first().is_some_and(|token| token.is(keyword));
    let after = |keyword: &str| rest.iter().position(|token| token.is(keyword)).map_or(rest, |at| &rest[at..]);
    let plain = |kind, name: &str| (kind, name.to_owned());
    let mysql = dialect == Dialect::Mysql;
    match &*verb {
        "SELECT" | "VALUES" | "TABLE" | "WITH" | "DECLARE" => select(tokens, dialect),
        "DO" if mysql => select(tokens, dialect),
        "LOCK" if next_is("tables") => write(&verb, &rest[1..], dialect),
        "INSERT" | "REPLACE" | "UPDATE" | "MERGE" | "TRUNCATE" | "CALL" | "LOCK" => write(&verb, rest, dialect),
        "DELETE" => write(&verb, after("from"), dialect),
        "LOAD" if has("into") => write(&verb, after("into"), dialect),
        "COPY" => copy(rest, dialect),
        "CREATE" | "ALTER" | "DROP" if !next_is("prepare") => definition(&verb, rest, dialect),
        "BEGIN" => plain(Kind::Begin, "BEGIN"),
        "START" if next_is("transaction") => plain(Kind::Begin, "BEGIN"),
        "COMMIT" | "ROLLBACK" if next_is("prepared") => (Kind::Write, format!("{verb} PREPARED")),
        "PREPARE" if next_is("transaction") && !has("as") => plain(Kind::Commit, "PREPARE TRANSACTION"),
        "XA" if next_is("commit") => plain(Kind::Write, "XA COMMIT"),
        "COMMIT" | "END" => plain(Kind::Commit, "COMMIT"),
        "ROLLBACK" if has("to") => plain(Kind::Savepoint, "ROLLBACK TO"),
        "ROLLBACK" | "ABORT" => plain(Kind::Rollback, "ROLLBACK"),
        "SAVEPOINT" | "RELEASE" => (Kind::Savepoint, verb),
        "FETCH" | "MOVE" | "HANDLER" | "EXPLAIN" => (Kind::Read, verb),
        "SET" if mysql => set(tokens, dialect),
        "SET" | "SHOW" | "RESET" | "DISCARD" | "PREPARE" | "DEALLOCATE" | "DROP" | "CLOSE" | "LISTEN" | "UNLISTEN"
        | "USE" | "DESCRIBE" | "DESC" | "HELP" | "KILL" | "IDENTIFY_SYSTEM" | "START_REPLICATION" => {
            (Kind::Setup, verb)
        }
        _ => (Kind::Write, verb),
    }
}

/// The statement that runs, without what is wrapped around it.
fn unwrapped<'t, 'a>(mut tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    const VERBS: [&str; 8] = ["select", "with", "insert", "update", "delete", "merge", "create", "execute"];
    if tokens.first().is_some_and(|token| token.is("explain"))
        && let Some(at) = tokens.iter().position(|token| token.is_any(&VERBS))
        && tokens[..at].iter().any(|token| token.is_any(&["analyze", "analyse"]))
    {
        tokens = &tokens[at..];
    }
    if matches!(tokens, [copy, Token::Symbol(b'('), ..] if copy.is("copy")) {
        let options = tokens.windows(2).rposition(|pair| pair[0] == Token::Symbol(b')') && pair[1].is("to"));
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
    let plain = |byte: &u8| if byte.is_ascii_alphanumeric() { char::from(byte.to_ascii_uppercase()) } else { '_' };
    word.iter().take(32).map(plain).collect()
}

fn name(verb: &str, object: Option<Path>, dialect: Dialect) -> String {
    match object.map(|object| object.shown(dialect)) {
        Some(object) if !object.is_empty() => format!("{verb} {object}"),
        _ => verb.to_owned(),
    }
}

fn object<'a>(tokens: &[Token<'a>]) -> Option<Path<'a>> {
    let start = tokens.iter().position(|token| !token.is_any(&FILLERS) && *token != Token::Symbol(b'('))?;
    Path::read(&tokens[start..])
}

fn write(verb: &str, rest: &[Token], dialect: Dialect) -> (Kind, String) {
    (Kind::Write, name(verb, object(rest), dialect))
}

fn select(tokens: &[Token], dialect: Dialect) -> (Kind, String) {
    let touched = Touched::by(tokens, dialect);
    let kind = match (touched.written, touched.read()) {
        (Some(_), _) => Kind::Write,
        (None, Some(_)) => Kind::Read,
        (None, None) => Kind::Setup,
    };
    (kind, name("SELECT", touched.written.or(touched.read()), dialect))
}

fn copy(rest: &[Token], dialect: Dialect) -> (Kind, String) {
    let direction = rest.iter().find(|token| token.is_any(&["from", "to"]));
    let kind = if direction.is_some_and(|token| token.is("to")) { Kind::Read } else { Kind::Write };
    (kind, name("COPY", object(rest), dialect))
}

/// `CREATE TABLE orders`, or `CREATE INDEX`: only a table's name is sure not to be generated.
fn definition(verb: &str, rest: &[Token], dialect: Dialect) -> (Kind, String) {
    const MODIFIERS: [&str; 9] =
        ["or", "replace", "temp", "temporary", "unlogged", "global", "local", "unique", "materialized"];
    let Some(at) = rest.iter().position(|token| !token.is_any(&MODIFIERS)) else {
        return (Kind::Write, verb.to_owned());
    };
    match rest[at] {
        what if what.is("table") => write(&format!("{verb} TABLE"), &rest[at..], dialect),
        Token::Word(what) => (Kind::Write, format!("{verb} {}", upper(what))),
        _ => (Kind::Write, verb.to_owned()),
    }
}

/// MySQL's SET can commit, and can hold a query or a call.
fn set(tokens: &[Token], dialect: Dialect) -> (Kind, String) {
    let is_on = |value: Token| value == Token::Value(b"1") || value.is_any(&["on", "true"]);
    let turns_on = |window: &[Token]| window[0].is("autocommit") && is_on(window[2]);
    if tokens.windows(3).any(turns_on) { (Kind::Autocommit, "COMMIT".to_owned()) } else { select(tokens, dialect) }
}
