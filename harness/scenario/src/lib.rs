//! Scenarios, read and checked. All that can be wrong with one is found here, before anything runs.
//!
//! ```text
//! a file ──source──┐
//!                  ├──▶ text ──syntax──▶ keys ──build──▶ Scenario
//! flags ──one_line─┘              └─ each link's table goes to its protocol
//! ```
//!
//! This crate is internal to `atmostonce`: its items may change in any release.

mod build;
mod error;
mod folders;
mod links;
mod names;
mod one_line;
mod scenario;
mod secrets;
mod source;
mod syntax;
mod toml_file;

pub use atmostonce_links::table::Command;
pub use error::ScenarioError;
pub use one_line::OneLine;
pub use scenario::{ClockChoice, Extent, Job, Link, Query, Readings, Scenario, Service};
pub use secrets::learn_from_toml;
pub use source::{Loader, find_scenarios};
pub use syntax::json_schema;
pub use toml_file::TomlFile;
