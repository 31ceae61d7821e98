//! What the history keeps of one call, and what the model is sent.

use serde::{Deserialize, Serialize};

use super::preview::{Excerpt, LIMIT, preview};
use crate::receipt::FORMAT;
use crate::schema::to_json;
use crate::{Captures, Ending, Extent, Identity, Outcome, Problem, Receipt, Stream};

const MAX_RECORD: usize = 64 * 1024;
/// The least that a command must leave of its record for the outcome and the output.
const LEAST_ROOM: usize = 1024;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    pub identity: Identity,
    pub status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
}

impl Record {
    pub fn refusal(identity: Identity, why: &str) -> Self {
        let text = format!("[refused: {why:.500}]");
        Self {
            format: FORMAT,
            identity,
            status: "refused".into(),
            command: None,
            text,
            receipt: None,
        }
    }

    /// Refuses a command that would run and then block, because its record would not fit whatever
    /// it printed.
    pub fn check_room(identity: Identity, command: &str) -> Result<(), Problem> {
        let ending = Ending::not_started("");
        let receipt = Receipt {
            format: FORMAT,
            execution: identity.execution(),
            identity: identity.clone(),
            ending,
        };
        let bare = Self {
            command: Some(command.into()),
            receipt: Some(receipt),
            ..Self::refusal(identity, "")
        };
        if to_json(&bare).len() + LEAST_ROOM > MAX_RECORD {
            return Err(Problem::invalid(
                "once escaped as JSON, `command` leaves no room in a record of 64 KiB",
            ));
        }
        Ok(())
    }

    pub async fn result(
        captures: &Captures,
        command: &str,
        receipt: &Receipt,
    ) -> Result<Self, Problem> {
        let stdout = excerpt(captures, receipt, Stream::Stdout).await?;
        let stderr = excerpt(captures, receipt, Stream::Stderr).await?;
        let status = match receipt.ending.outcome {
            Outcome::Exited { .. } => "exited",
            Outcome::Signalled { .. }
            | Outcome::TimedOut
            | Outcome::Cancelled
            | Outcome::OverQuota => "cut-short",
            Outcome::NotStarted { .. } => "not-started",
            Outcome::Unknown => "unknown",
        };
        Ok(Self {
            format: FORMAT,
            identity: receipt.identity.clone(),
            status: status.into(),
            command: Some(command.into()),
            text: preview(&receipt.ending.outcome, &stdout, &stderr),
            receipt: Some(receipt.clone()),
        })
    }

    /// A shortened record would tell the model something other than what was admitted.
    pub fn encode(&self) -> Result<String, Problem> {
        let json = to_json(self);
        if json.len() > MAX_RECORD {
            return Err(for_good(format!(
                "the record of {} takes {} bytes of 65536",
                self.identity.call,
                json.len()
            )));
        }
        Ok(json)
    }
}

async fn excerpt(
    captures: &Captures,
    receipt: &Receipt,
    stream: Stream,
) -> Result<Excerpt, Problem> {
    let id = &receipt.execution;
    let capture = receipt.ending.capture(stream);
    if capture.extent == Extent::Failed {
        return Err(for_good(format!(
            "the worker could not keep the {} of {}",
            stream.name(),
            receipt.identity.call
        )));
    }
    let length = capture.length;
    let most = LIMIT as u64;
    let head = captures.range(id, stream, 0..length.min(most)).await?;
    let tail = if length > most {
        captures.range(id, stream, length - most..length).await?
    } else {
        head.clone()
    };
    Ok(Excerpt {
        head,
        tail,
        length,
        extent: capture.extent,
    })
}

fn for_good(why: String) -> Problem {
    Problem::Blocked(format!("{why}; `broker abandon` gives up this turn"))
}
