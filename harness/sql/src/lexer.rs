//! Splits SQL into tokens. Any bytes are accepted: text may be in any encoding, or cut short.

use crate::nesting::Nesting;
use crate::syntax::Syntax;
use crate::token::Token;

pub struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    syntax: Syntax,
    in_executable_comment: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8], syntax: Syntax) -> Self {
        Lexer {
            text,
            at: 0,
            syntax,
            in_executable_comment: false,
        }
    }

    /// How much of the text has been read.
    pub fn offset(&self) -> usize {
        self.at
    }

    /// The tokens up to the semicolon that ends a statement.
    pub fn statement(&mut self) -> Vec<Token<'a>> {
        let mut nesting = Nesting::default();
        let is_inside = |token: &Token<'a>| {
            nesting.read(*token);
            *token != Token::Symbol(b';') || !nesting.is_outermost()
        };
        self.take_while(is_inside).collect()
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    fn advance(&mut self, count: usize) {
        self.at = self.text.len().min(self.at + count);
    }

    fn read_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = self.rest();
        let count = rest
            .iter()
            .position(|&byte| !wanted(byte))
            .unwrap_or(rest.len());
        self.at += count;
        &rest[..count]
    }

    /// Skips one blank, or one comment that the server does not run. Returns whether there was one.
    pub fn skip_blank_or_comment(&mut self) -> bool {
        let syntax = self.syntax;
        let in_line = |byte| !syntax.line_ends.contains(&byte);
        match self.rest() {
            [0..=b' ', ..] => self.advance(1),
            [0xEF, 0xBB, 0xBF, ..] => self.advance(3),
            [b'-', b'-', b'!'..=u8::MAX, ..] if syntax.dashes_need_blank => return false,
            [b'-', b'-', ..] => _ = self.read_while(in_line),
            [b'#', ..] if syntax.hash_comments => _ = self.read_while(in_line),
            [b'/', b'*', b'!', ..] if syntax.executable_comments => return false,
            [b'/', b'*', ..] => self.skip_block_comment(),
            _ => return false,
        }
        true
    }

    /// The same, or a mark around a comment that the server runs.
    pub fn skip_filler(&mut self) -> bool {
        match self.rest() {
            [b'/', b'*', b'!', ..] if self.syntax.executable_comments => {
                self.advance(3);
                self.read_while(|byte| byte.is_ascii_digit());
                self.in_executable_comment = true;
            }
            [b'*', b'/', ..] if self.in_executable_comment => {
                self.advance(2);
                self.in_executable_comment = false;
            }
            _ => return self.skip_blank_or_comment(),
        }
        true
    }

    fn skip_block_comment(&mut self) {
        let mut depth = 1;
        self.advance(2);
        while depth > 0 {
            match self.rest() {
                [] => return,
                [b'*', b'/', ..] => depth -= 1,
                [b'/', b'*', ..] if self.syntax.nested_comments => depth += 1,
                _ => {
                    self.advance(1);
                    continue;
                }
            }
            self.advance(2);
        }
    }

    /// Reads from an opening quote to its closing one. A doubled quote does not close.
    fn quoted(&mut self, quote: u8, backslashes: bool) -> &'a [u8] {
        self.advance(1);
        let start = self.at;
        loop {
            self.read_while(|byte| byte != quote && byte != b'\\');
            match self.rest() {
                [b'\\', ..] => self.advance(if backslashes { 2 } else { 1 }),
                [_, next, ..] if *next == quote => self.advance(2),
                _ => break,
            }
        }
        let inside = &self.text[start..self.at];
        self.advance(1);
        inside
    }

    /// Reads `$1` or `$tag$ ... $tag$`.
    fn dollar(&mut self) -> Token<'a> {
        let start = self.at;
        self.advance(1);
        let tag = self.read_while(|byte| byte != b'$' && is_word(byte));
        if tag.first().is_some_and(u8::is_ascii_digit) || self.rest().first() != Some(&b'$') {
            return Token::Value(tag);
        }
        self.advance(1);
        let delimiter = &self.text[start..self.at];
        let rest = self.rest();
        let length =
            (0..rest.len()).find(|&at| rest[at] == b'$' && rest[at..].starts_with(delimiter));
        let length = length.unwrap_or(rest.len());
        self.advance(length + delimiter.len());
        Token::Value(&rest[..length])
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        while self.skip_filler() {}
        let syntax = self.syntax;
        Some(match *self.rest() {
            [] => return None,
            [b'\'', ..] => Token::Value(self.quoted(b'\'', syntax.backslashes)),
            [b'e' | b'E', b'\'', ..] if syntax.extended_strings => {
                self.advance(1);
                Token::Value(self.quoted(b'\'', true))
            }
            [b'"', ..] => Token::Quoted(self.quoted(b'"', syntax.backticks && syntax.backslashes)),
            [b'`', ..] if syntax.backticks => Token::Quoted(self.quoted(b'`', false)),
            [b'$', ..] if syntax.extended_strings => self.dollar(),
            [b'0'..=b'9', ..] => {
                Token::Value(self.read_while(|byte| byte == b'.' || is_word(byte)))
            }
            [byte, ..] if is_word(byte) => Token::Word(self.read_while(is_word)),
            [byte, ..] => {
                self.advance(1);
                Token::Symbol(byte)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PIECES: &str = r#"a E 1.5 $1 $$ $t$ ' '' " ` \ -- # /* /*!40 */ ; ( é"#;

    /// How far past a token the lexer looks.
    const LOOKAHEAD: usize = 2;

    /// Each token, with where it ends.
    fn tokens(text: &[u8], syntax: Syntax) -> Vec<(Token<'_>, usize)> {
        let mut lexer = Lexer::new(text, syntax);
        std::iter::from_fn(|| Some((lexer.next()?, lexer.offset()))).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn text_that_is_cut_anywhere_has_the_same_tokens_up_to_there(
            pieces in prop::collection::vec(
                (select(Vec::from_iter(PIECES.split(' '))), select(vec!["", " ", "\n"])),
                0..16,
            ),
            syntax in select(vec![Syntax::STANDARD, Syntax::BACKTICKED]),
        ) {
            let text: String = pieces.into_iter().flat_map(<[&str; 2]>::from).collect();
            let whole = tokens(text.as_bytes(), syntax);
            prop_assert!(whole.is_sorted_by(|one, next| one.1 < next.1));
            for cut in 0..=text.len() {
                let part = tokens(&text.as_bytes()[..cut], syntax);
                let settled = whole.partition_point(|(_, end)| end + LOOKAHEAD <= cut);
                prop_assert_eq!(part.get(..settled), whole.get(..settled));
                prop_assert!(part.iter().all(|(_, end)| *end <= cut));
            }
        }
    }
}
