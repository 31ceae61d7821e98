//! One client's connection: its commands, one at a time, also from a pipeline.

use std::io;

use super::CAPABILITIES;
use super::command::{Command, Verb};
use super::delivery::{Delivery, Link};
use super::exchange::{self, Request};
use super::extensions;
use super::login::Login;
use super::message::Message;
use super::reply::Reply;
use super::server::Server;
use super::stub::{self, Envelope, MOST_RECIPIENTS};
use super::wire::Wire;
use crate::core::carry::with_server;
use crate::core::front::implicit_tls;
use crate::core::relay::outage;
use crate::tls::Authority;
use crate::{Backend, Close, Dialled, Flow, Gate, Operation};

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

pub(super) struct Session<'a> {
    pub link: &'a Link,
    pub gate: &'a Gate,
    pub authority: &'a Authority,
    pub dialled: &'a Dialled,
    pub backend: Option<&'a dyn Backend>,
    pub client: Wire,
    /// There is one from the greeting on, unless the link is a stub.
    pub server: Option<Server<'a>>,
    pub envelope: Option<Envelope>,
    pub is_secured: bool,
    pub stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Nothing shows yet that the client speaks SMTP.
    Opened,
    /// After STARTTLS it must say hello again.
    Restarted,
    Talking,
}

