//! The live world: unmodified programs as real processes, behind links on loopback.
//!
//! ```text
//! Session            one for a run: scratch space, database servers, the reason to stop
//!  └─ Live           one for a scenario: the `World` that the explorer drives, on a pool of threads
//!      └─ Trial      one for a plan, on a thread of its own: links, services, jobs, observers
//! ```
//!
//! This crate is internal to `atmostonce`: its items may change in any release.

mod calibrate;
mod capture;
mod clock;
mod databases;
mod links;
mod names;
mod pool;
mod session;
mod stir;
mod trial;
mod world;

pub use session::{DbChoice, Halt, Options, Session};
pub use trial::SCRIPT_VARIABLE;
pub use world::{Live, Progress};
