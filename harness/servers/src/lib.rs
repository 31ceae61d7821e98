//! Internal to atmostonce: throw-away database servers, and a clean database for each trial.
//!
//! ```text
//! Servers ──template(spec)──▶ Template ──checkout()──▶ Database
//! one for a run               one for a link            one for a trial; dropping it cleans it for the next
//! ```
//!
//! ```no_run
//! use atmostonce_servers::{Kind, Mode, Servers, Spec};
//!
//! let servers = Servers::new(Mode::Auto);
//! let template = servers.template(&Spec { schema: Some("schema.sql".into()), ..Spec::new(&Kind::Postgres) })?;
//! let database = template.checkout()?;
//! println!("{} has {:?}", database.url(), database.query("select id from orders")?);
//! # Ok::<(), atmostonce_servers::Error>(())
//! ```
//!
//! Every call blocks, and may be made from any thread, one that runs async tasks too.

mod contents;
mod endpoint;
mod error;
mod keys;
mod process;
mod redis;
mod servers;
mod spec;
mod sql;
mod sweeper;
mod template;
mod turns;
mod version;
mod waiting;
mod watcher;

pub use error::Error;
pub use process::{docker_version, has_image, native_version};
pub use servers::Servers;
pub use spec::{Engine, Kind, Mode, Spec, engine, engines};
pub use sql::Rows;
pub use sweeper::serve_if_sweeper;
pub use template::{Database, Template};
pub use turns::Company;
pub use watcher::Watcher;
