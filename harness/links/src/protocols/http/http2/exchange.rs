//! One stream on its way through a point: the steps that [`carry`](crate::carry) asks for.

use std::io;

use tokio::sync::Notify;

use super::conversation::converse;
use super::forwarded::Forwarded;
use super::held::{Held, Rest};
use super::inbound::Inbound;
use super::outbound::{Outbound, Part};
use super::relay;
use super::servers::Servers;
use crate::core::routing::Responder;
use crate::protocols::http::reply::Reply;
use crate::protocols::http::request::Request;
use crate::protocols::http::state::LinkState;
use crate::protocols::http::stub;
use crate::{Close, Exchange, Flow, Forgery, Ticket};

pub(super) struct StreamExchange<'a> {
    link: &'a LinkState,
    request: Request<'a>,
    inbound: Inbound<'a>,
    outbound: Outbound,
    /// `None` if the stub answers this request.
    servers: Option<&'a Servers<'a>>,
    /// Has the connection send GOAWAY.
    going_away: &'a Notify,
    held: Option<Held>,
}

impl<'a> StreamExchange<'a> {
    pub fn new(
        link: &'a LinkState,
        request: Request<'a>,
        inbound: Inbound<'a>,
        outbound: Outbound,
        servers: Option<&'a Servers<'a>>,
        going_away: &'a Notify,
    ) -> Self {
        StreamExchange {
            link,
            servers: servers.filter(|_| request.responder(true) == Responder::Upstream),
            request,
            inbound,
            outbound,
            going_away,
            held: None,
        }
    }

    fn describe_if_whole(&mut self, ticket: &Ticket) {
        let body = &self.request.body;
        if body.framing.is_done() || body.abandoned {
            self.request.describe(self.link, ticket);
        }
    }

    /// Has the stub or the upstream act on the retained request.
    async fn obtain(&mut self, ticket: &Ticket<'_>) -> io::Result<Held> {
        let request = &mut self.request;
        let Some(servers) = self.servers else {
            let reply = stub::answer(self.link, request, ticket);
            let held = Held::of(&reply, &request.head);
            let held = held.inspect_err(|error| stub::refuse_file(ticket.gate, error))?;
            held.report(ticket);
            return Ok(held);
        };
        let forwarded = Forwarded::open(servers, request, &self.link.config).await?;
        let held = relay::deliver(forwarded, &mut self.inbound, self.link, request, ticket).await;
        self.describe_if_whole(ticket);
        held
    }

    async fn send(&mut self, held: Held, ticket: &Ticket<'_>) -> io::Result<Flow> {
        held.write(&mut self.outbound).await?;
        let body = &mut self.request.body;
        match held.rest {
            Rest::Ended(None) => {}
            Rest::Ended(Some(last)) => self.outbound.send(last).await?,
            Rest::Upstream(mut forwarded) => {
                relay::resume(&mut forwarded, &mut self.inbound, &mut self.outbound, body).await?;
            }
            Rest::Conversation {
                answer, trailers, ..
            } => {
                converse(&mut self.inbound, body, &mut self.outbound, &answer).await?;
                self.outbound.send(Part::End(Some(trailers))).await?;
            }
        }
        self.describe_if_whole(ticket);
        Ok(Flow::Open)
    }
}

impl Exchange for StreamExchange<'_> {
    async fn pass(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        let Some(servers) = self.servers.filter(|_| !self.request.body.abandoned) else {
            self.retain(ticket).await?;
            self.deliver(ticket).await?;
            return self.release(ticket).await;
        };
        let mut forwarded = Forwarded::open(servers, &self.request, &self.link.config).await?;
        let passed = relay::pass(
            &mut forwarded,
            &mut self.inbound,
            &mut self.outbound,
            self.link,
            &mut self.request,
            ticket,
        );
        let passed = passed.await;
        self.describe_if_whole(ticket);
        passed
    }

    async fn retain(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        let keep = self.servers.is_some();
        let read = self.inbound.read_on(&mut self.request.body, keep).await;
        self.describe_if_whole(ticket);
        read
    }

    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        self.held = Some(self.obtain(ticket).await?);
        Ok(())
    }

    async fn release(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        match self.held.take() {
            Some(held) => self.send(held, ticket).await.map(drop),
            None => Ok(()),
        }
    }

    /// Another stream does not show that the caller has given this one up, so this is `moved_on`
    /// too.
    async fn hung_up(&mut self) {
        self.outbound.hung_up().await;
    }

    async fn close(&mut self, how: Close) {
        self.outbound.drop_reply(how);
    }

    /// With GOAWAY ahead of the reply, the caller learns of both at once, and no other stream is
    /// lost.
    fn cork(&mut self) {
        self.going_away.notify_one();
    }

    async fn forge(&mut self, forgery: Forgery, ticket: &Ticket<'_>) -> io::Result<Flow> {
        let head = &self.request.head;
        let held = match (forgery, self.held.take()) {
            (Forgery::Status(status), _) => Held::of(&Reply::injected(status), head)?,
            (Forgery::Cut, Some(held)) => {
                held.write_cut(&mut self.outbound).await?;
                return Ok(Flow::Closed);
            }
            (Forgery::Garble, Some(held)) => match &held.reply {
                Some(reply) => Held::of(&reply.garbled(), head)?,
                None => held,
            },
            (Forgery::Duplicate, Some(held)) => {
                // The caller is about to be told that its request was not processed.
                if !held.was_refused() {
                    let _ = self.obtain(ticket).await;
                }
                held
            }
            _ => return Err(io::ErrorKind::Unsupported.into()),
        };
        self.send(held, ticket).await
    }
}
