//! Replays a simulated trial, by having cargo run the test that describes it.

use std::process::{Command, Stdio};

use atmostonce_report::{Replayed, Simulation, text};

use crate::args::ReplayArgs;
use crate::exit::{Exit, Failure};
use crate::printer::print;
use crate::usage;

pub fn replay(args: &ReplayArgs, saved: &Simulation) -> Result<Exit, Failure> {
    if args.out.is_some() {
        return Err(Failure(
            "a simulated trial writes no reports; leave out --out".into(),
        ));
    }
    let why = "for a simulated trial, which its test describes; leave it out";
    usage::refuse(&args.trial.flags(), why)?;
    usage::refuse(&[("--budget", args.trial.budget.is_some())], why)?;
    let folder = tempfile::tempdir()?;
    let answer = folder.path().join("answer.json");
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // With `=` and `--`, no name from the file can be read as an option.
    cargo.arg("test").args(
        saved
            .package
            .as_ref()
            .map(|package| format!("--package={package}")),
    );
    cargo.arg(
        saved
            .target
            .as_ref()
            .map_or("--tests".into(), |target| format!("--test={target}")),
    );
    cargo.args(["--", "--exact", "--include-ignored", "--", &saved.test]);
    // The test runs in its package's folder.
    cargo
        .env(
            Simulation::REPLAY_VARIABLE,
            std::path::absolute(&args.file)?,
        )
        .env(Simulation::ANSWER_VARIABLE, &answer);
    let ran = cargo.stdin(Stdio::null()).output();
    let ran = ran.map_err(|error| {
        Failure(format!(
            "cargo is needed to replay a simulated trial: {error}"
        ))
    })?;
    if !answer.is_file() {
        let printed = String::from_utf8_lossy(&[ran.stderr, ran.stdout].concat()).into_owned();
        return Err(Failure(format!(
            "the test `{}` did not run this simulation; replay from its workspace, or run \
             the tests again for a new file. cargo printed:\n{printed}",
            text::line(&saved.test)
        )));
    }
    let Replayed { verdict, text, .. } = Replayed::read(&answer)?;
    print(&atmostonce_links::redactor().text(&text));
    Ok(Exit::of([verdict]))
}
