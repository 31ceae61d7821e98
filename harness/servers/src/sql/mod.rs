//! What SQL engines share: a template database for each link, copies of it for trials, and the
//! servers that have them. Such an engine is a [`dialect::Dialect`].
//!
//! Making a copy takes tens of milliseconds, so a copy is used again. After a trial its sessions
//! are ended and it is compared with a new one. Tables that differ are filled again. After any
//! other difference, or any error, it is dropped.
//!
//! On a user's server, everything that is not the harness's own SQL runs as an [`account`] that
//! owns those databases and nothing else. What belongs to the whole server is kept in a
//! [`snapshot`], and put back between trials.

mod account;
pub(crate) mod dialect;
mod engine;
mod instance;
mod members;
mod pool;
pub(crate) mod proxy;
mod schema;
pub(crate) mod server;
pub(crate) mod session;
mod snapshot;
pub(crate) mod statements;
mod tables;
