//! All that differs between SQL servers. Each declares one `Dialect`, in its own folder.
//!
//! Names of databases are the harness's own, and need no quotes. `admin` is a session of the
//! account that makes and drops them.

use std::collections::BTreeSet;
use std::time::Duration;

use atmostonce_sandbox::Timeouts;

use super::proxy::Serve;
use super::server::Server;
use super::session::{Connect, Session};
use super::statements::Client;
use crate::error::{Error, Result};
use crate::product::Product;
use crate::waiting::poll;
use crate::watcher::{ReadLogin, Sighting, Watcher};

/// How long killed sessions may take to roll back and go.
const EVICTION_LIMIT: Duration = Duration::from_secs(30);

/// The statements that reach a whole server in every dialect.
const SERVER_WIDE: &[&str] = &[
    "create role ",
    "create user ",
    "create database ",
    "alter role ",
    "alter user ",
    "drop role ",
    "drop user ",
    "drop database ",
];

pub(crate) struct Dialect {
    pub product: &'static Product,
    pub connect: Connect,
    /// Finishes one of the harness's own servers, once it answers.
    pub after_start: fn(&Server) -> Result<()>,

    pub timeouts: Timeouts,
    /// Starts anew the threads that run the user's code on a timer, lest they pass for housekeepers.
    pub renew_schedulers: Option<&'static str>,
    /// Readies the data folder for being copied.
    pub flush: &'static str,
    /// A query that has rows if a server that is started from such a copy would differ.
    pub lost_in_a_copy: &'static str,

    /// How a schema file is read.
    pub client: Client,
    pub adapt: fn(&str, &Destination) -> Adapted,
    /// Makes a role that [`Adapted::Run`] names, if the server lacks it.
    pub provide_role: fn(&Server, &mut Session, &str) -> Result<()>,
    /// Refuses a template, by the subjects of the facts that building it has changed.
    pub check_changes: fn(&[String]) -> Result<()>,
    pub capture: Capture,

    /// A query for the names of all databases.
    pub databases: &'static str,
    /// A query that gives, for each column of the user's: its table as SQL names it and as a point
    /// does, its name, how it is selected, what it holds, whether it is in the primary key, and
    /// whether the server numbers it.
    pub columns: &'static str,
    /// Prepares the session for a scenario's query, or refuses that.
    pub before_query: fn(&Server, &mut Session, &str) -> Result<()>,
    /// For each session on this database that is running a statement, whether it waits for a lock.
    pub waits: fn(&mut Session, &str) -> Result<Vec<bool>>,
    /// Ends every other session on the session's database, and what those left undecided.
    pub evict: fn(&mut Session, &str) -> Result<()>,
    /// As `admin`. No session of the harness's is on it.
    pub drop_database: fn(&mut Session, &str) -> Result<()>,
    /// Databases are copied and cleaned by the link's account, not by `admin`.
    pub owner_cleans: bool,

    /// What belongs to the server and to none of the run's databases, if the run can change it.
    pub facts: fn(&Server) -> Result<Facts>,
    /// Makes facts that were changed take effect.
    pub reload: fn(&Server) -> Result<()>,
    /// Some settings are read only at a start, so a restart may have put a trial's into effect.
    pub reads_settings_at_start: bool,
    pub save_other_databases: fn(&Server) -> Result<SavedDatabases>,
    /// More of the statements that reach a whole server.
    pub server_wide: &'static [&'static str],
    pub read_login: Option<ReadLogin>,

    pub accounts: Accounts,
    /// How to check the logins to this server of the user's.
    pub proxy: fn(&Server) -> Result<Serve>,
}

/// Learns how to copy the session's database, which has this name and will not change again. The
/// watcher reads its stored code.
type Capture = fn(&Server, Session, &str, Watcher) -> Result<Box<dyn DatabaseCloner>>;

/// How a link gets an account on a user's server.
pub(crate) struct Accounts {
    /// As `admin`, with a name and a password. A refusal has the missing grant as its hint.
    pub create: fn(&mut Session, &str, &str) -> Result<()>,
    pub remove: fn(&mut Session, &str) -> Result<()>,
    /// Creates a database that is the account's to use, if the server has one.
    pub create_database: fn(&Server, &str) -> Result<()>,
    /// Checks that the account can log in to its first database, and gives it what a schema needs
    /// beyond owning that. Returns the statement that takes this back.
    pub begin_build: fn(&Server, &str) -> Result<Option<&'static str>>,
}

impl Dialect {
    pub fn watcher(&self, database: &str, sighting: &Sighting) -> Watcher {
        let words = [SERVER_WIDE, self.server_wide].concat();
        Watcher::new(words, self.read_login, database, sighting.clone())
    }

    /// `session` is on that database.
    pub(super) fn evict_and_drop(
        &self,
        admin: &mut Session,
        mut session: Session,
        name: &str,
    ) -> Result<()> {
        // This fails on a database that takes no connections, and then has nothing to do.
        let _ = (self.evict)(&mut session, name);
        session.close();
        (self.drop_database)(admin, name)
    }
}

/// Calls `kill` until it finds that no session is left.
pub(crate) fn until_vacant(kill: impl FnMut() -> Result<bool>) -> Result<()> {
    match poll(EVICTION_LIMIT, kill)? {
        true => Ok(()),
        false => Err(Error::new("sessions on the database do not end")),
    }
}

/// Makes copies of one template.
pub(crate) trait DatabaseCloner: Send + Sync {
    /// Creates the database that `session` is for. Returns what `reset` needs to know of it.
    fn clone_to(&self, server: &Server, session: &mut Session, name: &str) -> Result<Vec<String>>;

    /// Makes a copy, on which no other session is left, as good as new. Returns false if it cannot.
    fn reset(
        &self,
        session: &mut Session,
        name: &str,
        when_clean: &mut Vec<String>,
    ) -> Result<bool>;
}

/// `None` if there are none whose contents a trial could change.
pub(crate) type SavedDatabases = Option<Box<dyn OtherDatabases>>;

/// The contents of a server's databases that are not the run's.
pub(crate) trait OtherDatabases: Send {
    fn are_unchanged(&self, server: &Server) -> bool;

    /// Returns whether it dropped or made any.
    fn restore(&mut self, server: &Server) -> Result<bool>;

    fn discard(&self, server: &Server);
}

pub(crate) type Facts = BTreeSet<Fact>;

/// Something that is true of a server. A statement is empty if there is none.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fact {
    /// What it is about, in words for the user.
    pub subject: String,
    pub make_true: String,
    pub make_false: String,
}

impl From<[String; 3]> for Fact {
    fn from([subject, make_true, make_false]: [String; 3]) -> Fact {
        Fact {
            subject,
            make_true,
            make_false,
        }
    }
}

/// Where a schema is loaded.
pub(crate) struct Destination<'a> {
    pub database: &'a str,
    /// The file's own name for it.
    pub alias: Option<&'a str>,
    /// It is on a user's server, where there is one account and no other can be made.
    pub is_confined: bool,
}

/// What becomes of a statement.
#[derive(Debug, PartialEq)]
pub(crate) enum Adapted {
    Unchanged,
    Run {
        sql: String,
        /// The roles that must exist first.
        roles: Vec<String>,
    },
    /// It takes more than the link's account may have, and can only change the template.
    Privileged(String),
    /// It has no meaning for a copy.
    Needless,
    /// It manages roles or privileges, and the destination is confined.
    AboutRoles,
}

impl Adapted {
    pub fn to(sql: String) -> Adapted {
        Adapted::Run {
            sql,
            roles: Vec::new(),
        }
    }
}
