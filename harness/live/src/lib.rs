//! The live world: unmodified programs as real processes, behind links on loopback.
//!
//! ```text
//! Session            one for a run: scratch space, database servers, the reason to stop
//!  └─ Live           one for a scenario: the explorer's `World`, on a pool of threads
//!      └─ Processes  one for a plan, on a thread of its own: the `Runtime` that a trial runs on
//! ```
//!
//! This crate is internal to `atmostonce`: its items may change in any release.

mod calibrate;
mod capture;
mod clock;
mod config;
mod configure;
mod databases;
mod debugging;
mod discoveries;
mod go_between;
mod links;
mod migrate;
mod monitor;
mod names;
mod pool;
mod programs;
mod session;
mod stopwatch;
mod trial;
mod views;
mod wake_counter;
mod world;

pub use atmostonce_sandbox::SCRIPT_VARIABLE;
pub use go_between::serve_if_go_between;
pub use session::{DbChoice, Halt, Options, Session};
pub use world::{Live, Progress, Survey};
