//! Tells whether the harness's own side of a trial has anything left to do.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use tokio::sync::Notify;

/// Far more than it takes to empty every socket. Only a program that never stops sending uses them
/// all.
const MOST_TURNS: usize = 100;

/// Counts the times that some work is woken. Tokio does not say when a runtime is idle, but a
/// `LocalSet` is one future, which is woken whenever any of its tasks is.
#[derive(Default)]
pub(crate) struct WakeCounter {
    count: Cell<u64>,
    lull_wanted: Notify,
    lull: Notify,
}

struct FlagWaker {
    woken: AtomicBool,
    task: Waker,
}

impl Wake for FlagWaker {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::SeqCst);
        self.task.wake_by_ref();
    }
}

impl WakeCounter {
    /// Runs the work. It must be polled from one task, and there before [`WakeCounter::is_idle`]
    /// is.
    pub async fn watch<T>(&self, work: impl Future<Output = T>) -> T {
        let task = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        let flag = Arc::new(FlagWaker {
            woken: AtomicBool::new(true),
            task,
        });
        let waker = Waker::from(flag.clone());
        let mut work = pin!(work);
        let counted = poll_fn(|_| {
            if !flag.woken.swap(false, Ordering::SeqCst) {
                return Poll::Pending;
            }
            self.count.set(self.count.get() + 1);
            work.as_mut().poll(&mut Context::from_waker(&waker))
        });
        tokio::select! {
            biased;
            result = counted => result,
            never = self.announce_lulls() => never,
        }
    }

    /// For a part of the work: ends once the rest of it has dealt with all that has arrived.
    pub async fn lull(&self) {
        let lull = self.lull.notified();
        self.lull_wanted.notify_one();
        lull.await;
    }

    async fn announce_lulls(&self) -> ! {
        loop {
            self.lull_wanted.notified().await;
            for _ in 0..MOST_TURNS {
                if self.is_idle().await {
                    break;
                }
            }
            self.lull.notify_waiters();
        }
    }

    /// Whether the work stays asleep while the runtime looks for I/O that is ready.
    pub async fn is_idle(&self) -> bool {
        let before = self.count.get();
        // The first turn polls the sockets. The second runs the tasks outside the work that pass
        // news on to it.
        tokio::task::yield_now().await;
        tokio::task::yield_now().await;
        self.count.get() == before
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::rc::Rc;

    use tokio::io::AsyncReadExt;
    use tokio::task::{LocalSet, spawn_local};

    use super::*;

    #[test]
    fn work_is_not_idle_until_all_that_was_sent_has_been_read() {
        const SENT: usize = 20_000;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let wakes = WakeCounter::default();
        let local = LocalSet::new();
        let read = Rc::new(Cell::new(0));
        let (mut sender, receiver) = std::os::unix::net::UnixStream::pair().unwrap();
        receiver.set_nonblocking(true).unwrap();
        let count = read.clone();
        let reader = async move {
            let mut receiver = tokio::net::UnixStream::from_std(receiver).unwrap();
            while receiver.read_u8().await.is_ok() {
                count.set(count.get() + 1);
            }
        };
        let driver = async {
            for round in 1..=2 {
                sender.write_all(&[0; SENT]).unwrap();
                while !wakes.is_idle().await {}
                assert_eq!(read.get(), round * SENT);
            }
        };
        let reader = local.run_until(async { spawn_local(reader).await });
        runtime.block_on(async {
            tokio::select! {
                biased;
                _ = wakes.watch(reader) => panic!("the reader ended"),
                () = driver => {}
            }
        });
    }
}
