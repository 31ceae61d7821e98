//! What is particular to MySQL.

mod definitions;
mod mould;

use super::{Dialect, EVICTION_LIMIT, Mould, Server, Session};
use crate::error::{Error, Result};
use crate::waiting::poll;
use crate::watcher::Watcher;

/// Whatever still holds a lock after an eviction will not let go of it.
pub(super) const IMPATIENT: &str = "set lock_wait_timeout = 5, innodb_lock_wait_timeout = 5";

pub(super) struct Mysql;

impl Dialect for Mysql {
    fn databases(&self) -> &'static str {
        "show databases"
    }

    /// A session stays in the list until it has rolled back and let go of its locks.
    fn evict(&self, session: &mut Session, name: &str) -> Result<()> {
        let gone = poll(EVICTION_LIMIT, || {
            let mut sessions = session.rows::<4>("select connection_id(); show processlist")?.into_iter();
            let [own, ..] = sessions.next().unwrap_or_default();
            let others: Vec<_> = sessions.filter(|[id, _, _, database]| database == name && *id != own).collect();
            // It may have gone by itself.
            others.iter().for_each(|[id, ..]| drop(session.run(&format!("kill {id}"))));
            Ok(others.is_empty())
        })?;
        gone.then_some(()).ok_or_else(|| Error::new("sessions on the database do not end"))
    }

    /// `innodb_trx` would not do: it is a cache, which is not renewed while anybody reads it often.
    fn waits(&self, admin: &mut Session, name: &str) -> Result<Vec<bool>> {
        let [_, _, status] = admin.rows("show engine innodb status")?.pop().unwrap_or_default();
        let waiting: Vec<_> =
            status.split("\n---TRANSACTION").skip(1).filter(|it| it.contains("\nLOCK WAIT")).collect();
        let sessions = admin.rows("show processlist")?.into_iter();
        let running = sessions.filter(|[_, _, _, database, command, _, _]| database == name && command != "Sleep");
        let waits = |[id, .., state]: [String; 7]| {
            let for_a_row = waiting.iter().any(|it| it.contains(&format!("thread id {id},")));
            for_a_row || state == "User lock" || (state.starts_with("Waiting for") && state.ends_with("lock"))
        };
        Ok(running.map(waits).collect())
    }

    fn server_wide(&self, admin: &mut Session) -> Result<Vec<String>> {
        let mut removals =
            admin.column("select concat('drop user ', quote(user), '@', quote(host)) from mysql.user")?;
        removals.extend(admin.column("show databases")?.iter().map(|name| format!("drop database {}", quote(name))));
        for [format, length, _, data] in admin.rows("xa recover convert xid")? {
            let digits = data.trim_start_matches("0x");
            if let Some((id, branch)) = length.parse().ok().and_then(|n: usize| digits.split_at_checked(2 * n)) {
                removals.push(format!("xa rollback x'{id}', x'{branch}', {format}"));
            }
        }
        Ok(removals)
    }

    fn capture(&self, _: &Server, mut session: Session, name: &str, mut watcher: Watcher) -> Result<Box<dyn Mould>> {
        self.evict(&mut session, name)?;
        let definitions = definitions::Definitions::read(&mut session, name)?;
        definitions.code().for_each(|code| watcher.read(code.as_bytes()));
        session.close();
        Ok(Box::new(definitions))
    }
}

fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
