//! Runs plugins' hooks around the end of a run, so that no plugin can keep a run going or bring one
//! back.
//!
//! ```text
//!    ┌── a retry, while its budget lasts ──┐
//!    ▼                                     │
//! attempt ─▶ `attempted` (not awaited) ─▶ `finalize` ─▶ `ended` ─▶ the context closes ─▶ `cleanup`
//! ```
//!
//! ```
//! use subject_lifecycle::{Attempt, Context, Ending, Hook, Host, Plugin, Retry};
//!
//! struct NeverSatisfied;
//!
//! impl Plugin for NeverSatisfied {
//!     fn finalize(&self, _context: Context, _output: String) -> Hook<Option<Retry>> {
//!         Box::pin(async { Ok(Some(Retry { instruction: "again".into(), key: None, max: Some(2) })) })
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let host = Host::new().plugin("critic", NeverSatisfied);
//! let agent = |attempt: Attempt| async move { Ok(format!("draft {}", attempt.number)) };
//! let report = host.run("run-1", agent).await.unwrap();
//! assert_eq!(report.ending, Ending::Exhausted { output: "draft 3".into() });
//! # }
//! ```

mod budget;
mod context;
mod host;
mod isolate;
mod plugin;
mod retry;
mod scheduler;
pub mod webhook;

pub use context::{Context, ContextError};
pub use host::{AlreadyRunning, Attempt, Ending, Host, Limits, Problem, Report};
pub use isolate::Fault;
pub use plugin::{Failed, Hook, Plugin};
pub use retry::Retry;
pub use scheduler::Scheduler;

/// Locks state that is valid between any two statements, and so is still valid after a panic.
fn lock<T>(state: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    state
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
