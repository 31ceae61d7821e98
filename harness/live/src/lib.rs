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
mod contents;
mod databases;
mod hiding;
mod names;
mod pool;
mod revealing;
mod scenario;
mod session;
mod stir;
mod trial;
mod world;

pub use hiding::{Marks, hide_outcome, learn_from_toml, redactor};
pub use scenario::{ClockChoice, OneLine, Scenario, ScenarioError, TomlFile, find_scenarios, json_schema};
pub use session::{DbChoice, Halt, Options, Session};
pub use trial::SCRIPT_VARIABLE;
pub use world::{Live, Progress};
