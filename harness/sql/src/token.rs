//! What the lexer reads text into.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Token<'a> {
    /// A keyword or a bare name.
    Word(&'a [u8]),
    /// A quoted name, without its quotes.
    Quoted(&'a [u8]),
    /// A string without its quotes, a number, or a parameter's placeholder.
    Value(&'a [u8]),
    Symbol(u8),
}

impl<'a> Token<'a> {
    pub fn is(self, keyword: &str) -> bool {
        matches!(self, Token::Word(word) if word.eq_ignore_ascii_case(keyword.as_bytes()))
    }

    pub fn is_any(self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.is(keyword))
    }

    /// `keywords` are separated by spaces.
    pub fn is_in(self, keywords: &str) -> bool {
        keywords.split(' ').any(|keyword| self.is(keyword))
    }

    pub fn symbol(self) -> Option<u8> {
        if let Token::Symbol(symbol) = self {
            Some(symbol)
        } else {
            None
        }
    }

    pub fn name(self) -> Option<&'a [u8]> {
        match self {
            Token::Word(name) | Token::Quoted(name) => Some(name),
            Token::Value(_) | Token::Symbol(_) => None,
        }
    }
}
