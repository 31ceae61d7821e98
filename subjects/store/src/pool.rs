//! Connections kept between transactions.
//!
//! sqlx's pool takes back the connection of a cancelled transaction and waits, with no deadline,
//! for it to answer. Here only a transaction that ended cleanly gives its connection back. Any
//! other is closed, which frees its locks.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    Access, Dialect, Error,
    connection::{Address, Connection},
};

const SERVER_WRITERS: usize = 8;
const READERS: usize = 8;

pub(crate) struct Pool {
    address: Address,
    idle: Mutex<Vec<Connection>>,
    /// Counted apart, so that slow reads cannot use up the connections that writes need.
    readers: Semaphore,
    writers: Semaphore,
    /// A database in memory lasts only while a connection to it does.
    _anchor: Mutex<Option<Connection>>,
}

impl Pool {
    pub(crate) fn new(address: Address, first: Connection, anchor: Option<Connection>) -> Self {
        // SQLite's own wait for its one write lock is a sleep in a loop. A queue is fair, and
        // quicker.
        let writers = if address.dialect() == Dialect::Sqlite {
            1
        } else {
            SERVER_WRITERS
        };
        Self {
            address,
            idle: Mutex::new(vec![first]),
            readers: Semaphore::new(READERS),
            writers: Semaphore::new(writers),
            _anchor: Mutex::new(anchor),
        }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.address.dialect()
    }

    /// A connection with an open transaction.
    pub(crate) async fn begin(
        &self,
        access: Access,
    ) -> Result<(Connection, SemaphorePermit<'_>), Error> {
        let queue = if access == Access::Read {
            &self.readers
        } else {
            &self.writers
        };
        let permit = queue.acquire().await.map_err(Error::before_commit)?;
        let begin = self.dialect().begin(access);
        // The server may have closed a kept connection. Nothing has been written yet, so a new one
        // is safe to try.
        let kept = self.idle().pop();
        if let Some(mut connection) = kept
            && connection.command(begin).await.is_ok()
        {
            return Ok((connection, permit));
        }
        let mut connection = self.address.connect().await.map_err(Error::before_commit)?;
        connection
            .command(begin)
            .await
            .map_err(Error::before_commit)?;
        Ok((connection, permit))
    }

    pub(crate) fn keep(&self, connection: Connection) {
        self.idle().push(connection);
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
