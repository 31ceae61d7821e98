//! Serves one connection: its login, and then the commands of both sides in turn.

use std::cell::Cell;
use std::io;
use std::time::Duration;

use super::command::HEARTBEAT;
use super::connection::Connection;
use super::login::{self, Login};
use super::points::CAPABILITIES;
use super::state::LinkState;
use super::wire::{Turn, Wire};
use super::{delivery, request};
use crate::core::relay::LinkContext;
use crate::{Accepted, Close, Flow, Gate, Handler, LocalFuture, Operation, carry};

pub(super) struct AmqpLink(pub LinkState);

impl AmqpLink {
    async fn converse(
        &self,
        wire: &Wire,
        context: &LinkContext<'_>,
        heartbeat: &Cell<Duration>,
    ) -> io::Result<()> {
        if !login::check_header(wire).await? {
            return Ok(());
        }
        let mut login = Login {
            wire,
            context,
            heartbeat,
            verdict: None,
        };
        let connect = Operation::new(&CAPABILITIES, "connect".to_owned(), false);
        if carry(&context.gate, connect, &mut login).await? == Flow::Open {
            relay(Connection::new(&self.0, wire, context)).await?;
        }
        wire.close_client(Close::Clean).await;
        wire.flush_to_broker().await;
        Ok(())
    }
}

impl Handler for AmqpLink {
    fn serve<'a>(&'a self, accepted: Accepted<'a>) -> LocalFuture<'a, io::Result<()>> {
        Box::pin(async move {
            let (context, client) = LinkContext::of(accepted)?;
            let wire = Wire::new(client);
            let heartbeat = Cell::default();
            let ended = tokio::select! {
                biased;
                ended = self.converse(&wire, &context, &heartbeat) => ended,
                error = keep_alive(&wire, &context.gate, &heartbeat) => Err(error),
                error = wire.pump() => Err(error),
            };
            if let Err(error) = ended {
                context.gate.refuse(&error.to_string());
            }
            Ok(())
        })
    }
}

async fn relay(mut connection: Connection<'_>) -> io::Result<()> {
    let mut client_first = true;
    loop {
        let turn = connection.wire.next_turn(client_first).await?;
        client_first = matches!(turn, Turn::Broker(_));
        let flow = match turn {
            Turn::Over => Flow::Closed,
            Turn::Client(command) => request::take(&mut connection, command).await?,
            Turn::Broker(command) => delivery::take(&mut connection, command).await?,
        };
        if flow == Flow::Closed {
            return Ok(());
        }
    }
}

/// A late request outlives its client, and the broker must not give up its connection meanwhile.
async fn keep_alive(wire: &Wire, gate: &Gate, heartbeat: &Cell<Duration>) -> io::Error {
    let is_needed = || !wire.client().side.is_open() && !heartbeat.get().is_zero();
    wire.until(|| is_needed().then_some(())).await;
    loop {
        if let Err(error) = wire.broker().side.outbox.push(&HEARTBEAT) {
            return error;
        }
        gate.injector.control.sleep(heartbeat.get() / 2).await;
    }
}