impl Session<'_> {
    pub async fn run(mut self) -> io::Result<()> {
        let mut flow = exchange::carry(&mut self, Request::Connect).await?;
        while flow == Flow::Open
            && let Some(command) = self.next_command().await
        {
            flow = self.obey(&command).await?;
        }
        self.client.close(Close::Clean).await;
        Ok(())
    }

    async fn next_command(&mut self) -> Option<Command> {
        let first = match &mut self.server {
            None => self.client.peek().await,
            Some(server) => tokio::select! {
                biased;
                first = self.client.peek() => first,
                // A server speaks unasked only as it closes an idle connection.
                () = server.stirs() => {
                    self.client.write(&server.hear().await?.bytes).await;
                    None
                }
            },
        };
        if first? == HANDSHAKE && self.stage == Stage::Opened {
            self.gate.refuse(
                "the client began with TLS where a server greets in plain text; have it use port \
                 465, or STARTTLS",
            );
            return None;
        }
        let command = Command::parse(self.line().await?);
        if self.stage == Stage::Opened && command.verb == Verb::Unknown {
            let why = "the client does not speak SMTP; check the kind of link";
            self.gate.refuse(why);
            return None;
        }
        if self.stage == Stage::Opened {
            self.stage = Stage::Talking;
        }
        Some(command)
    }

    async fn line(&mut self) -> Option<bytes::Bytes> {
        let line = self.client.line().await?;
        if !line.ends_with(b"\n") {
            let why = "the client sent a command of more than 64 KiB, which is not SMTP";
            self.gate.refuse(why);
            return None;
        }
        Some(line)
    }

    async fn obey(&mut self, command: &Command) -> io::Result<Flow> {
        let reply = match command.verb {
            Verb::Mail | Verb::Auth if self.stage == Stage::Restarted => {
                Some(Reply::new(503, "5.5.1 EHLO comes first"))
            }
            Verb::Mail | Verb::Quit => {
                return exchange::carry(self, Request::Command(command)).await;
            }
            Verb::Data => return self.take_message(command).await,
            // What is no point fails like anything else while the link is down.
            _ if outage(self.gate).is_some() => None,
            Verb::StartTls => return Ok(self.start_tls().await),
            Verb::Bdat => {
                let why = "the client sent BDAT, which the link does not offer; have it use DATA";
                self.gate.refuse(why);
                None
            }
            _ => {
                let operation = Operation::new(&CAPABILITIES, "set-up".to_owned(), false);
                with_server(self.gate, &operation, self.prepare(command)).await
            }
        };
        Ok(self.tell(reply).await)
    }

    /// The reply to a command that is no point.
    async fn prepare(&mut self, command: &Command) -> Option<Reply> {
        match (command.verb, &self.envelope) {
            (Verb::Auth, _) => self.log_in(command).await,
            (Verb::Ehlo, _) => {
                let hello = self.ask(command).await?;
                Some(extensions::for_client(hello, self.is_secured))
            }
            (Verb::Rcpt, Some(open)) if open.recipients.len() >= MOST_RECIPIENTS => {
                Some(Reply::new(452, "4.5.3 Too many recipients"))
            }
            (Verb::Rcpt, Some(_)) => {
                match command.address().and_then(|to| self.link.refusal(&to)) {
                    None => self.ask(command).await,
                    refusal => refusal,
                }
            }
            _ => self.ask(command).await,
        }
    }

    /// Has the server or the stub act on a command.
    pub async fn ask(&mut self, command: &Command) -> Option<Reply> {
        let is_hello = matches!(command.verb, Verb::Helo | Verb::Ehlo);
        let reply = match &mut self.server {
            None => stub::answer(command, self.envelope.as_ref()),
            Some(server) if is_hello => server.hello(command, self.is_secured).await?,
            Some(server) => server.ask(&command.line).await?,
        };
        if is_hello {
            self.stage = Stage::Talking;
        }
        stub::follow(&mut self.envelope, command, &reply);
        Some(reply)
    }

    /// With no reply, the server has gone.
    pub async fn tell(&mut self, reply: Option<Reply>) -> Flow {
        if let Some(reply) = &reply {
            self.client.write(&reply.bytes).await;
        }
        if reply.is_none_or(|reply| reply.is_last()) {
            self.client.close(Close::Clean).await;
        }
        self.flow()
    }

    pub fn flow(&self) -> Flow {
        match self.client.is_open() {
            true => Flow::Open,
            false => Flow::Closed,
        }
    }

    async fn log_in(&mut self, command: &Command) -> Option<Reply> {
        let mut login = Login::begin(&command.argument, self.gate);
        let mut line = command.line.clone();
        loop {
            let reply = match &mut self.server {
                Some(server) if server.takes_logins => server.ask(&line).await?,
                _ => login.next_reply(),
            };
            if reply.status != 334 {
                return Some(reply);
            }
            self.client.write(&reply.bytes).await;
            line = self.line().await?;
            login.hear(&line, self.gate);
        }
    }

    async fn start_tls(&mut self) -> Flow {
        if self.is_secured {
            let reply = Reply::new(503, "5.5.1 TLS has been started already");
            return self.tell(Some(reply)).await;
        }
        self.tell(Some(Reply::new(220, "2.0.0 Go ahead"))).await;
        if let Some(plain) = self.client.take()
            && let Some(secured) =
                implicit_tls::accept(plain, self.gate, self.authority, self.dialled).await
        {
            self.client = Wire::new(secured);
        }
        self.is_secured = true;
        self.stage = Stage::Restarted;
        self.envelope = None;
        self.flow()
    }

    /// The link asks for the message itself. A server that had been sent DATA could not be told to
    /// forget it, as a refusal needs.
    async fn take_message(&mut self, data: &Command) -> io::Result<Flow> {
        let reply = stub::answer(data, self.envelope.as_ref());
        let envelope = self.envelope.take_if(|_| reply.status == 354);
        let flow = self.tell(Some(reply)).await;
        let Some(envelope) = envelope else {
            return Ok(flow);
        };
        let bare_line_ends = !data.line.ends_with(b"\r\n");
        let Some(message) = Message::read(&mut self.client, bare_line_ends).await? else {
            return Ok(Flow::Closed);
        };
        let Envelope {
            sender, recipients, ..
        } = &envelope;
        let request = Request::Message {
            data,
            envelope: &envelope,
            message: &message,
            delivery: &Delivery::new(self.link, sender, recipients, &message, self.gate),
        };
        exchange::carry(self, request).await
    }
}
