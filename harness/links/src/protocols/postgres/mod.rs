//! The Postgres link: version 3 of the frontend/backend protocol.

mod codec;
pub(super) mod dialect;
mod login;
mod message;
mod parameters;
mod protocol;
mod refusal;
mod replies;
mod requests;
mod startup;
#[cfg(test)]
mod tests;

pub(crate) use self::protocol::PROTOCOL;
#[cfg(test)]
pub(crate) use self::protocol::serve;
