//! Keeps the state of long runs, and sends each of their turns to a model provider at most once.
//!
//! ```text
//!   Worker ── Client ──────────▶ store service ──▶ database (runs, entries, receipts)
//!     │         └─ Journal             ▲
//!     │                                │ may this run still read its source?
//!     └──────────────────────────▶   Gate ───────▶ provider
//! ```
//!
//! Every write is noted in the client's [`Journal`] before it is sent, and stores a [`Receipt`] in
//! the transaction that applies it. A write whose reply is lost is never sent again: it is unknown
//! until its receipt is read, or until [`Client::close`] has barred it.

mod client;
mod clock;
mod gate;
mod hold;
mod id;
mod journal;
mod preflight;
mod protocol;
mod remote;
mod seal;
mod service;
mod token;
mod worker;

pub use client::{Client, Failure, Owner, WriteError};
pub use clock::Clock;
pub use gate::{Gate, Provider};
pub use id::{Id, InvalidId};
pub use journal::{JOURNAL_SCHEMA, Journal, Unsettled};
pub use preflight::{Obstacle, preflight};
pub use protocol::{
    Access, Attachment, Batch, Change, Ending, Entry, Receipt, Refusal, RunState, Stuck,
};
pub use remote::{Endpoint, GrantError, InvalidUrl, Remote, Unavailable};
pub use seal::{Key, ShortKey};
pub use service::{STORE_SCHEMA, prune, store_service};
pub use token::{InvalidToken, Token};
pub use worker::{Assignment, Stopped, Turn, Worker};
