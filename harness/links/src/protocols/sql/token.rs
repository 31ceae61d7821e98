//! Splits SQL into tokens. Any bytes are accepted: text may be in any encoding, or cut short.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgres,
    Mysql,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Token<'a> {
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

pub(super) struct Tokens<'a> {
    text: &'a [u8],
    at: usize,
    dialect: Dialect,
    /// Whether a backslash escapes the next character of an ordinary string. The server's settings
    /// decide.
    backslashes: bool,
    /// Inside MySQL's `/*! ... */`, which the server runs.
    in_executable_comment: bool,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8], dialect: Dialect, backslashes: bool) -> Self {
        Tokens {
            text,
            at: 0,
            dialect,
            backslashes,
            in_executable_comment: false,
        }
    }

    /// How much of the text has been read.
    pub fn offset(&self) -> usize {
        self.at
    }

    /// The tokens up to the semicolon that ends a statement. A routine or a rule has others inside
    /// it.
    pub fn statement(&mut self) -> Vec<Token<'a>> {
        let mut tokens: Vec<Token> = Vec::new();
        let mut depth = 0_usize;
        let mut blocks = 0_usize;
        for token in self.by_ref() {
            let defines = tokens.first().is_some_and(|first| first.is("create"));
            let follows_end = tokens.last().is_some_and(|last| last.is("end"));
            match token {
                Token::Symbol(b';') if !defines || depth + blocks == 0 => break,
                _ if !defines => {}
                Token::Symbol(b'(') => depth += 1,
                Token::Symbol(b')') => depth = depth.saturating_sub(1),
                _ if depth > 0 => {}
                _ if token.is("end") => blocks = blocks.saturating_sub(1),
                // The start of these was not counted, because IF and REPEAT are also functions.
                _ if follows_end => {
                    blocks += usize::from(token.is_any(&["if", "loop", "while", "repeat"]))
                }
                _ => blocks += usize::from(token.is_any(&["begin", "case"])),
            }
            tokens.push(token);
        }
        tokens
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    fn advance(&mut self, count: usize) {
        self.at = self.text.len().min(self.at + count);
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = self.rest();
        let count = rest
            .iter()
            .position(|&byte| !wanted(byte))
            .unwrap_or(rest.len());
        self.at += count;
        &rest[..count]
    }

    pub fn skip_blanks_and_comments(&mut self) {
        let mysql = self.dialect == Dialect::Mysql;
        loop {
            match self.rest() {
                [0..=b' ', ..] => self.advance(1),
                [0xEF, 0xBB, 0xBF, ..] => self.advance(3),
                // MySQL reads `5--1` as arithmetic.
                [b'-', b'-', b'!'..=u8::MAX, ..] if mysql => return,
                [b'-', b'-', ..] => {
                    _ = self.take_while(|byte| byte != b'\n' && (mysql || byte != b'\r'))
                }
                [b'#', ..] if mysql => _ = self.take_while(|byte| byte != b'\n'),
                [b'/', b'*', b'!', ..] if mysql => {
                    self.advance(3);
                    self.take_while(|byte| byte.is_ascii_digit());
                    self.in_executable_comment = true;
                }
                [b'*', b'/', ..] if self.in_executable_comment => {
                    self.advance(2);
                    self.in_executable_comment = false;
                }
                [b'/', b'*', ..] => self.skip_block_comment(),
                _ => return,
            }
        }
    }

    fn skip_block_comment(&mut self) {
        let mut depth = 1;
        self.advance(2);
        while depth > 0 {
            match self.rest() {
                [] => return,
                [b'*', b'/', ..] => depth -= 1,
                [b'/', b'*', ..] if self.dialect == Dialect::Postgres => depth += 1,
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
            self.take_while(|byte| byte != quote && byte != b'\\');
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

    /// Reads Postgres's `$1` or `$tag$ ... $tag$`.
    fn dollar(&mut self) -> Token<'a> {
        let start = self.at;
        self.advance(1);
        let tag = self.take_while(|byte| byte != b'$' && is_word(byte));
        if tag.first().is_some_and(u8::is_ascii_digit) || self.rest().first() != Some(&b'$') {
            return Token::Value(tag);
        }
        self.advance(1);
        let (delimiter, rest) = (&self.text[start..self.at], self.rest());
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

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_blanks_and_comments();
        let postgres = self.dialect == Dialect::Postgres;
        Some(match *self.rest() {
            [] => return None,
            [b'\'', ..] => Token::Value(self.quoted(b'\'', self.backslashes)),
            [b'e' | b'E', b'\'', ..] if postgres => {
                self.advance(1);
                Token::Value(self.quoted(b'\'', true))
            }
            [b'"', ..] => Token::Quoted(self.quoted(b'"', !postgres && self.backslashes)),
            [b'`', ..] if !postgres => Token::Quoted(self.quoted(b'`', false)),
            [b'$', ..] if postgres => self.dollar(),
            [b'0'..=b'9', ..] => {
                Token::Value(self.take_while(|byte| byte == b'.' || is_word(byte)))
            }
            [byte, ..] if is_word(byte) => Token::Word(self.take_while(is_word)),
            [byte, ..] => {
                self.advance(1);
                Token::Symbol(byte)
            }
        })
    }
}

/// A name such as `public.orders`.
#[derive(Clone, Copy)]
pub(super) struct Path<'a> {
    pub schema: Option<&'a [u8]>,
    pub last: Token<'a>,
    /// How many tokens it is made of.
    pub length: usize,
}

impl<'a> Path<'a> {
    /// The name that `tokens` start with, if they do.
    pub fn read(tokens: &[Token<'a>]) -> Option<Self> {
        let first = tokens.first().filter(|token| token.name().is_some())?;
        let mut path = Path {
            schema: None,
            last: *first,
            length: 1,
        };
        while let [
            Token::Symbol(b'.'),
            next @ (Token::Word(_) | Token::Quoted(_)),
            ..,
        ] = tokens[path.length..]
        {
            path = Path {
                schema: path.last.name(),
                last: next,
                length: path.length + 2,
            };
        }
        Some(path)
    }

    pub fn lowercase(self) -> String {
        String::from_utf8_lossy(self.last.name().unwrap_or_default()).to_ascii_lowercase()
    }

    /// The name as a point shows it. The schema is left out, since in MySQL it is the trial's
    /// database.
    pub fn shown(self, dialect: Dialect) -> String {
        const LONGEST: usize = 64;
        let name = match (self.last, dialect) {
            (Token::Word(_), Dialect::Postgres) => self.lowercase(),
            _ => String::from_utf8_lossy(self.last.name().unwrap_or_default()).into_owned(),
        };
        // A plan is written `KIND at POINT #N; ...`, so a name must not look like any of that.
        let plain = |c: char| {
            if c.is_control() || c.is_whitespace() || "#;".contains(c) {
                '_'
            } else {
                c
            }
        };
        let name: String = name.chars().take(LONGEST).map(plain).collect();
        name.split('_')
            .map(|part| if is_generated(part) { "{id}" } else { part })
            .collect::<Vec<_>>()
            .join("_")
    }
}

/// Whether part of a name is a process id, a date or random digits, and so differs from run to run.
fn is_generated(part: &str) -> bool {
    let digits = part.bytes().filter(u8::is_ascii_digit).count();
    let hex = part.bytes().all(|byte| byte.is_ascii_hexdigit());
    (digits == part.len() && digits >= 4) || (hex && part.len() >= 8)
}
