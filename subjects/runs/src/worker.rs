//! Takes a run through its turns: begin, one call through the gate, then the session write.

use std::{pin::pin, time::Duration};

use sha2::{Digest, Sha256};
use subject_http::http::{HeaderValue, Method};
use tokio::time::{Instant, timeout};

use crate::{
    Batch, Change, Client, Ending, Endpoint, Id, Key, Owner, RunState, Unavailable, WriteError,
    clock::millis,
    gate::PROVIDER_TIMEOUT,
    hold::{Cancelled, Limit, store_returns},
    protocol::{MAX_BODY, json},
    remote::BUDGET,
    seal::{Attempt, Call, Decision, SIGNATURE_HEADER, Verdict},
};

const GATE_TIMEOUT: Duration = PROVIDER_TIMEOUT
    .saturating_add(BUDGET)
    .saturating_add(Duration::from_secs(5));
/// Keeps "now plus a length" from overflowing.
const LONGEST: Duration = Duration::from_hours(365 * 24);

/// One request to the provider.
#[derive(Clone, Debug)]
pub struct Turn {
    /// The request's body.
    pub context: String,
    /// Stored after the answer, in the same write.
    pub effects: Batch,
}

/// A run to carry out. After a restart, give the same one again.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub run: Id,
    pub source: Id,
    pub turns: Vec<Turn>,
    /// Renewed before each turn.
    pub lease: Duration,
    /// No turn is sent later than this after the call to [`Worker::work`].
    pub deadline: Duration,
}

impl Assignment {
    fn turns_digest(&self) -> String {
        hex::encode(Sha256::digest(json(&Vec::from_iter(
            self.turns.iter().map(|turn| &turn.context),
        ))))
    }

    fn differs_from(&self, run: &RunState) -> bool {
        run.source != self.source
            || run
                .turns_digest
                .as_ref()
                .is_some_and(|stored| *stored != self.turns_digest())
    }
}

/// The worker stopped before the run's end was stored. Working on the run again is safe.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stopped {
    #[error(transparent)]
    Read(#[from] Unavailable),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("the run ended as `{0}`, and that could not be stored: {1}")]
    Unrecorded(Ending, WriteError),
    #[error("this id belongs to a run with other turns or another source; give a new run a new id")]
    Conflict,
}

/// Carries out runs.
pub struct Worker {
    pub client: Client,
    pub http: subject_http::Client,
    pub gate: Endpoint,
    pub key: Key,
    /// The same across restarts, so that the worker need not wait for its own lease.
    pub name: Id,
    /// Different for every call to [`work`](Self::work) on a run, anywhere: request ids are made
    /// from it.
    pub instance: u128,
}

/// A run that this worker owns.
struct Tenure<'a> {
    worker: &'a Worker,
    client: Client,
    owner: Owner,
    cancelled: Cancelled<'a>,
    deadline: Limit,
    lease_end: Instant,
}

impl Worker {
    /// Claims the run, sends each turn that has not been sent, and stores how the run ended.
    ///
    /// When `cancelled` resolves, no further turn is sent. One that is with the provider is awaited
    /// and stored.
    pub async fn work(
        &self,
        job: &Assignment,
        cancelled: impl Future<Output = ()> + Send,
    ) -> Result<Ending, Stopped> {
        let deadline = Limit {
            at: Instant::now() + job.deadline.min(LONGEST),
            ending: Ending::Deadline,
        };
        self.client.close_all(Some(&job.run)).await?;
        let seen = self.client.remote.state(&job.run).await?;
        if seen.as_ref().is_some_and(|run| job.differs_from(run)) {
            return Err(Stopped::Conflict);
        }
        if let Some(ending) = seen.as_ref().and_then(|run| run.ending) {
            return Ok(ending);
        }
        let owner = Owner {
            run: job.run.clone(),
            generation: seen.as_ref().map_or(0, |run| run.generation) + 1,
        };
        let lease = job.lease.min(LONGEST);
        let cancelled = pin!(cancelled);
        let client = self.client.for_turns(job.turns_digest());
        let mut tenure = Tenure {
            worker: self,
            client,
            owner,
            cancelled,
            deadline,
            lease_end: Instant::now() + lease,
        };
        let claim = Change::Claim {
            owner: self.name.clone(),
            source: job.source.clone(),
            lease_ms: millis(lease),
        };
        tenure.write(0, claim).await?;

        // Until the claim fenced it, the last owner could still write. What was seen before may be
        // out of date.
        let stood = if seen.is_some() {
            self.client.remote.state(&job.run).await?
        } else {
            None
        };
        let (begun, settled) = stood.map_or((0, 0), |run| (run.begun, run.settled));
        let ending = if begun > settled {
            Ending::InDoubt
        } else {
            tenure.turns(job, lease, settled).await?
        };
        tenure
            .write(0, Change::End(ending))
            .await
            .map_err(|error| Stopped::Unrecorded(ending, error))?;
        Ok(ending)
    }

