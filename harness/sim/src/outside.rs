//! The real runtime, on which set-up, observers and transactions run while virtual time stands
//! still.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

const PATIENCE: Duration = Duration::from_secs(120);

/// One for the whole process, so that connections can be kept from trial to trial. Its worker
/// drives their sockets.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("outside")
        .enable_all()
        .build()
});

/// Runs `work` to its end on this thread. The error says what became of `what`.
pub(crate) fn run<T>(what: &str, work: impl Future<Output = T>) -> Result<T, String> {
    let runtime = RUNTIME
        .as_ref()
        .map_err(|error| format!("no runtime could be started for {what}: {error}"))?;
    let bounded = async { tokio::time::timeout(PATIENCE, work).await };
    match catch_unwind(AssertUnwindSafe(|| runtime.block_on(bounded))) {
        Ok(Ok(done)) => Ok(done),
        Ok(Err(_)) => Err(format!(
            "{what} did not end in {} s of real time. Nothing in the simulation moves meanwhile, \
             so it must not wait for a job, a service or another transaction",
            PATIENCE.as_secs()
        )),
        Err(panic) => Err(format!("{what} panicked: {}", panic_message(&*panic))),
    }
}

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    let fixed = panic.downcast_ref::<&str>().copied();
    fixed.or_else(owned).unwrap_or("(no message)")
}
