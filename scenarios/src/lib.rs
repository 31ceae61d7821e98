//! What the subjects' scenarios share.

mod database;
pub mod mcp_provider;

pub use database::Database;
