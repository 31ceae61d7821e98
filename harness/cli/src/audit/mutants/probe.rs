//! Asks cargo-mutants how it would call cargo, so that the unchanged copy is built and tested just
//! as each mutant is.
//!
//! It is run with a stand-in for cargo whose tests fail, so it stops after its baseline and changes
//! nothing.

use std::fs;
use std::path::Path;

use atmostonce_report::terminal::{Tone, status};

use super::cargo_args::{CargoArgs, calls_cargo};
use super::{PROGRAM, argv, stand_in};
use crate::audit::bench::Bench;
use crate::audit::command::{LONGEST, Running};
use crate::audit::file::Mutants;
use crate::exit::Failure;
use crate::printer::print;

const STAND_IN: &str = include_str!("probe.sh");
const OPTIONS: [&str; 3] = ["--in-place", "--baseline=run", "--test-tool=cargo"];

/// The table with cargo-mutants' arguments for cargo in its commands. Its flags for rustc go in the
/// bench's variables.
pub fn adapt(bench: &mut Bench, table: &Mutants) -> Result<Mutants, Failure> {
    let desk = tempfile::tempdir_in(&bench.copy.scratch)?;
    let desk = desk.path();
    let env = stand_in(desk, STAND_IN)?;
    let ran = Running::start(bench, argv(table, &OPTIONS), &env, LONGEST)?.finish()?;
    let (Some(build), Some(test)) = (words(&desk.join("build")), words(&desk.join("test"))) else {
        return Err(Failure(format!(
            "{PROGRAM} did not get as far as calling cargo:\n{}",
            ran.output
        )));
    };
    let rustflags = fs::read_to_string(desk.join("rustflags"))?;
    if !rustflags.is_empty() {
        bench
            .env
            .push(("CARGO_ENCODED_RUSTFLAGS".into(), rustflags.into()));
    }
    let args = CargoArgs::new(&build, &test);
    let mut commands = table.suite.build.iter().chain(&table.suite.tests);
    if !args.words().is_empty() && !commands.any(|command| calls_cargo(command)) {
        let note = format!(
            "{PROGRAM} has `{}` for cargo, which neither `build` nor `test` calls itself. See that they pass it on.",
            args.words()
        );
        print(&status(Tone::Doubtful, "Note", &note));
    }
    Ok(Mutants {
        args: table.args.clone(),
        suite: args.apply(&table.suite),
    })
}

fn words(path: &Path) -> Option<Vec<String>> {
    Some(
        fs::read_to_string(path)
            .ok()?
            .split_terminator('\0')
            .map(str::to_owned)
            .collect(),
    )
}
