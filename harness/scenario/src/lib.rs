//! Scenarios, read and checked. All that can be wrong with one is found here, before anything runs.
//!
//! ```text
//! a file ──source──┐
//!                  ├──▶ text ─document─▶ keys ──build──▶ Scenario
//! flags ──one_line─┘              └─ each link's table goes to its protocol
//! ```
//!
//! This crate is internal to `atmostonce`: its items may change in any release.

mod build;
mod document;
mod error;
mod hosts;
mod links;
mod names;
mod one_line;
mod sandbox;
mod scenario;
mod secrets;
mod source;
mod syntax;
mod toml_file;

pub use atmostonce_links::table::Command;
pub use document::json_schema;
pub use error::ScenarioError;
pub use hosts::{HostPattern, THIS_MACHINE};
pub use names::expand;
pub use one_line::{FoundLink, OneLine};
pub use sandbox::{Automatic, Sandbox};
pub use scenario::{ClockChoice, Extent, Job, Link, Query, Readings, Scenario, Service};
pub use secrets::learn_from_toml;
pub use source::{Loader, find_scenarios};
pub use toml_file::TomlFile;
