//! A store whose transactions are not points, for a search that would otherwise be too large.

use std::sync::{LazyLock, mpsc};

use subject_store::{Access, Runner, Store, Work};
use tokio::runtime::{Builder, Runtime};

static REAL: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap()
});

pub fn store(real: &Store) -> Store {
    real.with_runner(Blocking)
}

/// It blocks the simulation's thread, so virtual time stands still.
struct Blocking;

impl Runner for Blocking {
    fn run(&self, _: &'static str, _: Access, work: Work) -> Work {
        Box::pin(async move {
            let (sender, result) = mpsc::channel();
            REAL.spawn(async move { drop(sender.send(work.await)) });
            result.recv().expect("the transaction does not panic")
        })
    }
}
