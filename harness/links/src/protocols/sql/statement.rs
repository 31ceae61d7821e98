//! Says what one statement is, and what a server may do with it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use super::catalog::{Catalog, Class};
use super::commits::{self, Commits};
use super::context::ContextUse;
use super::naming::{self, Named};
use super::procedure::Procedure;
use super::query::Touched;
use super::replica::{self, Replica};
use super::token::{Dialect, Path, Token};
use crate::core::relay::Values;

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
    /// What it sets MySQL's `autocommit` to.
    pub(super) autocommit: Option<bool>,
    pub(super) replica: Replica,
    /// What it calls.
    pub(super) procedure: Option<Rc<Procedure>>,
    /// Where it starts in the text that it came in.
    pub(crate) offset: usize,
}

impl Statement {
    pub(super) fn new(tokens: &[Token], dialect: Dialect, catalog: &Catalog) -> Self {
        let running = naming::unwrapped(tokens);
        let mut statement = match naming::classify(running, dialect) {
            Named::Query => Statement::of_query(running, dialect, catalog),
            Named::Other(Kind::Write, name) => {
                Statement::of_write(&name, running, dialect, catalog)
            }
            Named::Other(kind, name) => Statement::named(kind, &name),
        };
        if dialect == Dialect::Mysql && statement.commits == Commits::Never {
            statement.commits = commits::in_mysql(running);
            statement.autocommit = running
                .first()
                .filter(|verb| verb.is("set"))
                .and_then(|_| naming::autocommit(running));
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

    pub(super) fn named(kind: Kind, name: &str) -> Self {
        let stores = kind == Kind::Write;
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
            ..Statement::named(Kind::Write, name)
        }
    }

    fn of_query(tokens: &[Token], dialect: Dialect, catalog: &Catalog) -> Self {
        let mut touched = Touched::by(tokens, dialect, catalog);
        let operator = catalog.writing_operator(tokens);
        if operator.is_some() {
            touched.write_unseen();
        }
        let operator = operator
            .as_ref()
            .and_then(|function| Path::read(&[Token::Quoted(function.as_bytes())]));
        let kind = match touched.read() {
            _ if touched.written.is_some() || touched.writes_unseen => Kind::Write,
            Some(_) => Kind::Read,
            None => Kind::Setup,
        };
        let name = naming::name(
            "SELECT",
            touched.written.or(touched.read()).or(operator),
            dialect,
        );
        let Touched {
            stores,
            may_conflict,
            locks_rows,
            replica,
            ..
        } = touched;
        Statement {
            stores,
            may_conflict,
            locks_rows,
            replica,
            ..Statement::named(kind, &name)
        }
    }

    fn of_write(name: &str, tokens: &[Token], dialect: Dialect, catalog: &Catalog) -> Self {
        let mut statement = Statement::unread(name, replica::of_write(tokens, dialect));
        statement.may_conflict = !commits::cannot_conflict(tokens);
        let conduct = match tokens {
            [verb, rest @ ..] if verb.is("do") => Some(catalog.conduct_of_block(rest)),
            [verb, rest @ ..] if verb.is("call") => {
                statement.procedure = Path::read(rest).and_then(|name| catalog.procedure(name));
                Path::read(rest).and_then(|name| catalog.conduct(Class::Routine, name))
            }
            _ => return statement,
        };
        statement.stores = conduct.is_none_or(|conduct| conduct.writes);
        // In MySQL each statement of a procedure may commit by itself.
        if conduct.is_none_or(|conduct| {
            conduct.has_steps && (conduct.commits || dialect == Dialect::Mysql)
        }) {
            statement.commits = Commits::Midway;
        }
        if dialect == Dialect::Postgres && conduct.is_some_and(|conduct| conduct.commits) {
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
