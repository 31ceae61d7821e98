//! SQL text as words, quotations and signs, so that what is inside a string or a comment is never
//! taken for a keyword.

use std::ops::Range;

use crate::spec::Kind;

#[derive(Clone, Copy)]
pub(super) struct Lexer {
    pub mysql: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    start: usize,
}

/// Leaves out white space and comments, and the marks around the comments that MySQL runs.
pub(super) fn tokens(kind: Kind, sql: &str) -> impl Iterator<Item = Token<'_>> {
    let lexer = Lexer {
        mysql: kind == Kind::Mysql,
    };
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let rest = sql[at..].trim_start();
            let start = sql.len() - rest.len();
            let skipped = lexer.comment(rest).or_else(|| lexer.version_mark(rest));
            at = start + skipped.unwrap_or_else(|| lexer.token(rest));
            if skipped.is_none() {
                return (at > start).then(|| Token {
                    text: &sql[start..at],
                    start,
                });
            }
        }
    })
}

/// Whether the tokens begin with these words, which are separated by spaces.
pub(super) fn begins(tokens: &[Token], words: &str) -> bool {
    words
        .split(' ')
        .enumerate()
        .all(|(index, word)| tokens.get(index).is_some_and(|token| token.is(word)))
}

/// `spans` are in order, and do not overlap.
pub(super) fn replace(
    sql: &str,
    spans: impl IntoIterator<Item = Range<usize>>,
    with: &str,
) -> String {
    let mut replaced = String::new();
    let mut copied = 0;
    for span in spans {
        replaced.push_str(&sql[copied..span.start]);
        replaced.push_str(with);
        copied = span.end;
    }
    replaced + &sql[copied..]
}

impl Token<'_> {
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    /// The name that it stands for. Postgres folds one that has no quotes to lower case.
    pub fn name(&self, kind: Kind) -> String {
        let unquoted = ["\"", "'", "`"].into_iter().find_map(|quote| {
            let inner = self.text.strip_prefix(quote)?.strip_suffix(quote)?;
            Some(inner.replace(&quote.repeat(2), quote))
        });
        unquoted.unwrap_or_else(|| {
            if kind == Kind::Mysql {
                self.text.into()
            } else {
                self.text.to_ascii_lowercase()
            }
        })
    }
}

impl Lexer {
    /// The length of the comment that `text` starts with. MySQL runs those that start with `/*!`.
    pub fn comment(self, text: &str) -> Option<usize> {
        let dashes = text
            .strip_prefix("--")
            .is_some_and(|rest| !self.mysql || !rest.starts_with(|c: char| c > ' '));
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

    /// The length of the `/*!80000` or `*/` that `text` starts with.
    fn version_mark(self, text: &str) -> Option<usize> {
        let opened = text
            .strip_prefix("/*!")
            .map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()));
        let rest = opened
            .or_else(|| text.strip_prefix("*/"))
            .filter(|_| self.mysql)?;
        Some(text.len() - rest.len())
    }

    /// The length of the quotation, word or character that `text` starts with.
    pub fn token(self, text: &str) -> usize {
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        match text.as_bytes() {
            [b'\'' | b'"', ..] => quoted(text, self.mysql),
            [b'`', ..] if self.mysql => quoted(text, false),
            [b'e' | b'E', b'\'', ..] if !self.mysql => 1 + quoted(&text[1..], true),
            [b'$', ..] if !self.mysql => match text[1..]
                .find(|c| !in_word(c))
                .and_then(|end| text.get(..end + 2))
            {
                Some(tag) if tag.ends_with('$') => through(text, tag.len(), tag),
                _ => 1,
            },
            _ if text.starts_with(in_word) => text
                .find(|c| !in_word(c) && (self.mysql || c != '$'))
                .unwrap_or(text.len()),
            _ => text.chars().next().map_or(0, char::len_utf8),
        }
    }
}

/// The length of `text` up to and with the first `end` after `from`. The server reports one that is
/// missing.
pub(super) fn through(text: &str, from: usize, end: &str) -> usize {
    text[from..]
        .find(end)
        .map_or(text.len(), |at| from + at + end.len())
}

fn quoted(text: &str, backslash_escapes: bool) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while let Some(&byte) = bytes.get(at) {
        if (byte == b'\\' && backslash_escapes)
            || (byte == bytes[0] && bytes.get(at + 1) == Some(&byte))
        {
            at += 1;
        } else if byte == bytes[0] {
            return at + 1;
        }
        at += 1;
    }
    text.len()
}
