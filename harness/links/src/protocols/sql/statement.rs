//! Says what one statement is, and what a server may do with it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use atmostonce_sql::Token;

use super::catalog::{Catalog, Class};
use super::context::ContextUse;
use super::dialect::Dialect;
use super::kinds::{Commits, Replica, StatementKind};
use super::naming::{self, Named};
use super::path::Path;
use super::procedure::Procedure;
use super::query::Touched;
use crate::core::relay::Values;

#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub(super) kind: StatementKind,
    pub(super) name: String,
    /// A hash of the tokens without the values, which many drivers write into the text.
    pub(super) shape: u64,
    pub(super) values: Values,
    pub(super) context: ContextUse,
    /// It is COPY FROM STDIN, or LOAD DATA LOCAL.
    pub(super) takes_input: bool,
    /// A write may store nothing: it may take a lock, or call a function that is known only to
    /// read.
    pub(super) stores: bool,
    pub(super) may_conflict: bool,
    pub(super) locks_rows: bool,
    pub(super) commits: Commits,
    /// What it sets `autocommit` to.
    pub(super) autocommit: Option<bool>,
    pub(super) replica: Replica,
    /// What it calls.
    pub(super) procedure: Option<Rc<Procedure>>,
    /// Where it starts in the text that it came in.
    pub(crate) offset: usize,
}

impl Statement {
    pub(super) fn new(tokens: &[Token], dialect: &Dialect, catalog: &Catalog) -> Self {
        let running = naming::unwrapped(tokens);
        let mut statement = match naming::classify(running, dialect) {
            Named::Query => Statement::of_query(running, dialect, catalog),
            Named::Other(StatementKind::Write, name) => {
                Statement::of_write(&name, running, dialect, catalog)
            }
            Named::Other(kind, name) => Statement::named(kind, &name),
        };
        if statement.commits == Commits::Never {
            statement.commits = (dialect.commits)(running);
            statement.autocommit = (dialect.autocommit)(running);
        }
        statement.context = ContextUse::of(tokens, statement.kind);
        let mut shape = DefaultHasher::new();
        for token in tokens {
            match token {
                Token::Value(value) => statement.values.add(value),
                // A sign belongs to its value.
                Token::Symbol(b'-') => statement.values.add(b"-"),
                _ => token.hash(&mut shape),
            }
        }
        let reads = |verb, source| {
            tokens.first().is_some_and(|first| first.is(verb))
                && tokens.iter().any(|token| token.is(source))
        };
        Statement {
            shape: shape.finish(),
            takes_input: reads("copy", "stdin") || reads("load", "local"),
            ..statement
        }
    }

    pub(super) fn named(kind: StatementKind, name: &str) -> Self {
        let stores = kind == StatementKind::Write;
        Statement {
            kind,
            name: name.to_owned(),
            shape: 0,
            values: Values::default(),
            context: ContextUse::default(),
            takes_input: false,
            stores,
            may_conflict: true,
            locks_rows: false,
            commits: Commits::Never,
            autocommit: None,
            replica: if stores {
                Replica::Refuses
            } else {
                Replica::Runs
            },
            procedure: None,
            offset: 0,
        }
    }

    /// Stands for something that the link cannot read, which may therefore write.
    pub(crate) fn unread(name: &str, replica: Replica) -> Self {
        Statement {
            replica,
            stores: replica != Replica::Runs,
            ..Statement::named(StatementKind::Write, name)
        }
    }

    fn of_query(tokens: &[Token], dialect: &Dialect, catalog: &Catalog) -> Self {
        let mut touched = Touched::by(tokens, dialect, catalog);
        let operator = catalog.writing_operator(tokens);
        if operator.is_some() {
            touched.write_unseen();
        }
        let operator = operator
            .as_ref()
            .and_then(|function| Path::read(&[Token::Quoted(function.as_bytes())]));
        let kind = match touched.read() {
            _ if touched.written.is_some() || touched.writes_unseen => StatementKind::Write,
            Some(_) => StatementKind::Read,
            None => StatementKind::Setup,
        };
        let name = naming::name(
            "SELECT",
            touched.written.or(touched.read()).or(operator),
            dialect,
        );
        Statement {
            stores: touched.stores,
            may_conflict: touched.may_conflict,
            locks_rows: touched.locks_rows,
            replica: touched.replica,
            ..Statement::named(kind, &name)
        }
    }

    fn of_write(name: &str, tokens: &[Token], dialect: &Dialect, catalog: &Catalog) -> Self {
        let replica = match tokens {
            [verb, rest @ ..] if !verb.is_any(&["call", "do"]) => {
                match (dialect.replica_runs)(*verb, rest) {
                    true => Replica::Runs,
                    false => Replica::Refuses,
                }
            }
            _ => Replica::Decides,
        };
        let mut statement = Statement::unread(name, replica);
        statement.may_conflict = !naming::cannot_conflict(tokens);
        let conduct = match tokens {
            [verb, rest @ ..] if verb.is("do") => Some(catalog.conduct_of_block(rest, dialect)),
            [verb, rest @ ..] if verb.is("call") => {
                statement.procedure = Path::read(rest).and_then(|name| catalog.procedure(name));
                Path::read(rest).and_then(|name| catalog.conduct(Class::Routine, name))
            }
            _ => return statement,
        };
        statement.stores = conduct.is_none_or(|conduct| conduct.writes);
        // Under `autocommit` each statement of a procedure may commit by itself.
        if conduct.is_none_or(|conduct| {
            conduct.has_steps && (conduct.commits || dialect.implicit_transactions)
        }) {
            statement.commits = Commits::Midway;
        }
        if !dialect.implicit_transactions && conduct.is_some_and(|conduct| conduct.commits) {
            // Its COMMIT would end the read-only transaction, so its own words must decide.
            statement.replica = if statement.stores {
                Replica::Refuses
            } else {
                Replica::Runs
            };
        }
        statement
    }
}
