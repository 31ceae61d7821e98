//! What the client says. Whatever changes a queue's messages is a point: a publish, an ack or its
//! kin, a commit, and the purge or deletion of a queue.

use std::io;

use amq_protocol::protocol::basic::{self, AMQPMethod as Basic};
use amq_protocol::protocol::queue::AMQPMethod as QueueMethod;
use amq_protocol::protocol::{AMQPClass, tx};

use super::channel::{Channel, Mode};
use super::command::Command;
use super::connection::Connection;
use super::names::{self, Purpose};
use super::points::{AT_ACK, AT_CONFIRMED_PUBLISH, AT_PLAIN_PUBLISH, CAPABILITIES, CONFIRMED};
use super::reply::{self, Awaits, Outcome};
use super::wire::{Wire, steps_on_the_wire};
use crate::core::relay::Queue;
use crate::routing::Responder;
use crate::{Exchange, Flow, Forgery, Operation, Ticket, carry, fingerprint};

struct Described {
    operation: Operation,
    awaits: Awaits,
    is_point: bool,
    /// It decides the fate of what has been published on its channel.
    concludes: bool,
}

struct Request<'c, 'a> {
    connection: &'c mut Connection<'a>,
    channel: u16,
    /// `None` once it has been sent.
    command: Option<Command>,
    awaits: Awaits,
    concludes: bool,
    held: Queue,
}

/// Takes a command of the client's.
pub(super) async fn take(
    connection: &mut Connection<'_>,
    mut command: Command,
) -> io::Result<Flow> {
    let Some(described) = describe(connection, &mut command) else {
        return connection.pass_to_broker(command);
    };
    if !described.is_point && connection.is_down() {
        return Ok(Flow::Closed);
    }
    let gate = connection.gate(described.is_point);
    let mut request = Request {
        connection,
        channel: command.channel,
        command: Some(command),
        awaits: described.awaits,
        concludes: described.concludes,
        held: Queue::default(),
    };
    carry(&gate, described.operation, &mut request).await
}

fn describe(connection: &mut Connection, command: &mut Command) -> Option<Described> {
    let channel = connection.channel(command.channel);
    Some(match command.method.as_ref()? {
        AMQPClass::Basic(Basic::Publish(method)) => publish(connection, &method.clone(), command),
        AMQPClass::Basic(Basic::Ack(it)) => ack(channel, "ack", it.delivery_tag, it.multiple),
        AMQPClass::Basic(Basic::Nack(it)) => ack(channel, "nack", it.delivery_tag, it.multiple),
        AMQPClass::Basic(Basic::Reject(it)) => ack(channel, "reject", it.delivery_tag, false),
        AMQPClass::Tx(tx::AMQPMethod::Commit(_)) => commit(channel),
        AMQPClass::Queue(QueueMethod::Purge(it)) => {
            emptying("purge", channel.queue(it.queue.as_str()), it.nowait)
        }
        AMQPClass::Queue(QueueMethod::Delete(it)) => {
            emptying("delete-queue", channel.queue(it.queue.as_str()), it.nowait)
        }
        _ => return None,
    })
}

fn publish(
    connection: &mut Connection,
    method: &basic::Publish,
    command: &mut Command,
) -> Described {
    let link = connection.link;
    let is_point = Purpose::of(method.exchange.as_str()) != Purpose::Monitoring;
    let published = link.route(method, &command.content, &connection.gate(is_point));
    // Otherwise the broker drops in silence what no queue takes, and even confirms it.
    if published.routed.write && link.has_topology_for(method) {
        command.make_mandatory();
    }
    let channel = connection.channel(command.channel);
    let (capabilities, declines, awaits) = match channel.mode {
        Mode::Confirming => (&CONFIRMED, AT_CONFIRMED_PUBLISH, Awaits::Confirm),
        Mode::Plain | Mode::Transactional => (&CAPABILITIES, AT_PLAIN_PUBLISH, Awaits::Nothing),
    };
    let content = published.contents.hash;
    let mut operation = (published.routed).operation(capabilities, content, Responder::Upstream);
    operation.declines = declines;
    let is_staged = channel.mode == Mode::Transactional;
    // The commit is the write.
    if is_staged && std::mem::take(&mut operation.write) {
        let is_first = !channel.published.iter().any(|it| it.routed.write);
        if is_first {
            channel.first_staged = Some(operation.name.clone());
        }
    }
    channel.published.push(published);
    Described {
        operation,
        awaits,
        is_point,
        concludes: !is_staged,
    }
}

