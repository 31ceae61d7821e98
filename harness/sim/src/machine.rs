//! One run of one process: a paused tokio runtime of its own, so that a crash can drop every task
//! that it spawned.
//!
//! tokio does not say whether a runtime has work, so a marker task finds out. The queue is first
//! in, first out, and the runtime is set to come back to us after every task: if the marker ran
//! next, nothing was waiting before it.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime, RuntimeMetrics};
use tokio::task::{JoinHandle, LocalSet};
use tokio::time::Instant;

/// A task that only ever yields must not keep the rest of the world, or the clock, from moving.
const POLLS_AT_ONE_INSTANT: u32 = 2_000;

#[derive(Default)]
struct Signals {
    local_woken: AtomicBool,
    marker_ran: AtomicBool,
    /// The program has used `spawn_blocking`, as `tokio::fs` does.
    has_threads: AtomicBool,
    /// Whom to wake once the clock has left this instant.
    waiting: Mutex<Option<(Instant, Waker)>>,
}

impl Wake for Signals {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.local_woken.store(true, Relaxed);
    }
}

impl Signals {
    fn waiting(&self) -> MutexGuard<'_, Option<(Instant, Waker)>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Machine {
    runtime: Runtime,
    metrics: RuntimeMetrics,
    local: LocalSet,
    local_is_empty: bool,
    signals: Arc<Signals>,
    marker: Waker,
    /// The trial's time that this runtime's clock shows.
    now: Duration,
    /// It was left with tasks in its queue.
    interrupted: bool,
}

impl Machine {
    pub fn new(now: Duration, seed: u64) -> std::io::Result<Machine> {
        let signals = Arc::new(Signals::default());
        let runtime = builder(&signals, seed).build()?;
        let marker = runtime.block_on(spawn_marker(signals.clone()));
        let metrics = runtime.metrics();
        let local = LocalSet::new();
        Ok(Machine {
            runtime,
            metrics,
            local,
            local_is_empty: true,
            signals,
            marker,
            now,
            interrupted: false,
        })
    }

    pub fn spawn<T: 'static>(&self, task: impl Future<Output = T> + 'static) -> JoinHandle<T> {
        self.signals.local_woken.store(true, Relaxed);
        self.local.spawn_local(task)
    }

    /// Whether a task has been woken since the last [`run`](Self::run).
    pub fn is_woken(&self) -> bool {
        self.interrupted
            || self.signals.local_woken.load(Relaxed)
            || self.metrics.global_queue_depth() > 0
    }

    pub fn has_tasks(&self) -> bool {
        !self.local_is_empty || self.metrics.num_alive_tasks() > 1
    }

    pub fn has_threads(&self) -> bool {
        self.signals.has_threads.load(Relaxed)
    }

    /// Lets the clock run towards `limit`, and stops it no later than this machine's next timer.
    /// Blocking tasks finish first. Returns the time reached, which is later than before.
    pub fn wait(&mut self, limit: Duration) -> Duration {
        let longest = limit.saturating_sub(self.now);
        let signals = &self.signals;
        self.now += self.runtime.block_on(async {
            let start = Instant::now();
            let mut sleep = pin!(tokio::time::sleep(longest));
            poll_fn(|cx| {
                if Instant::now() > start || sleep.as_mut().poll(cx).is_ready() {
                    *signals.waiting() = None;
                    return Poll::Ready(start.elapsed());
                }
                *signals.waiting() = Some((start, cx.waker().clone()));
                Poll::Pending
            })
            .await
        });
        self.now
    }

    /// Sets the clock to `now`, and runs tasks until all of them wait. Returns how many times one
    /// was polled.
    pub fn run(&mut self, now: Duration) -> u32 {
        let Machine {
            runtime,
            local,
            local_is_empty,
            signals,
            marker,
            ..
        } = self;
        let mut jump = now.checked_sub(self.now).filter(|jump| !jump.is_zero());
        self.now = self.now.max(now);
        let local_waker = Waker::from(signals.clone());
        // Timers fire and yielded tasks come back only after a task has run, so a jump needs two
        // quiet rounds.
        let mut polls = 0;
        let mut quiet_rounds_due = 1 + u32::from(jump.is_some());
        let mut asked = false;
        self.interrupted = runtime.block_on(poll_fn(|cx| {
            if let Some(jump) = jump.take() {
                // It moves the clock at its first poll, and then only yields.
                let _ = pin!(tokio::time::advance(jump)).poll(cx);
            }
            let marker_ran = signals.marker_ran.swap(false, Relaxed);
            if asked && marker_ran {
                quiet_rounds_due -= 1;
            } else if asked {
                polls += 1;
                quiet_rounds_due = 2;
            }
            if signals.local_woken.swap(false, Relaxed) {
                *local_is_empty = Pin::new(&mut *local)
                    .poll(&mut Context::from_waker(&local_waker))
                    .is_ready();
                // A task that yields comes back behind the marker's next turn.
                polls += 1;
                quiet_rounds_due = 2;
            }
            if quiet_rounds_due == 0 || polls >= POLLS_AT_ONE_INSTANT {
                return Poll::Ready(quiet_rounds_due > 0);
            }
            asked = true;
            marker.wake_by_ref();
            cx.waker().wake_by_ref();
            Poll::Pending
        }));
        polls
    }

    pub fn is_spinning(&self) -> bool {
        self.interrupted
    }

    /// Drops every task.
    pub fn halt(self) {
        let Machine { runtime, local, .. } = self;
        {
            // Destructors may spawn, or read the clock.
            let _inside = runtime.enter();
            drop(local);
        }
        drop(runtime);
    }
}

