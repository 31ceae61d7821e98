//! The order of things: intent, dispatch, result, cleanup.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use subject_http::Client;
use subject_store::Store;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::{
    CallId, Category, Diagnostic, Error, Lookup, Record, Request, Resolution, Stage, State,
    record::Answer,
    session::Session,
    table::{self, Admission},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_TIMEOUT: Duration = Duration::from_hours(7 * 24);
const LOOKUP_RETRIES: u32 = 2;
const LOOKUP_PAUSE: Duration = Duration::from_millis(100);

/// Where a call stands after an operation on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub record: Record,
    /// What went wrong in this operation, the first cause first. A call that is done can have a
    /// failed cleanup.
    pub diagnostics: Vec<Diagnostic>,
}

/// The effect ledger. Any number of them, in any number of processes, can share one database.
#[derive(Clone)]
pub struct Ledger {
    store: Store,
    client: Client,
    timeout: Duration,
    clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
}

impl Ledger {
    /// `store` was opened with [`SCHEMA`](crate::SCHEMA).
    pub fn new(store: Store, client: Client) -> Self {
        Self {
            store,
            client,
            timeout: DEFAULT_TIMEOUT,
            clock: Arc::new(SystemTime::now),
        }
    }

    /// How long a call or a reconciliation waits for its answer: by default a minute, and at most a
    /// week.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: timeout.min(LONGEST_TIMEOUT),
            ..self
        }
    }

    /// The clock that dates records, and so decides when a call is no longer in flight.
    pub fn with_clock(self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self {
            clock: Arc::new(clock),
            ..self
        }
    }

    /// Makes the call if `id` is new, and otherwise says where it stands. Recovery is this same
    /// call again.
    ///
    /// Dropping the future is safe, but can leave unknown a call whose answer had come.
    /// [`call_until`](Self::call_until) does not.
    pub async fn call(&self, id: &CallId, request: &Request) -> Result<Outcome, Error> {
        self.call_until(id, request, std::future::pending()).await
    }

    /// Like [`call`](Self::call), but stops waiting for the answer when `cancel` completes.
    pub async fn call_until(
        &self,
        id: &CallId,
        request: &Request,
        cancel: impl Future<Output = ()>,
    ) -> Result<Outcome, Error> {
        let deadline = Instant::now() + self.timeout;
        let now = (self.clock)();
        let request = &request.with_request_id(id, millis(now));
        let admission = table::admit(
            &self.store,
            id,
            request,
            millis(now),
            millis(now + self.timeout),
        )
        .await?;
        let intent = match admission {
            Admission::First(intent) => intent,
            Admission::Repeat(record) => {
                return Ok(Outcome {
                    record,
                    diagnostics: Vec::new(),
                });
            }
        };

        let mut session = Session::new(&self.client, request);
        // In this order, a call that was cancelled or ran out of time while its intent was stored
        // does not start.
        let answer = tokio::select! {
            biased;
            () = cancel => Err(Category::Cancelled),
            () = sleep_until(deadline) => Err(Category::Timeout),
            answer = session.exchange() => answer,
        };
        let answer = answer.map_err(|category| session.stage().failed(category));
        if let Err(diagnostic) = answer
            && diagnostic.category.is_unsent()
        {
            let outcome = self.release(intent, diagnostic).await;
            session.close().await;
            return outcome;
        }

        // The answer is stored before cleanup starts, so nothing that happens to the cleanup can
        // reach it.
        let mut outcome = self.settle(intent, answer).await;
        outcome.diagnostics.extend(session.close().await);
        Ok(outcome)
    }

    /// Nothing more is written after this: once the release may have landed, the id may be another
    /// caller's.
    async fn release(&self, intent: Record, cause: Diagnostic) -> Result<Outcome, Error> {
        match table::release(&self.store, &intent.id).await {
            Ok(true) => Err(Error::NotSent(cause)),
            Ok(false) => Ok(Outcome {
                record: self.get(&intent.id).await?,
                diagnostics: vec![cause],
            }),
            Err(error) => Ok(Outcome {
                record: intent,
                diagnostics: vec![cause, Stage::Receipt.failed(error)],
            }),
        }
    }

    async fn settle(&self, intent: Record, answer: Result<Answer, Diagnostic>) -> Outcome {
        let mut diagnostics = Vec::new();
        let stored = match answer {
            Ok(answer) => {
                table::keep_result(&self.store, &intent.id, answer, false, self.now_ms()).await
            }
            Err(diagnostic) => {
                diagnostics.push(diagnostic);
                table::keep_diagnostic(&self.store, &intent.id, diagnostic).await
            }
        };
        let record = stored.unwrap_or_else(|error| {
            diagnostics.push(match error {
                Error::Store(diagnostic) => diagnostic,
                _ => Stage::Receipt.failed(Category::Invalid),
            });
            intent
        });
        Outcome {
            record,
            diagnostics,
        }
    }

    /// Looks an unknown call up. A match settles it. Anything else leaves it unknown: the request
    /// may still land.
    pub async fn reconcile(&self, id: &CallId, lookup: &Lookup) -> Result<Outcome, Error> {
        let record = self.get(id).await?;
        if record.state != State::Unknown {
            return Ok(Outcome {
                record,
                diagnostics: Vec::new(),
            });
        }
        let category = match self.look_up(&lookup.request).await {
            Ok(answer) if lookup.matches(&answer.body) => {
                let record =
                    table::keep_result(&self.store, id, answer, true, self.now_ms()).await?;
                return Ok(Outcome {
                    record,
                    diagnostics: Vec::new(),
                });
            }
            Ok(_) => Category::Mismatch,
            Err(category) => category,
        };
        Ok(Outcome {
            record,
            diagnostics: vec![Stage::Lookup.failed(category)],
        })
    }

    async fn look_up(&self, read: &Request) -> Result<Answer, Category> {
        let deadline = Instant::now() + self.timeout;
        let mut retries = 0;
        loop {
            let mut session = Session::new(&self.client, read);
            let answer = timeout_at(deadline, session.exchange())
                .await
                .unwrap_or(Err(Category::Timeout));
            session.close().await;
            let passing = matches!(
                answer,
                Err(Category::Unreachable | Category::Lost | Category::Unavailable)
            );
            if !passing || retries == LOOKUP_RETRIES {
                return answer;
            }
            retries += 1;
            sleep(LOOKUP_PAUSE * retries).await;
        }
    }

    /// The stored call, with its result checked against its digest.
    pub async fn get(&self, id: &CallId) -> Result<Record, Error> {
        table::get(&self.store, id).await
    }

    /// Up to `limit` unknown calls in the order of their ids, starting after `after`. Calls in
    /// flight are among them, and so are [damaged](Record::damaged) rows that may be unknown calls.
    pub async fn unknown(&self, after: Option<&CallId>, limit: u32) -> Result<Vec<Record>, Error> {
        table::unknown(&self.store, after, limit).await
    }

    /// Settles an unknown call on an operator's word, once. Sending the same resolution again
    /// changes nothing.
    pub async fn resolve(&self, id: &CallId, resolution: Resolution) -> Result<Record, Error> {
        table::resolve(&self.store, id, resolution, self.now_ms()).await
    }

    /// Deletes the results that were stored at least `age` ago, and says how many. Their calls stay
    /// settled, and are never sent again.
    pub async fn prune(&self, age: Duration) -> Result<usize, Error> {
        let now_ms = self.now_ms();
        let cutoff_ms = now_ms.saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX));
        let mut pruned = 0;
        let mut after = String::new();
        loop {
            let mut ids = table::prune(&self.store, after, cutoff_ms, now_ms).await?;
            pruned += ids.len();
            let Some(last) = ids.pop() else {
                return Ok(pruned);
            };
            after = last;
        }
    }

    fn now_ms(&self) -> i64 {
        millis((self.clock)())
    }
}

fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis().try_into().unwrap_or(i64::MAX))
}
