//! The four points of a session, as the faults see them.

use std::io;

use atmostonce_model::FaultKind::{self, CutReply, DropIdle, Duplicate, StatusAfter};
use atmostonce_model::Footprint;

use super::CAPABILITIES;
use super::command::{Command, Verb};
use super::delivery::Delivery;
use super::message::Message;
use super::reply::Reply;
use super::server::Server;
use super::session::Session;
use super::stub::{self, Envelope};
use crate::{Close, Exchange, Flow, Forgery, Operation, Ticket, fingerprint};

/// These are an HTTP gateway's, and would all be the 451 of `503-after`.
const AT_A_MESSAGE: &[FaultKind] = &[StatusAfter(500), StatusAfter(502), StatusAfter(504)];
/// Only a message is worth delivering twice, or half an answer.
const AT_A_COMMAND: &[FaultKind] = &[Duplicate, CutReply];
const AT_THE_END: &[FaultKind] = &[Duplicate, CutReply, DropIdle];

#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    /// Its reply is the greeting.
    Connect,
    /// MAIL or QUIT.
    Command(&'a Command),
    Message {
        data: &'a Command,
        envelope: &'a Envelope,
        message: &'a Message,
        delivery: &'a Delivery<'a>,
    },
}

impl Request<'_> {
    fn operation(self) -> Operation {
        let (name, write, content, declines) = match self {
            Request::Connect => ("connect".to_owned(), false, 0, AT_A_COMMAND),
            Request::Command(quit) if quit.verb == Verb::Quit => {
                ("QUIT".to_owned(), false, 1, AT_THE_END)
            }
            Request::Command(mail) => {
                let sender = fingerprint(&[mail.address().unwrap_or_default().as_bytes()]);
                ("MAIL".to_owned(), false, sender, AT_A_COMMAND)
            }
            Request::Message { delivery, .. } => (
                delivery.point_name(),
                delivery.is_write(),
                delivery.content(),
                AT_A_MESSAGE,
            ),
        };
        // Until a message has come, a server has nothing to keep.
        let footprint = match self {
            Request::Connect => Footprint::Nothing,
            Request::Command(command) if command.verb == Verb::Mail => Footprint::Nothing,
            _ => Footprint::Lasting,
        };
        Operation {
            declines,
            footprint,
            shape: content,
            content,
            ..Operation::new(&CAPABILITIES, name, write)
        }
    }

    /// What stands for the status of a fault. Outside a transaction, a server's only temporary
    /// failure is 421.
    fn failure(self, status: u16) -> Reply {
        let is_in_transaction = match self {
            Request::Connect => false,
            Request::Command(command) => command.verb == Verb::Mail,
            Request::Message { .. } => true,
        };
        match status {
            550..=555 => Reply::new(status, "5.0.0 Refused"),
            450..=455 => Reply::new(status, "4.3.0 Try again later"),
            _ if status != 421 && is_in_transaction => Reply::new(451, "4.3.0 Try again later"),
            _ => Reply::new(421, "4.3.2 Service not available"),
        }
    }
}

pub(super) async fn carry(session: &mut Session<'_>, request: Request<'_>) -> io::Result<Flow> {
    let gate = session.gate;
    let mut exchange = SmtpExchange {
        session,
        request,
        held: None,
    };
    let flow = crate::carry(gate, request.operation(), &mut exchange).await?;
    Ok(match flow {
        Flow::Open => session.flow(),
        Flow::Closed => Flow::Closed,
    })
}

struct SmtpExchange<'s, 'a> {
    session: &'s mut Session<'a>,
    request: Request<'s>,
    /// The server's reply, if it was asked and gave one.
    held: Option<Reply>,
}

impl SmtpExchange<'_, '_> {
    async fn act(&mut self, ticket: &Ticket<'_>) -> io::Result<Option<Reply>> {
        let session = &mut *self.session;
        Ok(match (self.request, session.backend) {
            (Request::Connect, None) => Some(stub::greeting()),
            (Request::Connect, Some(backend)) => {
                session.server = Server::connect(backend, &session.link.config, session.gate).await;
                match &mut session.server {
                    Some(server) => server.hear().await,
                    None => None,
                }
            }
            (Request::Command(command), _) => session.ask(command).await,
            (
                Request::Message {
                    data,
                    message,
                    delivery,
                    ..
                },
                _,
            ) => match &mut session.server {
                None => Some(delivery.answer(ticket)),
                Some(server) => {
                    let sent = server.send(data, message).await?;
                    if sent.may_be_accepted() {
                        delivery.accepted(ticket);
                    }
                    sent.reply
                }
            },
        })
    }

    async fn deliver_again(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        if let (Request::Message { envelope, .. }, Some(server)) =
            (self.request, &mut self.session.server)
        {
            for line in &envelope.commands {
                server.ask(line).await;
            }
        }
        self.act(ticket).await.map(drop)
    }
}

impl Exchange for SmtpExchange<'_, '_> {
    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        self.held = self.act(ticket).await?;
        match &self.held {
            Some(reply) => ticket.answer(reply.status.to_string(), reply.is_success()),
            None => ticket.answer("closed", false),
        }
        Ok(())
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        self.session.tell(self.held.take()).await;
        Ok(())
    }

    async fn hung_up(&mut self) {
        while self.session.client.hear_more().await {}
    }

    async fn moved_on(&mut self) {
        self.session.client.hear_more().await;
    }

    async fn close(&mut self, how: Close) {
        self.session.client.close(how).await;
    }

    fn cork(&mut self) {
        self.session.client.cork();
    }

    async fn forge(&mut self, forgery: Forgery, ticket: &Ticket<'_>) -> io::Result<Flow> {
        match forgery {
            Forgery::Status(status) => {
                let failure = self.request.failure(status);
                self.session.envelope = None;
                if matches!(self.request, Request::Connect) {
                    self.session.tell(Some(failure)).await;
                    self.close(Close::Clean).await;
                    return Ok(Flow::Closed);
                }
                if let Some(server) = &mut self.session.server {
                    server.reset().await;
                }
                self.held = Some(failure);
            }
            Forgery::Cut => {
                let whole = self
                    .held
                    .take()
                    .map(|reply| reply.bytes)
                    .unwrap_or_default();
                self.session.client.write(&whole[..whole.len() / 2]).await;
                return Ok(Flow::Closed);
            }
            Forgery::Garble => {
                self.session.client.write(b"??? garbled\r\n").await;
                return Ok(Flow::Open);
            }
            Forgery::Duplicate => self.deliver_again(ticket).await?,
            Forgery::Abort | Forgery::ReadOnly | Forgery::IoError => {
                return Err(io::ErrorKind::Unsupported.into());
            }
        }
        self.release(ticket).await.map(|()| Flow::Open)
    }
}
