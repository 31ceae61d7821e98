//! Runs trials on threads. Sleeping trials overlap, and busy ones outnumber the cores only at the
//! very end.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use atmostonce_model::{Event, Plan, Stop, Trace};
use atmostonce_sandbox::{OwnThread, Probe};
use tokio::sync::Notify;

use crate::world::Rig;
use crate::{databases, trial};

/// How often the load is looked at, and with it whether to stop.
const TICK: Duration = Duration::from_millis(15);

/// The most trials at once for each core, however idle they are. They all wake up again.
const MOST_PER_CORE: usize = 8;

/// What the pool and a running trial know of each other.
#[derive(Default)]
pub(crate) struct Tether {
    pub abandon: Notify,
    probes: Mutex<Vec<Probe>>,
    /// It works while the programs sleep: it carries their requests, and makes time jump.
    thread: OnceLock<OwnThread>,
    /// The requests that are with a server outside the trial, whose work no probe sees.
    pub in_flight: AtomicUsize,
}

impl Tether {
    /// Called on the trial's thread.
    pub fn watch(&self, probe: Probe) {
        self.thread.get_or_init(OwnThread::current);
        self.probes
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(probe);
    }

    fn is_asleep(&self) -> bool {
        let probes = self
            .probes
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let waits_for_nobody = self.in_flight.load(Ordering::Relaxed) == 0;
        waits_for_nobody
            && self.thread.get().is_some_and(|own| own.is_asleep())
            && atmostonce_sandbox::are_asleep(&probes)
    }
}

struct Running {
    index: usize,
    tether: Arc<Tether>,
    /// The number of ticks in a row at which it was asleep.
    naps: u32,
}

pub(crate) fn run(
    rig: &Rig,
    plans: &[Plan],
    done: &mut dyn FnMut(usize, Trace) -> ControlFlow<()>,
) -> Option<Stop> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let (most_awake, most) = match rig.session.options.jobs {
        _ if !rig.scenario.parallel => (1, 1),
        Some(jobs) => (jobs.get(), jobs.get()),
        None => (cores, (cores * MOST_PER_CORE).min(32).max(cores)),
    };
    // The last few would leave most cores idle if they waited for their turn, so they start early.
    let last_few = cores / 2;
    let (sender, results) = mpsc::channel();
    // Each restart waits until it has the server to itself, so they come last, when nothing else is
    // left to wait for.
    let mut due: Vec<_> = plans.iter().enumerate().collect();
    due.sort_by_key(|(_, plan)| databases::restarts(plan));
    let mut due = due.into_iter();
    let mut running: Vec<Running> = Vec::new();
    let mut looked = Instant::now();
    thread::scope(|scope| {
        let stop = loop {
            if let Some(stop) = rig.session.stop() {
                break Some(stop);
            }
            if looked.elapsed() >= TICK && due.len() > 0 && running.len() < most {
                running.iter_mut().for_each(|each| {
                    each.naps = if each.tether.is_asleep() {
                        each.naps + 1
                    } else {
                        0
                    }
                });
                looked = Instant::now();
            }
            while running.len() < most {
                let extra = if due.len() <= last_few { last_few } else { 0 };
                if running.iter().filter(|each| each.naps < 2).count() >= most_awake + extra {
                    break;
                }
                let Some((index, plan)) = due.next() else {
                    break;
                };
                let (tether, result) = (Arc::<Tether>::default(), sender.clone());
                running.push(Running {
                    index,
                    tether: tether.clone(),
                    naps: 0,
                });
                let work =
                    move || drop(result.send((index, guarded(|| trial::run(rig, plan, &tether)))));
                if let Err(error) = thread::Builder::new()
                    .name("trial".into())
                    .spawn_scoped(scope, work)
                {
                    let _ = sender.send((
                        index,
                        Some(broken(format!(
                            "cannot start a thread: {error}; lower --jobs"
                        ))),
                    ));
                }
            }
            if running.is_empty() {
                break None;
            }
            if let Ok((index, trace)) = results.recv_timeout(TICK) {
                running.retain(|each| each.index != index);
                if trace.is_some_and(|trace| done(index, trace).is_break()) {
                    break None;
                }
            }
        };
        running
            .iter()
            .for_each(|each| each.tether.abandon.notify_one());
        stop
    })
}

/// A bug in one trial must not leave the pool waiting for ever, nor pass for a result.
fn guarded(trial: impl FnOnce() -> Option<Trace>) -> Option<Trace> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(trial));
    outcome.unwrap_or_else(|_| {
        Some(broken(
            "atmostonce itself failed in this trial; please report it".into(),
        ))
    })
}

pub(crate) fn broken(why: String) -> Trace {
    Trace {
        events: vec![Event::Error(why)],
        ..Trace::default()
    }
}
