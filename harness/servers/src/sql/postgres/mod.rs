//! What is particular to Postgres.

mod account;
mod dump;
mod facts;
mod mould;
mod other_databases;

pub(super) use dump::provide_role;
pub(super) use other_databases::OtherDatabases;

use super::account::Accounts;
use super::{Adapted, Destination, Dialect, EVICTION_LIMIT, Facts, Mould, Server, Session};
use crate::error::{Error, Result};
use crate::waiting::poll;
use crate::watcher::Watcher;

pub(super) struct Postgres;

impl Dialect for Postgres {
    fn databases(&self) -> &'static str {
        "select datname from pg_database"
    }

    /// A session stays in the list until it has let go of its locks.
    fn evict(&self, session: &mut Session, _: &str) -> Result<()> {
        let kill = "select pg_terminate_backend(pid) from pg_stat_get_activity(null) where pid <> pg_backend_pid() \
                    and datid = (select oid from pg_database where datname = current_database())";
        if !poll(EVICTION_LIMIT, || Ok(session.run(kill)?.is_empty()))? {
            return Err(Error::new("sessions on the database do not end"));
        }
        let prepared = "select format('rollback prepared %L', gid) from pg_prepared_xacts \
                        where database = current_database()";
        session
            .column(prepared)?
            .iter()
            .try_for_each(|rollback| session.run(rollback).map(drop))
    }

    fn drop_database(&self, admin: &mut Session, name: &str) -> Result<()> {
        // Its owner may have marked it as a template, which cannot be dropped.
        if admin.column(&format!(
            "select datistemplate from pg_database where datname = '{name}'"
        ))? == ["t"]
        {
            admin.run(&format!("alter database {name} is_template false"))?;
        }
        admin
            .run(&format!("drop database if exists {name} with (force)"))
            .map(drop)
    }

    fn waits(&self, admin: &mut Session, name: &str) -> Result<Vec<bool>> {
        // A session that waits for a Sync or for a COPY's rows is active too, and the server does
        // no work for it.
        let sql = format!(
            "select wait_event_type from pg_stat_activity \
             where datname = '{name}' and state = 'active' and wait_event is distinct from 'ClientRead'"
        );
        Ok(admin
            .column(&sql)?
            .iter()
            .map(|event| event == "Lock")
            .collect())
    }

    fn facts(&self, server: &Server) -> Result<Facts> {
        facts::read(server)
    }

    /// The server reads its files before it takes the next connection.
    fn reload(&self, server: &Server) -> Result<()> {
        if server.is_own() {
            server.admin(|admin| admin.run("select pg_reload_conf()"))?;
        }
        Ok(())
    }

    fn adapt(&self, sql: &str, destination: &Destination) -> Adapted {
        dump::adapt(sql, destination)
    }

    fn accounts(&self) -> &'static dyn Accounts {
        &Postgres
    }

    fn capture(
        &self,
        server: &Server,
        mut session: Session,
        name: &str,
        _: Watcher,
    ) -> Result<Box<dyn Mould>> {
        // A database can be copied only while nobody is connected to it.
        session.run("select 1")?;
        server
            .admin(|admin| admin.run(&format!("alter database {name} allow_connections false")))?;
        self.evict(&mut session, name)?;
        let mould = mould::Template::read(&mut session, name, server)?;
        session.close();
        Ok(Box::new(mould))
    }
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
