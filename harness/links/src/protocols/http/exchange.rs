//! One HTTP request on its way through a point: the steps that [`carry`](crate::carry) asks for.

use std::io;

use atmostonce_model::RequestFate;

use super::head::{ReplyHead, greets_in_http2};
use super::held_reply::HeldReply;
use super::reply::Reply;
use super::request::Request;
use super::state::LinkState;
use super::wire::{self, Wire};
use super::{relay, stub};
use crate::core::routing::Responder;
use crate::{Close, Exchange, Flow, Forgery, Gate, Stream, Ticket, Upstream};

pub(super) struct HttpExchange<'a, C, U: Upstream> {
    link: &'a LinkState,
    gate: &'a Gate,
    request: Request<'a>,
    client: &'a mut Wire<C>,
    /// `None` if the stub answers this request.
    upstream: Option<&'a U>,
    server: &'a mut Option<Wire<U::Stream>>,
    held: Option<HeldReply>,
    keeps_alive: bool,
    has_changed_version: bool,
}

impl<'a, C: Stream, U: Upstream> HttpExchange<'a, C, U> {
    pub fn new(
        link: &'a LinkState,
        gate: &'a Gate,
        request: Request<'a>,
        client: &'a mut Wire<C>,
        upstream: Option<&'a U>,
        server: &'a mut Option<Wire<U::Stream>>,
    ) -> Self {
        let upstream = upstream.filter(|_| request.responder(true) == Responder::Upstream);
        let keeps_alive = request.head.keeps_alive();
        HttpExchange {
            link,
            gate,
            request,
            client,
            upstream,
            server,
            held: None,
            keeps_alive,
            has_changed_version: false,
        }
    }

    pub fn keeps_alive(&self) -> bool {
        self.keeps_alive && self.request.body.framing.is_done()
    }

    async fn connect(&mut self, upstream: &U) -> io::Result<Wire<U::Stream>> {
        if let Some(server) = self.server.take() {
            return Ok(server);
        }
        let stream = upstream.connect().await;
        let stream = stream.inspect_err(|error| relay::note_unreachable(self.gate, error));
        Ok(Wire::new(stream?))
    }

    /// Whether to send the request again, to a server that has greeted it in HTTP/2.
    fn changes_version(&mut self, server: &Wire<U::Stream>) -> bool {
        if !greets_in_http2(&server.buffer) || self.has_changed_version {
            return false;
        }
        if self.request.body.is_spent {
            self.gate.refuse(
                "the upstream speaks only HTTP/2, and the first request in HTTP/1.1 is too long to \
                 be sent again. Have the client insist on HTTP/2",
            );
            return false;
        }
        self.has_changed_version = true;
        self.link.needs_http2.set(true);
        true
    }

    fn complain(&self, error: &io::Error) {
        if error.kind() == io::ErrorKind::InvalidData {
            self.gate.refuse(&error.to_string());
        }
    }

    /// Has the stub or the upstream act on the retained request.
    async fn obtain(&mut self, ticket: &Ticket<'_>) -> io::Result<HeldReply> {
        let Some(upstream) = self.upstream else {
            let reply = stub::answer(self.link, &self.request, ticket);
            let held = HeldReply::of(&reply, &self.request.head);
            let held = held.inspect_err(|error| stub::refuse_file(self.gate, error))?;
            held.head.report(ticket);
            return Ok(held);
        };
        let (server, held) = loop {
            let mut server = self.connect(upstream).await?;
            let held = relay::deliver(&mut server, self.link, &self.request, ticket).await;
            if !(is_foreign(&held) && self.changes_version(&server)) {
                break (server, held);
            }
        };
        let held = held.inspect_err(|error| self.complain(error))?;
        let reusable = held.head.keeps_alive && self.request.head.keeps_alive();
        *self.server = Some(server).filter(|_| reusable || held.is_unfinished());
        Ok(held)
    }

    async fn send(&mut self, reply: &Reply) -> io::Result<Flow> {
        let is_spent = |held: HeldReply| held.is_unfinished() || !held.head.keeps_alive;
        if self.held.take().is_some_and(is_spent) {
            *self.server = None;
        }
        HeldReply::of(reply, &self.request.head)?
            .write(&mut self.client.stream)
            .await
            .map(|()| Flow::Open)
    }

