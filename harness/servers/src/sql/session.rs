//! A direct connection to a server, over the driver that its dialect opens.

use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{Stream, TryStreamExt};
use sqlx::Row;

use crate::contents::Rows;
use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::waiting::block_on;

const CONNECT_LIMIT: Duration = Duration::from_secs(20);
const STATEMENT_LIMIT: Duration = Duration::from_secs(120);
const MOST_BYTES: usize = 256 << 20;
/// About what a value costs in memory apart from its text.
const VALUE_BYTES: usize = 64;

pub(crate) type Pending<'a, T> = BoxFuture<'a, Result<T>>;

/// It must take the server's address from the endpoint alone, whatever the environment says.
pub(crate) type Connect = fn(&Endpoint) -> Pending<'_, Box<dyn Connection>>;

pub(crate) trait Connection: Send {
    /// Runs any number of statements, and gives all their rows.
    fn fetch<'a>(&'a mut self, sql: &'a str) -> Pending<'a, Rows>;

    /// Runs `COPY ... FROM stdin`.
    fn copy_in<'a>(&'a mut self, _sql: &'a str, _data: &'a str) -> Pending<'a, ()> {
        Box::pin(async { Err(Error::new("this server has no COPY")) })
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, sqlx::Result<()>>;
}

/// It connects when it is first used, and again after a failure.
pub(crate) struct Session {
    connect: Connect,
    endpoint: Endpoint,
    connection: Option<Box<dyn Connection>>,
}

impl Session {
    pub fn new(connect: Connect, endpoint: Endpoint) -> Session {
        Session {
            connect,
            endpoint,
            connection: None,
        }
    }

    /// Runs any number of statements, and gives all their rows.
    pub fn run_within(&mut self, sql: &str, limit: Duration) -> Result<Rows> {
        let mut connection = self.take_connection()?;
        let rows = block_on(limit, connection.fetch(sql))?;
        self.connection = Some(connection);
        Ok(rows)
    }

    /// For statements whose rows do not matter.
    pub fn execute(&mut self, sql: &str) -> Result<()> {
        self.run(sql).map(drop)
    }

    /// The first value of a query that has one row.
    pub fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.column(sql)?.concat())
    }

    /// Runs statements that may fail, and keeps the connection if they do: it may not be possible
    /// to log in again.
    pub fn attempt(&mut self, sql: &str) -> Result<()> {
        let mut connection = self.take_connection()?;
        let result = block_on(STATEMENT_LIMIT, async { Ok(connection.fetch(sql).await) })?;
        self.connection = Some(connection);
        result.map(drop)
    }

    pub fn run(&mut self, sql: &str) -> Result<Rows> {
        self.run_within(sql, STATEMENT_LIMIT)
    }

    /// For the harness's own queries, whose rows have `N` values at least. NULL is the empty text.
    pub fn rows<const N: usize>(&mut self, sql: &str) -> Result<Vec<[String; N]>> {
        let fixed = |mut row: Vec<Option<String>>| {
            std::array::from_fn(|i| row.get_mut(i).and_then(Option::take).unwrap_or_default())
        };
        Ok(self.run(sql)?.into_iter().map(fixed).collect())
    }

    /// The first value of each row.
    pub fn column(&mut self, sql: &str) -> Result<Vec<String>> {
        Ok(self.rows(sql)?.into_iter().map(|[value]| value).collect())
    }

    pub fn copy_in(&mut self, sql: &str, data: &str) -> Result<()> {
        let mut connection = self.take_connection()?;
        block_on(STATEMENT_LIMIT, connection.copy_in(sql, data))?;
        self.connection = Some(connection);
        Ok(())
    }

    /// Ends a transaction that was left open, and finds out if the connection has died since it was
    /// last used.
    pub fn refresh(&mut self) {
        if self.connection.is_some() {
            let _ = self.run_within("rollback", CONNECT_LIMIT);
        }
    }

    /// The next statement gets a new connection, with nothing of this one's state.
    pub fn close(&mut self) {
        if let Some(open) = self.connection.take() {
            let _ = block_on(CONNECT_LIMIT, async { Ok(open.close().await) });
        }
    }

    fn take_connection(&mut self) -> Result<Box<dyn Connection>> {
        let connect = || block_on(CONNECT_LIMIT, (self.connect)(&self.endpoint));
        self.connection.take().map_or_else(connect, Ok)
    }
}

/// With no parameters, servers send every type as text.
pub(crate) async fn collect<R: Row>(
    mut stream: impl Stream<Item = sqlx::Result<R>> + Unpin,
    text: fn(&R, usize) -> sqlx::Result<Option<String>>,
    describe: fn(sqlx::Error) -> Error,
) -> Result<Rows> {
    let mut rows = Rows::new();
    let mut bytes = 0;
    while let Some(row) = stream.try_next().await.map_err(describe)? {
        let row: Vec<_> = (0..row.len())
            .map(|i| text(&row, i))
            .collect::<sqlx::Result<_>>()
            .map_err(describe)?;
        bytes +=
            VALUE_BYTES * (row.len() + 1) + row.iter().flatten().map(String::len).sum::<usize>();
        if bytes > MOST_BYTES {
            return Err(Error::new(format!(
                "the query gives more than {} MiB of rows",
                MOST_BYTES >> 20
            )));
        }
        rows.push(row);
    }
    Ok(rows)
}

/// The server's own words, if it is the one that failed.
pub(crate) fn describe(error: sqlx::Error) -> Error {
    match error.as_database_error() {
        Some(refusal) => Error::new(refusal.message()),
        None => Error::new(error),
    }
}
