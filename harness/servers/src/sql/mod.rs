//! Postgres and MySQL: one server, a template database for each link, and copies of it for trials.
//!
//! Making a copy takes tens of milliseconds, so a copy is used again. After a trial its sessions are ended and it is
//! compared with a new one. Tables that differ are filled again. After any other difference, or any error, it is
//! dropped.

mod mysql;
mod pool;
mod postgres;
mod schema;
mod server;
mod session;
mod statements;

use std::time::Duration;

pub(crate) use pool::{Loan, Pool};
pub(crate) use schema::Schema;
pub(crate) use server::{Server, drop_databases};
pub use session::Rows;
use session::Session;

use crate::error::Result;
use crate::spec::Kind;
use crate::watcher::Watcher;

/// How long killed sessions may take to roll back and go.
const EVICTION_LIMIT: Duration = Duration::from_secs(30);

/// What differs between the servers. Names of databases are the harness's own, and need no quotes.
trait Dialect: Sync {
    /// A query for the names of all databases.
    fn databases(&self) -> &'static str;

    /// Ends every other session on the session's database, and what those left undecided.
    fn evict(&self, session: &mut Session, name: &str) -> Result<()>;

    /// For each session on this database that is running a statement, whether it is waiting for a lock.
    fn waits(&self, admin: &mut Session, name: &str) -> Result<Vec<bool>>;

    /// For each thing that belongs to the server and to no database, the statement that removes it.
    fn server_wide(&self, admin: &mut Session) -> Result<Vec<String>>;

    /// Learns how to copy the session's database, which will not change again. `watcher` reads its stored code.
    fn capture(&self, server: &Server, session: Session, name: &str, watcher: Watcher) -> Result<Box<dyn Mould>>;
}

/// Makes copies of one template.
trait Mould: Send + Sync {
    /// Creates the database that `session` is for. Returns what `reset` needs to know of it.
    fn cast(&self, server: &Server, session: &mut Session, name: &str) -> Result<Vec<String>>;

    /// Makes a copy, on which no other session is left, as good as new. Returns false if it cannot.
    fn reset(&self, session: &mut Session, name: &str, when_clean: &mut Vec<String>) -> Result<bool>;
}

fn dialect(kind: Kind) -> &'static dyn Dialect {
    if kind == Kind::Mysql { &mysql::Mysql } else { &postgres::Postgres }
}
