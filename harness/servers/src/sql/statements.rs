//! Splitting a script into statements. Sent whole, a Postgres script would be one transaction, which some statements
//! refuse to be in, and an error would have no line.

use crate::error::Error;
use crate::spec::Kind;

/// Commands of `psql` that change nothing in the database.
const IGNORED: &[&str] = &["\\restrict", "\\unrestrict", "\\echo", "\\timing", "\\set on_error_stop"];
const STORED_CODE: &[&str] = &["function", "procedure", "trigger", "event"];

#[derive(Debug, PartialEq)]
pub(super) struct Statement {
    pub line: usize,
    pub sql: String,
    /// The rows that follow `COPY ... FROM stdin`.
    pub data: Option<String>,
}

/// An error comes with its line.
pub(super) fn split(kind: Kind, script: &str) -> Result<Vec<Statement>, (usize, Error)> {
    let mut reader = Reader { mysql: kind == Kind::Mysql, rest: script, line: 1, delimiter: ";" };
    let mut statements = Vec::new();
    while reader.skip_to_statement() {
        let (line, first) = (reader.line, reader.rest.lines().next().unwrap_or_default());
        let start: String = first.chars().take(32).flat_map(char::to_lowercase).collect();
        let word = start.split([' ', '\t', '`']).next().unwrap_or_default();
        if (reader.mysql && word == "use") || matches!(word, "\\c" | "\\connect") {
            let hint = "Leave that line out: each trial gets a database of its own, with a name of its own.";
            return Err((line, Error::new("a schema may not choose its database").hint(hint)));
        } else if reader.mysql && word == "delimiter" {
            let delimiter = reader.take(first.len()).split_whitespace().nth(1);
            reader.delimiter = delimiter.ok_or((line, Error::new("DELIMITER names no delimiter")))?;
        } else if IGNORED.iter().any(|command| start.starts_with(command)) {
            reader.take(first.len());
        } else if word.starts_with('\\') {
            let hint = "Run the file with that client, as the link's `migrate` command.";
            return Err((line, Error::new(format!("{word} is a command of the client, not SQL")).hint(hint)));
        } else {
            statements.extend(reader.statement());
        }
    }
    Ok(statements)
}

struct Reader<'a> {
    mysql: bool,
    rest: &'a str,
    line: usize,
    delimiter: &'a str,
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
            let Some(length) = self.comment(self.rest) else { return !self.rest.is_empty() };
            self.take(length);
        }
    }

    fn statement(&mut self) -> Option<Statement> {
        let (line, mut shape, mut length) = (self.line, Shape::default(), 0);
        while let Some(rest) = self.rest.get(length..).filter(|rest| !rest.is_empty()) {
            if rest.starts_with(self.delimiter) && (self.delimiter != ";" || shape.is_whole()) {
                break;
            }
            let comment = self.comment(rest);
            let token = &rest[..comment.unwrap_or_else(|| self.token(rest))];
            if comment.is_none() && !token.trim().is_empty() {
                shape.read(token, self.mysql);
            }
            length += token.len();
        }
        let sql = self.take(length).trim_end().to_string();
        self.take(self.delimiter.len().min(self.rest.len()));
        let data = shape.copies_in.then(|| self.rows_to_copy());
        (!sql.is_empty()).then_some(Statement { line, sql, data })
    }

    fn rows_to_copy(&mut self) -> String {
        self.take(through(self.rest, 0, "\n"));
        let lines = self.rest.split_inclusive('\n').take_while(|line| line.trim_end() != "\\.");
        let rows = self.take(lines.map(str::len).sum());
        self.take(through(self.rest, 0, "\n"));
        rows.into()
    }

    /// The length of the comment that `text` starts with. MySQL runs those that start with `/*!`.
    fn comment(&self, text: &str) -> Option<usize> {
        let dashes = text.strip_prefix("--").is_some_and(|rest| !self.mysql || !rest.starts_with(|c: char| c > ' '));
        if dashes || (self.mysql && text.starts_with('#')) {
            return Some(through(text, 0, "\n"));
        }
        if !text.starts_with("/*") || (self.mysql && text.starts_with("/*!")) {
            return None;
        }
        // Postgres's comments nest.
        let (mut depth, mut at) = (1, 2);
        while depth > 0 && at < text.len() {
            match &text.as_bytes()[at..] {
                [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
                [b'/', b'*', ..] if !self.mysql => (depth, at) = (depth + 1, at + 2),
                _ => at += 1,
            }
        }
        Some(at)
    }

    /// The length of the quotation, word or character that `text` starts with.
    fn token(&self, text: &str) -> usize {
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        match text.as_bytes() {
            [b'\'' | b'"', ..] => quoted(text, self.mysql),
            [b'`', ..] if self.mysql => quoted(text, false),
            [b'e' | b'E', b'\'', ..] if !self.mysql => 1 + quoted(&text[1..], true),
            [b'$', ..] if !self.mysql => match text[1..].find(|c| !in_word(c)).and_then(|end| text.get(..end + 2)) {
                Some(tag) if tag.ends_with('$') => through(text, tag.len(), tag),
                _ => 1,
            },
            _ if text.starts_with(in_word) => {
                text.find(|c| !in_word(c) && (self.mysql || c != '$')).unwrap_or(text.len())
            }
            _ => text.chars().next().map_or(0, char::len_utf8),
        }
    }
}

