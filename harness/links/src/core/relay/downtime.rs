//! Requests that are not points: set-up, and whatever comes while the link is read-only.

use super::connection::{Connection, Reply};
use super::failure::Broken;
use super::{Codec, Refusal};
use crate::core::carry::with_server;
use crate::core::lasting::Down;
use crate::{Flow, Gate, Operation};

/// The outage that the gate's caller is in.
pub(crate) fn outage(gate: &Gate) -> Option<Down> {
    gate.injector
        .lasting
        .down(gate.watched()?, gate.link(), gate.injector.control.now())
}

/// A ping or a goodbye fails like anything else while the link is down. It is no retry, since a
/// pool sends one on each of its connections. `opened_in` is the outage as it was when this
/// connection was made.
pub(super) async fn carry_setup<P: Codec>(
    connection: &mut Connection<'_, P>,
    gate: &Gate,
    opened_in: Option<Down>,
) -> Result<Flow, Broken> {
    if let Some(outage) = outage(gate).filter(|outage| !outage.read_only) {
        // A client that connects again after each failure never gets past its greeting, so that
        // stands for its try.
        if connection.codec.greets() && opened_in == Some(outage) {
            count_try(
                gate,
                &Operation::new(P::CAPABILITIES, "connect".to_owned(), false),
            );
        }
        return Ok(Flow::Closed);
    }
    let work = async {
        connection.send().await?;
        connection.await_reply(Reply::Streams).await?;
        connection.hurry().await
    };
    with_server(
        gate,
        &Operation::new(P::CAPABILITIES, "set-up".to_owned(), false),
        work,
    )
    .await
    .map(|()| Flow::Open)
}

/// Only the server's reply shows whether a function, a script or a lock is refused, so a try is
/// counted after it.
pub(super) async fn carry_to_replica<P: Codec>(
    connection: &mut Connection<'_, P>,
    gate: &Gate,
    operation: Operation,
) -> Result<Flow, Broken> {
    let _under_way = gate
        .watched()
        .filter(|_| operation.write)
        .map(|process| gate.injector.begin(process));
    with_server(gate, &operation, connection.refuse(Refusal::ReadOnly)).await?;
    if !connection.codec.answer().success {
        count_try(
            gate,
            &Operation {
                write: true,
                ..operation
            },
        );
    }
    Ok(Flow::Open)
}

fn count_try(gate: &Gate, operation: &Operation) {
    if let Some(process) = gate.watched() {
        gate.try_while_down(process, &gate.printable(&operation.name), operation);
    }
}
