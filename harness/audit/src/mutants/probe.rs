//! Asks cargo-mutants how it would call cargo, so that the unchanged copy is built and tested just
//! as each mutant is.
//!
//! It is run with a stand-in for cargo whose tests fail, so it stops after its baseline and changes
//! nothing.

use std::fs;

use atmostonce_report::terminal::{Tone, status};

use super::cargo_args::{CargoArgs, calls_cargo};
use super::tool::{PROGRAM, argv, stand_in};
use crate::command::{LONGEST, Running};
use crate::context::Context;
use crate::error::Error;
use crate::file::Mutants;

const STAND_IN: &str = include_str!("probe.sh");
const OPTIONS: [&str; 3] = ["--in-place", "--baseline=run", "--test-tool=cargo"];

/// The table with cargo-mutants' arguments for cargo in its commands. Its flags for rustc go in the
/// context's variables.
pub fn adapt(context: &mut Context, table: &Mutants) -> Result<Mutants, Error> {
    let workdir = tempfile::tempdir_in(&context.copy.scratch)?;
    let workdir = workdir.path();
    let env = stand_in(workdir, STAND_IN)?;
    let ran = Running::start(context, argv(table, &OPTIONS), &env, LONGEST)?.finish()?;
    let words = |file| {
        let text = fs::read_to_string(workdir.join(file)).ok()?;
        Some(Vec::from_iter(text.split_terminator('\0').map(Into::into)))
    };
    let Some((build, test)) = words("build").zip(words("test")) else {
        let why = "did not get as far as calling cargo";
        return Err(format!("{PROGRAM} {why}:\n{}", ran.output).into());
    };
    let rustflags = fs::read_to_string(workdir.join("rustflags"))?;
    if !rustflags.is_empty() {
        let name = "CARGO_ENCODED_RUSTFLAGS";
        context.env.push((name.into(), rustflags.into()));
    }
    let args = CargoArgs::new(&build, &test);
    let suite = &table.suite;
    let tests = suite.tests.iter().map(|test| &test.command);
    let mut commands = tests.chain(&suite.build).chain(&suite.cargo_tests.commands);
    if !args.words().is_empty() && !commands.any(|command| calls_cargo(command)) {
        let note = format!(
            "{PROGRAM} has `{}` for cargo, which neither `build` nor `test` calls itself. \
             See that they pass it on.",
            args.words()
        );
        context.print(&status(Tone::Doubtful, "Note", &note));
    }
    Ok(Mutants {
        args: table.args.clone(),
        sample: table.sample,
        suite: args.apply(&table.suite),
    })
}
