//! The harness's own connections to MySQL, by sqlx.

use futures_util::future::BoxFuture;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlRow, MySqlSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Row};

use super::quoting::hex;
use crate::contents::Rows;
use crate::endpoint::Endpoint;
use crate::sql::session::{Connection, Pending, collect, describe};

pub(super) fn connect(endpoint: &Endpoint) -> Pending<'_, Box<dyn Connection>> {
    Box::pin(async { Ok(Box::new(open(endpoint).await.map_err(describe)?) as _) })
}

async fn open(endpoint: &Endpoint) -> sqlx::Result<MySqlConnection> {
    let host = match endpoint.address.ip() {
        ip if ip.is_ipv6() => format!("[{ip}]"),
        ip => ip.to_string(),
    };
    let options = MySqlConnectOptions::from_url(&endpoint.url)?
        .host(&host)
        .port(endpoint.address.port())
        .ssl_mode(MySqlSslMode::Disabled)
        .pipes_as_concat(false)
        .no_engine_substitution(false)
        .timezone(None)
        .set_names(false);
    let mut connection = options.connect().await?;
    // The user's SQL must mean what it does in the `mysql` client, and sqlx's handshake turns
    // IGNORE_SPACE on.
    sqlx::raw_sql("set names utf8mb4, sql_mode = @@global.sql_mode, autocommit = 1")
        .execute(&mut connection)
        .await?;
    Ok(connection)
}

impl Connection for MySqlConnection {
    fn fetch<'a>(&'a mut self, sql: &'a str) -> Pending<'a, Rows> {
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch(self);
        Box::pin(collect(rows, text, describe))
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, sqlx::Result<()>> {
        Box::pin(sqlx::Connection::close(*self))
    }
}

fn text(row: &MySqlRow, index: usize) -> sqlx::Result<Option<String>> {
    let bytes: Option<&[u8]> = row.try_get_unchecked(index)?;
    let text =
        |bytes| str::from_utf8(bytes).map_or_else(|_| format!("0x{}", hex(bytes)), String::from);
    Ok(bytes.map(text))
}
