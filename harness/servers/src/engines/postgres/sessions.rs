//! Looking at the sessions on a Postgres database, and ending them.

use crate::error::Result;
use crate::sql::dialect::until_vacant;
use crate::sql::session::Session;

/// A session stays in the list until it has let go of its locks.
pub(super) fn evict(session: &mut Session, _: &str) -> Result<()> {
    let kill = "select pg_terminate_backend(pid) from pg_stat_get_activity(null) \
                where pid <> pg_backend_pid() \
                and datid = (select oid from pg_database where datname = current_database())";
    until_vacant(|| Ok(session.run(kill)?.is_empty()))?;
    let prepared = "select format('rollback prepared %L', gid) from pg_prepared_xacts \
                    where database = current_database()";
    let rollbacks = session.column(prepared)?;
    rollbacks.iter().try_for_each(|sql| session.execute(sql))
}

pub(super) fn drop_database(admin: &mut Session, name: &str) -> Result<()> {
    // Its owner may have marked it as a template, which cannot be dropped.
    let is_template = format!("select datistemplate from pg_database where datname = '{name}'");
    if admin.value(&is_template)? == "t" {
        admin.run(&format!("alter database {name} is_template false"))?;
    }
    admin.execute(&format!("drop database if exists {name} with (force)"))
}

pub(super) fn waits(admin: &mut Session, name: &str) -> Result<Vec<bool>> {
    // A session that waits for a Sync or for a COPY's rows is active too, and the server does no
    // work for it.
    let events = admin.column(&format!(
        "select wait_event_type from pg_stat_activity where datname = '{name}' \
         and state = 'active' and wait_event is distinct from 'ClientRead'"
    ))?;
    Ok(events.iter().map(|event| event == "Lock").collect())
}
