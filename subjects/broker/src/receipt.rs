//! What is known of a command once it has ended.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Digest, Identity, Problem};

/// The version of receipts, history records and spooled files.
pub(crate) const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Outcome {
    Exited {
        code: i32,
    },
    Signalled {
        signal: i32,
    },
    TimedOut,
    Cancelled,
    OverQuota,
    /// It never ran, and never will.
    NotStarted {
        reason: String,
    },
    /// Its worker died, so any part of it may have run.
    Unknown,
}

/// How much of a stream a capture holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Extent {
    Complete,
    /// The stream had not ended. Nothing is known of the range from `open_from` on.
    Partial {
        open_from: u64,
    },
    /// Bytes that the command wrote could not be kept.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capture {
    pub length: u64,
    pub sha256: Digest,
    pub extent: Extent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub stdout: Capture,
    pub stderr: Capture,
    /// Whether every process of the command is proved gone.
    pub contained: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub format: u32,
    pub execution: Digest,
    pub identity: Identity,
    pub ending: Ending,
}

impl Stream {
    pub(crate) const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

impl FromStr for Stream {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let known = Self::BOTH.into_iter().find(|stream| stream.name() == text);
        known.ok_or_else(|| Problem::invalid("a stream is `stdout` or `stderr`"))
    }
}

impl Capture {
    pub fn complete(bytes: &[u8]) -> Self {
        Self {
            length: bytes.len() as u64,
            sha256: Digest::of(bytes),
            extent: Extent::Complete,
        }
    }
}

impl Ending {
    pub fn not_started(reason: impl ToString) -> Self {
        let outcome = Outcome::NotStarted {
            reason: reason.to_string(),
        };
        Self {
            outcome,
            stdout: Capture::complete(b""),
            stderr: Capture::complete(b""),
            contained: true,
        }
    }

    pub fn capture(&self, stream: Stream) -> &Capture {
        match stream {
            Stream::Stdout => &self.stdout,
            Stream::Stderr => &self.stderr,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited { code } => write!(formatter, "exit code {code}"),
            Self::Signalled { signal } => write!(formatter, "killed by signal {signal}"),
            Self::TimedOut => formatter.write_str("timed out"),
            Self::Cancelled => formatter.write_str("cancelled"),
            Self::OverQuota => formatter.write_str("over the output quota"),
            Self::NotStarted { reason } => write!(formatter, "not started: {reason:.200}"),
            Self::Unknown => formatter.write_str("outcome unknown"),
        }
    }
}
