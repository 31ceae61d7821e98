//! What no network fault can reach: budgets, panics, timers and the command line. `scenarios/` has
//! the rest.

mod budgets;
mod command;
mod contexts;
mod hooks;
mod peer;
#[path = "../../../http/tests/support/tls.rs"]
mod tls;

use subject_lifecycle::{Attempt, Failed};

/// Gives up after a hundred attempts, so that a missing bound fails a test and does not hang it.
async fn agent(attempt: Attempt) -> Result<String, Failed> {
    tokio::task::yield_now().await;
    if attempt.number > 100 {
        Err(Failed)
    } else {
        Ok(attempt.number.to_string())
    }
}
