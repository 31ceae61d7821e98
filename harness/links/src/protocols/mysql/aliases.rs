//! The names by which one connection knows the trial's database, and their places in its SQL.

use std::collections::HashSet;
use std::ops::Range;

use atmostonce_sql::{Lexer, Syntax, Token};

const DOT: Token = Token::Symbol(b'.');
const END: Token = Token::Symbol(b';');

pub(super) struct Aliases {
    /// The trial's database, quoted.
    real: Vec<u8>,
    names: HashSet<Vec<u8>>,
}

impl Aliases {
    /// The harness's own names need no escaping.
    pub fn of(database: &[u8]) -> Self {
        Aliases {
            real: [b"`", database, b"`"].concat(),
            names: HashSet::new(),
        }
    }

    pub fn set(&mut self, name: &[u8], is_alias: bool) {
        match is_alias {
            true => self.names.insert(name.to_vec()),
            false => self.names.remove(name),
        };
    }

    /// The databases that its `USE` statements name, up to where it makes one itself.
    pub fn chosen_by(text: &[u8], syntax: Syntax) -> Vec<&[u8]> {
        if !text.windows(3).any(|it| it.eq_ignore_ascii_case(b"use")) {
            return Vec::new();
        }
        let tokens: Vec<_> = Lexer::new(text, syntax).collect();
        let mut chosen = Vec::new();
        for statement in tokens.split(|token| *token == END) {
            match statement {
                [verb, name] if verb.is("use") => chosen.extend(name.name()),
                [verb, what, ..] if verb.is("create") && what.is_in("database schema") => break,
                _ => {}
            }
        }
        chosen
    }

    /// `None` if nothing changes.
    pub fn translate(&self, text: &[u8], syntax: Syntax) -> Option<Vec<u8>> {
        let is_mentioned = |name: &Vec<u8>| memchr::memmem::find(text, name).is_some();
        if !self.names.iter().any(is_mentioned) {
            return None;
        }
        let (tokens, spans) = lex(text, syntax);
        let mut places = Vec::new();
        let mut start = 0;
        for statement in tokens.split(|token| *token == END) {
            for name in &self.names {
                places.extend(as_database(statement, name).map(|at| start + at));
            }
            start += statement.len() + 1;
        }
        places.sort_unstable();

        let mut translated = Vec::new();
        let mut copied = 0;
        for span in places.iter().map(|at| &spans[*at]) {
            translated.extend_from_slice(&text[copied..span.start]);
            translated.extend_from_slice(&self.real);
            copied = span.end;
        }
        (copied > 0).then(|| [&translated, &text[copied..]].concat())
    }
}

fn lex(text: &[u8], syntax: Syntax) -> (Vec<Token<'_>>, Vec<Range<usize>>) {
    let mut lexer = Lexer::new(text, syntax);
    let next = || {
        while lexer.skip_filler() {}
        let start = lexer.offset();
        Some((lexer.next()?, start..lexer.offset()))
    };
    std::iter::from_fn(next).unzip()
}

/// The places in one statement where this name can only be a database's.
fn as_database(statement: &[Token], name: &[u8]) -> impl Iterator<Item = usize> {
    let after = move |at: usize, steps: usize| statement.get(at + steps).copied();
    let before = move |at: usize, steps: usize| Some(statement[at.checked_sub(steps)?]);
    let follows = move |at, steps, words| before(at, steps).is_some_and(|it| it.is_in(words));
    let places = (0..statement.len()).filter(move |at| statement[*at].name() == Some(name));
    // If a table or its alias has the name too, `name.x` may be a column.
    let is_ambiguous = places.clone().any(|at| after(at, 1) != Some(DOT));

    places.filter(move |&at| {
        if at == 1 && follows(at, 1, "use") {
            return true;
        }
        let is_qualifier =
            after(at, 1) == Some(DOT) && !matches!(before(at, 1), Some(DOT | Token::Symbol(b'@')));
        let is_table = follows(at, 1, "from join into update table exists references call")
            && !follows(at, 2, "key");
        let is_row = name.eq_ignore_ascii_case(b"new") || name.eq_ignore_ascii_case(b"old");
        is_qualifier && (is_table || after(at, 3) == Some(DOT) || !(is_ambiguous || is_row))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_names_the_database_is_translated() {
        let mut aliases = Aliases::of(b"own");
        aliases.set(b"shop", true);
        // `$` stands for the alias where it is to be translated.
        for case in [
            "use $; select 'shop.a' /* shop.a */, @shop.a",
            "select $.f($.a.b) from $ . a, $.b",
            "select shop.id, $.shop.id from $.shop",
            "insert into $.shop values (1) on duplicate key update shop.n = 1",
            "select shop.id from a as shop; delete from $.a",
        ] {
            let text = case.replace('$', "shop");
            let translated = aliases.translate(text.as_bytes(), Syntax::BACKTICKED);
            assert_eq!(translated.unwrap(), case.replace('$', "`own`").as_bytes());
        }
        let quoted = aliases.translate(b"table `shop`.`a`", Syntax::BACKTICKED);
        assert_eq!(quoted.unwrap(), b"table `own`.`a`");
    }

    #[test]
    fn a_database_that_a_command_makes_before_it_uses_it_is_no_alias() {
        let text = b"USE `a`; select 1 from t use index (i); create database b; use b";
        assert_eq!(Aliases::chosen_by(text, Syntax::BACKTICKED), [b"a"]);
    }
}
