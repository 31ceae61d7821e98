//! Reports: for the terminal, and the files in `--out`.
//!
//! This crate is internal to `atmostonce`: its items may change in any release. The formats that it
//! stores may not.

pub mod audit;
mod folder;
mod format;
mod html;
mod json;
mod junit;
pub mod markdown;
mod record;
mod replay;
mod shards;
mod simulation;
mod stored;
mod summary;
pub mod terminal;
pub mod text;

pub use folder::Folder;
pub use record::{Record, merge};
pub use replay::{Replay, ReplayNames, ReplayOptions, Saved, Source};
pub use simulation::{Replayed, Simulation};
pub use stored::Error;
