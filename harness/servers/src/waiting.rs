//! Waiting, from ordinary threads: for a future, a lock or a condition.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

use crate::error::{Error, Result};

/// How long a server may take to start.
pub(crate) const START_LIMIT: Duration = Duration::from_secs(180);

/// Never dropped, so that a caller's async task may drop anything that this crate gave it.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("servers")
        .enable_all()
        .build()
});

fn runtime() -> Result<&'static Runtime> {
    RUNTIME
        .as_ref()
        .map_err(|error| Error::new(format!("cannot start a thread: {error}")))
}

/// Runs `work` in the background.
pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Result<JoinHandle<()>> {
    Ok(runtime()?.spawn(work))
}

/// Runs `work` for at most `limit` of real time.
pub(crate) fn block_on<T: Send>(
    limit: Duration,
    work: impl Future<Output = Result<T>> + Send,
) -> Result<T> {
    let runtime = runtime()?;
    let late = || Error::new(format!("no answer in {} s", limit.as_secs_f32()));
    let work = Box::pin(work);
    let run = || {
        runtime.block_on(async {
            tokio::time::timeout(limit, work)
                .await
                .map_err(|_| late())?
        })
    };
    if Handle::try_current().is_err() {
        return run();
    }
    // A thread that belongs to one runtime may not enter another.
    std::thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Asks until the answer is yes, which it returns, or `limit` has passed.
pub(crate) fn poll(limit: Duration, mut ask: impl FnMut() -> Result<bool>) -> Result<bool> {
    let started = Instant::now();
    while !ask()? {
        if started.elapsed() > limit {
            return Ok(false);
        }
        std::thread::sleep(
            (started.elapsed() / 10).clamp(Duration::from_micros(500), Duration::from_millis(50)),
        );
    }
    Ok(true)
}

/// Cleaning up must go on while a panic unwinds.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
