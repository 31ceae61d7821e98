//! The role that a link gets on a user's Postgres.

use super::Postgres;
use crate::error::{Context, Error, Result};
use crate::sql::Session;
use crate::sql::account::{Account, Accounts};

const EXTENSIONS: &str = include_str!("extensions.sql");
const DROP_EXTENSIONS_TRIGGER: &str = "drop routine information_schema.atmostonce_install, information_schema.atmostonce_hand_over cascade";

impl Accounts for Postgres {
    fn create(&self, admin: &mut Session, name: &str, password: &str) -> Result<()> {
        let powers = "select quote_ident(rolname), rolsuper, rolsuper or rolcreatedb and rolcreaterole, \
                             rolsuper or rolbypassrls and current_setting('server_version_num')::int >= 160000 \
                      from pg_roles where rolname = current_user";
        let [user, is_superuser, may_create, may_bypass] =
            admin.rows(powers)?.pop().unwrap_or_default();
        if may_create != "t" {
            return Err(Error::new(format!("{user} may not create both databases and roles"))
                .hint(format!("Run `ALTER ROLE {user} CREATEDB CREATEROLE;` as a superuser, or leave out `url`.")));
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

    fn remove(&self, admin: &mut Session, name: &str) -> Result<()> {
        admin.run(&format!("drop role if exists {name}")).map(drop)
    }

    fn create_database(
        &self,
        admin: &mut Session,
        name: &str,
        database: &str,
        options: &str,
    ) -> Result<()> {
        admin
            .run(&format!(
                "create database {database} owner {name} {options}"
            ))
            .map(drop)
    }

    fn begin_build(&self, account: &Account, database: &str) -> Result<Option<String>> {
        let name = &account.name;
        let mut session = Session::new(account.login.database(database));
        session.run("select 1").context(format!("the role {name}, made for this run, cannot log in")).map_err(|error| {
            error.hint("pg_hba.conf must let every role in from this machine, as `host all all 127.0.0.1/32 scram-sha-256` does.")
        })?;
        session.close();

        let mut admin = account.admin_on(database);
        let is_superuser = admin.column("show is_superuser")? == ["on"];
        if is_superuser {
            admin.run(&EXTENSIONS.replace("{account}", name))?;
        }
        admin.close();
        Ok(is_superuser.then(|| DROP_EXTENSIONS_TRIGGER.into()))
    }
}
