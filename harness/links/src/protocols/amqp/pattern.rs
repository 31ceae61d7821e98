//! What a route, or an entry of `harmless`, says of the operations that it is for: their first
//! words, in which `{name}` stands for one part between dots.

use std::fmt;
use std::str::FromStr;

use atmostonce_model::{Unreadable, words};

use super::names::VERBS;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Pattern {
    pub words: Vec<String>,
}

impl Pattern {
    /// The values of its `{names}`, if it matches an operation of these words.
    pub fn captures<'a>(&self, words: &[&'a str]) -> Option<Vec<(&str, &'a str)>> {
        let mut captures = Vec::new();
        for (wanted, word) in self.words.iter().zip(words.get(..self.words.len())?) {
            if wanted.split('.').count() != word.split('.').count() {
                return None;
            }
            for (wanted, part) in wanted.split('.').zip(word.split('.')) {
                match open_part(wanted) {
                    Some(name) => captures.push((name, part)),
                    None if wanted.eq_ignore_ascii_case(part) => {}
                    None => return None,
                }
            }
        }
        Some(captures)
    }

    pub fn leaves_open(&self, name: &str) -> bool {
        let mut parts = self.words.iter().flat_map(|word| word.split('.'));
        parts.any(|part| open_part(part) == Some(name))
    }
}

fn open_part(part: &str) -> Option<&str> {
    part.strip_prefix('{')?.strip_suffix('}')
}

impl FromStr for Pattern {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Pattern, Unreadable> {
        let mut words = text.split_whitespace().map(str::to_owned);
        let verb = words.next().unwrap_or_default().to_lowercase();
        if !VERBS.contains(&&*verb) {
            return Err(Unreadable(format!(
                "{text:?} is not an AMQP operation, such as \"publish orders\"; {}",
                words::suggest(&verb, &VERBS)
            )));
        }
        let words = [verb].into_iter().chain(words).collect();
        Ok(Pattern { words })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words.join(" "))
    }
}
