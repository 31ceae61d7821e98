//! Checks that scenarios and tests notice when a guard is taken out.
//!
//! ```text
//! file ──▶ guards, mutants ──▶ runner ─┬─ scenario    the explorer, to its first finding
//!                 │                    ├─ test        a shell command
//!                 ▼                    └─ context     the copy that they run in
//!               tally ──▶ verdict_cache, and the report
//! ```
//!
//! This crate is internal to `atmostonce`: its items may change in any release.

mod build_cache;
mod command;
mod context;
mod copy;
mod edit;
mod error;
mod file;
mod guards;
mod mutants;
mod options;
mod python;
mod runner;
mod scenario;
mod tally;
mod test;
mod test_command;
mod tree;
mod verdict_cache;

pub use error::Error;
pub use file::Project;
pub use guards::{audit as audit_guards, check};
pub use mutants::audit as audit_mutants;
pub use options::{Frontend, Options};