#[cfg_attr(not(tokio_unstable), expect(unused_variables))]
fn builder(signals: &Arc<Signals>, seed: u64) -> Builder {
    let mut builder = Builder::new_current_thread();
    builder
        .enable_time()
        .start_paused(true)
        .event_interval(1)
        .global_queue_interval(1);
    #[cfg(tokio_unstable)]
    builder.rng_seed(tokio::runtime::RngSeed::from_bytes(&seed.to_le_bytes()));
    let on_start = signals.clone();
    let on_unpark = signals.clone();
    // Unlike `on_thread_start`, this is called before `spawn_blocking` returns.
    builder.thread_name_fn(move || {
        on_start.has_threads.store(true, Relaxed);
        "simulated-blocking".to_owned()
    });
    builder.on_thread_unpark(move || {
        let mut waiting = on_unpark.waiting();
        if let Some((_, waker)) = waiting.take_if(|(start, _)| Instant::now() > *start) {
            waker.wake();
        }
    });
    builder
}

/// Returns the waker that puts the marker at the back of the queue.
async fn spawn_marker(signals: Arc<Signals>) -> Waker {
    let (sender, waker) = tokio::sync::oneshot::channel();
    let mut sender = Some(sender);
    tokio::spawn(poll_fn(move |cx| {
        match sender.take() {
            Some(sender) => drop(sender.send(cx.waker().clone())),
            None => signals.marker_ran.store(true, Relaxed),
        }
        Poll::<()>::Pending
    }));
    match waker.await {
        Ok(waker) => waker,
        Err(_) => pending().await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_spawned_task_s_timer_is_noticed_and_idle_time_is_quiet() {
        let mut machine = Machine::new(Duration::ZERO, 0).unwrap();
        machine.spawn(async { drop(tokio::spawn(tokio::time::sleep(10 * MS))) });
        assert!(machine.run(Duration::ZERO) > 0);
        assert_eq!((machine.run(9 * MS), machine.has_tasks()), (0, true));
        assert_eq!((machine.run(10 * MS), machine.has_tasks()), (1, false));
    }

    #[test]
    fn waiting_never_passes_a_timer() {
        let mut machine = Machine::new(Duration::ZERO, 0).unwrap();
        machine.spawn(async { tokio::time::sleep(12_345 * MS).await });
        let mut now = Duration::ZERO;
        machine.run(now);
        while machine.has_tasks() {
            now = machine.wait(Duration::from_secs(60));
            machine.run(now);
        }
        assert_eq!(now, 12_345 * MS);
    }

    #[test]
    fn tasks_that_yield_finish_at_one_instant() {
        let mut machine = Machine::new(Duration::ZERO, 0).unwrap();
        let yielding = || async {
            for _ in 0..10 {
                tokio::task::yield_now().await;
            }
        };
        machine.spawn(async move {
            tokio::spawn(yielding()).await.unwrap();
            yielding().await;
        });
        machine.run(Duration::ZERO);
        assert!(!machine.has_tasks());
    }
}
