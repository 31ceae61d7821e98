//! The name of a table or a routine, and how a point shows it.

use atmostonce_sql::{Syntax, Token};

/// A name such as `public.orders`.
#[derive(Clone, Copy)]
pub(crate) struct Path<'a> {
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

    /// The name as a point shows it. The schema is left out, since it may be the trial's
    /// database.
    pub fn shown(self, syntax: Syntax) -> String {
        const LONGEST: usize = 64;
        let name = match self.last {
            Token::Word(_) if syntax.folds_names => self.lowercase(),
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
