//! One small way to keep state on SQLite, Postgres and MySQL.
//!
//! ```
//! use subject_store::{Schema, Store, params};
//!
//! const SCHEMA: Schema = Schema {
//!     name: "notes",
//!     steps: &["CREATE TABLE notes (id {key} PRIMARY KEY, size BIGINT NOT NULL, body {blob})"],
//! };
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Store::open("sqlite::memory:", &SCHEMA).await?;
//! let added = store
//!     .transaction("add note", |tx| async move {
//!         tx.insert_if_absent("INSERT INTO notes VALUES (?, ?, ?)", params!["a", 2, b"hi".to_vec()]).await
//!     })
//!     .await?;
//! let size = store
//!     .read("note size", |tx| async move {
//!         tx.one("SELECT size FROM notes WHERE id = ?", params!["a"]).await?.get::<i64>(0)
//!     })
//!     .await?;
//! assert_eq!((added, size), (true, 2));
//! # Ok(()) }
//! ```
//!
//! Parameters are written `?`. These types are spelled for each database:
//!
//! | Written | Holds |
//! |---|---|
//! | `BIGINT` | An `i64`. |
//! | `{key}` | Text that can be indexed, compared byte for byte, of at most [`MAX_KEY_CHARS`] characters. |
//! | `{text}` | Text of any length, with no NUL. |
//! | `{blob}` | Bytes. MySQL's default `max_allowed_packet` ends one statement at 64 MiB. |
//! | `{integer}` | The target of a cast: `CAST(SUM(size) AS {integer})`. |
//!
//! Postgres and MySQL run at READ COMMITTED, so lock a row ([`Tx::lock`]) before deciding on it.
//! SQLite has one writer at a time, and readers never wait for it.

mod connection;
mod dialect;
mod error;
mod file;
mod migrate;
mod pool;
mod runner;
mod store;
mod tls;
mod tx;
mod value;

pub use dialect::{Dialect, MAX_KEY_CHARS};
pub use error::{Error, OpenError};
pub use file::{Unnamed, sqlite_url};
pub use migrate::Schema;
pub use runner::{Access, Output, Runner, Work};
pub use store::Store;
pub use tx::Tx;
pub use value::{Column, Row, Value};
