//! Links: protocol-aware proxies that ask at every point, "pass, or which fault?"
//!
//! ```text
//!   caller ──▶ a protocol reads one operation ──▶ carry ──▶ Conductor: which point, which fault?
//!                                                   │
//!                              Exchange: deliver, release, close      Stage: sleep, crash, cancel
//! ```
//!
//! Links are generic over the byte stream and know no clock, so they serve both worlds. A trial runs on one thread:
//! nothing here is `Send`.
//!
//! This crate is internal to `atmostonce`: its items may change in any release.

#![allow(async_fn_in_trait, reason = "no future here is sent to another thread")]

mod carry;
mod conductor;
mod gate;
pub mod http;
mod late;
#[cfg(feature = "databases")]
pub mod mysql;
#[cfg(feature = "databases")]
pub mod postgres;
mod redact;
#[cfg(feature = "databases")]
pub mod redis;
#[cfg(feature = "databases")]
mod relay;
pub mod script;
mod spool;
#[cfg(feature = "databases")]
mod sql;
mod stage;
mod stream;
#[cfg(test)]
mod testing;
mod trouble;

pub use carry::{Close, Exchange, Flow, Forgery, carry};
pub use conductor::Conductor;
pub use gate::{Caller, Gate, Operation, Peer, Ticket};
pub use redact::{Marks, Redactor, hide_outcome, redactor, reveal, reveal_plan};
pub use stage::{Blow, LocalFuture, Stage};
pub use stream::{Stream, Upstream};

/// The hash behind [`Operation::shape`] and [`Operation::content`]. It is the same on every machine.
pub fn fingerprint(parts: &[&[u8]]) -> u64 {
    parts.iter().fold(0, |seed, part| {
        xxhash_rust::xxh3::xxh3_64_with_seed(part, seed)
    })
}
