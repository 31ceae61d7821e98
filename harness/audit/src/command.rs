//! A build or a test, run in the copy. Whatever it starts ends with it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use atmostonce_links::redactor;
use atmostonce_model::{Printed, Story, words};
use atmostonce_report::audit::{Judgement, Verdict};
use atmostonce_sandbox::{Daemon, Exit, Launch};

use crate::context::Context;
use crate::test_command::quoted;

/// Only there so that no wait is endless: a first build may be very long.
pub const LONGEST: Duration = Duration::from_secs(4 * 3600);

pub const STOPPED: &str = "the audit was stopped";

const MOST_OUTPUT: u64 = 256 * 1024 * 1024;
const READ_OUTPUT: u64 = 1024 * 1024;
const SHOWN_OUTPUT: usize = 4 * 1024;

const GAP: &str = "[... output left out ...]\n";

pub struct Running<'a> {
    context: &'a Context<'a>,
    daemon: Daemon,
    log: tempfile::NamedTempFile,
    started: Instant,
    limit: Duration,
}

pub struct Ran {
    pub end: End,
    /// The last of what it printed. Verdicts rest on it, so it still has its credentials.
    pub output: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Exited(Exit),
    Overran(Duration),
    Flooded,
    Stopped,
}

pub fn in_shell(command: &str) -> Vec<OsString> {
    ["sh", "-c", command].map(OsString::from).into()
}

/// Runs a command to its end, and returns its standard output apart.
pub fn capture(context: &Context, argv: Vec<OsString>) -> io::Result<(Ran, Vec<u8>)> {
    let file = tempfile::NamedTempFile::new_in(&context.copy.scratch)?;
    let mut command = in_shell("exec \"$@\" >\"$0\"");
    command.push(file.path().into());
    command.extend(argv);
    let ran = Running::start(context, command, &[], LONGEST)?.finish()?;
    Ok((ran, fs::read(file.path())?))
}

impl<'a> Running<'a> {
    pub fn start(
        context: &'a Context<'a>,
        argv: Vec<OsString>,
        env: &[(&str, PathBuf)],
        limit: Duration,
    ) -> io::Result<Running<'a>> {
        let log = tempfile::Builder::new()
            .append(true)
            .tempfile_in(&context.copy.scratch)?;
        let env = env.iter().map(|(name, value)| (name.into(), value.into()));
        let env = context.env.iter().cloned().chain(env).collect();
        tracing::trace!(?argv, ?limit, "starting a command");
        let launch = Launch {
            argv,
            env,
            dir: context.copy.dir.clone(),
            ..Launch::default()
        };
        let daemon = Daemon::start(&launch, log.as_file().try_clone()?)?;
        Ok(Running {
            context,
            daemon,
            log,
            started: Instant::now(),
            limit,
        })
    }

    /// Gives it its whole time limit again.
    pub fn renew(&mut self) {
        self.started = Instant::now();
    }

    /// Waits until the command ends, or with `None` until `event` has happened.
    pub fn wait_for(&self, event: impl Fn() -> bool) -> Option<End> {
        loop {
            if let Some(exit) = self.daemon.exit() {
                return Some(End::Exited(exit));
            } else if self.context.is_stopped() {
                return Some(End::Stopped);
            } else if self.started.elapsed() > self.limit {
                return Some(End::Overran(self.limit));
            } else if fs::metadata(self.log.path()).is_ok_and(|log| log.len() > MOST_OUTPUT) {
                return Some(End::Flooded);
            } else if event() {
                return None;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn finish(self) -> io::Result<Ran> {
        let end = self.wait_for(|| false).unwrap_or(End::Stopped);
        drop(self.daemon);
        let mut log = File::open(self.log.path())?;
        let mut bytes = Vec::new();
        let start = log.metadata()?.len().saturating_sub(READ_OUTPUT);
        log.seek(SeekFrom::Start(start))?;
        log.take(READ_OUTPUT).read_to_end(&mut bytes)?;
        Ok(Ran::of(self.context, end, &bytes))
    }
}

impl Ran {
    pub fn of(context: &Context, end: End, printed: &[u8]) -> Ran {
        let output = anstream::adapter::strip_str(&String::from_utf8_lossy(printed)).to_string();
        let output = context.copy.without_path(&output);
        Ran { end, output }
    }

    pub fn passed(&self) -> bool {
        self.end == End::Exited(Exit::Code(0))
    }

    /// A judgement with the end of the output as its evidence.
    pub fn judgement(&self, verdict: Verdict, command: &str, message: &str) -> Judgement {
        // Credentials go before the last cut, so that it leaves no half of one.
        let longer = last(&self.output, 4 * SHOWN_OUTPUT);
        redactor().learn_from_output(longer);
        let hidden = redactor().text(longer);
        let shown = last(&hidden, SHOWN_OUTPUT);
        let is_cut = longer.len() < self.output.len() || shown.len() < hidden.len();
        let cut = if is_cut { GAP } else { "" };
        let printed = Printed {
            source: "it".into(),
            text: format!("{cut}{shown}"),
        };
        let story = (!self.output.trim().is_empty()).then(|| Story {
            steps: Vec::new(),
            output: vec![printed],
        });
        Judgement {
            witness: Some(quoted(command)),
            story,
            ..Judgement::new(verdict, message)
        }
    }

    /// The judgement on a command that did not come to an end of its own.
    pub fn cut_short(&self, command: &str) -> Option<Judgement> {
        const SIGABRT: i32 = 6;
        const SIGKILL: i32 = 9;
        const SIGXFSZ: i32 = 25;
        // A shell adds 128 to the signal that killed its child.
        let died_of = |signal| {
            let exits = [Exit::Signal(signal), Exit::Code(128 + signal)];
            exits.map(End::Exited).contains(&self.end)
        };
        let starved = died_of(SIGABRT) && self.output.contains("memory allocation of");
        let (verdict, message) = match self.end {
            End::Overran(limit) => (Verdict::Timeout, &*overran(limit)),
            End::Flooded => (Verdict::Timeout, "it printed 256 MiB, and had not ended"),
            End::Stopped => (Verdict::Inconclusive, STOPPED),
            End::Exited(_) if died_of(SIGKILL) || died_of(SIGXFSZ) || starved => {
                let why = "it was killed, perhaps for lack of memory";
                (Verdict::Inconclusive, why)
            }
            End::Exited(_) => return None,
        };
        Some(self.judgement(verdict, command, message))
    }

    /// Why a build gave nothing to run, if it did not.
    pub fn failed_build(&self, command: &str) -> Option<Judgement> {
        let failed = || self.judgement(Verdict::Invalid, command, "it does not build");
        (!self.passed()).then(|| self.cut_short(command).unwrap_or_else(failed))
    }
}

fn last(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

pub fn overran(limit: Duration) -> String {
    let limit = words::duration(limit);
    format!("it did not end within {limit}. Set the guard's `timeout` to wait longer")
}
