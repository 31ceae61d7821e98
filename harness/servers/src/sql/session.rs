//! A direct connection to a server. The only module that uses sqlx.

use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlRow, MySqlSslMode};
use sqlx::postgres::{PgConnectOptions, PgConnection, PgDatabaseError, PgRow, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Row};

use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::spec::Kind;
use crate::waiting::block_on;

const CONNECT_LIMIT: Duration = Duration::from_secs(20);
const STATEMENT_LIMIT: Duration = Duration::from_secs(120);
const MOST_BYTES: usize = 256 << 20;
/// About what a value costs in memory apart from its text.
const VALUE_BYTES: usize = 64;

/// Each value as text, or `None` for NULL. Bytes that are not UTF-8 are written as `0x` and
/// hexadecimal digits.
pub type Rows = Vec<Vec<Option<String>>>;

/// It connects when it is first used, and again after a failure.
pub(super) struct Session {
    endpoint: Endpoint,
    connection: Option<Connection>,
}

enum Connection {
    Postgres(PgConnection),
    Mysql(MySqlConnection),
}

impl Session {
    pub fn new(endpoint: Endpoint) -> Session {
        Session {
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

    /// Runs Postgres's `COPY ... FROM stdin`.
    pub fn copy_in(&mut self, sql: &str, data: &str) -> Result<()> {
        let Connection::Postgres(mut connection) = self.take_connection()? else {
            return Err(Error::new("only Postgres has COPY"));
        };
        block_on(STATEMENT_LIMIT, async {
            let mut copy = connection.copy_in_raw(sql).await.map_err(describe)?;
            copy.send(data.as_bytes()).await.map_err(describe)?;
            copy.finish().await.map_err(describe)
        })?;
        self.connection = Some(Connection::Postgres(connection));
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
        let _ = match self.connection.take() {
            Some(Connection::Postgres(open)) => block_on(CONNECT_LIMIT, async {
                open.close().await.map_err(describe)
            }),
            Some(Connection::Mysql(open)) => block_on(CONNECT_LIMIT, async {
                open.close().await.map_err(describe)
            }),
            None => Ok(()),
        };
    }

    fn take_connection(&mut self) -> Result<Connection> {
        let endpoint = &self.endpoint;
        let connect = || {
            block_on(CONNECT_LIMIT, async {
                connect(endpoint).await.map_err(describe)
            })
        };
        self.connection.take().map_or_else(connect, Ok)
    }
}

impl Connection {
    async fn fetch(&mut self, sql: &str) -> Result<Rows> {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        match self {
            Connection::Postgres(connection) => collect(sql.fetch(connection), postgres_text).await,
            Connection::Mysql(connection) => collect(sql.fetch(connection), mysql_text).await,
        }
    }
}

/// The address is set in full, because sqlx would otherwise let `PGHOSTADDR` choose another server.
async fn connect(endpoint: &Endpoint) -> sqlx::Result<Connection> {
    let (ip, port) = (endpoint.address.ip(), endpoint.address.port());
    if endpoint.kind == Kind::Postgres {
        let options = PgConnectOptions::from_url(&endpoint.url)?
            .hostaddr(ip)
            .port(port)
            .ssl_mode(PgSslMode::Disable);
        // A schema or a trial may have changed the server's defaults.
        let options = options.options([
            ("default_transaction_read_only", "off"),
            ("statement_timeout", "0"),
        ]);
        return Ok(Connection::Postgres(
            options.application_name("atmostonce").connect().await?,
        ));
    }
    let host = if ip.is_ipv6() {
        format!("[{ip}]")
    } else {
        ip.to_string()
    };
    let options = MySqlConnectOptions::from_url(&endpoint.url)?
        .host(&host)
        .port(port)
        .ssl_mode(MySqlSslMode::Disabled);
    let options = options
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
    Ok(Connection::Mysql(connection))
}

async fn collect<R: Row>(
    mut stream: impl Stream<Item = sqlx::Result<R>> + Unpin,
    text: fn(&R, usize) -> sqlx::Result<Option<String>>,
) -> Result<Rows> {
    let (mut rows, mut bytes) = (Rows::new(), 0);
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

/// With no parameters, both servers send every type as text.
fn postgres_text(row: &PgRow, index: usize) -> sqlx::Result<Option<String>> {
    row.try_get_unchecked(index)
}

fn mysql_text(row: &MySqlRow, index: usize) -> sqlx::Result<Option<String>> {
    let hex = |bytes: &[u8]| {
        bytes
            .iter()
            .fold("0x".to_string(), |text, byte| text + &format!("{byte:02x}"))
    };
    let bytes: Option<&[u8]> = row.try_get_unchecked(index)?;
    Ok(bytes.map(|bytes| str::from_utf8(bytes).map_or_else(|_| hex(bytes), String::from)))
}

fn describe(error: sqlx::Error) -> Error {
    let Some(refusal) = error.as_database_error() else {
        return Error::new(error);
    };
    let Some(refusal) = refusal.try_downcast_ref::<PgDatabaseError>() else {
        return Error::new(refusal.message());
    };
    let detail = refusal
        .detail()
        .map(|detail| format!(" ({detail})"))
        .unwrap_or_default();
    Error {
        message: format!("{}{detail}", refusal.message()),
        hint: refusal.hint().map(String::from),
    }
}
