//! Tokens as they are written and where, for code that rewrites a statement.

use std::ops::Range;

use crate::lexer::Lexer;
use crate::syntax::Syntax;
use crate::token::Token;

#[derive(Clone, Copy)]
pub struct Lexeme<'a> {
    pub token: Token<'a>,
    /// With its quotes.
    pub text: &'a str,
    start: usize,
    folds: bool,
}

pub fn lexemes(syntax: Syntax, sql: &str) -> impl Iterator<Item = Lexeme<'_>> {
    let mut lexer = Lexer::new(sql.as_bytes(), syntax);
    std::iter::from_fn(move || {
        while lexer.skip_filler() {}
        let start = lexer.offset();
        Some(Lexeme {
            token: lexer.next()?,
            // Only ASCII ends a token, so this cuts no character.
            text: &sql[start..lexer.offset()],
            start,
            folds: syntax.folds_names,
        })
    })
}

/// Whether the lexemes begin with these words, which are separated by spaces.
pub fn begins(lexemes: &[Lexeme], words: &str) -> bool {
    let mut rest = lexemes.iter();
    words
        .split(' ')
        .all(|word| rest.next().is_some_and(|next| next.is(word)))
}

/// `spans` are in order, and do not overlap.
pub fn replace(sql: &str, spans: impl IntoIterator<Item = Range<usize>>, with: &str) -> String {
    let mut replaced = String::new();
    let mut copied = 0;
    for span in spans {
        replaced.push_str(&sql[copied..span.start]);
        replaced.push_str(with);
        copied = span.end;
    }
    replaced + &sql[copied..]
}

impl Lexeme<'_> {
    /// `word` may be a sign or a number too.
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    /// The name that it stands for.
    pub fn name(&self) -> String {
        let unquoted = ["\"", "'", "`"].into_iter().find_map(|quote| {
            let inner = self.text.strip_prefix(quote)?.strip_suffix(quote)?;
            Some(inner.replace(&quote.repeat(2), quote))
        });
        match unquoted {
            Some(name) => name,
            None if self.folds => self.text.to_ascii_lowercase(),
            None => self.text.into(),
        }
    }
}
