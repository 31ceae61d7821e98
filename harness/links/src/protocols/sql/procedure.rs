//! The writes of a procedure that follow a commit, and its code with one of them made to fail.
//!
//! A procedure runs inside the server, where no link can inject a fault. So for one call the server
//! is given other code.

use std::ops::Range;

use atmostonce_sql::{Token, lexemes};

use super::dialect::Dialect;
use super::kinds::{Commits, StatementKind};
use super::naming::{self, Named, created};
use super::path::Path;

const END: Token = Token::Symbol(b';');
/// A statement that follows one of these starts there.
const OPENERS: [&str; 6] = ["begin", "then", "else", "do", "loop", "repeat"];
const VERBS: &str = "insert update delete replace merge with call perform execute truncate \
    create alter drop commit start";

#[derive(Debug)]
pub(crate) struct Procedure {
    /// Its CREATE statement.
    text: String,
    name: Range<usize>,
    pub(super) writes: Vec<Write>,
}

#[derive(Debug)]
pub(super) struct Write {
    pub name: String,
    /// Without its semicolon.
    place: Range<usize>,
    /// How many commits are written before it.
    commits: usize,
    /// One of them is after the write before this one.
    follows_commit: bool,
    /// It is between START TRANSACTION and COMMIT.
    in_block: bool,
    /// The server commits before it.
    commits_first: bool,
}

impl Procedure {
    pub(super) fn read(text: &[u8], dialect: &Dialect) -> Option<Procedure> {
        let text = str::from_utf8(text).ok()?;
        let (tokens, places) = tokenize(text, 0..text.len(), dialect);
        let (_, rest) = created(&tokens).filter(|(what, _)| what.is("procedure"))?;
        let first = tokens.len() - rest.len();
        let last = first + Path::read(rest)?.length - 1;
        let code = if dialect.code_is_quoted {
            let code = tokens.windows(2).find_map(|pair| match pair {
                [before, Token::Value(code)] if before.is("as") => Some(code),
                _ => None,
            })?;
            let start = code.as_ptr().addr() - text.as_ptr().addr();
            start..start + code.len()
        } else {
            places[last].end..text.len()
        };
        let name = places[first].start..places[last].end;
        Some(Procedure {
            writes: writes(text, code, dialect),
            name,
            text: text.to_owned(),
        })
    }

    /// The writes at which a conflict leaves more done than one at an earlier write does.
    pub(super) fn later_writes(
        &self,
        dialect: &Dialect,
        is_open: bool,
        autocommit: bool,
    ) -> Vec<usize> {
        let is_later = |index: &usize| {
            let write = &self.writes[*index];
            let commits_itself = autocommit && !write.in_block;
            match (dialect.implicit_transactions, is_open) {
                (false, _) => !is_open && write.follows_commit,
                (true, true) => write.follows_commit || (commits_itself && write.commits > 0),
                (true, false) => *index > 0 && (write.follows_commit || commits_itself),
            }
        };
        (0..self.writes.len()).filter(is_later).collect()
    }

    /// Its name and all that follows that.
    pub fn definition(&self) -> &str {
        &self.text[self.name.start..]
    }

    /// The same, with `code` before that write.
    pub fn with_before(&self, write: usize, code: &str) -> String {
        let at = self.writes[write].place.start;
        format!(
            "{}{code} {}",
            &self.text[self.name.start..at],
            &self.text[at..]
        )
    }

    /// The same under another name, with `code` in place of that write.
    pub fn copy_with(&self, name: &str, write: usize, code: &str) -> String {
        let place = &self.writes[write].place;
        format!(
            "{name}{}{code}{}",
            &self.text[self.name.end..place.start],
            &self.text[place.end..]
        )
    }

    pub fn commits_before(&self, write: usize) -> bool {
        self.writes[write].commits_first
    }
}

fn tokenize<'a>(
    text: &'a str,
    part: Range<usize>,
    dialect: &Dialect,
) -> (Vec<Token<'a>>, Vec<Range<usize>>) {
    let in_text = |span: Range<usize>| part.start + span.start..part.start + span.end;
    lexemes(dialect.syntax, &text[part.clone()])
        .map(|lexeme| (lexeme.token, in_text(lexeme.span())))
        .unzip()
}

fn writes(text: &str, code: Range<usize>, dialect: &Dialect) -> Vec<Write> {
    let (tokens, places) = tokenize(text, code, dialect);
    let mut writes: Vec<Write> = Vec::new();
    let mut commits = 0;
    let mut in_block = false;
    let mut next = 1;
    while next + 1 < tokens.len() {
        let at = next;
        next += 1;
        let starts = tokens[at - 1] == END || tokens[at - 1].is_any(&OPENERS);
        // `replace(a, b, c)` and its like are functions.
        if !starts || !tokens[at].is_in(VERBS) || tokens[at + 1] == Token::Symbol(b'(') {
            continue;
        }
        next = at
            + tokens[at..]
                .iter()
                .take_while(|token| **token != END)
                .count();
        let statement = naming::unwrapped(&tokens[at..next]);
        match naming::classify(statement, dialect) {
            Named::Other(kind @ (StatementKind::Commit | StatementKind::Begin), _) => {
                commits += 1;
                in_block = kind == StatementKind::Begin;
            }
            Named::Other(StatementKind::Write, name) => {
                let commits_first = (dialect.commits)(statement) != Commits::Never;
                commits += usize::from(commits_first);
                in_block &= !commits_first;
                let follows_commit = commits > writes.last().map_or(0, |last| last.commits);
                let place = places[at].start..places[next - 1].end;
                writes.push(Write {
                    name,
                    place,
                    commits,
                    follows_commit,
                    in_block,
                    commits_first,
                });
                commits += usize::from(commits_first);
            }
            _ => {}
        }
    }
    writes
}
