//! The user that a link gets on a user's MySQL.

use crate::error::{Context, Error, Result};
use crate::sql::dialect::Accounts;
use crate::sql::server::Server;
use crate::sql::session::Session;

pub(super) const ACCOUNTS: Accounts = Accounts {
    create,
    remove: |admin, name| admin.execute(&format!("drop user if exists {name}@'%'")),
    create_database: |server, database| create_database(server, database, ""),
    begin_build: |server, database| check_confined(server, database).map(|()| None),
};

fn create(admin: &mut Session, name: &str, password: &str) -> Result<()> {
    let create = format!("create user {name}@'%' identified by '{password}'");
    as_admin(admin, &create)
}

/// `options` follow its name.
pub(super) fn create_database(server: &Server, database: &str, options: &str) -> Result<()> {
    let create = format!("create database {database} {options}");
    let Some(account) = &server.account else {
        return server.execute(&create);
    };
    server.admin(|admin| {
        let has_wildcards = admin.value("select @@partial_revokes")? == "0";
        let pattern = database.replace('_', if has_wildcards { "\\_" } else { "_" });
        let grant = format!("grant all on `{pattern}`.* to {}@'%'", account.name);
        as_admin(admin, &format!("{create}; {grant}"))
    })
}

/// A server can give privileges to every account: by `mandatory_roles`, or by a grant to the
/// anonymous user.
fn check_confined(server: &Server, database: &str) -> Result<()> {
    let login = server.login(database);
    let name = login.url.username();
    let mut session = server.session(login.clone());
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
    let user = admin.value("select current_user()")?;
    let (user, host) = user.rsplit_once('@').unwrap_or((&user, "%"));
    Err(error.hint(format!(
        "Run `GRANT CREATE USER ON *.* TO '{user}'@'{host}';` and ``GRANT ALL ON \
         `atmostonce\\_%`.* TO '{user}'@'{host}' WITH GRANT OPTION;`` as root, or leave out \
         `url`."
    )))
}
