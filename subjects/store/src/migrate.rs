//! Versioned migrations that survive rivals and crashes.
//!
//! Rivals wait for a lock that dies with its connection. On SQLite and Postgres all steps are one
//! transaction. MySQL commits around every change of schema, so each step is marked as started
//! first: the one step that a crash may have left done and unrecorded is allowed to say that it is
//! already done.

use crate::{
    Access, Dialect, OpenError, Row,
    connection::{Connection, mysql_error_number},
    params,
};

const CREATE_VERSIONS: &str = "CREATE TABLE IF NOT EXISTS schema_versions \
    (name {key} PRIMARY KEY, version BIGINT NOT NULL, started BIGINT NOT NULL)";
const PROGRESS: &str = "SELECT version, started FROM schema_versions WHERE name = ?";
const POSTGRES_LOCK: &str = "SELECT pg_advisory_xact_lock(7310303740962595681)";
// MySQL's locks span the server, and their names end at 64 characters.
const MYSQL_LOCK: &str = "SELECT GET_LOCK(CONCAT('schema_versions', CRC32(DATABASE())), -1)";
const POSTGRES_NO_SUCH_TABLE: &str = "42P01";
const MYSQL_NO_SUCH_TABLE: u16 = 1146;
/// The table, column or index exists already, or is gone already.
const MYSQL_ALREADY_DONE: [u16; 5] = [1050, 1051, 1060, 1061, 1091];

/// The tables of one program. Several schemas can share a database.
#[derive(Clone, Copy, Debug)]
pub struct Schema {
    pub name: &'static str,
    /// One statement each. The version is their number, so append, and never edit.
    pub steps: &'static [&'static str],
}

#[derive(Clone, Copy)]
struct Progress {
    version: usize,
    started: i64,
}

/// Whether this program has ever been started on the database. It only reads.
pub(crate) async fn is_present(
    connection: &mut Connection,
    schema: &Schema,
) -> Result<bool, OpenError> {
    match connection.fetch(PROGRESS, params![schema.name]).await {
        Ok(rows) => Ok(!rows.is_empty()),
        Err(error) if is_missing_table(&error) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn is_missing_table(error: &sqlx::Error) -> bool {
    let Some(refusal) = error.as_database_error() else {
        return false;
    };
    mysql_error_number(error) == Some(MYSQL_NO_SUCH_TABLE)
        || refusal.code().is_some_and(|code| code == POSTGRES_NO_SUCH_TABLE)
        // SQLite has no code for it.
        || refusal.message().starts_with("no such table")
}

pub(crate) async fn migrate(connection: &mut Connection, schema: &Schema) -> Result<(), OpenError> {
    // The usual start costs one read and takes no lock. The read fails in a new database, which has
    // no such table.
    match connection.fetch(PROGRESS, params![schema.name]).await {
        Ok(rows)
            if read_progress(&rows, schema)?
                .is_some_and(|found| found.version == schema.steps.len()) =>
        {
            return Ok(());
        }
        // Any other refusal says nothing of the schema, and is no reason to wait for a lock that
        // spans the server.
        Err(error)
            if mysql_error_number(&error).is_some_and(|code| code != MYSQL_NO_SUCH_TABLE) =>
        {
            return Err(error.into());
        }
        _ => {}
    }
    lock(connection).await?;
    connection.command(CREATE_VERSIONS).await?;
    let found = read_progress(
        &connection.fetch(PROGRESS, params![schema.name]).await?,
        schema,
    )?;
    if found.is_none() {
        connection
            .execute(
                "INSERT INTO schema_versions VALUES (?, 0, 0)",
                params![schema.name],
            )
            .await?;
    }
    let Progress { version, started } = found.unwrap_or(Progress {
        version: 0,
        started: 0,
    });
    for (number, step) in (1..).zip(schema.steps).skip(version) {
        match connection.dialect() {
            Dialect::MySql => {
                apply_on_mysql(connection, schema, step, number, number == started).await?
            }
            _ => {
                connection.command(step).await?;
                record(connection, schema, number, number).await?;
            }
        }
    }
    let unlock = if connection.dialect() == Dialect::MySql {
        "DO RELEASE_ALL_LOCKS()"
    } else {
        "COMMIT"
    };
    Ok(connection.command(unlock).await?)
}

async fn lock(connection: &mut Connection) -> Result<(), OpenError> {
    let dialect = connection.dialect();
    if dialect == Dialect::MySql {
        let granted = connection
            .fetch(MYSQL_LOCK, params![])
            .await?
            .first()
            .map(|row| row.get(0))
            .transpose()?;
        let refused = || OpenError::Unavailable("the migration lock was not granted".into());
        return (granted == Some(1_i64)).then_some(()).ok_or_else(refused);
    }
    connection.command(dialect.begin(Access::Write)).await?;
    if dialect == Dialect::Postgres {
        connection.command(POSTGRES_LOCK).await?;
    }
    Ok(())
}

fn read_progress(rows: &[Row], schema: &Schema) -> Result<Option<Progress>, OpenError> {
    let Some(row) = rows.first() else {
        return Ok(None);
    };
    let found = row.get::<i64>(0)?;
    let known = schema.steps.len();
    match usize::try_from(found) {
        Ok(version) if version <= known => Ok(Some(Progress {
            version,
            started: row.get(1)?,
        })),
        _ => Err(OpenError::NewerSchema {
            name: schema.name,
            found,
            known,
        }),
    }
}

async fn apply_on_mysql(
    connection: &mut Connection,
    schema: &Schema,
    step: &str,
    number: i64,
    interrupted: bool,
) -> Result<(), OpenError> {
    // A step that changes only rows stays inside this transaction, together with its record.
    connection.command("BEGIN").await?;
    record(connection, schema, number - 1, number).await?;
    if let Err(error) = connection.command(step).await {
        let already_done =
            mysql_error_number(&error).is_some_and(|code| MYSQL_ALREADY_DONE.contains(&code));
        if already_done && !interrupted {
            // Someone else's table has this name. Without its mark, the next start will not adopt
            // it either.
            record(connection, schema, number - 1, number - 1).await?;
            connection.command("COMMIT").await?;
        }
        if !(already_done && interrupted) {
            return Err(error.into());
        }
    }
    record(connection, schema, number, number).await?;
    Ok(connection.command("COMMIT").await?)
}

async fn record(
    connection: &mut Connection,
    schema: &Schema,
    version: i64,
    started: i64,
) -> sqlx::Result<()> {
    let sql = "UPDATE schema_versions SET version = ?, started = ? WHERE name = ?";
    connection
        .execute(sql, params![version, started, schema.name])
        .await
        .map(drop)
}
