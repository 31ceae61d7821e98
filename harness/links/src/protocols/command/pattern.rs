//! Which runs a route, or an entry of `harmless`, is for.

use std::fmt;

use super::arguments::{Arguments, is_plain};
use crate::routing::{Source, Template};

/// A program and its first operands, any of which may be left open: `ship-it deploy {app}`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Pattern {
    program: String,
    operands: Vec<String>,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Pattern, String> {
        let mut words = text.split_whitespace().map(str::to_owned);
        let program = words.next();
        let operands: Vec<String> = words.collect();
        if operands.iter().any(|word| word.starts_with('-')) {
            return Err(format!(
                "an option is not matched; take it out of {text:?}, and use {{query.NAME}} in \
                 templates"
            ));
        }
        let why = "name an operation or its first words, as in \"git commit\"";
        Ok(Pattern {
            program: program.ok_or(why)?,
            operands,
        })
    }

    /// That of a route of this program, which has these templates.
    pub fn of_route(text: &str, program: &str, templates: &[&Template]) -> Result<Pattern, String> {
        let pattern = Pattern::parse(text)?;
        if pattern.program != program {
            return Err(format!(
                "a request starts with the program's name, as in \"{program} {text}\""
            ));
        }
        let is_open = |name| pattern.operands.iter().any(|it| open(it) == Some(name));
        for (source, name) in templates.iter().flat_map(|template| template.fields()) {
            match source {
                Source::Path if !is_open(name) => {
                    return Err(format!(
                        "`{{path.{name}}}` needs a `{{{name}}}` in the request {text:?}"
                    ));
                }
                Source::Header => {
                    return Err("a command has no headers; an option is {query.NAME}".to_owned());
                }
                _ => {}
            }
        }
        Ok(pattern)
    }

    pub fn has_operands(&self) -> bool {
        !self.operands.is_empty()
    }

    /// The values of its `{names}`, if it matches. It may start at the first operand, or at the
    /// first plain one, as the run's name does.
    pub fn captures<'a>(&'a self, arguments: Arguments<'a>) -> Option<Vec<(&'a str, &'a str)>> {
        if self.program != arguments.program {
            return None;
        }
        let operands = arguments.operands();
        let from = |start: usize| {
            let given = operands.get(start..start + self.operands.len())?;
            let mut captures = Vec::new();
            for (wanted, actual) in self.operands.iter().zip(given) {
                match open(wanted) {
                    Some(name) => captures.push((name, *actual)),
                    None if wanted == actual => {}
                    None => return None,
                }
            }
            Some(captures)
        };
        from(0).or_else(|| from(operands.iter().position(|word| is_plain(word))?))
    }
}

fn open(word: &str) -> Option<&str> {
    word.strip_prefix('{')?.strip_suffix('}')
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.program)?;
        (self.operands.iter()).try_for_each(|word| write!(f, " {word}"))
    }
}