/// The length of `text` up to and with the first `end` after `from`. The server reports one that is missing.
fn through(text: &str, from: usize, end: &str) -> usize {
    text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
}

fn quoted(text: &str, backslash_escapes: bool) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while let Some(&byte) = bytes.get(at) {
        if (byte == b'\\' && backslash_escapes) || (byte == bytes[0] && bytes.get(at + 1) == Some(&byte)) {
            at += 1;
        } else if byte == bytes[0] {
            return at + 1;
        }
        at += 1;
    }
    text.len()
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
        let word = if token.len() < 16 { token.to_lowercase() } else { "?".into() };
        match (self.last.as_str(), word.as_str()) {
            (_, "(") => self.parentheses += 1,
            (_, ")") => self.parentheses = self.parentheses.saturating_sub(1),
            (".", _) => {}
            _ if self.parentheses > 0 => {}
            ("from", "stdin") => self.copies_in = self.first == "copy",
            (_, word) if self.first == "create" && STORED_CODE.contains(&word) => self.is_code = true,
            // Of MySQL's blocks, only BEGIN and CASE were counted, so `END IF` and the like close none.
            ("end", "if" | "loop" | "while" | "repeat") if mysql && self.is_code => self.blocks += 1,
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
        let found = split(kind, &statements.join(";\n")).unwrap();
        assert_eq!(found.iter().map(|statement| &statement.sql).collect::<Vec<_>>(), statements);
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
        let dump = "\\restrict key\n-- rows\ncopy t (a) from stdin;\nx;'\n\\.\n\nselect 1;;\n-- the end";
        let copy = Statement { line: 3, sql: "copy t (a) from stdin".into(), data: Some("x;'\n".into()) };
        assert_eq!(
            split(Kind::Postgres, dump).unwrap(),
            [copy, Statement { line: 7, sql: "select 1".into(), data: None }]
        );

        let found = split(Kind::Mysql, "DELIMITER $$\nif a then b; end if$$\ndelimiter ;\ndo 1;").unwrap();
        assert_eq!(
            found.iter().map(|s| (s.line, &*s.sql)).collect::<Vec<_>>(),
            [(2, "if a then b; end if"), (4, "do 1")]
        );
    }

    #[test]
    fn leaving_the_database_or_a_command_of_the_client_is_an_error_with_its_line() {
        for (kind, script) in
            [(Kind::Mysql, "do 1;\nUSE shop;"), (Kind::Postgres, "\n\\c shop"), (Kind::Postgres, "\n\\i a")]
        {
            assert_eq!(split(kind, script).unwrap_err().0, 2, "{script}");
        }
    }

    #[test]
    fn no_part_of_a_script_makes_the_reader_panic() {
        let script = "é$é e'\\é' $é$ /*é*/ `é` \"é\\é --é\n#é\ndelimiter é\ncopy t from stdin;é\n\\.";
        let cuts: Vec<_> = script.char_indices().map(|(at, _)| at).chain([script.len()]).collect();
        for (from, to) in cuts.iter().flat_map(|from| cuts.iter().map(move |to| (*from, *to))).filter(|(f, t)| f <= t) {
            for kind in [Kind::Postgres, Kind::Mysql] {
                let found = split(kind, &script[from..to]).unwrap_or_default();
                assert!(found.iter().all(|statement| script.contains(&statement.sql)));
            }
        }
    }
}
