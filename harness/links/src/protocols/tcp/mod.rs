//! Any protocol over TCP, of which the link knows only who speaks when.
//!
//! ```text
//!   client ─▶ a turn: all that it says until the server next speaks ─(point)─▶ server
//! ```
//!
//! `pipe` moves the bytes, `turn` makes the faults of one turn, and `naming` keeps one connection's
//! points from shifting those of another.

mod connection;
mod heartbeat;
mod naming;
mod pipe;
mod protocol;
#[cfg(test)]
mod tests;
mod turn;

use atmostonce_model::{Capabilities, Capability};

pub(crate) use self::protocol::TcpProtocol;

const CAPABILITIES: Capabilities = Capabilities::new(&[
    Capability::Loss,
    Capability::Server,
    Capability::Connection,
    Capability::DamagedReplies,
]);
