//! The user that a link gets on a user's MySQL.

use super::Mysql;
use crate::error::{Context, Error, Result};
use crate::sql::Session;
use crate::sql::account::{Account, Accounts};

impl Accounts for Mysql {
    fn create(&self, admin: &mut Session, name: &str, password: &str) -> Result<()> {
        as_admin(
            admin,
            &format!("create user {name}@'%' identified by '{password}'"),
        )
    }

    fn remove(&self, admin: &mut Session, name: &str) -> Result<()> {
        admin
            .run(&format!("drop user if exists {name}@'%'"))
            .map(drop)
    }

    fn create_database(
        &self,
        admin: &mut Session,
        name: &str,
        database: &str,
        options: &str,
    ) -> Result<()> {
        let has_wildcards = admin.column("select @@partial_revokes")? == ["0"];
        let pattern = if has_wildcards {
            database.replace('_', "\\_")
        } else {
            database.into()
        };
        as_admin(
            admin,
            &format!(
                "create database {database} {options}; grant all on `{pattern}`.* to {name}@'%'"
            ),
        )
    }

    fn begin_build(&self, account: &Account, database: &str) -> Result<Option<String>> {
        check_confined(account, database).map(|()| None)
    }
}

/// A server can give privileges to every account: by `mandatory_roles`, or by a grant to the
/// anonymous user.
fn check_confined(account: &Account, database: &str) -> Result<()> {
    let name = &account.name;
    let mut session = Session::new(account.login.database(database));
    let visible = session
        .column("set role all; show databases")
        .context(format!("the user {name}, made for this run, cannot log in"))?;
    let grants = session.column("show grants")?;
    session.close();
    let own = [database, "information_schema", "performance_schema"];
    let other = visible
        .iter()
        .find(|visible| !own.contains(&visible.as_str()))
        .map(|it| format!("the database {it}"));
    let global = grants
        .iter()
        .find(|grant| grant.contains(" ON *.* ") && !grant.starts_with("GRANT USAGE "));
    match other.or(global.map(|_| "privileges on all databases".into())) {
        None => Ok(()),
        Some(what) => Err(Error::new(format!(
            "this server gives every account {what}, so a run cannot be kept from it"
        ))
        .hint(
            "Revoke that from `mandatory_roles` and from the anonymous user, or leave out `url`.",
        )),
    }
}

fn as_admin(admin: &mut Session, sql: &str) -> Result<()> {
    let Err(error) = admin.run(sql) else {
        return Ok(());
    };
    if !error.message.contains("denied") {
        return Err(error);
    }
    let user = admin.column("select current_user()")?.concat();
    let (user, host) = user.rsplit_once('@').unwrap_or((&user, "%"));
    Err(error.hint(format!(
        "Run `GRANT CREATE USER ON *.* TO '{user}'@'{host}';` and \
         ``GRANT ALL ON `atmostonce\\_%`.* TO '{user}'@'{host}' WITH GRANT OPTION;`` as root, or leave out `url`."
    )))
}
