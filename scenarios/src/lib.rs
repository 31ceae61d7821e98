//! What the subjects' scenarios share.

mod database;
pub mod mcp_provider;
pub mod simulated;

pub use database::Database;
