//! Finds what a query touches: its tables, its functions, and any write that it holds.

use std::collections::HashSet;

use atmostonce_sql::Token;

use super::catalog::{Catalog, Class};
use super::dialect::{Dialect, is_keyword};
use super::kinds::{Function, Replica};
use super::path::Path;

const OPEN: Token = Token::Symbol(b'(');
const CLOSE: Token = Token::Symbol(b')');
const BEFORE_TABLES: [&str; 6] = ["only", "lateral", "select", "with", "values", "table"];

#[derive(Default)]
pub(super) struct Touched<'a> {
    /// The first function that may write, or the table that `SELECT INTO` makes.
    pub written: Option<Path<'a>>,
    /// The user's table that is least deeply nested, with its depth.
    table: Option<(usize, Path<'a>)>,
    reading_function: Option<Path<'a>>,
    /// A view or an operator calls a function that may write.
    pub writes_unseen: bool,
    /// It may store something, as a lock function or one of the user's that only reads does not.
    pub stores: bool,
    /// It uses something that another transaction could hold.
    pub may_conflict: bool,
    pub locks_rows: bool,
    pub replica: Replica,
}

/// What is known of one level of parentheses.
#[derive(Clone, Copy, Default)]
struct Level {
    /// It holds a query, so FROM names tables here, as it does not in `extract(year from day)`.
    is_query: bool,
    in_from_list: bool,
}

impl<'a> Touched<'a> {
    pub fn by(tokens: &[Token<'a>], dialect: &Dialect, catalog: &Catalog) -> Self {
        let parts = with_names(tokens);
        let mut touched = Touched::default();
        touched.find_row_locks(tokens, dialect);
        let writes = |class, path| {
            catalog
                .conduct(class, path)
                .is_some_and(|conduct| conduct.writes)
        };
        let mut level = Level::default();
        let mut outer = Vec::new();
        let mut at = 0;
        let mut table_next = false;
        while let Some(&token) = tokens.get(at) {
            let before = at.checked_sub(1).map_or(OPEN, |at| tokens[at]);
            let path = Path::read(&tokens[at..]);
            at += path.map_or(1, |path| path.length);
            let is_table = std::mem::take(&mut table_next);
            let is_part = |path: Path| path.schema.is_none() && parts.contains(&path.lowercase());
            match (token, path) {
                (OPEN, _) => {
                    outer.push(level);
                    level = Level {
                        is_query: is_table,
                        in_from_list: is_table,
                    };
                    table_next = is_table;
                }
                (CLOSE, _) => level = outer.pop().unwrap_or_default(),
                (Token::Symbol(b','), _) => table_next = level.in_from_list,
                (_, None) => {}
                // The user's function may have the name of a built-in one, or be called `next`.
                (_, Some(path))
                    if tokens.get(at) == Some(&OPEN)
                        && path.schema.is_none()
                        && writes(Class::Routine, path) =>
                {
                    touched.call(path, Function::Users, catalog);
                }
                // Most keywords are not reserved, and a table may well be called `member` or
                // `zone`.
                (_, Some(path))
                    if path.length == 1
                        && is_keyword(token)
                        && (!is_table || token.is_any(&BEFORE_TABLES)) =>
                {
                    table_next = level.follow(token, before)
                        || (is_table && token.is_any(&["only", "lateral"]));
                }
                (_, Some(path)) if tokens.get(at) == Some(&OPEN) => {
                    if is_call(before, is_table, level) && !is_part(path) {
                        touched.call(path, dialect.function(path), catalog);
                    }
                }
                (_, Some(path)) if before.is("into") => {
                    touched.select_into(path, &tokens[at..], dialect)
                }
                (_, Some(path)) if is_table && !is_part(path) && !dialect.is_catalog(path) => {
                    touched.may_conflict = true;
                    if writes(Class::View, path) {
                        touched.write_unseen();
                    }
                    if touched.table.is_none_or(|(depth, _)| outer.len() < depth) {
                        touched.table = Some((outer.len(), path));
                    }
                }
                (_, Some(_)) => {}
            }
        }
        touched
    }

    /// What a query that writes nothing is named for. Without anything, it is a ping or a look-up.
    pub fn read(&self) -> Option<Path<'a>> {
        self.table.map(|(_, path)| path).or(self.reading_function)
    }

