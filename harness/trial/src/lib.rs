//! The life of one trial, for both worlds. It decides what happens when, and a [`Runtime`] does it
//! with processes or with tasks.
//!
//! ```text
//!   life     set-up ─▶ services ─▶ jobs and recoveries ─▶ settling ─▶ the last reading ─▶ checks
//!                                        ▲
//!   links ──▶ control ──▶ faults: crash, cancel, overlap, pause, race
//! ```
//!
//! The simulation runs this code with no tokio runtime, and must repeat itself exactly. So nothing
//! here reads a real clock, leaves a `select!` unbiased, or uses tokio's `watch`, which wakes in a
//! random order.
//!
//! This crate is internal to `atmostonce`: its items may change in any release.

#![allow(async_fn_in_trait, reason = "no future here is sent to another thread")]

mod activity;
mod changes;
mod control;
mod elapsed;
mod faults;
mod hang;
mod jobs;
mod life;
mod observe;
mod phases;
mod race;
mod readiness;
mod running;
mod runtime;
mod second_run;
mod services;
mod settling;
mod spec;
mod stall;
#[cfg(test)]
mod tests;
mod timeout;
mod trial;

pub use activity::{Heartbeats, is_blocking_pop};
pub use changes::Changes;
pub use elapsed::{BUSY_AT_MOST, Elapsed, ExactPolls, SETTLED};
pub use life::Life;
pub use readiness::Readiness;
pub use runtime::{Broken, Context, RunHandle, Runtime, Sleeping, StoredClaims};
pub use spec::{JobSpec, LONGEST_REAL_STALL, Observers, SHORT_STALL, ServiceSpec, TrialSpec};
pub use timeout::Timeout;
