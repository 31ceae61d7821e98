//! Opens the database, which may still be starting.

use std::time::Duration;

use subject_store::{OpenError, Store};

use crate::problem::persist;
use crate::{Problem, SCHEMA};

/// Creates or updates the tables, and waits for `patience` for a server that is away.
pub async fn open_database(url: &str, patience: Duration) -> Result<Store, Problem> {
    // A file does not come by waiting, and SQLite waits for its own locks.
    let patience = if url.starts_with("sqlite:") { Duration::ZERO } else { patience };
    persist(patience, || async { Ok(Store::open(url, &SCHEMA).await?) }).await
}

impl From<OpenError> for Problem {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Unavailable(_) => Self::Unavailable(error.to_string()),
            _ => Self::invalid(error),
        }
    }
}
