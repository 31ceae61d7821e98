//! The HTTP link: a stub, or a proxy that changes no byte it need not.
//!
//! `link` reads a `request`, whose calls (`dialect`) each get a `meaning` from the routes. Its
//! `exchange` then has the `stub` answer, or has `relay` take it to the upstream. A `recording`
//! is read by `har`, and is made by `tap`, `scrub` and `recorder`.
//!
//! `link`, `exchange` and `relay` speak HTTP/1.1. `http2` has its own three, and shares the rest.

#![cfg_attr(
    not(feature = "live"),
    allow(dead_code, reason = "a few shared items serve only HTTP/2")
)]

mod acceptance;
mod body;
mod config;
mod dialect;
mod document;
mod encoding;
mod events;
mod exchange;
mod faulted_writes;
mod fields;
mod framing;
mod graphql;
pub mod grpc;
mod har;
mod head;
mod held_reply;
#[cfg(feature = "live")]
mod http2;
mod key;
mod link;
mod meaning;
mod multipart;
mod pattern;
#[cfg(feature = "live")]
mod protocol;
mod recorder;
mod recording;
mod relay;
mod reply;
mod request;
mod scrub;
mod state;
mod stub;
mod suggestion;
#[cfg(feature = "live")]
mod table;
mod tap;
#[cfg(test)]
mod tests;
mod wire;

pub use self::config::{Config, Route};
pub use self::events::ServerEvent;
pub use self::har::read_recording;
pub use self::link::Link;
pub use self::pattern::Pattern;
#[cfg(feature = "live")]
pub use self::protocol::HttpProtocol;
pub use self::recorder::Recorder;
pub use self::recording::RecordedHosts;
pub use self::reply::{Body, Reply};
pub use crate::core::routing::{Dedupe, Template};
