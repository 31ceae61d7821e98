//! The account that a link gets on a user's server. It owns the link's databases and has no other
//! privilege, so the server itself refuses whatever would touch anything else. The account in the
//! user's URL only makes and removes things.

use super::dialect::Dialect;
use super::session::Session;
use crate::endpoint::Endpoint;
use crate::error::{Context, Error, Result};
use crate::private::random_word;
use crate::sweeper::Sweeper;

/// Dropping it removes the account from the server, with its databases.
pub(super) struct AccountGuard {
    dialect: &'static Dialect,
    /// The names of its databases are this, an underscore and a number.
    name: String,
    admin: Endpoint,
    _sweeper: Sweeper,
}

/// Also returns the account's login.
pub(super) fn create(
    dialect: &'static Dialect,
    admin: &Endpoint,
    name: &str,
) -> Result<(AccountGuard, Endpoint)> {
    tracing::info!(server = %admin.address, name, "making an account");
    // The first characters satisfy a server that insists on every class of them.
    let password = format!("Aa1-{}{}", random_word(), random_word());
    let guard = AccountGuard {
        dialect,
        name: name.into(),
        admin: admin.clone(),
        _sweeper: Sweeper::of_account(admin, name)?,
    };
    let mut session = Session::new(dialect.connect, admin.clone());
    let created = (dialect.accounts.create)(&mut session, name, &password);
    session.close();
    created.context("cannot make the account that keeps a run away from your databases")?;
    Ok((guard, admin.account(name, &password)))
}

impl Drop for AccountGuard {
    fn drop(&mut self) {
        let _ = remove(self.dialect, &self.admin, &self.name);
    }
}

pub(super) fn new_name() -> String {
    format!("atmostonce_{}", random_word())
}

/// Drops an account's databases, and then the account.
pub(super) fn remove(dialect: &Dialect, endpoint: &Endpoint, name: &str) -> Result<()> {
    if !name.starts_with("atmostonce_") || name.len() != new_name().len() {
        return Err(Error::new("that is not the account of a run"));
    }
    let mut admin = Session::new(dialect.connect, endpoint.clone());
    let prefix = format!("{name}_");
    let is_ours = |database: &String| {
        database
            .strip_prefix(&prefix)
            .is_some_and(|rest| rest.parse::<u64>().is_ok())
    };
    let mut result = Ok(());
    for database in admin.column(dialect.databases)?.into_iter().filter(is_ours) {
        let session = Session::new(dialect.connect, endpoint.database(&database));
        result = result.and(dialect.evict_and_drop(&mut admin, session, &database));
    }
    result.and((dialect.accounts.remove)(&mut admin, name))
}
