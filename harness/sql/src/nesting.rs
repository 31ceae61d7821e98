//! Tells a semicolon that ends a statement from one inside a routine or a rule.

use crate::token::Token;

const STORED_CODE: &[&str] = &["function", "procedure", "trigger", "event"];

/// Reads the tokens of one statement.
#[derive(Default)]
pub struct Nesting<'a> {
    first: Option<Token<'a>>,
    last: Option<Token<'a>>,
    parentheses: usize,
    /// Whether it creates stored code, whose blocks hold semicolons.
    is_code: bool,
    blocks: usize,
}

impl<'a> Nesting<'a> {
    pub fn read(&mut self, token: Token<'a>) {
        let creates = self.first.get_or_insert(token).is("create");
        let last = self.last.replace(token).unwrap_or(Token::Symbol(b';'));
        match token {
            Token::Symbol(b'(') => self.parentheses += 1,
            Token::Symbol(b')') => self.parentheses = self.parentheses.saturating_sub(1),
            _ if self.parentheses > 0 || last == Token::Symbol(b'.') => {}
            _ if !self.is_code => self.is_code = creates && token.is_any(STORED_CODE),
            _ if token.is("end") => self.blocks = self.blocks.saturating_sub(1),
            // The start of these was not counted, because IF and REPEAT are also functions.
            _ if last.is("end") => {
                self.blocks += usize::from(token.is_any(&["if", "loop", "while", "repeat"]));
            }
            _ => self.blocks += usize::from(token.is_any(&["begin", "case"])),
        }
    }

    /// Whether no parenthesis or block is open, so that a semicolon here ends the statement.
    pub fn is_outermost(&self) -> bool {
        self.parentheses == 0 && self.blocks == 0
    }
}
