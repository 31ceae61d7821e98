//! Builds the woven code, leaving out the mutants that the compiler objects to until it has none.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde::Deserialize;

use super::switch::Switch;
use super::weave::Loom;
use crate::command::{capture, in_shell};
use crate::error::Error;
use crate::file::CargoTests;
use crate::runner::Runner;
use crate::test_command::{Test, quoted};

/// The line of cargo's JSON that has something of the compiler's.
#[derive(Deserialize)]
struct Said {
    message: Diagnostic,
}

#[derive(Deserialize)]
struct Diagnostic {
    level: String,
    message: String,
    rendered: String,
    spans: Vec<Span>,
}

#[derive(Deserialize)]
struct Span {
    file_name: String,
    line_start: usize,
    is_primary: bool,
    expansion: Option<Box<Expansion>>,
}

#[derive(Deserialize)]
struct Expansion {
    /// Where the macro is called.
    span: Span,
}

/// What became of the mutants. The rest could not be woven in.
#[derive(Default)]
pub struct Built {
    /// Each has a file, and lines there.
    woven: HashMap<usize, (String, Range<usize>)>,
    /// Those that do not build, with the compiler's first word on each.
    pub invalid: HashMap<usize, String>,
}

impl Built {
    pub fn has(&self, mutant: usize) -> bool {
        self.woven.contains_key(&mutant)
    }

    fn mutant_at(&self, span: &Span) -> Option<usize> {
        let is_here = |(file, lines): &(String, Range<usize>)| {
            *file == span.file_name && lines.contains(&span.line_start)
        };
        let here = self.woven.iter().find(|(_, place)| is_here(place));
        let by_its_macro = || self.mutant_at(&span.expansion.as_ref()?.span);
        here.map(|(index, _)| *index).or_else(by_its_macro)
    }
}

pub fn build(
    runner: &mut Runner,
    tests: &CargoTests,
    looms: &BTreeMap<&str, Loom>,
    switch: &Switch,
) -> Result<Built, Error> {
    let mut built = Built::default();
    let mut written = HashMap::new();
    for command in &tests.commands {
        let build = Test::whole(command).build.unwrap_or_default();
        loop {
            built.woven.clear();
            for (file, loom) in looms {
                let woven = loom.weave(switch, |index| !built.invalid.contains_key(&index));
                let place = |(index, lines)| (index, (file.to_string(), lines));
                built.woven.extend(woven.lines.into_iter().map(place));
                if written.get(file) != Some(&woven.text) {
                    runner.rewrite(file.as_ref(), woven.text.as_bytes())?;
                    written.insert(*file, woven.text);
                }
            }
            let in_json = in_shell(&format!("{build} --message-format=json"));
            let (ran, json) = capture(runner.context, in_json)?;
            runner.has_run();
            if ran.passed() || runner.context.is_stopped() {
                break;
            }
            let said = String::from_utf8_lossy(&json);
            let said = said.lines().flat_map(serde_json::from_str::<Said>);
            let errors = Vec::from_iter(said.map(|it| it.message).filter(|it| it.level == "error"));
            let before = built.invalid.len();
            for error in &errors {
                let mut places = error.spans.iter().filter(|span| span.is_primary);
                if let Some(index) = places.find_map(|span| built.mutant_at(span)) {
                    built.invalid.entry(index).or_insert(error.message.clone());
                }
            }
            if built.invalid.len() == before {
                let why = errors.first().map_or(&ran.output, |error| &error.rendered);
                let why = runner.context.copy.without_path(why);
                return Err(Error::Other(format!(
                    "{} fails, and no one mutant is the cause. If it builds in your project, \
                     take `cargo_tests.one_build` out:\n{why}",
                    quoted(&build)
                )));
            }
        }
    }
    Ok(built)
}
