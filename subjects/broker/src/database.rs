//! Opens the database, which may still be starting.

use std::sync::Once;
use std::time::Duration;

use subject_store::{OpenError, Store};

use crate::problem::persist;
use crate::{Problem, SCHEMA};

/// Creates or updates the tables, and waits for `patience` for a server that is away.
pub async fn open_database(url: &str, patience: Duration) -> Result<Store, Problem> {
    // A file does not come by waiting, and SQLite waits for its own locks.
    let patience = if url.starts_with("sqlite:") {
        Duration::ZERO
    } else {
        patience
    };
    let warning = Once::new();
    let open = || async {
        let opened = Store::open(url, &SCHEMA).await.map_err(Problem::from);
        if let Err(problem) = &opened
            && problem.may_pass()
            && !patience.is_zero()
        {
            // A wrong password looks the same, and should not be a minute of silence.
            warning.call_once(|| {
                eprintln!(
                    "broker: {}; trying again",
                    problem.to_string().replace(char::is_control, " ")
                )
            });
        }
        opened
    };
    persist(patience, open).await
}

impl From<OpenError> for Problem {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Unavailable(_) => Self::Unavailable(error.to_string()),
            _ => Self::invalid(error),
        }
    }
}
