//! One call's way through the broker: prepare, start, poll, admit, acknowledge.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::Attempt;
use super::record::Record;
use crate::http::ask;
use crate::problem::persist;
use crate::service::{Poll, Request, Status};
use crate::{Digest, Endpoint, Problem, Receipt};

const REQUEST_TIME: Duration = Duration::from_secs(60);
/// How long past a command's timeout the broker may report no progress.
const OVERTIME: Duration = Duration::from_secs(600);
const CANCEL_EVERY: Duration = Duration::from_secs(1);

impl Attempt<'_> {
    pub(super) async fn execute_all(
        &self,
        requests: &[Request],
        admitted: Vec<Record>,
        publisher: &Endpoint,
    ) -> Result<Vec<Record>, Problem> {
        let mut records = Vec::new();
        for request in requests {
            let record = match admitted
                .iter()
                .find(|record| record.identity == request.identity)
            {
                Some(record) => record.clone(),
                None => self.execute(request, publisher).await?,
            };
            let id = request.identity.execution();
            persist(self.patience, || {
                self.call::<()>(&id, "acknowledge", &record.receipt)
            })
            .await?;
            records.push(record);
        }
        Ok(records)
    }

    async fn execute(&self, request: &Request, publisher: &Endpoint) -> Result<Record, Problem> {
        self.unless_cancelled()?;
        let id = request.identity.execution();
        // A lease that lapsed before its start is taken again by preparing again, so these are
        // retried as one.
        let start = || async {
            let prepared = self.call::<()>(&id, "prepare", request).await;
            // While another has the lease this command is not running, so there is nothing to stay
            // and cancel.
            if prepared == Err(Problem::Busy) {
                self.unless_cancelled()?;
            }
            prepared?;
            self.history.confirm(&self.owner).await?;
            self.call::<()>(&id, "start", &()).await
        };
        persist(self.patience, start).await?;
        let receipt = tokio::select! {
            biased;
            receipt = self.await_receipt(&id, request, publisher) => receipt?,
            never = self.pass_on_cancel(&id) => match never {},
        };
        if receipt.identity != request.identity || receipt.execution != id {
            return Err(Problem::blocked("the broker's receipt is for another call"));
        }
        let command = &request.arguments.command;
        let record = persist(self.patience, || {
            Record::result(&self.captures, command, &receipt)
        })
        .await?;
        self.admit(std::slice::from_ref(&record)).await?;
        Ok(record)
    }

    async fn await_receipt(
        &self,
        id: &Digest,
        request: &Request,
        publisher: &Endpoint,
    ) -> Result<Receipt, Problem> {
        let mut poll = Poll {
            publisher: publisher.clone(),
            published: [0, 0],
        };
        let mut progressed = Instant::now();
        while progressed.elapsed() < request.arguments.timeout() + OVERTIME {
            match persist(self.patience, || self.call(id, "poll", &poll)).await? {
                Status::Sealed(receipt) => return Ok(*receipt),
                Status::Pending { published } if published == poll.published => {
                    sleep(Duration::from_millis(10)).await
                }
                Status::Pending { published } => {
                    (poll.published, progressed) = (published, Instant::now())
                }
            }
        }
        Err(Problem::Unavailable(
            "the broker has not settled the command long after its timeout".into(),
        ))
    }

    async fn pass_on_cancel(&self, id: &Digest) -> Infallible {
        if self
            .cancel
            .clone()
            .wait_for(|cancelled| *cancelled)
            .await
            .is_ok()
        {
            // Ends with the poll that it runs beside.
            while self.call::<()>(id, "cancel", &()).await.is_err() {
                sleep(CANCEL_EVERY).await;
            }
        }
        pending().await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        id: &Digest,
        verb: &str,
        body: &impl Serialize,
    ) -> Result<T, Problem> {
        ask(
            self.http,
            self.broker
                .post(&format!("/executions/{id}/{verb}"), body)?,
            REQUEST_TIME,
        )
        .await
    }
}
