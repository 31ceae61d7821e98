//! Postgres and MySQL: one server, a template database for each link, and copies of it for trials.
//!
//! Making a copy takes tens of milliseconds, so a copy is used again. After a trial its sessions
//! are ended and it is compared with a new one. Tables that differ are filled again. After any
//! other difference, or any error, it is dropped.
//!
//! On a user's server, everything that is not the harness's own SQL runs as an [`account`] that
//! owns those databases and nothing else. What belongs to the whole server is kept in a
//! [`snapshot`], and put back between trials.

mod account;
mod mysql;
mod pool;
mod postgres;
mod proxy;
mod schema;
mod server;
mod session;
mod snapshot;
mod statements;
pub(crate) mod tables;
mod tokens;

use std::time::Duration;

pub(crate) use account::remove_account;
pub(crate) use pool::{Loan, Pool};
pub(crate) use proxy::Startup;
pub(crate) use schema::Schema;
use schema::{Adapted, Destination};
pub(crate) use server::Server;
pub use session::Rows;
use session::Session;
use snapshot::Facts;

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

    /// No session of the harness's is on it.
    fn drop_database(&self, admin: &mut Session, name: &str) -> Result<()>;

    /// For each session on this database that is running a statement, whether it is waiting for a
    /// lock.
    fn waits(&self, admin: &mut Session, name: &str) -> Result<Vec<bool>>;

    /// What belongs to the server and to none of the run's databases, as far as the run can change
    /// it.
    fn facts(&self, server: &Server) -> Result<Facts>;

    /// Makes facts that were changed take effect.
    fn reload(&self, server: &Server) -> Result<()>;

    fn adapt(&self, sql: &str, destination: &Destination) -> Adapted;

    /// Learns how to copy the session's database, which will not change again. `watcher` reads its
    /// stored code.
    fn capture(
        &self,
        server: &Server,
        session: Session,
        name: &str,
        watcher: Watcher,
    ) -> Result<Box<dyn Mould>>;

    fn accounts(&self) -> &'static dyn account::Accounts;
}

/// Makes copies of one template.
trait Mould: Send + Sync {
    /// Creates the database that `session` is for. Returns what `reset` needs to know of it.
    fn cast(&self, server: &Server, session: &mut Session, name: &str) -> Result<Vec<String>>;

    /// Makes a copy, on which no other session is left, as good as new. Returns false if it cannot.
    fn reset(
        &self,
        session: &mut Session,
        name: &str,
        when_clean: &mut Vec<String>,
    ) -> Result<bool>;
}

fn dialect(kind: Kind) -> &'static dyn Dialect {
    if kind == Kind::Mysql {
        &mysql::Mysql
    } else {
        &postgres::Postgres
    }
}

/// `session` is on that database.
fn drop_database(kind: Kind, admin: &mut Session, mut session: Session, name: &str) -> Result<()> {
    // This fails on a database that takes no connections, and then has nothing to do.
    let _ = dialect(kind).evict(&mut session, name);
    session.close();
    dialect(kind).drop_database(admin, name)
}
