//! Moves a request and its reply between the caller and an upstream.

use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::acceptance::Acceptance;
use super::framing::Framing;
use super::head::ReplyHead;
use super::held_reply::HeldReply;
use super::request::{Incoming, Request};
use super::state::LinkState;
use super::tap::Tap;
use super::wire::{self, Wire};
use crate::{Gate, Stream, Ticket};

/// A body with no length may never end. That of a read counts as complete once it has been open
/// this long, and that of a write after a stall.
pub(super) const READ_STREAM: Duration = Duration::from_millis(500);

/// So does either, once it is this long.
pub(super) const LONGEST_STREAM: u64 = 64 * 1024 * 1024;

/// Streams both ways at once, since a server may answer before it has read everything. Effects are
/// counted before the caller can learn of them.
pub(super) async fn pass(
    client: &mut Wire<impl Stream>,
    server: &mut Wire<impl Stream>,
    link: &LinkState,
    request: &mut Request<'_>,
    ticket: &Ticket<'_>,
) -> io::Result<ReplyHead> {
    let tap = Tap::new(&link.config, request, ticket.gate);
    let head = request.head.for_upstream(&link.config);
    let method = &request.head.method;
    let body = &mut request.body;
    let mut acceptance = Acceptance::new(link, ticket, &request.head, &request.calls, tap);
    let (mut from_client, mut to_client) = tokio::io::split(&mut client.stream);
    let (mut from_server, mut to_server) = tokio::io::split(&mut server.stream);
    let send = async {
        let sent = async {
            send_kept(head, body, &mut to_server).await?;
            while let Some(bytes) = body.take(&mut from_client, &mut client.buffer).await? {
                body.keep_if_short(&bytes)?;
                to_server.write_all(&bytes).await?;
            }
            io::Result::Ok(())
        };
        if sent.await.is_ok() {
            wire::hung_up(&mut from_client, &mut client.buffer).await;
        }
        // The server learns that the caller has gone, and may still answer one that only half
        // closed.
        let _ = to_server.shutdown().await;
        std::future::pending().await
    };
    let receive = async {
        let head = loop {
            let head = ReplyHead::read(&mut from_server, &mut server.buffer, method).await?;
            match head.status {
                // The link has said so itself.
                100 => {}
                _ if head.is_interim() => to_client.write_all(&head.raw).await?,
                _ => break head,
            }
        };
        acceptance.begin(&head);
        let mut framing = if head.status == 101 {
            Framing::DONE
        } else {
            head.framing
        };
        let at_hand = framing.advance(&server.buffer, |_, payload| acceptance.add(payload))?;
        let mut bytes = Bytes::from([&head.raw, &server.buffer.split_to(at_hand)[..]].concat());
        loop {
            if framing.is_done() {
                acceptance.end();
            }
            to_client.write_all(&bytes).await?;
            let heard = |_, payload: &[u8]| acceptance.add(payload);
            match framing
                .take(&mut from_server, &mut server.buffer, heard)
                .await?
            {
                Some(next) => bytes = next,
                None => break,
            }
        }
        to_client.flush().await?;
        Ok(head)
    };
    tokio::select! {
        biased;
        never = send => never,
        head = receive => head,
    }
}

/// Sends a request that has been read to its end, and gathers the reply. Its body is dropped if the
/// fault lets none of it reach the caller.
pub(super) async fn deliver(
    server: &mut Wire<impl Stream>,
    link: &LinkState,
    request: &Request<'_>,
    ticket: &Ticket<'_>,
) -> io::Result<HeldReply> {
    let method = &request.head.method;
    let tap = Tap::new(&link.config, request, ticket.gate);
    let control = &ticket.gate.injector.control;
    let mut acceptance = Acceptance::new(link, ticket, &request.head, &request.calls, tap);
    let (mut from_server, mut to_server) = tokio::io::split(&mut server.stream);
    let send = async {
        // A server that stops reading has usually said why, and that is read below.
        let head = request.head.for_upstream(&link.config);
        let _ = send_kept(head, &request.body, &mut to_server).await;
        std::future::pending().await
    };
    let receive = async {
        let mut held = loop {
            let head = ReplyHead::read(&mut from_server, &mut server.buffer, method).await?;
            if !head.is_interim() {
                break HeldReply::new(head);
            }
        };
        acceptance.begin(&held.head);
        let is_open_ended =
            held.head.is_stream() || !matches!(held.head.framing, Framing::Length(_));
        let mut patience = pin!(match (is_open_ended, request.is_write()) {
            (true, true) => control.sleep(control.stall()),
            (true, false) => control.sleep(READ_STREAM),
            (false, _) => Box::pin(std::future::pending()),
        });
        let mut rest = held.rest;
        let mut length = 0;
        while held.head.status != 101 && !(is_open_ended && length > LONGEST_STREAM) {
            let start = held.body.len();
            let next = rest.take(&mut from_server, &mut server.buffer, |at, payload| {
                held.mark(start + at as u64, payload);
                acceptance.add(payload);
                length += payload.len() as u64;
            });
            let bytes = tokio::select! {
                biased;
                () = &mut patience => None,
                bytes = next => bytes?,
            };
            match bytes {
                Some(bytes) if ticket.needs_reply() => held.body.push(&bytes)?,
                Some(_) => {}
                None => break,
            }
        }
        held.rest = if held.head.status == 101 {
            Framing::DONE
        } else {
            rest
        };
        Ok(held)
    };
    tokio::select! {
        biased;
        never = send => never,
        held = receive => held,
    }
}

pub(super) fn note_unreachable(gate: &Gate, error: &io::Error) {
    let link = gate.link();
    let note = format!("The upstream of `{link}` could not be reached: {error}.");
    gate.injector.note(note);
}

async fn send_kept(
    mut head: Vec<u8>,
    body: &Incoming,
    to_server: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    const TOGETHER: u64 = 16 * 1024;
    let together = body.kept.len().min(TOGETHER);
    body.kept.write_part(0..together, &mut head).await?;
    to_server.write_all(&head).await?;
    body.kept
        .write_part(together..body.kept.len(), to_server)
        .await
}

pub(super) async fn stream_body(
    mut framing: Framing,
    Wire { stream, buffer }: &mut Wire<impl Stream>,
    to: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    while let Some(bytes) = framing.take(stream, buffer, |_, _| ()).await? {
        to.write_all(&bytes).await?;
    }
    to.flush().await
}

/// After an upgrade, as to WebSocket, the bytes are no longer HTTP and have no points.
pub(super) async fn tunnel(
    client: &mut Wire<impl Stream>,
    server: &mut Wire<impl Stream>,
) -> io::Result<()> {
    server.stream.write_all(&client.buffer.split()).await?;
    client.stream.write_all(&server.buffer.split()).await?;
    tokio::io::copy_bidirectional(&mut client.stream, &mut server.stream)
        .await
        .map(drop)
}
