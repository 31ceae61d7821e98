//! Moves a request and its reply between a caller's stream and the upstream's.

use std::future::pending;
use std::io;
use std::time::Duration;

use super::forwarded::{Download, Forwarded};
use super::heads;
use super::held::{Held, Rest};
use super::inbound::Inbound;
use super::outbound::{Outbound, Part};
use crate::protocols::http::acceptance::Acceptance;
use crate::protocols::http::framing::Framing;
use crate::protocols::http::held_reply::HeldReply;
use crate::protocols::http::relay::{LONGEST_STREAM, READ_STREAM};
use crate::protocols::http::request::{Incoming, Request};
use crate::protocols::http::state::LinkState;
use crate::protocols::http::tap::Tap;
use crate::{LocalFuture, Ticket};

/// A write that its caller has cancelled is cancelled upstream only after this, since its answer
/// tells whether it took effect.
const LAST_WORD: Duration = Duration::from_millis(500);

/// A gRPC server may send no head until it has a message, which for a watch can be never.
const LONGEST_READ: Duration = Duration::from_secs(5);

/// Streams both ways at once. Effects are counted before the caller can learn of them.
pub(super) async fn pass(
    forwarded: &mut Forwarded,
    inbound: &mut Inbound<'_>,
    outbound: &mut Outbound,
    link: &LinkState,
    request: &mut Request<'_>,
    ticket: &Ticket<'_>,
) -> io::Result<()> {
    let is_write = request.is_write();
    let control = inbound.control;
    let tap = Tap::new(&link.config, request, ticket.gate);
    let mut acceptance = Acceptance::new(link, ticket, &request.head, &request.calls, tap);
    let Forwarded { upload, download } = forwarded;
    let send = async {
        let _ = upload.run(inbound, &mut request.body, false).await;
        pending().await
    };
    let mut was_refused = false;
    let receive = async {
        let mut is_over = false;
        let passed = pass_reply(download, outbound, |part| {
            hear(&mut acceptance, part);
            is_over = part.is_last();
            was_refused = part.is_refusal();
        });
        let passed = passed.await;
        if is_write && !is_over {
            tokio::select! {
                biased;
                last = hear_out(download, &mut acceptance) => was_refused = last.is_refusal(),
                () = control.sleep(LAST_WORD) => {}
            }
        }
        passed
    };
    let passed = tokio::select! {
        biased;
        never = send => never,
        passed = receive => passed,
    };
    if !was_refused && (upload.has_ended() || inbound.count() > 0) {
        acceptance.give_up();
    }
    passed
}

/// Goes on with a stream whose beginning a fault held back.
pub(super) async fn resume(
    Forwarded { upload, download }: &mut Forwarded,
    inbound: &mut Inbound<'_>,
    outbound: &mut Outbound,
    body: &mut Incoming,
) -> io::Result<()> {
    let send = async {
        let _ = upload.run(inbound, body, false).await;
        pending().await
    };
    tokio::select! {
        biased;
        never = send => never,
        passed = pass_reply(download, outbound, |_| ()) => passed,
    }
}

async fn pass_reply(
    download: &mut Download,
    outbound: &mut Outbound,
    mut hear: impl FnMut(&Part),
) -> io::Result<()> {
    loop {
        let part = tokio::select! {
            biased;
            part = download.next() => part,
            () = outbound.hung_up() => return Err(io::ErrorKind::BrokenPipe.into()),
        };
        hear(&part);
        let is_last = part.is_last();
        outbound.send(part).await?;
        if is_last {
            return Ok(());
        }
    }
}

async fn hear_out(download: &mut Download, acceptance: &mut Acceptance<'_>) -> Part {
    loop {
        let part = download.next().await;
        hear(acceptance, &part);
        if part.is_last() {
            return part;
        }
    }
}

fn hear(acceptance: &mut Acceptance, part: &Part) {
    match part {
        Part::Head(head) => acceptance.begin(head),
        Part::Data(bytes) => acceptance.add(bytes),
        Part::End(Some(trailers)) => acceptance.trailers(&heads::headers(trailers)),
        Part::End(None) | Part::Reset(_) | Part::Lost => {}
    }
    if part.is_last() {
        acceptance.end();
    }
}

