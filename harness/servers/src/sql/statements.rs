//! Splitting a script into statements. Sent whole, a Postgres script would be one transaction,
//! which some statements refuse to be in, and an error would have no line.

use super::tokens::{Lexer, through, tokens};
use crate::error::Error;
use crate::spec::Kind;

/// Commands of `psql` that change nothing in the database.
const IGNORED: &[&str] = &[
    "\\restrict",
    "\\unrestrict",
    "\\echo",
    "\\timing",
    "\\set on_error_stop",
    "\\encoding sql_ascii",
];
const STORED_CODE: &[&str] = &["function", "procedure", "trigger", "event"];

#[derive(Debug, Default)]
pub(super) struct Script {
    pub statements: Vec<Statement>,
    /// The database that it chooses with `\connect` or `USE`.
    pub database: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Statement {
    pub line: usize,
    pub sql: String,
    /// The rows that follow `COPY ... FROM stdin`.
    pub data: Option<String>,
    /// It comes after a `\connect`.
    pub in_new_session: bool,
}

/// An error comes with its line.
pub(super) fn split(kind: Kind, text: &str) -> Result<Script, (usize, Error)> {
    let mysql = kind == Kind::Mysql;
    let mut reader = Reader {
        lexer: Lexer { mysql },
        rest: text,
        line: 1,
        delimiter: ";",
        has_connected: false,
    };
    let mut script = Script::default();
    while reader.skip_to_statement() {
        let line = reader.line;
        let first = reader.rest.lines().next().unwrap_or_default();
        let start: String = first
            .chars()
            .take(32)
            .flat_map(char::to_lowercase)
            .collect();
        let word = start.split([' ', '\t', '`']).next().unwrap_or_default();
        if mysql && word == "use" {
            // It needs no delimiter.
            let name = tokens(kind, first).nth(1);
            reader.take(name.map_or(first.len(), |name| name.span().end));
            script
                .choose(name.map(|name| name.name(kind)))
                .map_err(|error| (line, error))?;
        } else if matches!(word, "\\c" | "\\connect") {
            reader.has_connected = true;
            script
                .choose(connected_to(reader.take(first.len())))
                .map_err(|error| (line, error))?;
        } else if mysql && word == "delimiter" {
            let delimiter = reader.take(first.len()).split_whitespace().nth(1);
            reader.delimiter =
                delimiter.ok_or((line, Error::new("DELIMITER names no delimiter")))?;
        } else if IGNORED.iter().any(|command| start.starts_with(command)) {
            reader.take(first.len());
        } else if word.starts_with('\\') {
            let hint = "Run the file with that client, as the link's `migrate` command.";
            return Err((
                line,
                Error::new(format!("{word} is a command of the client, not SQL")).hint(hint),
            ));
        } else {
            script.statements.extend(reader.statement());
        }
    }
    Ok(script)
}

impl Script {
    fn choose(&mut self, name: Option<String>) -> Result<(), Error> {
        let Some(name) = name else { return Ok(()) };
        let first = self.database.get_or_insert_with(|| name.clone());
        if *first == name {
            return Ok(());
        }
        Err(Error::new(format!(
            "a schema may use one database, and this one uses {first} and {name}"
        ))
        .hint("Give each database a file and a link of its own."))
    }
}

/// The database in `\connect shop`, or in `\connect -reuse-previous=on "dbname='my shop'"`. A dash
/// keeps the present one.
fn connected_to(command: &str) -> Option<String> {
    let arguments = command.split_once([' ', '\t'])?.1.trim_start();
    let arguments = arguments
        .strip_prefix("-reuse-previous=on")
        .unwrap_or(arguments)
        .trim_start();
    let name = match tokens(Kind::Postgres, arguments).next()? {
        quoted if quoted.text.starts_with(['"', '\'']) => quoted.name(Kind::Postgres),
        _ => arguments.split([' ', '\t', ';']).next()?.to_owned(),
    };
    let in_setting = name
        .strip_prefix("dbname=")
        .map(|value| value.trim_matches('\'').replace("\\'", "'"));
    Some(in_setting.unwrap_or(name)).filter(|name| name != "-")
}

struct Reader<'a> {
    lexer: Lexer,
    rest: &'a str,
    line: usize,
    delimiter: &'a str,
    /// Since the last statement.
    has_connected: bool,
}

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        self.line += taken.matches('\n').count();
        taken
    }

    /// Returns whether there is one.
    fn skip_to_statement(&mut self) -> bool {
        loop {
            self.take(self.rest.len() - self.rest.trim_start().len());
            let Some(length) = self.lexer.comment(self.rest) else {
                return !self.rest.is_empty();
            };
            self.take(length);
        }
    }

    fn statement(&mut self) -> Option<Statement> {
        let (line, mut shape, mut length) = (self.line, Shape::default(), 0);
        while let Some(rest) = self.rest.get(length..).filter(|rest| !rest.is_empty()) {
            if rest.starts_with(self.delimiter) && (self.delimiter != ";" || shape.is_whole()) {
                break;
            }
            let comment = self.lexer.comment(rest);
            let token = &rest[..comment.unwrap_or_else(|| self.lexer.token(rest))];
            if comment.is_none() && !token.trim().is_empty() {
                shape.read(token, self.lexer.mysql);
            }
            length += token.len();
        }
        let sql = self.take(length).trim_end().to_string();
        self.take(self.delimiter.len().min(self.rest.len()));
        let data = shape.copies_in.then(|| self.rows_to_copy());
        (!sql.is_empty()).then(|| Statement {
            line,
            sql,
            data,
            in_new_session: std::mem::take(&mut self.has_connected),
        })
    }

    fn rows_to_copy(&mut self) -> String {
        self.take(through(self.rest, 0, "\n"));
        let lines = self
            .rest
            .split_inclusive('\n')
            .take_while(|line| line.trim_end() != "\\.");
        let rows = self.take(lines.map(str::len).sum());
        self.take(through(self.rest, 0, "\n"));
        rows.into()
    }
}

