//! What is particular to MySQL.

mod account;
mod definitions;
mod dump;
mod facts;
mod mould;
mod stored_code;
mod time_zones;

pub(super) use dump::{check_no_xa, definers};
pub(super) use facts::DATABASE;
pub(super) use stored_code::Creator;
pub(super) use time_zones::load as load_time_zones;

use super::account::Accounts;
use super::{Adapted, Destination, Dialect, EVICTION_LIMIT, Facts, Mould, Server, Session};
use crate::error::{Error, Result};
use crate::waiting::poll;
use crate::watcher::Watcher;

/// Whatever still holds a lock after an eviction will not let go of it.
const IMPATIENT: &str = "set lock_wait_timeout = 5, innodb_lock_wait_timeout = 5";

pub(super) struct Mysql;

impl Dialect for Mysql {
    fn databases(&self) -> &'static str {
        "show databases"
    }

    /// A session stays in the list until it has rolled back and let go of its locks.
    fn evict(&self, session: &mut Session, name: &str) -> Result<()> {
        let gone = poll(EVICTION_LIMIT, || {
            let mut sessions = session
                .rows::<4>("select connection_id(); show processlist")?
                .into_iter();
            let [own, ..] = sessions.next().unwrap_or_default();
            let others: Vec<_> = sessions
                .filter(|[id, _, _, database]| database == name && *id != own)
                .collect();
            // It may have gone by itself.
            others
                .iter()
                .for_each(|[id, ..]| drop(session.run(&format!("kill {id}"))));
            Ok(others.is_empty())
        })?;
        gone.then_some(())
            .ok_or_else(|| Error::new("sessions on the database do not end"))
    }

    /// `innodb_trx` would not do: it is a cache, which is not renewed while anybody reads it often.
    fn waits(&self, admin: &mut Session, name: &str) -> Result<Vec<bool>> {
        let [_, _, status] = admin
            .rows("show engine innodb status")?
            .pop()
            .unwrap_or_default();
        let waiting: Vec<_> = status
            .split("\n---TRANSACTION")
            .skip(1)
            .filter(|it| it.contains("\nLOCK WAIT"))
            .collect();
        let sessions = admin.rows("show processlist")?.into_iter();
        let running = sessions
            .filter(|[_, _, _, database, command, _, _]| database == name && command != "Sleep");
        let waits = |[id, .., state]: [String; 7]| {
            let for_a_row = waiting
                .iter()
                .any(|it| it.contains(&format!("thread id {id},")));
            for_a_row
                || state == "User lock"
                || (state.starts_with("Waiting for") && state.ends_with("lock"))
        };
        Ok(running.map(waits).collect())
    }

    fn drop_database(&self, admin: &mut Session, name: &str) -> Result<()> {
        admin
            .run(&format!("{IMPATIENT}; drop database if exists {name}"))
            .map(drop)
    }

    fn facts(&self, server: &Server) -> Result<Facts> {
        facts::read(server)
    }

    /// A change to accounts empties the cache of passwords, and a login fills it again.
    fn reload(&self, server: &Server) -> Result<()> {
        let mut session = Session::new(server.endpoint.clone());
        session.run("do 0")?;
        session.close();
        Ok(())
    }

    fn adapt(&self, sql: &str, destination: &Destination) -> Adapted {
        dump::adapt(sql, destination)
    }

    fn accounts(&self) -> &'static dyn Accounts {
        &Mysql
    }

    fn capture(
        &self,
        server: &Server,
        mut session: Session,
        name: &str,
        mut watcher: Watcher,
    ) -> Result<Box<dyn Mould>> {
        self.evict(&mut session, name)?;
        let definitions = definitions::Definitions::read(server, &mut session, name)?;
        definitions
            .code()
            .for_each(|code| watcher.read(code.as_bytes()));
        session.close();
        Ok(Box::new(definitions))
    }
}

/// Refuses a scenario's query that MySQL would answer, and not as its author meant.
pub(super) fn check_query(session: &mut Session, sql: &str) -> Result<()> {
    if dump::joins_text_with_or(sql)
        && !session
            .column("select @@sql_mode")?
            .concat()
            .contains("PIPES_AS_CONCAT")
    {
        return Err(Error::new("in MySQL, `||` means OR, and gives 0 or 1")
            .hint("Join text with concat()."));
    }
    Ok(())
}

/// For a session in which a backslash escapes.
pub(super) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
