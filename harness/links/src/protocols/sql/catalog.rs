//! The user's routines, views and operators: which may write, and which commit in their middle.
//!
//! All is learnt from CREATE statements: those that the server gives for what it has, and those
//! that pass later.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use atmostonce_sql::{Lexer, Token};

use super::dialect::Dialect;
use super::kinds::Function;
use super::naming::created;
use super::path::Path;
use super::procedure::Procedure;

const OPEN: Token = Token::Symbol(b'(');
const WRITES: &str = "insert update delete replace merge truncate create alter drop rename \
    refresh copy notify execute";

/// One database's definitions, shared by its connections.
#[derive(Clone, Default)]
pub struct Catalog(Rc<RefCell<Definitions>>);

/// Schemas and signatures are not told apart, so a name has all of its definitions.
#[derive(Default)]
struct Definitions {
    named: HashMap<(Class, String), Vec<Body>>,
    /// The latest of each name.
    procedures: HashMap<String, Rc<Procedure>>,
    /// Each operator's symbols, and its function.
    operators: Vec<(Vec<u8>, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Class {
    Routine,
    View,
}

#[derive(Default)]
struct Body {
    writes: usize,
    commits: usize,
    /// It has a loop or a CALL.
    repeats: bool,
    /// Whatever may be the name of a definition.
    mentions: HashSet<(Class, String)>,
    /// Its runs of symbols, which hold its operators.
    symbols: HashSet<Vec<u8>>,
}

/// What some code does, with all that it calls.
#[derive(Clone, Copy, Default)]
pub(super) struct Conduct {
    pub writes: bool,
    /// It has a COMMIT.
    pub commits: bool,
    /// It may write after another write or a commit of its own.
    pub has_steps: bool,
}

impl Catalog {
    pub(crate) fn of(definitions: impl IntoIterator<Item = String>, dialect: &Dialect) -> Catalog {
        let catalog = Catalog::default();
        for text in definitions {
            let tokens: Vec<_> = Lexer::new(text.as_bytes(), dialect.syntax).collect();
            catalog.learn(text.as_bytes(), &tokens, dialect);
        }
        catalog
    }

    /// Takes note of what this statement defines, if anything.
    pub(super) fn learn(&self, text: &[u8], tokens: &[Token], dialect: &Dialect) {
        let Some((what, rest)) = created(tokens) else {
            return;
        };
        let mut definitions = self.0.borrow_mut();
        if what.is("operator") {
            return definitions.operators.extend(operator(rest));
        }
        let Some(name) = Path::read(rest) else { return };
        let rest = &rest[name.length..];
        let (class, body) = match what {
            _ if what.is("view") => (Class::View, Body::of_query(rest, dialect)),
            _ if what.is_any(&["function", "procedure"]) => {
                (Class::Routine, Body::of_routine(rest, dialect))
            }
            _ => return,
        };
        definitions
            .named
            .entry((class, name.lowercase()))
            .or_default()
            .push(body);
        if what.is("procedure")
            && let Some(procedure) = Procedure::read(text, dialect)
        {
            definitions
                .procedures
                .insert(name.lowercase(), Rc::new(procedure));
        }
    }

    pub(super) fn procedure(&self, name: Path) -> Option<Rc<Procedure>> {
        self.0.borrow().procedures.get(&name.lowercase()).cloned()
    }

    /// `None` if nothing of that name is known.
    pub(super) fn conduct(&self, class: Class, name: Path) -> Option<Conduct> {
        let definitions = self.0.borrow();
        Some(definitions.conduct(definitions.named.get(&(class, name.lowercase()))?))
    }

    /// Of the code in a DO.
    pub(super) fn conduct_of_block(&self, tokens: &[Token], dialect: &Dialect) -> Conduct {
        self.0
            .borrow()
            .conduct(&[Body::of_routine(tokens, dialect)])
    }

    /// The function behind an operator of this statement that may write.
    pub(super) fn writing_operator(&self, tokens: &[Token]) -> Option<String> {
        let definitions = self.0.borrow();
        let symbols = if definitions.operators.is_empty() {
            HashSet::new()
        } else {
            symbols(tokens)
        };
        let writes = |name: &(Class, String)| {
            definitions
                .named
                .get(name)
                .is_some_and(|all| definitions.conduct(all).writes)
        };
        definitions
            .behind_operators(&symbols)
            .find(writes)
            .map(|(_, name)| name)
    }
}

impl Definitions {
    fn conduct(&self, bodies: &[Body]) -> Conduct {
        let mut conduct = Conduct::default();
        let mut due = Vec::from_iter(bodies);
        let mut seen = HashSet::new();
        let mut steps = 0;
        while let Some(body) = due.pop() {
            conduct.writes |= body.writes > 0;
            conduct.commits |= body.commits > 0;
            steps += body.writes + body.commits + usize::from(body.repeats);
            let operators = self.behind_operators(&body.symbols);
            for name in body.mentions.iter().cloned().chain(operators) {
                if let Some(bodies) = self.named.get(&name)
                    && seen.insert(name)
                {
                    due.extend(bodies);
                }
            }
        }
        Conduct {
            has_steps: conduct.writes && steps > 1,
            ..conduct
        }
    }

    fn behind_operators(
        &self,
        symbols: &HashSet<Vec<u8>>,
    ) -> impl Iterator<Item = (Class, String)> {
        let is_used = |operator: &[u8]| {
            symbols
                .iter()
                .any(|run| memchr::memmem::find(run, operator).is_some())
        };
        let used = self
            .operators
            .iter()
            .filter(move |(operator, _)| is_used(operator));
        used.map(|(_, function)| (Class::Routine, function.clone()))
    }
}

impl Body {
    fn of_query(tokens: &[Token], dialect: &Dialect) -> Body {
        let mut body = Body {
            symbols: symbols(tokens),
            ..Body::default()
        };
        for at in 0..tokens.len() {
            let Some(path) = Path::read(&tokens[at..]) else {
                continue;
            };
            let is_called = tokens.get(at + path.length) == Some(&OPEN)
                || (at > 0 && tokens[at - 1].is("call"));
            body.writes += usize::from(is_called && dialect.function(path) == Function::Writes);
            let class = if is_called {
                Class::Routine
            } else {
                Class::View
            };
            body.mentions.insert((class, path.lowercase()));
        }
        body
    }

    fn of_routine(header: &[Token], dialect: &Dialect) -> Body {
        let mut tokens = Vec::new();
        for token in header {
            match token {
                Token::Value(code) if dialect.code_is_quoted => {
                    tokens.extend(Lexer::new(code, dialect.syntax))
                }
                other => tokens.push(*other),
            }
        }
        let mut body = Body::of_query(&tokens, dialect);
        for (at, token) in tokens.iter().enumerate() {
            // `replace(a, b, c)` and its like are functions.
            let is_function = !token.is("execute") && tokens.get(at + 1) == Some(&OPEN);
            body.writes += usize::from(token.is_in(WRITES) && !is_function);
            body.commits += usize::from(token.is("commit"));
            body.repeats |= token.is_any(&["loop", "while", "repeat", "call"]);
        }
        let is_foreign =
            |pair: &[Token]| pair[0].is("language") && !pair[1].is_any(dialect.languages);
        if header.windows(2).any(is_foreign)
            && !header
                .iter()
                .any(|token| token.is_any(&["stable", "immutable"]))
        {
            body.writes += 1;
        }
        body
    }
}

/// Reads `<+> (function = pay, ...)`.
fn operator(tokens: &[Token]) -> Option<(Vec<u8>, String)> {
    let name = tokens.iter().take_while(|token| **token != OPEN);
    let symbols: Vec<u8> = name
        .filter_map(|token| token.symbol())
        .filter(|&symbol| symbol != b'.')
        .collect();
    let at = tokens
        .iter()
        .position(|token| token.is_any(&["function", "procedure"]))?;
    let function = Path::read(tokens.get(at + 2..)?)?;
    (!symbols.is_empty()).then(|| (symbols, function.lowercase()))
}

fn symbols(tokens: &[Token]) -> HashSet<Vec<u8>> {
    let runs = tokens.split(|token| token.symbol().is_none());
    runs.map(|run| run.iter().filter_map(|token| token.symbol()).collect())
        .collect()
}
