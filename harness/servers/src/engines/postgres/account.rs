//! The role that a link gets on a user's Postgres.

use crate::error::{Context, Error, Result};
use crate::sql::dialect::Accounts;
use crate::sql::server::Server;
use crate::sql::session::Session;

const EXTENSIONS: &str = include_str!("extensions.sql");
const DROP_EXTENSIONS_TRIGGER: &str = "drop routine information_schema.atmostonce_install, \
    information_schema.atmostonce_hand_over cascade";

pub(super) const ACCOUNTS: Accounts = Accounts {
    create,
    remove: |admin, name| admin.execute(&format!("drop role if exists {name}")),
    create_database,
    begin_build,
};

fn create(admin: &mut Session, name: &str, password: &str) -> Result<()> {
    let powers = "\
        select quote_ident(rolname), rolsuper, rolsuper or rolcreatedb and rolcreaterole, \
        rolsuper or rolbypassrls and current_setting('server_version_num')::int >= 160000 \
        from pg_roles where rolname = current_user";
    let [user, is_superuser, may_create, may_bypass] =
        admin.rows(powers)?.pop().unwrap_or_default();
    if may_create != "t" {
        return Err(
            Error::new(format!("{user} may not create both databases and roles")).hint(format!(
                "Run `ALTER ROLE {user} CREATEDB CREATEROLE;` as a superuser, or leave out `url`."
            )),
        );
    }
    // Policies hide no more from it than from the account in the URL.
    let bypass = if may_bypass == "t" { "bypassrls" } else { "" };
    admin.run(&format!(
        "create role {name} login {bypass} password '{password}'"
    ))?;
    if is_superuser != "t" {
        admin.run(&format!("grant {name} to current_user"))?;
    }
    Ok(())
}

fn create_database(server: &Server, database: &str) -> Result<()> {
    server.execute(&match &server.account {
        Some(account) => format!("create database {database} owner {}", account.name),
        None => format!("create database {database}"),
    })
}

fn begin_build(server: &Server, database: &str) -> Result<Option<&'static str>> {
    const HINT: &str = "pg_hba.conf must let every role in from this machine, as \
                        `host all all 127.0.0.1/32 scram-sha-256` does.";
    let login = server.login(database);
    let name = login.url.username();
    let mut session = server.session(login.clone());
    session
        .run("select 1")
        .context(format!("the role {name}, made for this run, cannot log in"))
        .map_err(|error| error.hint(HINT))?;
    session.close();

    let mut admin = server.admin_on(database);
    let is_superuser = admin.value("show is_superuser")? == "on";
    if is_superuser {
        admin.run(&EXTENSIONS.replace("{account}", name))?;
    }
    admin.close();
    Ok(is_superuser.then_some(DROP_EXTENSIONS_TRIGGER))
}