/// Enough of a statement's structure to tell whether a semicolon ends it.
#[derive(Default)]
struct Shape {
    first: String,
    last: String,
    parentheses: u32,
    /// Whether it creates stored code, whose blocks hold semicolons.
    is_code: bool,
    blocks: u32,
    copies_in: bool,
}

impl Shape {
    fn read(&mut self, token: &str, mysql: bool) {
        let word = if token.len() < 16 {
            token.to_lowercase()
        } else {
            "?".into()
        };
        match (self.last.as_str(), word.as_str()) {
            (_, "(") => self.parentheses += 1,
            (_, ")") => self.parentheses = self.parentheses.saturating_sub(1),
            (".", _) => {}
            _ if self.parentheses > 0 => {}
            ("from", "stdin") => self.copies_in = self.first == "copy",
            (_, word) if self.first == "create" && STORED_CODE.contains(&word) => {
                self.is_code = true
            }
            // Of MySQL's blocks, only BEGIN and CASE were counted, so `END IF` and the like close
            // none.
            ("end", "if" | "loop" | "while" | "repeat") if mysql && self.is_code => {
                self.blocks += 1
            }
            ("end", "case") => {}
            (_, "begin" | "case") if self.is_code => self.blocks += 1,
            (_, "end") => self.blocks = self.blocks.saturating_sub(1),
            _ => {}
        }
        if self.first.is_empty() {
            self.first.clone_from(&word);
        }
        self.last = word;
    }

