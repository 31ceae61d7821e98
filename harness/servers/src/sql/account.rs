//! The account that a link gets on a user's server. It owns the link's databases and has no other
//! privilege, so the server itself refuses whatever would touch anything else. The account in the
//! user's URL only makes and removes things.

use super::{Session, dialect, drop_database};
use crate::endpoint::Endpoint;
use crate::error::{Context, Error, Result};
use crate::process::random_word;
use crate::sweeper::Sweeper;

/// Dropping it removes it from the server, with its databases.
pub(super) struct Account {
    /// The names of its databases are this, an underscore and a number.
    pub name: String,
    pub login: Endpoint,
    admin: Endpoint,
    _sweeper: Sweeper,
}

/// What differs between the servers. `admin` is a session of the account in the user's URL.
pub(super) trait Accounts: Sync {
    /// A refusal has the missing grant as its hint.
    fn create(&self, admin: &mut Session, name: &str, password: &str) -> Result<()>;

    fn remove(&self, admin: &mut Session, name: &str) -> Result<()>;

    /// Creates a database that is the account's to use. `options` follow its name.
    fn create_database(
        &self,
        admin: &mut Session,
        name: &str,
        database: &str,
        options: &str,
    ) -> Result<()>;

    /// Checks that the account can log in to its first database, and gives it what a schema needs
    /// beyond owning that. Returns the statement that takes this back.
    fn begin_build(&self, account: &Account, database: &str) -> Result<Option<String>>;
}

impl Account {
    pub fn create(admin: &Endpoint, name: &str) -> Result<Account> {
        // The first characters satisfy a server that insists on every class of them.
        let password = format!("Aa1-{}{}", random_word(), random_word());
        let _sweeper = Sweeper::of_account(admin, name)?;
        let account = Account {
            name: name.into(),
            login: admin.account(name, &password),
            admin: admin.clone(),
            _sweeper,
        };
        let mut session = Session::new(admin.clone());
        let created = dialect(admin.kind)
            .accounts()
            .create(&mut session, name, &password);
        session.close();
        created.context("cannot make the account that keeps a run away from your databases")?;
        Ok(account)
    }

    /// A session of the account in the user's URL, on one of this account's databases.
    pub fn admin_on(&self, database: &str) -> Session {
        Session::new(self.admin.database(database))
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let _ = remove_account(&self.admin, &self.name);
    }
}

pub(super) fn new_name() -> String {
    format!("atmostonce_{}", random_word())
}

/// Drops an account's databases, and then the account.
pub(crate) fn remove_account(endpoint: &Endpoint, name: &str) -> Result<()> {
    if !name.starts_with("atmostonce_") || name.len() != new_name().len() {
        return Err(Error::new("that is not the account of a run"));
    }
    let dialect = dialect(endpoint.kind);
    let mut admin = Session::new(endpoint.clone());
    let prefix = format!("{name}_");
    let is_ours = |database: &String| {
        database
            .strip_prefix(&prefix)
            .is_some_and(|rest| rest.parse::<u64>().is_ok())
    };
    let mut result = Ok(());
    for database in admin
        .column(dialect.databases())?
        .into_iter()
        .filter(is_ours)
    {
        let session = Session::new(endpoint.database(&database));
        result = result.and(drop_database(endpoint.kind, &mut admin, session, &database));
    }
    result.and(dialect.accounts().remove(&mut admin, name))
}
