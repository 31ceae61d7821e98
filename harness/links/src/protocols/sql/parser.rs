//! Reads one connection's text into statements, and remembers what they leave behind for later
//! ones.

use std::collections::{HashMap, HashSet};

use atmostonce_sql::{Lexer, Syntax, Token};

use super::catalog::Catalog;
use super::dialect::Dialect;
use super::kinds::{Replica, StatementKind};
use super::statement::Statement;

/// A client that prepares more than this without closing any is leaking. What is forgotten becomes
/// `EXECUTE`.
const MOST_PREPARED: usize = 50_000;

pub(crate) struct Parser {
    dialect: &'static Dialect,
    catalog: Catalog,
    /// The dialect's, with backslashes as the server last said.
    pub syntax: Syntax,
    prepared: HashMap<Vec<u8>, Statement>,
    /// The session's temporary tables, as points name them.
    temporary: HashSet<String>,
}

impl Parser {
    pub fn new(dialect: &'static Dialect, catalog: Catalog) -> Self {
        Parser {
            dialect,
            catalog,
            syntax: dialect.syntax,
            prepared: HashMap::new(),
            temporary: HashSet::new(),
        }
    }

    /// The statements of `text`. If it is only the start of what was sent, the rest has this hash
    /// and may hold a write.
    pub fn parse(&mut self, text: &[u8], rest: Option<u64>) -> Vec<Statement> {
        let mut reader = Lexer::new(text, self.syntax);
        let mut statements = Vec::new();
        while reader.offset() < text.len() {
            let offset = reader.offset();
            let tokens = reader.statement();
            if !tokens.is_empty() {
                self.catalog
                    .learn(&text[offset..reader.offset()], &tokens, self.dialect);
                statements.push(Statement {
                    offset,
                    ..self.resolve(&tokens)
                });
            }
        }
        if let Some(rest) = rest {
            let mut last = statements
                .pop()
                .unwrap_or_else(|| Statement::named(StatementKind::Setup, ""));
            if last.name.is_empty() {
                last.name = "SQL".to_owned();
            }
            last.values.add_hashed(rest);
            let replica = last.replica.max(Replica::Decides);
            statements.push(Statement {
                kind: StatementKind::Write,
                stores: true,
                may_conflict: true,
                replica,
                ..last
            });
        }
        statements
    }

    /// Like `parse`, for text that the server accepts only if it is one statement.
    pub fn parse_one(&mut self, text: &[u8], rest: Option<u64>) -> Statement {
        self.parse(text, rest)
            .into_iter()
            .next()
            .unwrap_or_else(|| Statement::named(StatementKind::Setup, ""))
    }

    fn statement(&mut self, tokens: &[Token]) -> Statement {
        let mut statement = Statement::new(tokens, self.dialect, &self.catalog);
        if self.dialect.replica_has_temporary_tables && statement.kind == StatementKind::Write {
            self.follow_temporary_tables(tokens, &mut statement);
        }
        statement
    }

    fn follow_temporary_tables(&mut self, tokens: &[Token], statement: &mut Statement) {
        let Some((verb, table)) = statement.name.rsplit_once(' ') else {
            return;
        };
        if verb == "CREATE TABLE" && tokens[1].is("temporary") {
            self.temporary.insert(table.to_owned());
        } else if self.temporary.contains(table) && !matches!(verb, "SELECT" | "CALL") {
            statement.replica = Replica::Runs;
            statement.stores = false;
            if verb == "DROP TABLE" {
                self.temporary.remove(table);
            }
        }
    }

    /// Follows PREPARE and EXECUTE written in SQL.
    fn resolve(&mut self, tokens: &[Token]) -> Statement {
        let statement = self.statement(tokens);
        let [verb, name, rest @ ..] = tokens else {
            return statement;
        };
        let name = match *name {
            Token::Word(name) if verb.is_any(&["prepare", "execute"]) => name.to_ascii_lowercase(),
            Token::Quoted(name) if verb.is_any(&["prepare", "execute"]) => name.to_vec(),
            _ => return statement,
        };
        if verb.is("execute") {
            let mut prepared = self.prepared(&name);
            prepared.values.extend(&statement.values);
            // Its text is not here to be redirected.
            prepared.procedure = None;
            prepared.context = statement.context;
            return prepared;
        }
        let body = match rest {
            [from, Token::Value(text) | Token::Quoted(text)] if from.is("from") => {
                Some(Lexer::new(text, self.syntax).collect())
            }
            _ => rest
                .iter()
                .position(|token| token.is("as"))
                .map(|at| rest[at + 1..].to_vec()),
        };
        match body.map(|body| self.statement(&body)) {
            Some(body) => self.prepare(&name, body),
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
        self.prepared
            .get(name)
            .cloned()
            .unwrap_or_else(|| Statement::unread("EXECUTE", Replica::Decides))
    }

    pub fn forget(&mut self, name: &[u8]) {
        self.prepared.remove(name);
    }
}
