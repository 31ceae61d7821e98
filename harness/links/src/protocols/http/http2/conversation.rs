//! How a stub goes on with a gRPC call whose request is still open after the first answer.
//!
//! With no schema it cannot tell the two kinds of such calls apart but by their callers. One that
//! streams its request must get exactly one message. One that converses needs one for each of its
//! own, and shows that by speaking as soon as it has been answered.

use std::io;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::AsyncWriteExt;

use super::inbound::{Inbound, SILENCE};
use super::outbound::Outbound;
use crate::protocols::http::request::Incoming;

/// A message that comes this soon after an answer was waiting for it.
const REACTION: Duration = Duration::from_millis(200);

/// Any other caller is answered again only if it would wait for ever.
const LONG_SILENCE: Duration = Duration::from_secs(17);

/// Returns once the request has ended.
pub(super) async fn converse(
    inbound: &mut Inbound<'_>,
    body: &mut Incoming,
    outbound: &mut Outbound,
    answer: &[u8],
) -> io::Result<()> {
    let control = inbound.control;
    let mut answered = inbound.count().min(1);
    // What came while a fault held the answer is no reaction to it.
    while let Some(Ok(Some(_))) = inbound.next(body).now_or_never() {}
    let was_waiting = inbound.silent_for() >= inbound.in_time(SILENCE);
    let mut last_answer = was_waiting.then(|| control.now());
    let mut converses = false;
    loop {
        let heard = inbound.count();
        let mut is_due = converses && answered < heard;
        if !is_due && body.framing.is_done() {
            return Ok(());
        }
        if !is_due {
            let patience = inbound.in_time(LONG_SILENCE);
            is_due = tokio::select! {
                biased;
                bytes = inbound.next(body) => bytes.map(|_| false)?,
                () = control.sleep(patience), if answered < heard => true,
            };
        }
        if is_due {
            for _ in std::mem::replace(&mut answered, heard)..heard {
                outbound.body()?.write_all(answer).await?;
            }
            last_answer = Some(control.now());
        } else if inbound.count() > heard {
            converses |= last_answer.is_some_and(|then| control.now() <= then + REACTION);
        }
    }
}
