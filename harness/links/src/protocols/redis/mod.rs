//! The Redis link: RESP2 and RESP3.

mod blocking;
mod codec;
mod command;
mod login;
mod protocol;
mod refusal;
mod replies;
mod resp;
mod scripts;
#[cfg(test)]
mod tests;

pub(crate) use self::protocol::RedisProtocol;
#[cfg(test)]
pub(crate) use self::protocol::serve;
