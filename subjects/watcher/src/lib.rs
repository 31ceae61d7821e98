//! Watches an inbox folder, runs a handler on each task file and publishes at most one result.
//!
//! ```text
//! claim ─▶ hold ─▶ Started ─▶ handler ─▶ Finished ─▶ take the task file ─▶ Decided ─▶ publish, fall through
//!                                                                                     or leave a receipt
//!                                                          release the claim ◀─ withdraw the hold ◀─┘
//! ```
//!
//! The capitalised steps are entries in the claim's journal. Whoever holds the claim's lock goes on
//! from the last one.

mod claim;
mod fingerprint;
mod folders;
mod handler;
mod outcome;
mod prune;
mod relay;
mod status;
mod task;
mod watch;

pub use handler::Handler;
pub use prune::prune;
pub use status::{Concern, status};
pub use watch::{Until, Watcher};
