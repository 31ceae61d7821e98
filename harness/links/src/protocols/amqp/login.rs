//! The `connect` point: all from the protocol header to `connection.open-ok`. A client logs in with
//! its own settings, and the broker is given the trial's account and virtual host in their place.

use std::cell::Cell;
use std::io;
use std::time::Duration;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::connection::{AMQPMethod, Open, Start, StartOk};
use amq_protocol::types::parsing::parse_field_table;
use amq_protocol::types::{AMQPValue, ShortString};

use super::command::{Command, invalid};
use super::wire::{Turn, Wire, steps_on_the_wire};
use crate::core::relay::LinkContext;
use crate::{Exchange, Match, Ticket};

const HEADER: usize = 8;

pub(super) struct Login<'a> {
    pub wire: &'a Wire,
    pub context: &'a LinkContext<'a>,
    /// It is set to the heartbeat timeout on which the peers agree. Zero is none.
    pub heartbeat: &'a Cell<Duration>,
    /// The broker's last word in the login.
    pub verdict: Option<Command>,
}

/// Clients of RabbitMQ's other protocols are taken too, so that they can be told why they fail.
pub(super) fn recognise(bytes: &[u8]) -> Match {
    match is_stream_protocol(bytes) {
        true => Match::Yes,
        false => Match::prefix(bytes, b"AMQP"),
    }
}

/// Its first command is a size, `peer_properties` and version 1.
fn is_stream_protocol(bytes: &[u8]) -> bool {
    matches!(bytes, [0, 0, _, _, 0, 0x11, 0, 1, ..])
}

/// Waits for the protocol header, and says whether one came.
pub(super) async fn check_header(wire: &Wire) -> io::Result<bool> {
    let look = || {
        let side = &wire.client().side;
        let header = side.inbox.front().first_chunk::<HEADER>().copied();
        (header.is_some() || side.ended).then_some(header)
    };
    let spoken = match wire.until(look).await {
        None => return Ok(false),
        // The second is that of 0-9, which older clients send for 0-9-1.
        Some([b'A', b'M', b'Q', b'P', version @ ..]) => match version {
            [0, 0, 9, 1] | [1, 1, 0, 9] => return Ok(true),
            [_, 1, 0, 0] => "AMQP 1.0",
            _ => "another version of AMQP",
        },
        Some(header) if is_stream_protocol(&header) => "RabbitMQ's stream protocol",
        Some(_) => "another protocol",
    };
    Err(invalid(format!(
        "a client speaks {spoken}, and this link speaks only AMQP 0-9-1. Use a 0-9-1 client, or \
         a [tcp.NAME] link with a broker of your own as its `upstream`"
    )))
}

impl Login<'_> {
    fn wire(&self) -> &Wire {
        self.wire
    }

    /// Relays the login up to the broker's verdict, and returns that.
    async fn relay(&self) -> io::Result<Option<Command>> {
        loop {
            match self.wire.next_turn(false).await? {
                Turn::Over => return Ok(None),
                Turn::Broker(command) => match connection_method(&command) {
                    Some(AMQPMethod::Close(_)) => return Ok(Some(command)),
                    Some(AMQPMethod::Start(start)) => {
                        self.wire.client().send(offer_external(start)?)?
                    }
                    _ => self.wire.client().send(command)?,
                },
                Turn::Client(command) => {
                    let opens = matches!(connection_method(&command), Some(AMQPMethod::Open(_)));
                    let command = self.translate(command)?;
                    self.wire.broker().send(command)?;
                    if opens {
                        return self.await_verdict().await;
                    }
                }
            }
        }
    }

    async fn await_verdict(&self) -> io::Result<Option<Command>> {
        loop {
            match self.wire.hear_broker().await? {
                Some(command) if command.is_heartbeat() => self.wire.client().send(command)?,
                verdict => return Ok(verdict),
            }
        }
    }

    fn translate(&self, command: Command) -> io::Result<Command> {
        let own = self.context.own_account();
        let or = |given: Vec<u8>, usual: &str| match given.is_empty() {
            true => usual.to_owned(),
            false => String::from_utf8_lossy(&given).into_owned(),
        };
        let method = match connection_method(&command) {
            Some(AMQPMethod::StartOk(given)) => {
                if let Some(password) = password(given) {
                    self.context.overhear_password(&password);
                }
                let response =
                    format!("\0{}\0{}", or(own.user, "guest"), or(own.password, "guest"));
                AMQPMethod::StartOk(StartOk {
                    mechanism: "PLAIN".into(),
                    response: response.into(),
                    ..given.clone()
                })
            }
            Some(AMQPMethod::Open(_)) => AMQPMethod::Open(Open {
                virtual_host: ShortString::truncated(or(own.database, "/")),
            }),
            Some(AMQPMethod::TuneOk(tuned)) => {
                let timeout = Duration::from_secs(tuned.heartbeat.into());
                self.heartbeat.set(timeout);
                return Ok(command);
            }
            None if !command.is_heartbeat() => {
                return Err(invalid("a client's AMQP login cannot be read"));
            }
            _ => return Ok(command),
        };
        Command::of(0, AMQPClass::Connection(method))
    }
}

impl Exchange for Login<'_> {
    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        // It may be restarting.
        let Ok(stream) = self.context.backend.connect().await else {
            ticket.answer("no broker", false);
            self.wire.broker().side.take();
            return Ok(());
        };
        self.wire.broker().side.open(stream);
        (self.wire.client().side.inbox)
            .move_some(HEADER as u64, &mut self.wire.broker().side.outbox)?;
        self.verdict = self.relay().await?;
        match self.verdict.as_ref().and_then(connection_method) {
            Some(AMQPMethod::OpenOk(_)) => ticket.answer("ok", true),
            Some(AMQPMethod::Close(close)) => ticket.answer(close.reply_code.to_string(), false),
            _ => ticket.answer("closed", false),
        }
        Ok(())
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        let verdict = self.verdict.take();
        verdict.map_or(Ok(()), |verdict| self.wire.client().send(verdict))
    }

    steps_on_the_wire!();
}

fn connection_method(command: &Command) -> Option<&AMQPMethod> {
    match &command.method {
        Some(AMQPClass::Connection(method)) => Some(method),
        _ => None,
    }
}

/// A client that logs in with its certificate gives up unless that is offered.
fn offer_external(start: &Start) -> io::Result<Command> {
    let start = Start {
        mechanisms: [start.mechanisms.as_bytes(), b" EXTERNAL"].concat().into(),
        ..start.clone()
    };
    Command::of(0, AMQPClass::Connection(AMQPMethod::Start(start)))
}

fn password(login: &StartOk) -> Option<Vec<u8>> {
    let response = login.response.as_bytes();
    if login.mechanism.as_str() != "AMQPLAIN" {
        return Some(response.splitn(3, |byte| *byte == 0).nth(2)?.to_vec());
    }
    // It is a table, less its size.
    let table = [&(response.len() as u32).to_be_bytes(), response].concat();
    let (_, table) = parse_field_table(&table[..]).ok()?;
    match table.inner().get("PASSWORD")? {
        AMQPValue::LongString(password) => Some(password.as_bytes().to_vec()),
        _ => None,
    }
}
