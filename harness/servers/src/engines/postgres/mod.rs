//! The Postgres engine.

mod account;
mod cloner;
mod driver;
mod dump;
mod facts;
mod other_databases;
mod product;
mod proxy;
mod quoting;
mod sessions;

use atmostonce_sandbox::Timeouts;

use crate::error::Result;
use crate::sql::dialect::Dialect;
use crate::sql::server::Server;
use crate::sql::session::Session;

const SERVER_WIDE: &[&str] = &[
    "prepare transaction",
    "alter system ",
    "replication_slot",
    "dblink",
];

/// A start after a crash empties unlogged tables, and puts all of `ALTER SYSTEM` into effect. Any
/// reload also marks as pending the settings that the command line overrides.
const LOST_IN_A_COPY: &str = "\
    select 1 from pg_class where relpersistence = 'u' and relkind = 'r' \
    and pg_relation_size(oid) > 0 \
    union all select 1 from pg_settings s join pg_file_settings f using (name) \
    where pending_restart and source <> 'command line' and f.sourcefile like '%.auto.conf'";

pub(super) static ENGINE: Dialect = Dialect {
    product: &product::PRODUCT,
    connect: driver::connect,
    after_start: |_| Ok(()),
    timeouts: Timeouts::BySession,
    renew_schedulers: None,
    flush: "checkpoint",
    lost_in_a_copy: LOST_IN_A_COPY,
    client: dump::PSQL,
    adapt: dump::adapt,
    provide_role: dump::provide_role,
    check_changes: |_| Ok(()),
    capture: cloner::capture,
    databases: other_databases::ALL,
    columns: include_str!("columns.sql"),
    before_query,
    waits: sessions::waits,
    evict: sessions::evict,
    drop_database: sessions::drop_database,
    // That takes more than owning the database.
    owner_cleans: false,
    facts: facts::read,
    reload: facts::reload,
    reads_settings_at_start: true,
    save_other_databases: other_databases::save,
    server_wide: SERVER_WIDE,
    read_login: Some(proxy::is_to_another_database),
    accounts: account::ACCOUNTS,
    proxy: |_| {
        Ok(Box::new(|client, rules| {
            Box::pin(proxy::serve(client, rules))
        }))
    },
};

/// A policy that would hide rows, and with them a duplicate, is an error instead.
fn before_query(server: &Server, session: &mut Session, _: &str) -> Result<()> {
    if !server.is_own() {
        session.run("set row_security = off")?;
    }
    Ok(())
}
