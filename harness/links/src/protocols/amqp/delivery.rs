//! What the broker says of its own accord. A message for the client is the point `deliver QUEUE`,
//! whether a consumer or `basic.get` asked for it, so a poll that finds nothing shifts no point.

use std::io;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::basic::AMQPMethod as Basic;

use super::channel::Delivered;
use super::command::Command;
use super::connection::Connection;
use super::message::Message;
use super::names::{self, Purpose};
use super::points::{AT_DELIVERY, AT_FETCHED_DELIVERY, CAPABILITIES};
use super::wire::{Wire, steps_on_the_wire};
use crate::{Exchange, Flow, Operation, Ticket, carry, fingerprint};

/// What `basic.deliver` and `basic.get-ok` both say.
pub(super) struct Envelope<'c> {
    consumer: Option<&'c str>,
    tag: u64,
    redelivered: bool,
    exchange: &'c str,
    routing_key: &'c str,
}

struct Delivery<'a> {
    wire: &'a Wire,
    command: Option<Command>,
    redelivered: bool,
}

impl Envelope<'_> {
    pub fn of(command: &Command) -> Option<Envelope<'_>> {
        match command.method.as_ref()? {
            AMQPClass::Basic(Basic::Deliver(it)) => Some(Envelope {
                consumer: Some(it.consumer_tag.as_str()),
                tag: it.delivery_tag,
                redelivered: it.redelivered,
                exchange: it.exchange.as_str(),
                routing_key: it.routing_key.as_str(),
            }),
            AMQPClass::Basic(Basic::GetOk(it)) => Some(Envelope {
                consumer: None,
                tag: it.delivery_tag,
                redelivered: it.redelivered,
                exchange: it.exchange.as_str(),
                routing_key: it.routing_key.as_str(),
            }),
            _ => None,
        }
    }
}

/// Takes a command of the broker's.
pub(super) async fn take(connection: &mut Connection<'_>, command: Command) -> io::Result<Flow> {
    let wire = connection.wire;
    let Some(envelope) = Envelope::of(&command) else {
        connection.broker_said(&command);
        return wire.client().send(command).map(|()| Flow::Open);
    };
    let operation = describe(connection, &command, &envelope);
    // What a client sent before it left is still to be taken.
    if wire.client().side.ended {
        return Ok(Flow::Open);
    }
    let gate = connection.gate(Purpose::of(envelope.exchange) != Purpose::Monitoring);
    let mut delivery = Delivery {
        wire,
        redelivered: envelope.redelivered,
        command: Some(command),
    };
    carry(&gate, operation, &mut delivery).await
}

fn describe(connection: &mut Connection, command: &Command, envelope: &Envelope) -> Operation {
    let message = Message::new(envelope.exchange, envelope.routing_key, &command.content);
    let hash = message.contents(&connection.context.gate).hash;
    // A message that comes back is new work for its consumer.
    let content = fingerprint(&[&hash.to_le_bytes(), &[envelope.redelivered.into()]]);
    let channel = connection.channel(command.channel);
    let source = channel.source_of(envelope.consumer);
    let delivered = Delivered {
        queue: (source.as_ref().map_or(envelope.routing_key, |it| &it.queue)).to_owned(),
        purpose: Purpose::of(envelope.exchange),
        content,
    };
    let name = names::on_queue("deliver", &delivered.queue);
    let write = delivered.purpose == Purpose::Work;
    if source.is_none_or(|source| source.is_acked) {
        channel.await_ack(envelope.tag, delivered);
    }
    Operation {
        declines: match envelope.consumer {
            Some(_) => AT_DELIVERY,
            None => AT_FETCHED_DELIVERY,
        },
        shape: content,
        content,
        ..Operation::new(&CAPABILITIES, name, write)
    }
}

impl Delivery<'_> {
    fn wire(&self) -> &Wire {
        self.wire
    }
}

impl Exchange for Delivery<'_> {
    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        ticket.answer(
            if self.redelivered {
                "redelivered"
            } else {
                "ok"
            },
            true,
        );
        let command = self.command.take();
        command.map_or(Ok(()), |command| self.wire.client().send(command))
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        Ok(())
    }

    steps_on_the_wire!();
}
