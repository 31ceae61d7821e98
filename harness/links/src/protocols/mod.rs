//! The protocols, each in a folder of its own.

pub mod http;
#[cfg(feature = "databases")]
pub mod mysql;
#[cfg(feature = "databases")]
pub mod postgres;
#[cfg(feature = "databases")]
pub mod redis;
pub mod script;
#[cfg(feature = "databases")]
mod sql;
