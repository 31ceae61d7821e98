//! Looking at the sessions on a MySQL database, and ending them.

use crate::error::Result;
use crate::sql::dialect::until_vacant;
use crate::sql::session::Session;

/// Whatever still holds a lock after an eviction will not let go of it.
pub(super) const IMPATIENT: &str = "set lock_wait_timeout = 5, innodb_lock_wait_timeout = 5";

/// A session stays in the list until it has rolled back and let go of its locks.
pub(super) fn evict(session: &mut Session, name: &str) -> Result<()> {
    until_vacant(|| {
        let sessions = session.rows::<4>("select connection_id(); show processlist")?;
        let mut sessions = sessions.into_iter();
        let [own, ..] = sessions.next().unwrap_or_default();
        let mut is_vacant = true;
        for [id, ..] in sessions.filter(|[id, _, _, database]| database == name && *id != own) {
            // It may have gone by itself.
            let _ = session.run(&format!("kill {id}"));
            is_vacant = false;
        }
        Ok(is_vacant)
    })
}

pub(super) fn drop_database(admin: &mut Session, name: &str) -> Result<()> {
    admin.execute(&format!("{IMPATIENT}; drop database if exists {name}"))
}

/// `innodb_trx` would not do: it is a cache, which is not renewed while anybody reads it often.
pub(super) fn waits(admin: &mut Session, name: &str) -> Result<Vec<bool>> {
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
