//! Sends a request and waits until the broker has dealt with it. Where the protocol has no reply,
//! the link follows the request with a `channel.flow` that changes nothing: a channel's commands
//! are carried out in order, so the answer to that shows that the request is done.

use std::io;

use amq_protocol::protocol::basic::{AMQPMethod as Basic, Ack, Nack};
use amq_protocol::protocol::{AMQPClass, channel, connection, queue, tx};

use super::command::Command;
use super::connection::Connection;
use super::delivery::Envelope;
use crate::core::relay::Queue;

/// What ends the wait for a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Awaits {
    /// The answer to the link's own `channel.flow`.
    Nothing,
    Confirm,
    /// The `-ok` of a commit, a purge or a deletion.
    Reply,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    Nacked,
    /// The broker closed the channel or the connection, with this code if it gave one.
    Closed(Option<u16>),
}

/// What is for the client goes to `held`, or with none straight to the client.
pub(super) async fn send(
    connection: &mut Connection<'_>,
    request: Command,
    awaits: Awaits,
    mut held: Option<&mut Queue>,
) -> io::Result<Outcome> {
    let wire = connection.wire;
    let number = request.channel;
    wire.broker().send(request)?;
    if let Some(code) = connection
        .closed_with
        .or(connection.channel(number).closed_with)
    {
        return Ok(Outcome::Closed(Some(code)));
    }
    if awaits == Awaits::Nothing {
        let flow = channel::AMQPMethod::Flow(channel::Flow { active: true });
        let flow = Command::of(number, AMQPClass::Channel(flow))?;
        wire.broker().send(flow)?;
    }
    while let Some(command) = wire.hear_broker().await? {
        let (for_client, outcome) = sort(connection, command, number, awaits)?;
        match (for_client, &mut held) {
            (Some(command), Some(held)) => command.move_to(held)?,
            (Some(command), None) => wire.client().send(command)?,
            (None, _) => {}
        }
        if let Some(outcome) = outcome {
            return Ok(outcome);
        }
    }
    Ok(Outcome::Closed(None))
}

/// Says what the client gets of a command as a part of the reply, and whether the wait is over.
fn sort(
    connection: &mut Connection,
    command: Command,
    number: u16,
    awaits: Awaits,
) -> io::Result<(Option<Command>, Option<Outcome>)> {
    let channel = connection.channel(number);
    let refused = channel.refused;
    let renumbered = |method| Command::of(number, AMQPClass::Basic(method));
    let (reply, outcome) = match (command.method.as_ref(), awaits) {
        _ if command.channel != number => return unrelated(connection, command, number),
        (Some(AMQPClass::Basic(Basic::Return(returned))), _) => {
            let is_wanted = channel.note_return(returned, command.content.body_hash);
            return Ok((is_wanted.then_some(command), None));
        }
        (Some(AMQPClass::Channel(channel::AMQPMethod::FlowOk(_))), Awaits::Nothing) => {
            return Ok((None, Some(Outcome::Done)));
        }
        // Only one message is unconfirmed at a time, so a confirm is for that one.
        (Some(AMQPClass::Basic(Basic::Ack(ack))), Awaits::Confirm) => {
            let ack = Ack {
                delivery_tag: ack.delivery_tag.saturating_add(refused),
                ..*ack
            };
            (renumbered(Basic::Ack(ack))?, Outcome::Done)
        }
        (Some(AMQPClass::Basic(Basic::Nack(nack))), Awaits::Confirm) => {
            let nack = Nack {
                delivery_tag: nack.delivery_tag.saturating_add(refused),
                ..*nack
            };
            (renumbered(Basic::Nack(nack))?, Outcome::Nacked)
        }
        (
            Some(
                AMQPClass::Tx(tx::AMQPMethod::CommitOk(_))
                | AMQPClass::Queue(queue::AMQPMethod::PurgeOk(_) | queue::AMQPMethod::DeleteOk(_)),
            ),
            Awaits::Reply,
        ) => (command, Outcome::Done),
        _ => return unrelated(connection, command, number),
    };
    Ok((Some(reply), Some(outcome)))
}

/// A delivery is a point of its own, so it waits for its turn, and so does all that follows it.
fn unrelated(
    connection: &mut Connection,
    command: Command,
    number: u16,
) -> io::Result<(Option<Command>, Option<Outcome>)> {
    let wire = connection.wire;
    let closed_with = match &command.method {
        Some(AMQPClass::Connection(connection::AMQPMethod::Close(close))) => Some(close.reply_code),
        Some(AMQPClass::Channel(channel::AMQPMethod::Close(close))) => Some(close.reply_code),
        _ => None,
    };
    let is_ours = [0, number].contains(&command.channel);
    let outcome = closed_with
        .filter(|_| is_ours)
        .map(Some)
        .map(Outcome::Closed);
    let must_wait = Envelope::of(&command).is_some() || wire.broker().has_deferred();
    // The next request must know of a close at once, or it would wait for ever.
    if !must_wait || closed_with.is_some() {
        connection.broker_said(&command);
    }
    if must_wait {
        wire.broker().defer(command)?;
        return Ok((None, outcome));
    }
    Ok((Some(command), outcome))
}
