//! The harness's own connections to Postgres, by sqlx.

use futures_util::future::BoxFuture;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgDatabaseError, PgRow, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Row};

use crate::contents::Rows;
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::sql::session::{self, Connection, Pending, collect};

pub(super) fn connect(endpoint: &Endpoint) -> Pending<'_, Box<dyn Connection>> {
    Box::pin(async { Ok(Box::new(open(endpoint).await.map_err(describe)?) as _) })
}

/// The address is set in full, because sqlx would otherwise let `PGHOSTADDR` choose another server.
async fn open(endpoint: &Endpoint) -> sqlx::Result<PgConnection> {
    PgConnectOptions::from_url(&endpoint.url)?
        .hostaddr(endpoint.address.ip())
        .port(endpoint.address.port())
        .ssl_mode(PgSslMode::Disable)
        // A schema or a trial may have changed the server's defaults.
        .options([
            ("default_transaction_read_only", "off"),
            ("statement_timeout", "0"),
        ])
        .application_name("atmostonce")
        .connect()
        .await
}

impl Connection for PgConnection {
    fn fetch<'a>(&'a mut self, sql: &'a str) -> Pending<'a, Rows> {
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch(self);
        let text = |row: &PgRow, index| row.try_get_unchecked(index);
        Box::pin(collect(rows, text, describe))
    }

    fn copy_in<'a>(&'a mut self, sql: &'a str, data: &'a str) -> Pending<'a, ()> {
        Box::pin(async move {
            let mut copy = self.copy_in_raw(sql).await.map_err(describe)?;
            copy.send(data.as_bytes()).await.map_err(describe)?;
            copy.finish().await.map(drop).map_err(describe)
        })
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, sqlx::Result<()>> {
        Box::pin(sqlx::Connection::close(*self))
    }
}

fn describe(error: sqlx::Error) -> Error {
    let refusal = error.as_database_error();
    let Some(refusal) = refusal.and_then(|it| it.try_downcast_ref::<PgDatabaseError>()) else {
        return session::describe(error);
    };
    let detail = refusal.detail().map(|detail| format!(" ({detail})"));
    Error {
        message: format!("{}{}", refusal.message(), detail.unwrap_or_default()),
        hint: refusal.hint().map(String::from),
    }
}
