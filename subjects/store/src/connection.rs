//! One connection to any of the three databases.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Executor, MySqlConnection, PgConnection, SqliteConnection,
    mysql::{MySqlConnectOptions, MySqlDatabaseError},
    postgres::PgConnectOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};
use url::Url;

use crate::{Dialect, OpenError, Row, Value, tls, value::NativeRow};

const SQLITE_LOCK_WAIT: Duration = Duration::from_secs(30);
const SQLITE_OPEN_RETRIES: u32 = 200;
const SQLITE_OPEN_PAUSE: Duration = Duration::from_millis(10);
const SQLITE_BUSY: i32 = 5;

/// Whether a database that is not there is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Opening {
    Create,
    Existing,
}

/// Where connections go.
pub(crate) enum Address {
    Sqlite(SqliteConnectOptions),
    Postgres(PgConnectOptions),
    MySql(MySqlConnectOptions),
}

impl Address {
    pub(crate) const MEMORY: &str = "sqlite::memory:";

    pub(crate) fn parse(url: &str, opening: Opening) -> Result<Self, OpenError> {
        if url == Self::MEMORY {
            return Ok(Self::fresh_memory());
        }
        let server = || Url::parse(url).map_err(|_| OpenError::Url);
        match url.split_once(':') {
            // With no file name, each connection would get a temporary database of its own.
            Some(("sqlite", "" | "//")) => Err(OpenError::Url),
            Some(("sqlite", _)) => Ok(Self::durable_file(
                url.parse().map_err(|_| OpenError::Url)?,
                opening,
            )),
            Some(("postgres" | "postgresql", _)) => tls::postgres(&server()?).map(Self::Postgres),
            Some(("mysql", _)) => tls::mysql(&server()?).map(Self::MySql),
            _ => Err(OpenError::Url),
        }
    }

    /// No connection creates the file: one that is deleted under a running program must not come
    /// back empty.
    fn durable_file(options: SqliteConnectOptions, opening: Opening) -> Self {
        let durable = options
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(SQLITE_LOCK_WAIT);
        let durable = durable.create_if_missing(false);
        Self::Sqlite(match opening {
            Opening::Create => durable.journal_mode(SqliteJournalMode::Wal),
            // The mode is stored in the file, which may turn out to be another program's.
            Opening::Existing => durable,
        })
    }

    /// The database's file, if `url`, from which this was parsed, names one.
    pub(crate) fn file(&self, url: &str) -> Option<PathBuf> {
        let Self::Sqlite(options) = self else {
            return None;
        };
        let name = options.get_filename().to_str()?;
        let in_memory = url.contains(":memory:") || url.contains("mode=memory");
        (!in_memory).then(|| name.strip_prefix("file:").unwrap_or(name).into())
    }

    /// The `memdb` file system lets several connections share one database under the ordinary
    /// locks.
    fn fresh_memory() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let name = format!("/store-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let options = SqliteConnectOptions::new().filename(name).vfs("memdb");
        Self::Sqlite(
            options
                .create_if_missing(true)
                .busy_timeout(SQLITE_LOCK_WAIT),
        )
    }

    pub(crate) fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite(_) => Dialect::Sqlite,
            Self::Postgres(_) => Dialect::Postgres,
            Self::MySql(_) => Dialect::MySql,
        }
    }

    pub(crate) async fn connect(&self) -> sqlx::Result<Connection> {
        Ok(match self {
            Self::Sqlite(options) => Connection::Sqlite(open_sqlite(options).await?),
            Self::Postgres(options) => Connection::Postgres(options.connect().await?),
            Self::MySql(options) => {
                let mut connection = options.connect().await?;
                connection
                    .execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
                    .await?;
                Connection::MySql(connection)
            }
        })
    }
}

/// When two processes switch a new file to WAL together, SQLite refuses one without waiting for the
/// lock.
async fn open_sqlite(options: &SqliteConnectOptions) -> sqlx::Result<SqliteConnection> {
    for _ in 0..SQLITE_OPEN_RETRIES {
        match options.connect().await {
            Err(error) if is_sqlite_busy(&error) => tokio::time::sleep(SQLITE_OPEN_PAUSE).await,
            opened => return opened,
        }
    }
    options.connect().await
}

fn is_sqlite_busy(error: &sqlx::Error) -> bool {
    let code = error
        .as_database_error()
        .and_then(|error| error.code()?.parse::<i32>().ok());
    code.is_some_and(|extended| extended & 0xff == SQLITE_BUSY)
}

pub(crate) fn mysql_error_number(error: &sqlx::Error) -> Option<u16> {
    Some(
        error
            .as_database_error()?
            .try_downcast_ref::<MySqlDatabaseError>()?
            .number(),
    )
}

pub(crate) enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
    MySql(MySqlConnection),
}

/// Expands `$body` once for each driver, with `$row` as the constructor of that driver's rows.
macro_rules! with_driver {
    ($connection:expr, |$native:ident, $row:ident| $body:expr) => {
        with_driver!($connection, $native, $row, $body, Sqlite, Postgres, MySql)
    };
    ($connection:expr, $native:ident, $row:ident, $body:expr, $($driver:ident),*) => {
        match $connection {
            $(Connection::$driver($native) => {
                let $row = NativeRow::$driver;
                $body
            })*
        }
    };
}

macro_rules! bound {
    ($sql:expr, $values:expr) => {
        $values
            .into_iter()
            .fold(sqlx::query($sql), |query, value| match value {
                Value::Int(value) => query.bind(value),
                Value::Text(value) => query.bind(value),
                Value::Blob(value) => query.bind(value),
            })
    };
}

impl Connection {
    pub(crate) fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite(_) => Dialect::Sqlite,
            Self::Postgres(_) => Dialect::Postgres,
            Self::MySql(_) => Dialect::MySql,
        }
    }

    /// Runs a statement that has no parameters, without preparing it.
    pub(crate) async fn command(&mut self, sql: &str) -> sqlx::Result<()> {
        let sql = AssertSqlSafe(self.dialect().spell(sql));
        with_driver!(self, |native, _row| native.execute(sql).await.map(drop))
    }

    pub(crate) async fn execute(&mut self, sql: &str, values: Vec<Value>) -> sqlx::Result<u64> {
        let sql = AssertSqlSafe(self.dialect().spell(sql));
        with_driver!(self, |native, _row| Ok(bound!(sql, values)
            .execute(native)
            .await?
            .rows_affected()))
    }

    pub(crate) async fn fetch(&mut self, sql: &str, values: Vec<Value>) -> sqlx::Result<Vec<Row>> {
        let sql = AssertSqlSafe(self.dialect().spell(sql));
        with_driver!(self, |native, row| {
            Ok(bound!(sql, values)
                .fetch_all(native)
                .await?
                .into_iter()
                .map(row)
                .map(Row)
                .collect())
        })
    }
}
