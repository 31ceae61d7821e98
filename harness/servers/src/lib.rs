//! Internal to atmostonce: throw-away database servers, and a clean database for each trial.
//!
//! ```text
//! Servers ──template(spec)──▶ Template ──checkout()──▶ Database
//! one for a run               one for a link           one for a trial; cleaned when dropped
//! ```
//!
//! Each kind of server is an [`Engine`], with a folder in `engines`. Nothing outside that names it.
//! Every call blocks, and may be made from any thread, one that runs async tasks too.

mod contents;
mod endpoint;
mod engine;
mod engines;
mod error;
mod fleet;
mod folder;
mod memory;
mod private;
mod process;
mod product;
mod servers;
mod sql;
mod stock;
mod sweep;
mod sweeper;
mod template;
mod turns;
mod version;
mod waiting;
mod watcher;

pub use contents::Rows;
pub use engine::{Engine, Spec};
pub use engines::{engine, engines};
pub use error::Error;
pub use fleet::Mode;
pub use process::{docker_version, has_image};
pub use servers::Servers;
pub use sweep::serve_if_sweeper;
pub use template::{Database, Template};
pub use turns::Company;
pub use watcher::Watcher;
