//! All that differs between SQL servers in how a statement is read. Each protocol declares its own.
//!
//! A function that a dialect does not list is taken for the user's, which makes its statement a
//! write: more faults are tried, and none fewer.

use std::collections::HashSet;
use std::sync::LazyLock;

use atmostonce_sql::{Syntax, Token};

use super::kinds::{Commits, Function, Replica};
use super::path::Path;

pub(crate) type Words = LazyLock<HashSet<&'static str>>;

/// Keywords that a parenthesis may follow.
static KEYWORDS: Words = Words::new(|| words(include_str!("keywords.txt")));

#[derive(Debug)]
pub(crate) struct Dialect {
    pub syntax: Syntax,
    pub system_schemas: &'static [&'static str],
    /// Whether a function or a table of this name, in lower case and with no schema, is the
    /// server's.
    pub is_own_function: fn(&str) -> bool,
    pub is_own_table: fn(&str) -> bool,
    /// Those of its functions that do more than compute a value, separated by spaces.
    pub functions: &'static [(Function, &'static str)],
    /// Verbs beside SELECT and its like whose statements are named for what they touch.
    pub query_verbs: &'static [&'static str],
    /// What may stand between `SELECT INTO` and the table.
    pub table_modifiers: &'static [&'static str],
    /// A routine's code is written as a string.
    pub code_is_quoted: bool,
    /// The languages of routines whose code is read. One in another is taken to write.
    pub languages: &'static [&'static str],
    /// A write opens a transaction unless `autocommit` is on, and BEGIN or a procedure can commit
    /// one. Otherwise only BEGIN opens a block, and nothing commits inside that.
    pub implicit_transactions: bool,
    /// Whether a statement commits without saying so.
    pub commits: fn(&[Token]) -> Commits,
    /// What a statement sets `autocommit` to.
    pub autocommit: fn(&[Token]) -> Option<bool>,
    /// Whether a replica runs a statement that is named as a write, by its verb and the rest.
    pub replica_runs: fn(Token, &[Token]) -> bool,
    /// What a replica does with a query that has FOR and one of these words.
    pub replica_on_row_locks: (Replica, &'static [&'static str]),
    /// A replica lets a session write to its temporary tables.
    pub replica_has_temporary_tables: bool,
    /// A rollback undoes a write to any table, as it does not with MySQL's MyISAM.
    pub always_rolls_back: bool,
}

impl Dialect {
    /// What the name alone says.
    pub(super) fn function(&self, path: Path) -> Function {
        let name = path.lowercase();
        let is_own = match path.schema {
            Some(schema) => Token::Word(schema).is_any(self.system_schemas),
            None => (self.is_own_function)(&name) || is_keyword(path.last),
        };
        if !is_own {
            return Function::Users;
        }
        let mut lists = self.functions.iter();
        let listed = lists.find(|(_, list)| list.split(' ').any(|listed| listed == name));
        listed.map_or(Function::Plain, |(function, _)| *function)
    }

    pub(super) fn is_catalog(&self, path: Path) -> bool {
        match path.schema {
            Some(schema) => Token::Word(schema).is_any(self.system_schemas),
            None => (self.is_own_table)(&path.lowercase()),
        }
    }
}

pub(crate) fn words(list: &'static str) -> HashSet<&'static str> {
    list.split_ascii_whitespace().collect()
}

pub(super) fn is_keyword(token: Token) -> bool {
    let is_listed = |word| KEYWORDS.contains(&*String::from_utf8_lossy(word).to_ascii_lowercase());
    matches!(token, Token::Word(word) if is_listed(word))
}
