//! Writes many mutants into one source file. Each function that has some begins with a switch:
//!
//! ```text
//! fn may_retry(sent: bool) -> bool {
//!     match *ON {
//!         Some(7) => return { true }, // a whole body for each mutant
//!         Some(8) => return { sent },
//!         _ => {}
//!     }
//!     !sent
//! }
//! ```

use std::collections::BTreeMap;
use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::switch::Switch;
use crate::mutants::tool::{Mutant, Source};

/// A function that can begin with a switch.
struct Function {
    /// Between its braces.
    body: Range<usize>,
    /// All the bodies of a function that returns `impl Trait` would have to give the same type.
    takes_other_bodies: bool,
    /// Its mutants, each with the body that it has.
    mutants: Vec<(usize, String)>,
}

/// A source file, and the mutants in its functions by their indexes in the audit.
pub struct Loom {
    pub original: String,
    /// By the start of the body.
    functions: BTreeMap<usize, Function>,
}

pub struct Woven {
    pub text: String,
    /// The lines of each mutant's body, from 1.
    pub lines: Vec<(usize, Range<usize>)>,
}

impl Loom {
    pub fn new(original: String, mutants: &[(usize, &Mutant)]) -> Loom {
        let source = Source::new(&original);
        let mut functions = BTreeMap::new();
        for (index, mutant) in mutants {
            let whole = mutant.function.as_ref().map(|it| source.range(it.span));
            let Some(function) = whole.and_then(|whole| Function::at(&original, whole)) else {
                continue;
            };
            let (body, changed) = (function.body.clone(), source.range(mutant.span));
            if changed.start < body.start || body.end < changed.end {
                continue;
            }
            let (before, after) = (body.start..changed.start, changed.end..body.end);
            let body_now = [&original[before], &mutant.replacement, &original[after]].join(" ");
            let function = functions.entry(body.start).or_insert(function);
            function.mutants.push((*index, body_now));
        }
        Loom {
            original,
            functions,
        }
    }

    /// Each mutant that is in a function, and the number that the switch knows that function by.
    pub fn sites(&self) -> impl Iterator<Item = (usize, usize)> {
        let functions = self.functions.values();
        functions.flat_map(|it| it.mutants.iter().map(|(index, _)| (*index, it.site())))
    }

    pub fn weave(&self, switch: &Switch, is_wanted: impl Fn(usize) -> bool) -> Woven {
        let mut text = String::new();
        let mut lines = Vec::new();
        let mut line = 1;
        let mut push = |part: &str| {
            text += part;
            let first = line;
            line += part.matches('\n').count();
            first..line
        };
        let mut copied = 0;
        for function in self.functions.values() {
            push(&self.original[copied..function.body.start]);
            copied = function.body.start;
            let on = switch.expression(function.site());
            push(&format!("\n#[allow(warnings, unused)] match {on} {{\n"));
            let bodies = function.mutants.iter();
            for (index, body) in bodies.filter(|_| function.takes_other_bodies) {
                if is_wanted(*index) {
                    let arm = format!("Some({index}) => return {{{body}\n}},\n");
                    lines.push((*index, push(&arm)));
                }
            }
            push("_ => {} };\n");
        }
        push(&self.original[copied..]);
        Woven { text, lines }
    }
}

impl Function {
    /// `None` for one that cannot read a file when it starts.
    fn at(text: &str, whole: Range<usize>) -> Option<Function> {
        let tokens: TokenStream = text.get(whole.clone())?.parse().ok()?;
        let tokens = Vec::from_iter(tokens);
        let (TokenTree::Group(body), signature) = tokens.split_last()? else {
            return None;
        };
        let mut qualifiers = signature.iter().take_while(|it| !is_word(it, "fn"));
        let is_const = qualifiers.any(|it| is_word(it, "const"));
        // `#![...]` has to come first in its body.
        let start = String::from_iter(body.stream().into_iter().take(2).map(|it| it.to_string()));
        if is_const || start == "#!" || body.delimiter() != Delimiter::Brace {
            return None;
        }
        let is_arrow = |it: &TokenTree| matches!(it, TokenTree::Punct(it) if it.as_char() == '-');
        let mut result = signature.iter().skip_while(|it| !is_arrow(it));
        let braces = body.span().byte_range();
        Some(Function {
            body: whole.start + braces.start + 1..whole.start + braces.end - 1,
            takes_other_bodies: !result.any(has_impl),
            mutants: Vec::new(),
        })
    }

    fn site(&self) -> usize {
        self.mutants.first().map_or(0, |(index, _)| *index)
    }
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(it) if it == word)
}

fn has_impl(token: &TokenTree) -> bool {
    match token {
        TokenTree::Group(group) => group.stream().into_iter().any(|it| has_impl(&it)),
        other => is_word(other, "impl"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body_of(function: &str) -> Option<(&str, bool)> {
        let found = Function::at(function, 0..function.len())?;
        Some((&function[found.body], found.takes_other_bodies))
    }

    #[test]
    fn a_body_is_found_whatever_braces_and_letters_come_before_it() {
        let function = "/// é {\n#[doc = \"{\"] fn f<const N: usize>(A { a }: A, b: impl B) {'}'}";
        assert_eq!(body_of(function), Some(("'}'", true)));
        assert_eq!(body_of("fn f() -> (u8, impl B) {a}"), Some(("a", false)));
        assert_eq!(body_of("pub const fn f() {}"), None);
        assert_eq!(body_of("fn f() { #![allow(unused)] }"), None);
    }
}
