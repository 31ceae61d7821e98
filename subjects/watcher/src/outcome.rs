//! How a handler's run ended, and what follows from it.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::fingerprint::Fingerprint;
use crate::folders::{failed, open_regular};

/// The version of results, receipts and journals.
pub(crate) const FORMAT: u32 = 1;
const LONGEST_HEADER: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    Answered,
    /// Anyone else may have the task.
    Declined,
    /// Nobody else may have the task.
    Failed,
    TimedOut,
    /// The handler may have started, and nobody saw it end or its answer could not be kept.
    Unknown,
    /// No run ends so. It stands in a result whose body was deleted, so that no reader takes it for
    /// an empty answer.
    Pruned,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Decision {
    Publish,
    FallThrough,
    /// Another owner has the task, and speaks for it.
    Yield,
}

impl Outcome {
    /// A handler that a signal killed had no chance to say that the task may fall through.
    pub fn of_exit(code: Option<i32>) -> Self {
        match code {
            Some(0) => Self::Answered,
            Some(4) | None => Self::Failed,
            Some(_) => Self::Declined,
        }
    }

    pub fn decide(self, ours: bool) -> Decision {
        match (self, ours) {
            (Self::Answered, _) => Decision::Publish,
            (Self::TimedOut, _) => Decision::Publish,
            (Self::Failed, true) => Decision::Publish,
            (Self::Failed, false) => Decision::Yield,
            (Self::Unknown, true) => Decision::Publish,
            (Self::Declined, true) => Decision::FallThrough,
            (Self::Unknown | Self::Declined, false) | (Self::Pruned, _) => Decision::Yield,
        }
    }
}

/// The first line of a result, and the whole of a receipt.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub format: u32,
    pub outcome: Outcome,
    pub run: u32,
    /// The outcome that a pruned result had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub was: Option<Outcome>,
    /// In a receipt that says `unknown`: the task that must not run again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Fingerprint>,
}

impl Header {
    pub fn new(outcome: Outcome, run: u32) -> Self {
        Self {
            format: FORMAT,
            outcome,
            run,
            was: None,
            task: None,
        }
    }

    /// `None` if there is no such file.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let Some(file) = open_regular(path)? else {
            return Ok(None);
        };
        let mut line = Vec::new();
        BufReader::new(file.take(LONGEST_HEADER))
            .read_until(b'\n', &mut line)
            .map_err(failed("read", path))?;
        let header = serde_json::from_slice::<Self>(&line)
            .ok()
            .filter(|header| header.format == FORMAT);
        let damaged = || io::Error::other("its first line is damaged, or has another format");
        header
            .map(Some)
            .ok_or_else(|| failed("read", path)(damaged()))
    }

    pub fn line(&self) -> io::Result<String> {
        Ok(serde_json::to_string(self)? + "\n")
    }
}
