//! The AMQP 0-9-1 link, in front of a real RabbitMQ.
//!
//! ```text
//!   client ─▶ wire ─▶ request:  publish, ack, commit ─▶ wire ─▶ broker
//!   client ◀─ wire ◀─ delivery: deliver ◀────────────── wire ◀─ broker
//! ```
//!
//! Either side may speak at any time. After the `login`, the `link` takes their `command`s one at a
//! time, and has the `reply` to each request before it takes the next. What a `connection` and its
//! `channel`s have been told gives commands their meaning, and a `message` is what routes see.

mod channel;
mod command;
mod connection;
mod delivery;
mod link;
mod login;
mod message;
mod names;
mod pattern;
mod points;
mod protocol;
mod reply;
mod request;
mod state;
mod table;
#[cfg(test)]
mod tests;
mod wire;

pub(crate) use self::protocol::AmqpProtocol;
