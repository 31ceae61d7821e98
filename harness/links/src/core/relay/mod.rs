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

mod codec;
mod connection;
mod downtime;
mod exchange;
mod later_aborts;
mod queue;
mod side;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use self::codec::{Awaits, Codec, Described, HEAD, Refusal, Request, Unspoken};
pub(crate) use self::queue::Queue;
pub(crate) use self::values::{Values, hash};

use self::connection::{Broken, Connection};
use self::exchange::Relayed;
use crate::{Close, Flow, Gate, Stream, Upstream};

pub(crate) async fn serve<P: Codec>(
    codec: P,
    gate: Gate,
    client: impl Stream,
    upstream: &impl Upstream,
) {
    let mut connection = Connection::new(codec, client, upstream);
    if let Err(broken) = relay(&mut connection, &gate).await {
        let error = explain::<P>(&broken);
        gate.refuse(&error);
        connection.say_farewell(&format!("atmostonce: {error}"));
    } else if connection.codec.has_just_declined_tls() {
        gate.hint(&format!(
            "left before logging in. If it insists on TLS, which links decline, {}",
            P::WITHOUT_TLS
        ));
    }
    connection.close_server();
    connection.close_caller(Close::Clean).await;
}

async fn relay<P: Codec>(
    connection: &mut Connection<'_, P, impl Stream, impl Upstream>,
    gate: &Gate,
) -> Result<(), Broken> {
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
            Some(point) => Relayed::new(connection, point).carry(gate).await?,
            None => downtime::carry_setup(connection, gate, opened_in).await?,
        };
        if flow == Flow::Closed {
            break;
        }
    }
    Ok(())
}

fn explain<P: Codec>(broken: &Broken) -> String {
    let name = P::NAME;
    match broken {
        Broken::Caller(Unspoken::Tls) => format!(
            "the client insists on TLS, which links decline; {}",
            P::WITHOUT_TLS
        ),
        Broken::Caller(Unspoken::Other(why)) => format!(
            "the client does not speak {name} as this link does: {why}; check the kind of link and \
             the client's options"
        ),
        Broken::Server(Unspoken::Tls) => {
            "the server speaks TLS, which links do not; give a plain address".to_owned()
        }
        Broken::Server(Unspoken::Other(why)) => {
            format!("the server does not speak {name}: {why}; check its address")
        }
        Broken::Queue(error) => {
            format!("cannot hold data in a temporary file: {error}; check TMPDIR")
        }
    }
}