    /// Goes on after the reply's head and body have reached the caller.
    async fn finish(&mut self, head: &ReplyHead, ticket: &Ticket<'_>) -> io::Result<()> {
        self.keeps_alive &= head.keeps_alive;
        if head.status == 101 {
            ticket.amend(|visit| {
                let messages = format!("{} (its messages)", visit.point.operation);
                visit.unjudged.push(messages);
            });
        }
        match self.server.as_mut().filter(|_| head.status == 101) {
            Some(server) => relay::tunnel(self.client, server).await,
            None => Ok(()),
        }
    }
}

fn is_foreign<T>(result: &io::Result<T>) -> bool {
    matches!(result, Err(error) if error.kind() == io::ErrorKind::InvalidData)
}

impl<C: Stream, U: Upstream> Exchange for HttpExchange<'_, C, U> {
    async fn pass(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        let Some(upstream) = self.upstream.filter(|_| !self.request.body.abandoned) else {
            self.retain(ticket).await?;
            self.deliver(ticket).await?;
            return self.release(ticket).await;
        };
        let (server, reply) = loop {
            let mut server = self.connect(upstream).await?;
            let request = &mut self.request;
            let reply = relay::pass(self.client, &mut server, self.link, request, ticket).await;
            if !(is_foreign(&reply) && self.changes_version(&server)) {
                break (server, reply);
            }
        };
        if self.request.body.framing.is_done() {
            self.request.describe(self.link, ticket);
        }
        *self.server = Some(server);
        self.finish(&reply.inspect_err(|error| self.complain(error))?, ticket)
            .await
    }

    async fn retain(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        if self.request.body.abandoned {
            self.request.describe(self.link, ticket);
        }
        // While the request is held, the server may close an idle connection, or serve no other
        // beside it.
        if ticket.kind.as_ref().map(|kind| kind.describe().request) == Some(RequestFate::Held) {
            *self.server = None;
        }
        let keep = self.upstream.is_some() && ticket.needs_request();
        let body = &mut self.request.body;
        let Wire { stream, buffer } = self.client;
        while let Some(bytes) = body.take(stream, buffer).await? {
            if keep {
                body.kept.push(&bytes)?;
            }
        }
        self.request.describe(self.link, ticket);
        Ok(())
    }

    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        self.held = Some(self.obtain(ticket).await?);
        Ok(())
    }

    async fn release(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        let Some(held) = self.held.take() else {
            return Ok(());
        };
        held.write(&mut self.client.stream).await?;
        if let Some(server) = self.server.as_mut() {
            relay::stream_body(held.rest, server, &mut self.client.stream).await?;
        }
        self.finish(&held.head, ticket).await
    }

    async fn hung_up(&mut self) {
        wire::hung_up(&mut self.client.stream, &mut self.client.buffer).await;
    }

    async fn moved_on(&mut self) {
        let _ = wire::fill(&mut self.client.stream, &mut self.client.buffer, 1024).await;
    }

    async fn close(&mut self, how: Close) {
        match how {
            Close::Clean => self.client.close().await,
            Close::Reset => self.client.stream.reset_on_close(),
        }
    }

    fn cork(&mut self) {
        self.client.stream.cork();
    }

    async fn forge(&mut self, forgery: Forgery, ticket: &Ticket<'_>) -> io::Result<Flow> {
        match (forgery, &self.held) {
            (Forgery::Status(status), _) => self.send(&Reply::injected(status)).await,
            (Forgery::Cut, Some(held)) => held
                .write_cut(&mut self.client.stream)
                .await
                .map(|()| Flow::Closed),
            (Forgery::Garble, Some(held)) => self.send(&held.garbled()).await,
            (Forgery::Duplicate, Some(held)) => {
                // The second delivery has a connection of its own, and nobody hears how it went.
                // The first is kept only if more is to come on it, since some servers serve one
                // connection at a time.
                let first = self.server.take().filter(|_| held.is_unfinished());
                let _ = self.obtain(ticket).await;
                *self.server = first;
                self.release(ticket).await.map(|()| Flow::Open)
            }
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}
