//! The statements of one transaction.

use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard};

use crate::{
    Access, Dialect, Error, Row, Value,
    connection::{Connection, mysql_error_number},
};

const MYSQL_DUPLICATE_KEY: u16 = 1062;

/// An open transaction. After a statement fails or is abandoned it can only roll back, even if the
/// error is ignored: Postgres would otherwise answer COMMIT with a silent rollback, and MySQL would
/// store the later statements alone.
pub struct Tx {
    /// Empty while a statement runs, and for good once one has not succeeded.
    slot: Arc<Mutex<Option<Connection>>>,
    dialect: Dialect,
    access: Access,
}

impl Tx {
    /// Two handles: one for the body, and one to end the transaction with.
    pub(crate) fn pair(connection: Connection, access: Access) -> (Self, Self) {
        let dialect = connection.dialect();
        let slot = Arc::new(Mutex::new(Some(connection)));
        (
            Self {
                slot: slot.clone(),
                dialect,
                access,
            },
            Self {
                slot,
                dialect,
                access,
            },
        )
    }

    pub(crate) async fn into_connection(self) -> Result<Connection, Error> {
        Ok(self.take(&[]).await?.1)
    }

    /// Runs a write, and returns the number of rows that it matched.
    pub async fn execute(&self, sql: &str, values: Vec<Value>) -> Result<u64, Error> {
        self.write(sql, values, None).await
    }

    /// Runs a plain `INSERT` of one row, and says whether it was new. It waits for a rival that has
    /// not yet committed.
    ///
    /// On MySQL a refused insert leaves a shared lock, and two holders that go on to write that row
    /// deadlock. Where the row usually exists, [`lock`](Self::lock) it first, and insert only if it
    /// is missing.
    pub async fn insert_if_absent(&self, sql: &str, values: Vec<Value>) -> Result<bool, Error> {
        let inserted = match self.dialect {
            // INSERT IGNORE would also turn an overlong or missing value into a warning.
            Dialect::MySql => self.write(sql, values, Some(MYSQL_DUPLICATE_KEY)).await?,
            _ => {
                self.write(&format!("{sql} ON CONFLICT DO NOTHING"), values, None)
                    .await?
            }
        };
        Ok(inserted > 0)
    }

    /// Every row of a query.
    pub async fn all(&self, sql: &str, values: Vec<Value>) -> Result<Vec<Row>, Error> {
        let (mut slot, mut connection) = self.take(&values).await?;
        let rows = connection
            .fetch(sql, values)
            .await
            .map_err(Error::before_commit)?;
        *slot = Some(connection);
        Ok(rows)
    }

    /// The first row of a query, if it has one.
    pub async fn optional(&self, sql: &str, values: Vec<Value>) -> Result<Option<Row>, Error> {
        Ok(self.all(sql, values).await?.into_iter().next())
    }

    /// The first row of a query that always has one.
    pub async fn one(&self, sql: &str, values: Vec<Value>) -> Result<Row, Error> {
        self.optional(sql, values)
            .await?
            .ok_or_else(|| Error::before_commit("a query returned no row"))
    }

    /// Like [`optional`](Self::optional), and nobody else can lock or change the row until this
    /// transaction ends. A row that does not exist is not locked.
    pub async fn lock(&self, sql: &str, values: Vec<Value>) -> Result<Option<Row>, Error> {
        self.require_write()?;
        match self.dialect {
            Dialect::Sqlite => self.optional(sql, values).await,
            _ => self.optional(&format!("{sql} FOR UPDATE"), values).await,
        }
    }

    async fn write(
        &self,
        sql: &str,
        values: Vec<Value>,
        harmless_mysql_error: Option<u16>,
    ) -> Result<u64, Error> {
        let (mut slot, mut connection) = self.take(&values).await?;
        self.require_write()?;
        let matched = match connection.execute(sql, values).await {
            Err(error)
                if harmless_mysql_error.is_some()
                    && mysql_error_number(&error) == harmless_mysql_error =>
            {
                0
            }
            outcome => outcome.map_err(Error::before_commit)?,
        };
        *slot = Some(connection);
        Ok(matched)
    }

    fn require_write(&self) -> Result<(), Error> {
        match self.access {
            Access::Write => Ok(()),
            Access::Read => Err(Error::before_commit(
                "a read cannot write or lock; use `Store::transaction`",
            )),
        }
    }

    async fn take(
        &self,
        values: &[Value],
    ) -> Result<(MutexGuard<'_, Option<Connection>>, Connection), Error> {
        let mut slot = self.slot.lock().await;
        let connection = slot
            .take()
            .ok_or_else(|| Error::before_commit("an earlier statement did not succeed"))?;
        // Postgres cannot store a NUL, so no database may.
        if values
            .iter()
            .any(|value| matches!(value, Value::Text(Some(text)) if text.contains('\0')))
        {
            return Err(Error::before_commit(
                "text cannot hold a NUL; store it as a blob",
            ));
        }
        Ok((slot, connection))
    }
}
