//! The MySQL engine.

mod account;
mod cloner;
mod definitions;
mod driver;
mod dump;
mod facts;
mod product;
mod proxy;
mod quoting;
mod sessions;
mod stored_code;
mod time_zones;

use atmostonce_sandbox::Timeouts;

use crate::error::{Error, Result};
use crate::sql::dialect::Dialect;
use crate::sql::server::Server;
use crate::sql::session::Session;

const SERVER_WIDE: &[&str] = &[
    "get_lock",
    "xa start",
    "xa begin",
    "set global ",
    "set @@global",
    "set persist",
    "flush privileges",
    "with read lock",
    "lock instance",
];

pub(super) static ENGINE: Dialect = Dialect {
    product: &product::PRODUCT,
    connect: driver::connect,
    after_start: time_zones::load,
    timeouts: Timeouts::ByHousekeeper,
    renew_schedulers: Some("set global event_scheduler = off; set global event_scheduler = on"),
    flush: "flush tables",
    lost_in_a_copy: "select 1 from information_schema.tables \
        where table_schema = database() and engine = 'MEMORY'",
    client: dump::CLIENT,
    adapt: dump::adapt,
    provide_role: |_, _, _| Ok(()),
    check_changes: facts::check_no_second_database,
    capture: cloner::capture,
    databases: "show databases",
    columns: include_str!("columns.sql"),
    before_query,
    waits: sessions::waits,
    evict: sessions::evict,
    drop_database: sessions::drop_database,
    // The account in a user's URL may not be allowed to end another's sessions.
    owner_cleans: true,
    facts: facts::read,
    reload: facts::reload,
    reads_settings_at_start: false,
    // A schema may not make one, and a new one is a fact.
    save_other_databases: |_| Ok(None),
    server_wide: SERVER_WIDE,
    read_login: None,
    accounts: account::ACCOUNTS,
    proxy: proxy::for_server,
};

/// Refuses a query that MySQL would answer, and not as its author meant.
fn before_query(_: &Server, session: &mut Session, sql: &str) -> Result<()> {
    let mut mode = || session.value("select @@sql_mode");
    if dump::joins_text_with_or(sql) && !mode()?.contains("PIPES_AS_CONCAT") {
        return Err(Error::new("in MySQL, `||` means OR, and gives 0 or 1")
            .hint("Join text with concat()."));
    }
    Ok(())
}
