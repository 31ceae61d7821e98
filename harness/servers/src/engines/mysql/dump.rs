//! Adapting the statements of a schema, such as `mysqldump` writes, to the template.

use std::ops::Range;

use atmostonce_sql::{Lexeme, Syntax, begins, lexemes, replace};

use crate::error::{Error, Result};
use crate::sql::dialect::{Adapted, Destination};
use crate::sql::statements::{Client, Command};

const REPLICATION: &[&str] = &[
    "set @ @ session . sql_log_bin",
    "set sql_log_bin",
    "set @ @ global . gtid_purged",
    "change master to",
    "change replication source to",
];
const PRIVILEGES: &[&str] = &["grant", "revoke", "flush privileges", "set default role"];
/// The last word of `CREATE OR REPLACE ALGORITHM = MERGE`, wherever that is cut short.
const BEFORE_DEFINER: &[&str] = &[
    "create",
    "alter",
    "replace",
    "undefined",
    "merge",
    "temptable",
];

pub(super) const SYNTAX: Syntax = Syntax::BACKTICKED;

pub(super) const CLIENT: Client = Client {
    syntax: SYNTAX,
    command,
    dump_command: "mysqldump --hex-blob",
};

fn command<'a>(line: &'a str, word: &str) -> Option<(Command<'a>, usize)> {
    match word {
        // It needs no delimiter.
        "use" => {
            let name = lexemes(SYNTAX, line).nth(1);
            let length = name.map_or(line.len(), |name| name.span().end);
            Some((Command::Use(name.map(|name| name.name())), length))
        }
        "delimiter" => {
            let delimiter = line.split_whitespace().nth(1);
            Some((Command::Delimiter(delimiter), line.len()))
        }
        _ => None,
    }
}

pub(super) fn adapt(sql: &str, destination: &Destination) -> Adapted {
    if lexemes(SYNTAX, sql)
        .next()
        .is_none_or(|first| first.is_any(&["insert", "replace"]))
    {
        return Adapted::Unchanged;
    }
    let words: Vec<_> = lexemes(SYNTAX, sql).collect();
    if REPLICATION.iter().any(|start| begins(&words, start)) {
        return Adapted::Needless;
    }
    if destination.is_confined {
        let is_about_account = words
            .get(1)
            .is_some_and(|noun| noun.is_any(&["user", "role"]));
        let manages_account = is_about_account && words[0].is_any(&["create", "alter", "drop"]);
        if manages_account || PRIVILEGES.iter().any(|start| begins(&words, start)) {
            return Adapted::AboutRoles;
        }
    }
    about_own_database(sql, &words, destination)
        .unwrap_or_else(|| Adapted::to(replace(sql, definers(sql), " ")))
}

/// `CREATE`, `ALTER` or `DROP DATABASE`, of the one that the file is a dump of.
fn about_own_database(sql: &str, words: &[Lexeme], destination: &Destination) -> Option<Adapted> {
    let [verb, noun, rest @ ..] = words else {
        return None;
    };
    if !verb.is_any(&["create", "alter", "drop"]) || !noun.is_any(&["database", "schema"]) {
        return None;
    }
    let mut rest = rest
        .iter()
        .skip_while(|word| word.is_any(&["if", "not", "exists"]));
    let name = rest.next()?;
    let is_own = match destination.alias {
        Some(alias) => name.name() == alias,
        // A dump with no USE still names its database, around code that was stored under another
        // collation.
        None => verb.is("alter") && name.text.starts_with('`'),
    };
    let options: Vec<_> = rest.map(|word| &sql[word.span()]).collect();
    is_own.then(|| match options.join(" ") {
        none if none.is_empty() => Adapted::Needless,
        options => Adapted::to(format!("alter database {} {options}", destination.database)),
    })
}

/// Where `DEFINER = account` stands. Without it, stored code runs as the account that made it.
pub(super) fn definers(sql: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut words = lexemes(SYNTAX, sql).peekable();
    while let Some(before) = words.next() {
        let Some(keyword) =
            words.next_if(|word| word.is("definer") && before.is_any(BEFORE_DEFINER))
        else {
            continue;
        };
        let Some(mut last) = words
            .next_if(|word| word.is("="))
            .and_then(|_| words.next())
        else {
            continue;
        };
        // A host with no quotes, and `CURRENT_USER()`, are several tokens.
        while let Some(sign) = words.next_if(|word| word.is_any(&["@", ".", "-", "("])) {
            last = words.next().unwrap_or(sign);
        }
        spans.push(keyword.span().start..last.span().end);
    }
    spans
}

/// Any account may commit or roll back any other's XA transaction, and one that is left prepared
/// has no owner to tell it by. No privilege guards against either.
pub(super) fn check_no_xa(sql: &str) -> Result<()> {
    let mut after_xa = false;
    for word in lexemes(SYNTAX, sql) {
        if after_xa && word.is_any(&["start", "begin", "prepare", "commit", "rollback"]) {
            return Err(Error::new(
                "XA transactions belong to the whole server, so they are refused on a server of \
                 yours; leave out `url`",
            ));
        }
        after_xa = word.is("xa");
    }
    Ok(())
}

/// `'payment ' || id` is 0 or 1 in MySQL, which would give every effect the same name.
pub(super) fn joins_text_with_or(sql: &str) -> bool {
    let selected: Vec<_> = lexemes(SYNTAX, sql)
        .take_while(|word| !word.is("from"))
        .collect();
    let is_text = |word: &Lexeme| word.text.starts_with(['\'', '"']);
    let compares = selected
        .iter()
        .any(|word| word.is_any(&["=", "<", ">", "like", "in", "is"]));
    let joins =
        |four: &[Lexeme]| begins(&four[1..], "| |") && (is_text(&four[0]) || is_text(&four[3]));
    !compares && selected.windows(4).any(joins)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definer_is_found_in_every_spelling_and_not_in_data() {
        for (sql, without) in [
            (
                "/*!50003 CREATE*/ /*!50017 DEFINER=`a b`@`%`*/ /*!50003 TRIGGER",
                "/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER",
            ),
            (
                "create algorithm=merge definer = a@10.0.0.1 sql security definer view",
                "create algorithm=merge  sql security definer view",
            ),
            (
                "do 1; CREATE /* x */ DEFINER=CURRENT_USER() PROCEDURE",
                "do 1; CREATE /* x */  PROCEDURE",
            ),
            (
                "update t set definer = 'create definer=a'",
                "update t set definer = 'create definer=a'",
            ),
        ] {
            assert_eq!(replace(sql, definers(sql), ""), without);
        }
    }

    #[test]
    fn or_between_texts_is_told_from_or_between_conditions() {
        assert!(joins_text_with_or(
            "select 'payment ' || id from t where a = 1"
        ));
        assert!(!joins_text_with_or(
            "select concat('a || ', id) from t where a = 'x' || b = 'y'"
        ));
        assert!(!joins_text_with_or(
            "select id, if(a = 'x' || b, 'done', 'failed') from t"
        ));
    }
}
