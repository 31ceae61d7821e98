//! Writes that are sent once, and whose outcome is never guessed.

use crate::{
    Change, Clock, Id, Journal, Receipt, Refusal, Remote, Unsettled,
    journal::Intent,
    protocol::{Answer, MAX_BODY, Write, json},
    remote::BUDGET,
};

/// One generation of one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub run: Id,
    pub generation: i64,
}

/// A write is not known to have been applied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    /// It was not applied, and never will be.
    #[error("the write failed: {0}")]
    Failed(Failure),
    /// It may have been applied, or may yet be. The run is held until [`Client::close`] settles it.
    #[error("storage failure: it is not known whether write `{}` was applied; run `runs close`", .0.request)]
    Unknown(Box<Receipt>),
    /// This call sent nothing, because another write to the run is unknown.
    #[error("the run is held by a write whose outcome is unknown; run `runs close`")]
    Held,
    /// This call sent nothing. What an earlier one with this request id did could not be read.
    #[error(
        "storage failure: the journal cannot be used, or has a damaged row; see `runs attention`"
    )]
    Journal,
}

/// Why a write will never be applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Refused(Refusal),
    #[error("storage failure: no connection to the run store could be made")]
    NotSent,
    #[error("storage failure: its request id was barred before it arrived")]
    Barred,
    #[error("its request id failed before; use a new one")]
    Earlier,
}

/// Writes to the store service.
#[derive(Clone)]
pub struct Client {
    pub(crate) remote: Remote,
    pub(crate) clock: Clock,
    journal: Journal,
    /// Sent with a claim.
    turns_digest: Option<String>,
}

impl Client {
    pub fn new(remote: Remote, journal: Journal, clock: Clock) -> Self {
        Self {
            remote,
            clock,
            journal,
            turns_digest: None,
        }
    }

    pub(crate) fn for_turns(&self, turns_digest: String) -> Self {
        Self {
            turns_digest: Some(turns_digest),
            ..self.clone()
        }
    }

    /// Sends one write, unless the journal shows that this request id has been used: then it
    /// returns that outcome.
    ///
    /// Writes to one run go one at a time. Dropping the future leaves the write unknown.
    pub async fn write(
        &self,
        owner: &Owner,
        request: &Id,
        change: Change,
    ) -> Result<(), WriteError> {
        let expected = Receipt::of(&owner.run, owner.generation, request, &change);
        let deadline_ms = self.clock.after(BUDGET);
        let turns_digest = self
            .turns_digest
            .clone()
            .filter(|_| matches!(change, Change::Claim { .. }));
        let body = json(&Write {
            generation: owner.generation,
            request: request.clone(),
            deadline_ms,
            change,
            turns_digest,
        });
        if body.len() > MAX_BODY {
            return Err(WriteError::Failed(Failure::Refused(Refusal::TooLarge)));
        }
        match self
            .journal
            .intend(&expected)
            .await
            .map_err(|_| WriteError::Journal)?
        {
            Intent::New => {}
            Intent::Unknown => return self.read_back(expected).await,
            Intent::Done => return Ok(()),
            Intent::Failed => return Err(WriteError::Failed(Failure::Earlier)),
            Intent::Reused => return Err(WriteError::Failed(Failure::Refused(Refusal::Reused))),
            Intent::Held => return Err(WriteError::Held),
        }
        let path = format!("/runs/{}/{}", owner.run.in_path(), expected.operation);
        let outcome = match self.remote.post(&path, body).await {
            Err(_) => Some(Err(Failure::NotSent)),
            // Only as the direct reply to the one delivery does a refusal say anything about this
            // write.
            Ok(Some(Answer::Refused { request, reason })) if request == expected.request => {
                Some(Err(Failure::Refused(reason)))
            }
            Ok(answer) => proven(answer, &expected),
        };
        match outcome {
            Some(outcome) => self.record(expected, outcome).await,
            None => self.read_back(expected).await,
        }
    }

    /// Moves the checkpoint to the end of the log. Callers use it to learn where to resume, yet it
    /// is a write.
    pub async fn checkpoint(&self, owner: &Owner, request: &Id) -> Result<(), WriteError> {
        self.write(owner, request, Change::Checkpoint).await
    }

    /// Settles an unknown write: the store returns its receipt, or bars its request id for ever.
    pub async fn close(&self, write: Receipt) -> Result<(), WriteError> {
        let path = format!(
            "/runs/{}/receipts/{}/close",
            write.run.in_path(),
            write.request.in_path()
        );
        let outcome = match self.remote.post(&path, Vec::new()).await.ok().flatten() {
            // A request id has one receipt for ever. If it is another write's, this one can never
            // land.
            Some(Answer::Applied(other)) if other.is_rival_of(&write) => {
                Some(Err(Failure::Refused(Refusal::Reused)))
            }
            answer => proven(answer, &write),
        };
        match outcome {
            Some(outcome) => self.record(write, outcome).await,
            None => self.read_back(write).await,
        }
    }

    /// Closes every unknown write of one run, or of all runs, and stops at the first that stays
    /// unknown.
    pub async fn close_all(&self, run: Option<&Id>) -> Result<(), WriteError> {
        let Unsettled { unknown, damaged } = self
            .journal
            .unsettled(run)
            .await
            .map_err(|_| WriteError::Journal)?;
        for write in unknown {
            match self.close(write).await {
                Ok(()) | Err(WriteError::Failed(_)) => {}
                Err(unsettled) => return Err(unsettled),
            }
        }
        if damaged.is_empty() {
            Ok(())
        } else {
            Err(WriteError::Journal)
        }
    }

    /// [`write`](Self::write), and then [`close`](Self::close) if it is unknown.
    pub async fn write_or_close(
        &self,
        owner: &Owner,
        request: &Id,
        change: Change,
    ) -> Result<(), WriteError> {
        match self.write(owner, request, change).await {
            Err(WriteError::Unknown(write)) => self.close(*write).await,
            settled => settled,
        }
    }

    async fn read_back(&self, expected: Receipt) -> Result<(), WriteError> {
        let stored = self.remote.receipt(&expected.run, &expected.request).await;
        match proven(stored.ok().flatten(), &expected) {
            Some(outcome) => self.record(expected, outcome).await,
            None => Err(WriteError::Unknown(expected.into())),
        }
    }

    /// An outcome that the journal could not keep leaves the run held, so the caller is told to
    /// close it.
    async fn record(&self, write: Receipt, outcome: Result<(), Failure>) -> Result<(), WriteError> {
        match self.journal.record(&write, outcome.is_ok()).await {
            Ok(()) => outcome.map_err(WriteError::Failed),
            Err(_) => Err(WriteError::Unknown(write.into())),
        }
    }
}

impl Receipt {
    fn is_rival_of(&self, write: &Self) -> bool {
        let same_id = self.run == write.run && self.request == write.request;
        same_id && (self.generation != write.generation || self.digest != write.digest)
    }
}

/// Two answers prove an outcome: this write's own receipt, and the bar on its request id.
fn proven(answer: Option<Answer>, expected: &Receipt) -> Option<Result<(), Failure>> {
    match answer? {
        Answer::Applied(receipt) if receipt == *expected => Some(Ok(())),
        Answer::Barred { run, request } if run == expected.run && request == expected.request => {
            Some(Err(Failure::Barred))
        }
        _ => None,
    }
}
