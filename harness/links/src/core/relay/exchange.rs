//! One request on a database link, as the faults see it: the steps that `carry` asks for, made of
//! those of a connection.

use std::io;
use std::time::Duration;

use atmostonce_model::FaultKind;

use super::connection::{Connection, Reply};
use super::failure::Broken;
use super::polls::Poll;
use super::{Awaits, Codec, Described, Refusal, downtime, hash, later_aborts, polls};
use crate::{Close, Exchange, Flow, Forgery, Gate, Operation, Ticket, carry};

pub(super) struct Relayed<'c, 'a, P> {
    connection: &'c mut Connection<'a, P>,
    request: Described,
    as_poll: Poll<'c>,
    blocks_for: Duration,
    /// The visit of the request that this one was sent along with.
    sent_with: Option<usize>,
    /// The next request had come before this one was sent on.
    is_pipelined: bool,
    /// The request has been sent, and its rows have not.
    input_retained: bool,
    corked: bool,
    /// It is a poll that has found something, and the reply is still held.
    has_found: bool,
    /// What is behind the error that `carry` was given.
    broken: Option<Broken>,
}

impl<'c, 'a, P: Codec> Relayed<'c, 'a, P> {
    pub fn new(connection: &'c mut Connection<'a, P>, gate: &'c Gate, request: Described) -> Self {
        Relayed {
            as_poll: Poll::of(gate, request.shape, connection.codec.subject()),
            blocks_for: connection.codec.blocks_for(),
            sent_with: connection.pipelined_visit.take(),
            is_pipelined: connection.has_more(),
            connection,
            request,
            input_retained: false,
            corked: false,
            has_found: false,
            broken: None,
        }
    }

    pub async fn carry(mut self, gate: &Gate) -> Result<Flow, Broken> {
        let operation = self.operation();
        if downtime::outage(gate).is_some_and(|outage| outage.read_only) {
            return downtime::carry_to_replica(self.connection, gate, operation).await;
        }
        let mut flow = carry(gate, operation, &mut self).await;
        if self.has_found {
            flow = polls::hand_over(gate, &self.operation(), &mut self).await;
        }
        flow.or_else(|_| self.broken.map_or(Ok(Flow::Closed), Err))
    }

    fn operation(&self) -> Operation {
        let Described {
            name,
            write,
            footprint,
            abortable,
            shape,
            values,
            ..
        } = &self.request;
        Operation {
            declines: if *abortable { &[] } else { &[FaultKind::Abort] },
            footprint: *footprint,
            shape: *shape,
            values: values.words.clone(),
            content: hash((shape, values.exact)),
            blocks_for: self.blocks_for,
            ..Operation::new(P::CAPABILITIES, name.clone(), *write)
        }
    }

    /// What is to be refused of a request that `carry` lets pass.
    async fn refusal(&self, ticket: &Ticket<'_>) -> io::Result<Option<Refusal>> {
        match ticket.kind {
            // A replica also refuses some reads, such as one that locks rows.
            Some(FaultKind::ReadOnly) => Ok(Some(Refusal::ReadOnly)),
            None if !self.request.later_aborts.is_empty() => {
                later_aborts::planned(ticket.gate, &self.request, &self.operation()).await
            }
            _ => Ok(None),
        }
    }

    async fn run(&mut self, reply: Reply) -> Result<(), Broken> {
        if self.input_retained {
            self.connection.send_input()?;
        } else {
            self.connection.send().await?;
        }
        self.connection.await_reply(reply).await?;
        self.connection.hurry().await
    }

    fn note_heard(&self) {
        self.as_poll.note(self.connection.codec.found_nothing());
    }

    async fn poll(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        self.deliver(ticket).await?;
        let codec = &self.connection.codec;
        self.has_found =
            codec.awaits() == Awaits::Nobody && codec.answer().success && !codec.found_nothing();
        if self.has_found {
            Ok(())
        } else {
            self.release(ticket).await
        }
    }

    fn report(&mut self, ticket: &Ticket<'_>) {
        ticket.amend(|visit| visit.sent_with = self.sent_with);
        self.connection.pipelined_visit = ticket.visit.filter(|_| self.is_pipelined);
        if self.request.takes_input {
            ticket.amend(|visit| visit.values.push(self.connection.input()));
        }
        let protocol = &self.connection.codec;
        let answer = protocol.answer();
        if protocol.awaits() == Awaits::Nobody || !answer.success {
            ticket.answer(answer.text, answer.success);
        } else {
            ticket.answer("closed", false);
        }
    }

    fn keep<T>(&mut self, result: Result<T, Broken>) -> io::Result<T> {
        result.map_err(|broken| {
            self.broken = Some(broken);
            io::ErrorKind::InvalidData.into()
        })
    }
}

impl<P: Codec> Exchange for Relayed<'_, '_, P> {
    async fn pass(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        // The cork goes in only after any challenge or request for rows has gone out.
        if self.corked {
            self.deliver(ticket).await?;
            self.connection.cork();
            return self.release(ticket).await;
        }
        let is_poll = !ticket.is_faulted() && self.as_poll.is_unsteady(self.blocks_for);
        let result = match self.refusal(ticket).await? {
            Some(why) => self.connection.refuse(why).await,
            None if is_poll => return self.poll(ticket).await,
            None => self.run(Reply::Streams).await,
        };
        self.note_heard();
        self.report(ticket);
        self.keep(result)
    }

    /// A caller sends its rows only once the server has asked. So a late COPY begins now, and its
    /// rows are late.
    async fn retain(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        if !self.request.takes_input || ticket.kind != Some(FaultKind::Late) {
            return Ok(());
        }
        let result = self.run(Reply::HeldWithInput).await;
        self.input_retained = true;
        self.keep(result)
    }

    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        let result = self.run(Reply::Held).await;
        self.report(ticket);
        self.keep(result)
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        self.note_heard();
        let released = self.connection.release();
        let result = released.and(self.connection.hurry().await);
        self.keep(result)
    }

    async fn hung_up(&mut self) {
        self.connection.hung_up().await;
    }

    async fn moved_on(&mut self) {
        self.connection.moved_on().await;
    }

    async fn close(&mut self, how: Close) {
        self.connection.close_caller(how).await;
    }

    fn cork(&mut self) {
        self.corked = true;
    }

    async fn forge(&mut self, forgery: Forgery, ticket: &Ticket<'_>) -> io::Result<Flow> {
        let why = match forgery {
            Forgery::Abort => Refusal::Abort(0),
            Forgery::ReadOnly => Refusal::ReadOnly,
            _ => return Err(io::ErrorKind::Unsupported.into()),
        };
        let result = self.connection.refuse(why).await;
        self.report(ticket);
        self.keep(result).map(|()| Flow::Open)
    }
}