fn ack(channel: &mut Channel, verb: &str, tag: u64, multiple: bool) -> Described {
    let delivered = channel.settle(tag, multiple);
    let (queue, purpose, content) = match &delivered {
        Some(delivered) => (&*delivered.queue, delivered.purpose, delivered.content),
        None => ("", Purpose::Work, 0),
    };
    let name = names::on_queue(verb, queue);
    let mut write = purpose == Purpose::Work;
    if channel.mode == Mode::Transactional && std::mem::take(&mut write) {
        channel.first_staged.get_or_insert_with(|| name.clone());
    }
    Described {
        operation: Operation {
            declines: AT_ACK,
            shape: content,
            content,
            ..Operation::new(&CAPABILITIES, name, write)
        },
        awaits: Awaits::Nothing,
        is_point: purpose != Purpose::Monitoring,
        concludes: false,
    }
}

fn commit(channel: &mut Channel) -> Described {
    let mut operation = match channel.first_staged.take() {
        Some(first) => Operation::new(&CAPABILITIES, format!("commit ({first})"), true),
        None => Operation::new(&CAPABILITIES, "commit".to_owned(), false),
    };
    for published in &channel.published {
        let hashes = [operation.content, published.contents.hash].map(u64::to_le_bytes);
        operation.content = fingerprint(&[hashes.as_flattened()]);
    }
    operation.shape = operation.content;
    Described {
        operation,
        awaits: Awaits::Reply,
        is_point: true,
        concludes: true,
    }
}

fn emptying(verb: &str, queue: &str, nowait: bool) -> Described {
    let mut operation = Operation::new(&CAPABILITIES, names::on_queue(verb, queue), true);
    if nowait {
        operation.declines = AT_PLAIN_PUBLISH;
    }
    Described {
        operation,
        awaits: if nowait {
            Awaits::Nothing
        } else {
            Awaits::Reply
        },
        is_point: true,
        concludes: false,
    }
}

impl Request<'_, '_> {
    fn wire(&self) -> &Wire {
        self.connection.wire
    }

    async fn send(&mut self, ticket: &Ticket<'_>, holds: bool) -> io::Result<()> {
        let Some(command) = self.command.take() else {
            return Ok(());
        };
        let held = holds.then_some(&mut self.held);
        let outcome = reply::send(self.connection, command, self.awaits, held).await?;
        let link = self.connection.link;
        let channel = self.connection.channel(self.channel);
        if self.awaits == Awaits::Confirm {
            channel.confirmed += 1;
        }
        let concluded = match self.concludes {
            true => std::mem::take(&mut channel.published),
            false => Vec::new(),
        };
        let is_unroutable = !concluded.is_empty() && concluded.iter().all(|it| it.was_returned);
        match outcome {
            Outcome::Done if is_unroutable => ticket.answer("no queue took it", true),
            Outcome::Done => ticket.answer("ok", true),
            Outcome::Nacked => ticket.answer("nack", false),
            Outcome::Closed(Some(code)) => ticket.answer(code.to_string(), false),
            Outcome::Closed(None) => ticket.answer("closed", false),
        }
        for published in concluded {
            if outcome == Outcome::Done && !published.was_returned {
                link.count(published, ticket);
            }
        }
        Ok(())
    }
}

impl Exchange for Request<'_, '_> {
    async fn pass(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        self.send(ticket, false).await
    }

    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        self.send(ticket, true).await
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        let outbox = &mut self.connection.wire.client().side.outbox;
        self.held.move_some(u64::MAX, outbox)
    }

    /// Every status is a nack, and only a publish with confirms is offered one.
    async fn forge(&mut self, _: Forgery, _: &Ticket<'_>) -> io::Result<Flow> {
        let channel = self.connection.channel(self.channel);
        if self.command.take().is_some() {
            channel.published.clear();
            channel.refused += 1;
        }
        let nack = Basic::Nack(basic::Nack {
            delivery_tag: channel.confirmed + channel.refused,
            multiple: false,
            requeue: false,
        });
        let nack = Command::of(self.channel, AMQPClass::Basic(nack))?;
        self.wire().client().send(nack).map(|()| Flow::Open)
    }

    steps_on_the_wire!();
}