    pub fn write_unseen(&mut self) {
        self.writes_unseen = true;
        self.stores = true;
        self.may_conflict = true;
        self.replica = self.replica.max(Replica::Decides);
    }

    fn find_row_locks(&mut self, tokens: &[Token], dialect: &Dialect) {
        let locks = |modes: &[&str]| {
            tokens
                .windows(2)
                .any(|pair| pair[0].is("for") && pair[1].is_any(modes))
        };
        self.locks_rows = locks(&["update", "share", "no", "key"]);
        let (replica, modes) = dialect.replica_on_row_locks;
        if locks(modes) {
            self.replica = replica;
        }
    }

    fn call(&mut self, path: Path<'a>, function: Function, catalog: &Catalog) {
        let (replica, stores) = match function {
            Function::Plain => return,
            Function::Reads => {
                self.reading_function.get_or_insert(path);
                return;
            }
            Function::Signals | Function::Waits => (Replica::Runs, false),
            Function::Writes => (Replica::Refuses, true),
            Function::Users => (
                Replica::Decides,
                catalog
                    .conduct(Class::Routine, path)
                    .is_none_or(|it| it.writes),
            ),
        };
        self.written.get_or_insert(path);
        self.stores |= stores;
        self.may_conflict |= function != Function::Signals;
        self.replica = self.replica.max(replica);
    }

    fn select_into(&mut self, path: Path<'a>, rest: &[Token<'a>], dialect: &Dialect) {
        let path = match rest {
            _ if !path.last.is_any(dialect.table_modifiers) => Some(path),
            [table, name @ ..] if table.is("table") => Path::read(name),
            _ => Path::read(rest),
        };
        self.written = self.written.or(path);
        self.stores = true;
        self.replica = Replica::Refuses;
    }
}

impl Level {
    /// Takes note of a keyword, and says whether a table's name comes next.
    fn follow(&mut self, keyword: Token, before: Token) -> bool {
        if keyword.is_any(&["select", "with", "values"]) {
            *self = Level {
                is_query: true,
                in_from_list: false,
            };
        } else if keyword.is("from") && self.is_query && !before.is("distinct") {
            self.in_from_list = true;
            return true;
        } else if keyword.is_any(&[
            "where", "group", "order", "having", "limit", "window", "for", "into",
        ]) {
            self.in_from_list = false;
        }
        keyword.is_any(&["join", "table"]) || (keyword.is("straight_join") && self.in_from_list)
    }
}

/// Whether a name between `before` and a parenthesis is called. If not, it is a type, or an alias
/// with its columns.
fn is_call(before: Token, in_place_of_a_table: bool, level: Level) -> bool {
    const MODIFIERS: [&str; 4] = ["sql_no_cache", "sql_calc_found_rows", "high_priority", "do"];
    match before {
        Token::Symbol(b':') | Token::Quoted(_) | Token::Value(_) => false,
        // `FROM f(x) alias(a, b)`, against `SELECT DISTINCT ON (x) f(y)`.
        CLOSE => !level.in_from_list,
        Token::Symbol(_) => true,
        Token::Word(_) => {
            in_place_of_a_table
                || (!before.is("as") && (is_keyword(before) || before.is_any(&MODIFIERS)))
        }
    }
}

/// The names that `WITH` gives to parts of the statement: `name [(columns)] AS [NOT] [MATERIALIZED]
/// (`.
fn with_names(tokens: &[Token]) -> HashSet<String> {
    let mut names = HashSet::new();
    for (at, window) in tokens.windows(2).enumerate() {
        if !window[0].is("as") || !(window[1] == OPEN || window[1].is_any(&["not", "materialized"]))
        {
            continue;
        }
        let mut before = &tokens[..at];
        if let [columns @ .., CLOSE] = before {
            let is_column = |token: &Token| token.name().is_some() || *token == Token::Symbol(b',');
            before = &columns[..columns
                .iter()
                .rposition(|token| !is_column(token))
                .unwrap_or(0)];
        }
        names.extend(
            before
                .last()
                .and_then(|name| Path::read(&[*name]))
                .map(Path::lowercase),
        );
    }
    names
}
