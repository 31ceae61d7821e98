//! Runs a shell command once in a leased workspace, and keeps its whole output in a database.
//!
//! ```text
//!              prepare, start, poll, acknowledge              launch
//!   TurnClient ────────────────────────────────▶  Broker  ─────────────▶  Machine: a worker and its command
//!    │  │  publisher ◀────────────────────────────   │    ◀─────────────
//!    │  │     │          raw writes, the seal        │     spooled output, the ending
//!    │  ▼     ▼                                      ▼
//!    │ history, captures                      leases, executions
//!    ▼
//!   the next model request
//! ```
//!
//! Only [`Host`] and [`work`] touch processes and files. The rest is protocol, and runs on any
//! [`Machine`].

mod arguments;
mod captures;
mod database;
mod host;
mod http;
mod machine;
mod names;
mod problem;
mod prune;
mod publisher;
mod receipt;
mod schema;
mod service;
mod status;
mod tls;
mod turn;

pub use arguments::Arguments;
pub use captures::{Captures, Reader};
pub use database::open_database;
pub use host::{Host, Isolation, work};
pub use http::{Endpoint, Token, serve, serve_tls};
pub use machine::{Machine, Order};
pub use names::{Digest, Identity, Name};
pub use problem::Problem;
pub use prune::{Pruned, prune};
pub use receipt::{Capture, Ending, Extent, Outcome, Receipt, Stream};
pub use schema::SCHEMA;
pub use service::{Broker, Limits};
pub use status::{Concern, status};
pub use tls::Certificate;
pub use turn::{Call, History, Listen, Serving, Tcp, Tls, Turn, TurnClient};
