//! The MySQL link: the classic client/server protocol, from version 4.1 on.

mod aliases;
mod codec;
mod commands;
mod definitions;
pub(super) mod dialect;
mod handshake;
mod login;
mod packet;
mod parameters;
mod password;
mod protocol;
mod refusal;
mod replies;
#[cfg(test)]
mod tests;

pub(crate) use self::protocol::PROTOCOL;
