//! The HTTP/1.1 link: a stub, or a proxy that changes no byte it need not.
//!
//! `link` reads a `request`, whose calls (`dialect`) each get a `meaning` from the routes. Its
//! `exchange` then has the `stub` answer, or has `relay` take it to the upstream.

mod acceptance;
mod body;
mod config;
mod dialect;
mod document;
mod encoding;
mod exchange;
mod faulted_writes;
mod fields;
mod framing;
mod graphql;
mod head;
mod held_reply;
mod key;
mod link;
mod meaning;
mod multipart;
mod pattern;
#[cfg(feature = "live")]
mod protocol;
mod relay;
mod reply;
mod request;
mod state;
mod stub;
#[cfg(feature = "live")]
mod table;
#[cfg(test)]
mod tests;
mod wire;

pub use self::config::{Config, Route};
pub use self::link::Link;
pub use self::pattern::Pattern;
#[cfg(feature = "live")]
pub(crate) use self::protocol::HttpProtocol;
pub use self::reply::{Body, Reply};
pub use crate::core::routing::{Dedupe, Template};
