//! Follows one connection's statements, and sums up each unit that the wire carries as one operation.

use std::collections::HashMap;

use super::statement::{Kind, Statement};
use super::token::{Dialect, Token, Tokens};
use crate::relay::{Described, hash};

/// A client that prepares more than this without closing any is leaking. What is forgotten becomes `EXECUTE`.
const MOST_PREPARED: usize = 50_000;

/// The statement of a unit that is made to fail. `P` says where it is, in the protocol's terms.
#[derive(Clone, Debug)]
pub(crate) struct Target<P> {
    pub place: P,
    /// A commit that fails also ends its transaction.
    pub commits: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Unit<P> {
    pub described: Described,
    /// `None` if it only begins or rolls back, which no conflict can fail.
    pub target: Option<Target<P>>,
}

/// Which statement a unit is named for: the first of the highest rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Control,
    EmptyCommit,
    Read,
    Write,
}

/// The writes of the open transaction.
struct Written {
    first: Statement,
    content: u64,
}

pub(crate) struct Session<P> {
    dialect: Dialect,
    /// Whether a backslash escapes inside a string, as the server last said.
    pub backslashes: bool,
    prepared: HashMap<Vec<u8>, Statement>,
    /// The server's last word on whether a transaction is open, carried forward through the unit being read.
    open: bool,
    written: Option<Written>,
    unit: Option<(Rank, Unit<P>)>,
    shape: u64,
    content: u64,
}

impl<P> Session<P> {
    pub fn new(dialect: Dialect) -> Self {
        let backslashes = dialect == Dialect::Mysql;
        let prepared = HashMap::new();
        Session { dialect, backslashes, prepared, open: false, written: None, unit: None, shape: 0, content: 0 }
    }

    /// The statements of `text`. If it is only the start of what was sent, the rest may hold a write.
    pub fn parse(&mut self, text: &[u8], whole: bool) -> Vec<Statement> {
        let mut reader = Tokens::new(text, self.dialect, self.backslashes);
        let mut statements = Vec::new();
        while reader.offset() < text.len() {
            let offset = reader.offset();
            let tokens: Vec<_> = reader.by_ref().take_while(|token| *token != Token::Symbol(b';')).collect();
            if !tokens.is_empty() {
                statements.push(self.resolve(&tokens, offset));
            }
        }
        if !whole {
            let last =
                statements.pop().filter(|last| !last.name.is_empty()).unwrap_or_else(|| Statement::unread("SQL"));
            statements.push(Statement { kind: Kind::Write, ..last });
        }
        statements
    }

    /// Like `parse`, for text that the server accepts only if it is one statement.
    pub fn parse_one(&mut self, text: &[u8], whole: bool) -> Statement {
        self.parse(text, whole).into_iter().next().unwrap_or_else(|| Statement::named(Kind::Setup, ""))
    }

    /// Follows PREPARE and EXECUTE written in SQL.
    fn resolve(&mut self, tokens: &[Token], offset: usize) -> Statement {
        let statement = Statement::new(tokens, offset, self.dialect);
        let [verb, name, rest @ ..] = tokens else { return statement };
        let name = match *name {
            Token::Word(name) if verb.is_any(&["prepare", "execute"]) => name.to_ascii_lowercase(),
            Token::Quoted(name) if verb.is_any(&["prepare", "execute"]) => name.to_vec(),
            _ => return statement,
        };
        if verb.is("execute") {
            return Statement { content: statement.content, offset, ..self.prepared(&name) };
        }
        let body = match rest {
            [from, Token::Value(text) | Token::Quoted(text)] if from.is("from") => {
                Some(Tokens::new(text, self.dialect, self.backslashes).collect())
            }
            _ => rest.iter().position(|token| token.is("as")).map(|at| rest[at + 1..].to_vec()),
        };
        match body {
            Some(body) => self.prepare(&name, Statement::new(&body, 0, self.dialect)),
            None => self.forget(&name),
        }
        statement
    }

    pub fn prepare(&mut self, name: &[u8], statement: Statement) {
        if self.prepared.len() >= MOST_PREPARED {
            self.prepared.clear();
        }
        self.prepared.insert(name.to_vec(), statement);
    }

    pub fn prepared(&self, name: &[u8]) -> Statement {
        self.prepared.get(name).cloned().unwrap_or_else(|| Statement::unread("EXECUTE"))
    }

    pub fn forget(&mut self, name: &[u8]) {
        self.prepared.remove(name);
    }

    /// Adds a statement to the unit being read. `parameters` is a hash of their values.
    pub fn execute(&mut self, statement: &Statement, parameters: u64, place: P) {
        let (mut name, mut shape) = (statement.name.clone(), statement.shape);
        let mut content = hash((statement.content, parameters));
        let ends = matches!(statement.kind, Kind::Commit | Kind::Autocommit)
            || (statement.kind == Kind::Begin && self.dialect == Dialect::Mysql);
        let rank = match (statement.kind, self.written.take_if(|_| ends)) {
            (kind, Some(written)) => {
                let verb = if kind == Kind::Commit { &*name } else { "COMMIT" };
                name = format!("{verb} ({})", written.first.name);
                (shape, content) = (hash((shape, written.first.shape)), hash((content, written.content)));
                Some(Rank::Write)
            }
            (Kind::Write, _) => {
                let written = self.written.get_or_insert_with(|| Written { first: statement.clone(), content: 0 });
                written.content = hash((written.content, content));
                Some(Rank::Write)
            }
            (Kind::Read, _) => Some(Rank::Read),
            (Kind::Commit, _) if self.open => Some(Rank::EmptyCommit),
            // With no transaction, as under autocommit, no server would abort it.
            (Kind::Commit, _) => Some(Rank::Control),
            // Pools roll back each connection that is returned to them.
            (Kind::Rollback, _) if !self.open && self.written.is_none() => None,
            (Kind::Begin | Kind::Rollback | Kind::Savepoint, _) => Some(Rank::Control),
            (Kind::Setup | Kind::Autocommit, _) => None,
        };
        match statement.kind {
            Kind::Begin => self.open = true,
            Kind::Commit | Kind::Rollback => self.set_open(false),
            _ => {}
        }
        let Some(rank) = rank else { return };
        (self.shape, self.content) = (hash((self.shape, shape)), hash((self.content, content)));
        if self.unit.as_ref().is_none_or(|(best, _)| rank > *best) {
            let target = (rank > Rank::Control).then_some(Target { place, commits: ends });
            let described = Described {
                write: rank == Rank::Write,
                abortable: target.is_some(),
                takes_input: statement.takes_input,
                ..Described::named(name)
            };
            self.unit = Some((rank, Unit { described, target }));
        }
    }

    /// Postgres's Sync commits what was written outside a transaction block, even by an earlier unit.
    pub fn commit_implicit(&mut self, place: P) {
        if !self.open && self.written.is_some() {
            self.execute(&Statement::named(Kind::Commit, "COMMIT"), 0, place);
        }
    }

    /// Ends the unit being read. `None` if it is not a point.
    pub fn end_unit(&mut self) -> Option<Unit<P>> {
        let (shape, content) = (std::mem::take(&mut self.shape), std::mem::take(&mut self.content));
        let (_, unit) = self.unit.take()?;
        Some(Unit { described: Described { shape, content, ..unit.described }, ..unit })
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Takes the server's word on whether a transaction is open.
    pub fn set_open(&mut self, open: bool) {
        self.open = open;
        if !open {
            self.written = None;
        }
    }
}
