//! A poll: moves spooled output to the client's publisher, and seals it once the execution has
//! settled.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
use subject_http::Bytes;
use tokio::time::{Instant, timeout};

use super::leases::Stage;
use super::{Broker, Poll, Status, unstarted};
use crate::captures::CHUNK;
use crate::http::{Outgoing, ask};
use crate::{Digest, Machine, Problem, Receipt, Stream};

/// A poll answers after about this long, however far it has got.
const POLL_TIME: Duration = Duration::from_secs(5);
/// The wait before the spool is looked at again. It doubles for as long as there is nothing new.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const WRITE_TIME: Duration = Duration::from_secs(40);
/// A seal may have to read back all that an earlier client stored.
const SEAL_TIME: Duration = Duration::from_secs(600);
const RESENDS: usize = 2;

impl<M: Machine> Broker<M> {
    pub(super) async fn poll(
        self: &Arc<Self>,
        id: &Digest,
        mut poll: Poll,
    ) -> Result<Status, Problem> {
        let execution = self.own_execution(id).await?;
        let slot = self.slot(id);
        match execution.stage {
            Stage::Prepared => return Err(unstarted()),
            Stage::Started => self.adopt(execution).await,
            Stage::Settled(receipt) => drop(slot.receipt.send_replace(Some(*receipt))),
            Stage::Acknowledged(receipt) => return Ok(Status::Sealed(receipt)),
        }
        let began = Instant::now();
        let mut settled = slot.receipt.subscribe();
        let mut pause = FIRST_PAUSE;
        while began.elapsed() < POLL_TIME {
            let receipt = settled.borrow_and_update().clone();
            if self.publish_more(id, receipt.as_ref(), &mut poll).await? {
                pause = FIRST_PAUSE;
                continue;
            }
            if let Some(receipt) = receipt {
                let seal = || {
                    poll.publisher
                        .post(&format!("/captures/{id}/seal"), &receipt)
                };
                self.deliver(seal, SEAL_TIME)
                    .await
                    .map_err(capture_failed)?;
                return Ok(Status::Sealed(Box::new(receipt)));
            }
            let _ = timeout(pause, settled.changed()).await;
            pause *= 2;
        }
        Ok(Status::Pending {
            published: poll.published,
        })
    }

    /// Sends one chunk of each stream that has one, and says whether any had. Until the command has
    /// ended only full chunks go, so chunks have the same bounds whoever sends them and whenever.
    async fn publish_more(
        &self,
        id: &Digest,
        receipt: Option<&Receipt>,
        poll: &mut Poll,
    ) -> Result<bool, Problem> {
        let mut sent = false;
        for stream in Stream::BOTH {
            let offset = poll.published[stream as usize];
            let left = receipt.map_or(u64::MAX, |receipt| {
                receipt.ending.capture(stream).length.saturating_sub(offset)
            });
            let size = left.min(CHUNK as u64);
            if size == 0 {
                continue;
            }
            let bytes = match self.machine.read(id, stream, offset, size as usize).await? {
                Some(bytes) => Bytes::from(bytes),
                None if receipt.is_none() => continue,
                None => {
                    return Err(capture_failed(Problem::conflict(
                        "the spooled output is shorter than it was",
                    )));
                }
            };
            let path = format!("/captures/{id}/{}/{offset}", stream.name());
            let write = || {
                poll.publisher.request(
                    Method::PUT,
                    &path,
                    "application/octet-stream",
                    bytes.clone(),
                )
            };
            poll.published[stream as usize] = match self.deliver(write, WRITE_TIME).await {
                Ok(()) => offset + size,
                Err(Problem::Offset(expected)) => expected,
                Err(problem) => return Err(capture_failed(problem)),
            };
            sent = true;
        }
        Ok(sent)
    }

    /// A request with no answer is sent again, since the publisher stores nothing twice. A refusal
    /// stands.
    async fn deliver(
        &self,
        request: impl Fn() -> Result<Outgoing, Problem>,
        limit: Duration,
    ) -> Result<(), Problem> {
        for _ in 0..RESENDS {
            match ask(&self.http, request()?, limit).await {
                Err(Problem::Unanswered(_)) => {}
                answer => return answer,
            }
        }
        ask(&self.http, request()?, limit).await
    }
}

/// Silence may pass, so the client polls again. A refusal blocks the turn.
fn capture_failed(cause: Problem) -> Problem {
    if let Problem::Unanswered(why) = cause {
        return Problem::Unavailable(format!("the broker cannot reach the publisher: {why}"));
    }
    Problem::Blocked(format!(
        "the output could not be published ({cause}); run the turn again to publish it"
    ))
}
