//! Deterministic fault injection for async Rust, in virtual time, from a plain `#[test]`.
//!
//! A simulation runs your code with no faults, learns every point where something can go wrong, and
//! then tries each fault at each point. It checks that every effect happens at most once, and that
//! the code tells the truth about it.
//!
//! ```text
//!   job ──▶ link ──▶ stub: counts effects    each job and service is a host with its own runtime
//!    │       ▲                               a crash drops the host's tasks
//!    │       └─ "pass, or which fault?"      a cancellation drops only its future
//!    └────▶ link ──▶ service ──▶ transaction ──▶ a real database, while virtual time stands still
//! ```
//!
//! ```should_panic
//! use atmostonce_sim::{HttpClient, Sim, Stub};
//!
//! async fn checkout(api: HttpClient) -> std::io::Result<()> {
//!     let charge = || api.post("/v1/charges", r#"{"order": 42}"#);
//!     // The retry carries no idempotency key, so a lost reply charges twice.
//!     let reply = match charge().await {
//!         Ok(reply) => reply,
//!         Err(_) => charge().await?,
//!     };
//!     if reply.status().is_success() { Ok(()) } else { Err(std::io::Error::other("not charged")) }
//! }
//!
//! Sim::new("checkout")
//!     .stub("api", Stub::new().effect("POST /v1/charges", "charge {body.order}"))
//!     .job("checkout", |host| async move { checkout(host.http_client("api")).await.into() })
//!     .check();
//! ```
//!
//! Start at [`Sim`] to describe a scenario, and at [`Host`] for what its programs can do.

#![warn(missing_docs)]

mod builder;
mod case;
mod claim;
mod client;
mod clock;
mod crew;
mod host;
mod line;
mod machine;
mod network;
mod outcome;
mod outside;
mod parallel;
mod plan;
mod plans;
mod progress;
mod record;
mod replay;
mod scenario;
mod stub;
mod trial;
mod world;

pub use builder::Sim;
pub use case::Case;
pub use claim::{Claim, Exit};
pub use client::{Connector, HttpClient};
pub use host::Host;
pub use line::{Access, Interrupted};
pub use network::{Listener, Stream};
pub use outcome::{Finding, Outcome, Trial, Verdict};
pub use parallel::{Parallel, on_all_cores};
pub use plan::Plan;
pub use record::Record;
pub use stub::{Route, Stub};
