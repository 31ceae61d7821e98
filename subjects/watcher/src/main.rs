//! The `watcher` command.

use std::ffi::OsString;
use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use clap::Parser;
use signal_hook::consts::{SIGINT, SIGTERM};
use subject_watcher::{Handler, Until, Watcher};

/// Runs HANDLER on each file in ROOT/inbox, and publishes at most one result for it in ROOT/results.
#[derive(Parser)]
#[command(name = "watcher", version)]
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
    /// Reads the task on stdin. Exits 0 with the answer on stdout, 4 to fail, or otherwise to let the task fall through
    #[arg(last = true, required = true)]
    handler: Vec<OsString>,
}

fn timeout(text: &str) -> Result<Duration, String> {
    let length = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if length.is_zero() { Err("every task would time out; give a length such as 10m".into()) } else { Ok(length) }
}

fn main() -> ExitCode {
    match watch(Arguments::parse()) {
        Ok(0) => return ExitCode::SUCCESS,
        Ok(unsettled) => eprintln!("watcher: unsettled tasks: {unsettled}; the next run goes on with them"),
        Err(error) => eprintln!("watcher: {error}"),
    }
    ExitCode::FAILURE
}

fn watch(mut arguments: Arguments) -> io::Result<usize> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    let program = arguments.handler.remove(0);
    let handler = Handler { program, arguments: arguments.handler, timeout: arguments.timeout };
    let until = if arguments.once { Until::Idle } else { Until::Stopped };
    Watcher::open(&arguments.root, handler, arguments.jobs)?.run(until, &stop, |error| eprintln!("watcher: {error}"))
}