    /// The gate's verdict, or `None` if there is none that can be trusted.
    async fn ask_gate(&self, call: &Call) -> Option<Verdict> {
        let (body, signature) = self.key.seal(call);
        let Ok(mut request) = self.gate.request(Method::POST, "/turns", body) else {
            return Some(Verdict::ProviderUnreachable);
        };
        request
            .headers_mut()
            .insert(SIGNATURE_HEADER, HeaderValue::try_from(signature).ok()?);
        let reply = match timeout(GATE_TIMEOUT, self.http.send(request, MAX_BODY))
            .await
            .ok()?
        {
            Err(error) if error.is_unsent() => return Some(Verdict::ProviderUnreachable),
            reply => reply.ok()?,
        };
        let decision: Decision = self.key.open(reply.headers(), reply.body())?;
        (decision.attempt == call.attempt).then_some(decision.verdict)
    }
}

impl Tenure<'_> {
    async fn turns(
        &mut self,
        job: &Assignment,
        lease: Duration,
        settled: i64,
    ) -> Result<Ending, WriteError> {
        for (number, turn) in (1..)
            .zip(&job.turns)
            .filter(|(number, _)| *number > settled)
        {
            if number > settled + 1 {
                self.lease_end = Instant::now() + lease;
                self.write(
                    number,
                    Change::Heartbeat {
                        lease_ms: millis(lease),
                    },
                )
                .await?;
            }
            self.write(number, Change::Begin { turn: number }).await?;
            let answer = match self.send(number, &turn.context).await {
                Ok(answer) => answer,
                Err(ending) => return Ok(ending),
            };
            let mut batch = turn.effects.clone();
            batch.rows.insert(0, answer);
            self.write(
                number,
                Change::Session {
                    turn: number,
                    batch,
                },
            )
            .await?;
        }
        Ok(Ending::Answered)
    }

    /// The provider's answer. The turn is sent again only after the gate has sworn that it did not
    /// forward it.
    async fn send(&mut self, turn: i64, context: &str) -> Result<String, Ending> {
        let mut limit = self.deadline.or_sooner(self.lease_end, Ending::LeaseLost);
        let client = &self.client;
        let Owner { run, generation } = self.owner.clone();
        let mut attempt = Attempt {
            run,
            generation,
            turn,
            number: 0,
        };
        // The limit ends this loop: every hold waits before it checks.
        loop {
            limit.guard(&mut self.cancelled, async {}).await?;
            attempt.number += 1;
            let deadline_ms = client
                .clock
                .after(limit.at.saturating_duration_since(Instant::now()));
            let call = Call {
                attempt: attempt.clone(),
                deadline_ms,
                context: context.to_owned(),
            };
            match self.worker.ask_gate(&call).await {
                Some(Verdict::Forwarded {
                    status: 200..300,
                    body,
                }) => return Ok(body),
                Some(Verdict::Forwarded {
                    status: 400..500, ..
                }) => return Err(Ending::ProviderRefused),
                Some(Verdict::Forwarded { .. } | Verdict::ProviderSilent) | None => {
                    return Err(Ending::InDoubt);
                }
                Some(Verdict::ProviderUnreachable) => return Err(Ending::Unreachable),
                Some(Verdict::Revoked) => return Err(Ending::Revoked),
                Some(Verdict::Fenced) => return Err(Ending::LeaseLost),
                Some(Verdict::Expired) => return Err(limit.ending),
                Some(Verdict::StorageFailure) => limit = limit.of_hold(),
            }
            limit
                .guard(
                    &mut self.cancelled,
                    store_returns(&client.remote, &self.owner),
                )
                .await??;
            // A turn that is held again has the same request id, which the journal answers without
            // sending.
            self.write(turn, Change::Continue { turn })
                .await
                .map_err(|_| Ending::StorageFailure)?;
        }
    }

    fn write(
        &self,
        turn: i64,
        change: Change,
    ) -> impl Future<Output = Result<(), WriteError>> + Send {
        let request = Id::composed(format!(
            "{:x}-{turn}-{}",
            self.worker.instance,
            change.operation()
        ));
        let client = &self.client;
        let owner = &self.owner;
        async move { client.write_or_close(owner, &request, change).await }
    }
}
