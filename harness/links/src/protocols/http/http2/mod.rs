//! HTTP/2 on an HTTP link. Only the transport is here: what a request means, who answers it and
//! what counts as accepted are the same code as for HTTP/1.1.
//!
//! ```text
//! connection ─▶ for each stream: inbound ─▶ exchange ─▶ outbound
//!                                            ├─▶ conversation, on a stub
//!                                            └─▶ relay ─▶ forwarded ─▶ servers
//! ```
//!
//! If a caller and its upstream have no version in common, `to_http1` or `from_http1` translates.

mod connection;
mod conversation;
mod exchange;
mod forwarded;
mod from_http1;
mod heads;
mod held;
mod inbound;
mod outbound;
mod relay;
mod servers;
mod socket;
mod to_http1;
mod window;

use std::io;

use super::link::Link;
use crate::{Accepted, Match, Rewound};

/// What a client says first, by prior knowledge and after ALPN alike.
pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n";

/// Serves one connection, in the version that its first bytes show.
pub(super) async fn serve_any_version(link: &Link, accepted: Accepted<'_>) -> io::Result<()> {
    let Accepted { gate, backend, .. } = accepted;
    let mut client = Rewound::new(accepted.client, &[]);
    while Match::prefix(&client.ahead, PREFACE) == Match::Perhaps && client.read_ahead().await {}
    if client.ahead.starts_with(PREFACE) {
        return connection::serve(&link.0, &gate, Box::new(client), backend).await;
    }
    let upstream = backend.map(|backend| from_http1::AnyVersion {
        backend,
        link: &link.0,
    });
    link.serve(gate, client, upstream.as_ref()).await
}