    fn is_whole(&self) -> bool {
        self.parentheses == 0 && self.blocks == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each of `statements` must come out whole when they are joined by semicolons.
    fn assert_kept_whole(kind: Kind, statements: &[&str]) {
        let found = split(kind, &statements.join(";\n")).unwrap().statements;
        assert_eq!(
            found
                .iter()
                .map(|statement| &statement.sql)
                .collect::<Vec<_>>(),
            statements
        );
    }

    #[test]
    fn a_semicolon_inside_anything_does_not_end_a_postgres_statement() {
        assert_kept_whole(
            Kind::Postgres,
            &[
                r#"select ';', 'a\', e'\';', 'it''s;', ";" /* ; /* ; */ ; */, a$b$, $1"#,
                "create function f() returns int as $ü$ begin; $$; end $ü$ language plpgsql",
                "create function g() returns int begin atomic select case when true then 1 end; select 2; end",
                "create rule r as on insert to t do (select 1; select 2)",
                "begin",
                "select 1 -- ;\n + 1",
            ],
        );
    }

    #[test]
    fn a_semicolon_inside_anything_does_not_end_a_mysql_statement() {
        assert_kept_whole(
            Kind::Mysql,
            &[
                r#"select '\';', "\";", `a\`, `;`, 1--1"#,
                "/*!40101 set names utf8mb4 */",
                "create procedure p() begin if 1 then do 1; end if; case when 1 then do t.end; end case; begin end; end",
                "create table event (begin int, `end` int)",
                "select 1 # ;\n + 1",
            ],
        );
    }

    #[test]
    fn dumps_keep_their_rows_delimiters_and_line_numbers() {
        let dump =
            "\\restrict key\n-- rows\ncopy t (a) from stdin;\nx;'\n\\.\n\nselect 1;;\n-- the end";
        let copy = Statement {
            line: 3,
            sql: "copy t (a) from stdin".into(),
            data: Some("x;'\n".into()),
            ..Statement::default()
        };
        assert_eq!(
            split(Kind::Postgres, dump).unwrap().statements,
            [
                copy,
                Statement {
                    line: 7,
                    sql: "select 1".into(),
                    ..Statement::default()
                }
            ]
        );

        let found = split(
            Kind::Mysql,
            "DELIMITER $$\nif a then b; end if$$\ndelimiter ;\ndo 1;",
        )
        .unwrap()
        .statements;
        assert_eq!(
            found.iter().map(|s| (s.line, &*s.sql)).collect::<Vec<_>>(),
            [(2, "if a then b; end if"), (4, "do 1")]
        );
    }

    #[test]
    fn the_database_that_a_dump_chooses_is_read_however_it_is_quoted() {
        for (kind, script, name) in [
            (Kind::Mysql, "USE `my ``shop`; do 1", "my `shop"),
            (Kind::Mysql, "use Shop\ndo 1", "Shop"),
            (Kind::Postgres, "\\c shop;\n\\c - clerk\nselect 1", "shop"),
            (Kind::Postgres, "\\connect \"Shop\"\nselect 1", "Shop"),
            (
                Kind::Postgres,
                "\\connect -reuse-previous=on \"dbname='my-shop'\"\nselect 1",
                "my-shop",
            ),
        ] {
            let script = split(kind, script).unwrap();
            assert_eq!(
                (script.database.as_deref(), script.statements.len()),
                (Some(name), 1)
            );
        }
    }

    #[test]
    fn a_second_database_or_a_command_of_the_client_is_an_error_with_its_line() {
        for (kind, script) in [
            (Kind::Mysql, "use a;\nUSE shop;"),
            (Kind::Postgres, "\\c a\n\\c shop"),
            (Kind::Postgres, "\n\\i a"),
        ] {
            assert_eq!(split(kind, script).unwrap_err().0, 2, "{script}");
        }
    }

    #[test]
    fn no_part_of_a_script_makes_the_reader_panic() {
        let script = "é$é e'\\é' $é$ /*é*/ `é` \"é\\é --é\n#é\nuse é\n\\c \"é\ndelimiter é\ncopy t from stdin;é\n\\.";
        let cuts: Vec<_> = script
            .char_indices()
            .map(|(at, _)| at)
            .chain([script.len()])
            .collect();
        for (from, to) in cuts
            .iter()
            .flat_map(|from| cuts.iter().map(move |to| (*from, *to)))
            .filter(|(f, t)| f <= t)
        {
            for kind in [Kind::Postgres, Kind::Mysql] {
                let found = split(kind, &script[from..to])
                    .unwrap_or_default()
                    .statements;
                assert!(
                    found
                        .iter()
                        .all(|statement| script.contains(&statement.sql))
                );
            }
        }
    }
}
