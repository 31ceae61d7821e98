//! Runs a plugin's code where its hanging or panicking harms nobody else.

use std::time::Duration;

use serde::Serialize;
use tokio::{task::JoinHandle, time::timeout};

use crate::Failed;

/// How a hook went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    Failed,
    Panicked,
    TimedOut,
}

/// A task that is stopped, with its timers, when this is dropped.
pub(crate) struct Task<T>(JoinHandle<T>);

impl<T: Send + 'static> Task<T> {
    pub(crate) fn spawn(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A hook that has started, and that ends by its timeout whether or not anyone waits for it.
pub(crate) type Isolated<T> = Task<Result<T, Fault>>;

impl<T: Send + 'static> Isolated<T> {
    pub(crate) fn start(
        limit: Duration,
        hook: impl Future<Output = Result<T, Failed>> + Send + 'static,
    ) -> Self {
        Self::spawn(async move {
            timeout(limit, hook)
                .await
                .map_err(|_| Fault::TimedOut)?
                .map_err(|_| Fault::Failed)
        })
    }

    pub(crate) async fn settled(mut self) -> Result<T, Fault> {
        (&mut self.0).await.unwrap_or(Err(Fault::Panicked))
    }
}
