//! What the database links share: one connection's requests, taken through their points one at a
//! time.
//!
//! ```text
//!   caller ─▶ inbox ─▶ request ─(point)─▶ outbox ─▶ server
//!   caller ◀─ outbox ◀─────── held ◀─────── inbox ◀─ server
//! ```
//!
//! A [`Codec`] only says where requests and replies end. All four directions move whenever the link
//! waits for anything, so a caller that writes a long pipeline before it reads is never deadlocked.
//! A [`Login`] sees each request last, and puts the trial's account in place of the caller's.

mod codec;
mod connection;
mod downtime;
mod exchange;
mod failure;
mod later_aborts;
mod login;
mod polls;
mod queue;
mod side;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use self::codec::{Awaits, Codec, Described, HEAD, Refusal, Request, Unspoken};
pub(crate) use self::downtime::outage;
pub(crate) use self::failure::{Broken, Interrupted};
pub(crate) use self::login::{LinkContext, Login, OwnAccount, Peers};
pub(crate) use self::polls::EmptyPolls;
pub(crate) use self::queue::Queue;
pub(crate) use self::side::Side;
pub(crate) use self::values::{Values, hash};

use self::connection::Connection;
use self::exchange::Relayed;
use crate::{Close, Flow, Gate, Stream};

/// Serves one connection, until either side closes it.
pub(crate) async fn serve<P: Codec>(
    codec: P,
    mut login: impl Login<P>,
    context: &LinkContext<'_>,
    client: Box<dyn Stream>,
) {
    let mut connection = Connection::new(codec, &mut login, context, client);
    if let Err(broken) = relay(&mut connection, &context.gate).await {
        let error = broken.explain(P::NAME);
        context.gate.refuse(&error);
        connection.say_farewell(&format!("atmostonce: {error}"));
    }
    connection.close_server();
    connection.close_caller(Close::Clean).await;
}

async fn relay<P: Codec>(connection: &mut Connection<'_, P>, gate: &Gate) -> Result<(), Broken> {
    let opened_in = downtime::outage(gate);
    if P::CLIENT_BEGINS {
        tokio::select! {
            biased;
            spoke = connection.caller_spoke() => spoke?,
            // Both sides would otherwise wait for ever.
            () = gate.hint_at_silence(P::NAME) => return Ok(()),
        }
    }
    while let Some(point) = connection.next_request().await? {
        let flow = match point {
            Some(point) => Relayed::new(connection, gate, point).carry(gate).await?,
            None => {
                connection.pipelined_visit = None;
                downtime::carry_setup(connection, gate, opened_in).await?
            }
        };
        if flow == Flow::Closed {
            break;
        }
    }
    Ok(())
}
