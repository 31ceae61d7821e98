//! What the store service and its clients say to each other.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Id;

/// The largest request or reply body. A page with one entry is shorter than the write that stored
/// the entry.
pub(crate) const MAX_BODY: usize = 16 << 20;
/// The most rows and attachments in one write.
pub(crate) const MAX_ITEMS: usize = 1_000;
pub(crate) const REGISTRY_FORMAT: u32 = 1;

/// Rows and attachments that are stored together or not at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    pub rows: Vec<String>,
    pub attachments: Vec<Attachment>,
}

/// A named text that goes with a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: Id,
    pub content: String,
}

/// What a write does to a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Creates the run or takes it over, as the next generation.
    Claim {
        owner: Id,
        source: Id,
        lease_ms: i64,
    },
    /// Renews the lease.
    Heartbeat { lease_ms: i64 },
    /// Adds to the run's log.
    Append(Batch),
    /// Moves the checkpoint up to the end of the log.
    Checkpoint,
    /// Records that this turn, counted from 1, is about to be sent.
    Begin { turn: i64 },
    /// Records that this turn was held and goes on.
    Continue { turn: i64 },
    /// Stores the turn's answer and effects, and settles it.
    Session { turn: i64, batch: Batch },
    /// Ends the run.
    End(Ending),
}

impl Change {
    pub(crate) fn operation(&self) -> &'static str {
        match self {
            Self::Claim { .. } => "claim",
            Self::Heartbeat { .. } => "heartbeat",
            Self::Append(_) => "append",
            Self::Checkpoint => "checkpoint",
            Self::Begin { .. } => "begin",
            Self::Continue { .. } => "continue",
            Self::Session { .. } => "session",
            Self::End(_) => "end",
        }
    }

    pub(crate) fn batch(&self) -> Option<&Batch> {
        match self {
            Self::Append(batch) | Self::Session { batch, .. } => Some(batch),
            _ => None,
        }
    }
}

/// The body of every write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Write {
    pub generation: i64,
    pub request: Id,
    /// When the caller stops waiting.
    pub deadline_ms: i64,
    pub change: Change,
    /// With a worker's claim: see [`RunState::turns_digest`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turns_digest: Option<String>,
}

/// The proof that one write was applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub run: Id,
    pub generation: i64,
    pub request: Id,
    pub operation: String,
    /// SHA-256 of the change, in hex.
    pub digest: String,
    pub rows: i64,
    pub attachments: i64,
}

impl Receipt {
    /// The receipt that this write has once it is applied whole.
    pub fn of(run: &Id, generation: i64, request: &Id, change: &Change) -> Self {
        let count = |items: usize| i64::try_from(items).unwrap_or(i64::MAX);
        Self {
            run: run.clone(),
            generation,
            request: request.clone(),
            operation: change.operation().to_owned(),
            digest: hex::encode(Sha256::digest(json(change))),
            rows: change.batch().map_or(0, |batch| count(batch.rows.len())),
            attachments: change
                .batch()
                .map_or(0, |batch| count(batch.attachments.len())),
        }
    }
}

/// What the store says of one request id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Applied(Receipt),
    /// No write with this id was applied, and none ever will be.
    Barred {
        run: Id,
        request: Id,
    },
    /// This delivery was not applied.
    Refused {
        request: Id,
        reason: Refusal,
    },
}

/// Why the store did not apply a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    #[error("there is no such run; claim it first")]
    NoSuchRun,
    #[error("the run has another owner generation")]
    Fenced,
    #[error("another owner's lease has not ended")]
    Leased,
    #[error("the run has ended")]
    Finished,
    #[error("the run reads another source")]
    OtherSource,
    #[error("the run is at another turn")]
    OutOfTurn,
    #[error("the caller's deadline had passed")]
    Expired,
    #[error("the request id belongs to another write")]
    Reused,
    #[error("a write holds at most {MAX_ITEMS} rows and attachments, and {} MiB", MAX_BODY >> 20)]
    TooLarge,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Every turn was answered and stored.
    Answered,
    /// The provider itself answered with a 4xx status.
    ProviderRefused,
    /// No connection to the gate or the provider could be made. The turn was not sent.
    Unreachable,
    /// The store could not be used. The turn was not sent.
    StorageFailure,
    /// The run may not read its source. The turn was not sent.
    Revoked,
    /// The run lost its lease. The turn was not sent.
    LeaseLost,
    /// The run's deadline passed. The turn was not sent.
    Deadline,
    /// The caller cancelled the run. The turn was not sent.
    Cancelled,
    /// The turn may have reached the provider. The run is unresolved until an operator ends it.
    InDoubt,
    /// An operator ended the run.
    Resolved,
}

impl Ending {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where a run stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunState {
    pub generation: i64,
    pub owner: Id,
    pub source: Id,
    pub lease_until_ms: i64,
    /// The last turn that was begun.
    pub begun: i64,
    /// The last turn that was continued after a hold.
    pub continued: i64,
    /// The last turn whose answer is stored.
    pub settled: i64,
    /// The length of the log.
    pub entries: i64,
    /// The length of the log at the last checkpoint.
    pub checkpoint: i64,
    pub ending: Option<Ending>,
    /// SHA-256 of the turns that the run's first worker was given, in hex.
    pub turns_digest: Option<String>,
    /// Whether the log has been deleted for its age.
    #[serde(default)]
    pub pruned: bool,
}

/// A run that will not end without a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stuck {
    pub run: Id,
    /// `None` if its row is damaged.
    pub state: Option<RunState>,
}

/// One row or attachment of a run's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Counted from 1.
    pub position: i64,
    /// The name of an attachment; a row has none.
    pub name: Option<String>,
    pub content: String,
    /// What is stored is not the text that was written, and `content` is empty.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub damaged: bool,
}

/// The result of a source check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Allowed,
    Revoked,
    /// The run is unknown or has ended, or this generation does not hold its lease.
    Fenced,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub allowed: bool,
}

/// What a deployment must know about the store's runs.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Registry {
    pub format: u32,
    pub runs: i64,
    /// True when there is no run at all, so that "none" cannot be confused with "not read".
    #[serde(default)]
    pub empty: bool,
    /// At most [`MAX_ITEMS`] of them.
    pub unresolved: Vec<Id>,
}

pub(crate) fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("protocol types hold only text, numbers and lists")
}