/// How far a delivery has come, which decides how long it is waited for.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Progress {
    request: Sent,
    reply: Heard,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sent {
    Part,
    All,
    /// The rest will never come.
    Broken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Heard {
    Nothing,
    /// The head of a body that has a length.
    Length,
    Head,
    Data,
}

impl Progress {
    /// `None` if the reply is sure to end.
    fn patience(self, inbound: &Inbound, is_write: bool) -> Option<Duration> {
        let stall = inbound.control.stall();
        let is_grpc = inbound.messages.is_some();
        match (self.request, self.reply) {
            // In a conversation, it is the server's first answer that a fault hits.
            (Sent::Broken, _) | (Sent::Part, Heard::Data) => Some(inbound.in_time(READ_STREAM)),
            (_, Heard::Length) => None,
            (_, Heard::Nothing) if is_grpc && !is_write => Some(inbound.in_time(LONGEST_READ)),
            (Sent::All, Heard::Nothing) => None,
            (Sent::Part, _) => Some(stall),
            (Sent::All, _) if !is_write => Some(inbound.in_time(READ_STREAM)),
            (Sent::All, Heard::Head) => Some(stall),
            (Sent::All, Heard::Data) => Some(inbound.in_time(stall)),
        }
    }
}

/// Sends a request that has been retained, and gathers the reply. Its body is dropped if the fault
/// lets none of it reach the caller.
pub(super) async fn deliver(
    mut forwarded: Forwarded,
    inbound: &mut Inbound<'_>,
    link: &LinkState,
    request: &mut Request<'_>,
    ticket: &Ticket<'_>,
) -> io::Result<Held> {
    let is_write = request.is_write();
    let control = inbound.control;
    let tap = Tap::new(&link.config, request, ticket.gate);
    let mut acceptance = Acceptance::new(link, ticket, &request.head, &request.calls, tap);
    let mut reply: Option<HeldReply> = None;
    let mut length = 0;
    let mut progress = Progress {
        request: Sent::Part,
        reply: Heard::Nothing,
    };
    let mut timed = None;
    let mut ending = None;
    let mut patience: LocalFuture = Box::pin(pending());
    while progress.reply == Heard::Length || length <= LONGEST_STREAM {
        if timed.replace(progress) != Some(progress) {
            patience = match progress.patience(inbound, is_write) {
                Some(length) => control.sleep(length),
                None => Box::pin(pending()),
            };
        }
        let upload = forwarded.upload.run(inbound, &mut request.body, true);
        let part = tokio::select! {
            biased;
            sent = upload, if progress.request == Sent::Part => {
                progress.request = if sent.is_ok() { Sent::All } else { Sent::Broken };
                continue;
            }
            part = forwarded.download.next() => part,
            () = &mut patience => break,
        };
        hear(&mut acceptance, &part);
        let is_last = part.is_last();
        let mut last = None;
        match (part, &mut reply) {
            (Part::Head(head), _) => {
                let has_length = matches!(head.framing, Framing::Length(_)) && !head.is_stream();
                progress.reply = if has_length {
                    Heard::Length
                } else {
                    Heard::Head
                };
                reply = Some(HeldReply::new(head));
            }
            (Part::Data(bytes), Some(reply)) => {
                if progress.reply == Heard::Head {
                    progress.reply = Heard::Data;
                }
                length += bytes.len() as u64;
                if ticket.needs_reply() {
                    reply.mark(reply.body.len(), &bytes);
                    reply.body.push(&bytes)?;
                }
            }
            (part, _) => last = Some(part),
        }
        if is_last {
            ending = Some(Rest::Ended(last));
            break;
        }
    }
    let rest = ending.unwrap_or(Rest::Upstream(forwarded));
    let held = Held { reply, rest };
    if !held.was_refused() && (progress.request == Sent::All || inbound.count() > 0) {
        acceptance.give_up();
    }
    Ok(held)
}
