//! The `watcher` command.

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use clap::Parser;
use signal_hook::consts::{SIGINT, SIGTERM};
use subject_watcher::{Concern, Handler, Until, Watcher};

const UPKEEP: &str = "Other commands:
  watcher status ROOT                   List what needs a person
  watcher prune ROOT --older-than AGE   Delete old answers and task files";

/// Runs HANDLER on each file in ROOT/inbox, and publishes at most one result for it in
/// ROOT/results.
#[derive(Parser)]
#[command(name = "watcher", version, after_help = UPKEEP)]
struct Arguments {
    /// The folder that holds the inbox and everything else
    root: PathBuf,
    /// Exit when there is nothing left to do
    #[arg(long)]
    once: bool,
    /// The most handlers that run at once
    #[arg(long, default_value = "4")]
    jobs: NonZeroUsize,
    /// How long a handler may run
    #[arg(long, default_value = "10m", value_parser = timeout)]
    timeout: Duration,
    /// The mode of results and receipts, in octal. Others can never read one whose task they could
    /// not read
    #[arg(long, default_value = "600", value_parser = mode)]
    result_mode: u32,
    /// Reads the task on stdin. Exits 0 with the answer on stdout, 4 to fail, or otherwise to let
    /// the task fall through
    #[arg(last = true, required = true)]
    handler: Vec<OsString>,
}

#[derive(Parser)]
#[command(name = "watcher", version)]
enum Upkeep {
    /// List what needs a person, one to a line
    Status { root: PathBuf },
    /// Delete old answers and task files. Their names stay in use, and an unknown is kept whole
    Prune {
        root: PathBuf,
        /// The age of a result, such as 30d
        #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
        older_than: Duration,
    },
}

fn mode(text: &str) -> Result<u32, &'static str> {
    u32::from_str_radix(text, 8)
        .ok()
        .filter(|mode| *mode <= 0o777)
        .ok_or("give a mode in octal, such as 640")
}

fn timeout(text: &str) -> Result<Duration, String> {
    let length = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if length.is_zero() {
        Err("every task would time out; give a length such as 10m".into())
    } else {
        Ok(length)
    }
}

fn main() -> ExitCode {
    // With a handler, the first word is a folder, whatever it is called.
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let has_handler = words.iter().any(|word| word == "--");
    let result = match words.first().and_then(|word| word.to_str()) {
        Some("status" | "prune") if !has_handler => match Upkeep::parse() {
            Upkeep::Status { root } => status(&root),
            Upkeep::Prune { root, older_than } => prune(&root, older_than),
        },
        _ => watch(Arguments::parse()),
    };
    result
        .inspect_err(report)
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn report(error: &io::Error) {
    eprintln!("watcher: {error}");
}

fn status(root: &Path) -> io::Result<()> {
    for Concern { kind, path, advice } in subject_watcher::status(root)? {
        writeln!(
            io::stdout(),
            "{kind}\t{path:?}\t{}",
            advice.replace(char::is_control, " ")
        )?;
    }
    Ok(())
}

fn prune(root: &Path, age: Duration) -> io::Result<()> {
    let mut failures = 0;
    let pruned = subject_watcher::prune(root, age, |error| {
        report(error);
        failures += 1;
    })?;
    writeln!(io::stdout(), "pruned results: {pruned}")?;
    if failures == 0 {
        Ok(())
    } else {
        Err(io::Error::other(format!(
            "results that could not be pruned: {failures}"
        )))
    }
}

fn watch(mut arguments: Arguments) -> io::Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    let program = arguments.handler.remove(0);
    let handler = Handler {
        program,
        arguments: arguments.handler,
        timeout: arguments.timeout,
    };
    let until = if arguments.once {
        Until::Idle
    } else {
        Until::Stopped
    };
    let watcher = Watcher::open(&arguments.root, handler, arguments.jobs)?
        .with_result_mode(arguments.result_mode);
    match watcher.run(until, &stop, report)? {
        0 => Ok(()),
        unsettled => Err(io::Error::other(format!(
            "unsettled tasks: {unsettled}; the next run goes on with them"
        ))),
    }
}
