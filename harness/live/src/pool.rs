//! Runs trials on threads. Sleeping trials overlap, and busy ones hardly outnumber the cores.

use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use atmostonce_model::{Plan, Stop};

use crate::clock::Skipping;
use crate::config::TrialConfig;
use crate::databases;
use crate::monitor::TrialMonitor;
use crate::trial::{self, Ran};

/// How often the load is looked at, and with it whether to stop.
const TICK: Duration = Duration::from_millis(15);

/// The most trials at once for each core, however idle they are. They all wake up again.
const MOST_PER_CORE: usize = 8;

/// With this many plans, a trial that fills the others' gaps repays starting its servers.
const WORTH_A_SERVER: usize = 150;

/// With this many plans for each trial that runs at once, a warm start repays its checkpoint.
const WORTH_A_CHECKPOINT: usize = 8;

struct Worker {
    index: usize,
    monitor: Arc<TrialMonitor>,
    /// The number of ticks in a row at which it was asleep.
    naps: u32,
}

pub(crate) fn run(
    config: &TrialConfig,
    plans: &[Plan],
    done: &mut dyn FnMut(usize, Ran) -> ControlFlow<()>,
) -> Option<Stop> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let (most_awake, most) = match config.session.options.jobs {
        _ if !config.scenario.parallel => (1, 1),
        Some(jobs) => (jobs.get(), jobs.get()),
        // Each has servers to itself, and sleeps for too short a time to be caught at it.
        None if config.skipping != Skipping::Never && config.templates.any_follows_clock() => {
            let at_once = cores + usize::from(plans.len() >= WORTH_A_SERVER);
            (at_once, at_once)
        }
        None => (cores, (cores * MOST_PER_CORE).min(32).max(cores)),
    };
    let are_many = plans.len() >= WORTH_A_CHECKPOINT * most_awake;
    // The last few would leave most cores idle if they waited for their turn, so they start early.
    let last_few = cores / 2;
    let (sender, results) = mpsc::channel();
    // A restart may have to wait until it has a shared server to itself, so they come last, when
    // nothing else is left to wait for.
    let mut due: Vec<_> = plans.iter().enumerate().collect();
    due.sort_by_key(|(_, plan)| databases::restarts(plan));
    let mut due = due.into_iter();
    let mut running: Vec<Worker> = Vec::new();
    let mut looked = Instant::now();
    thread::scope(|scope| {
        let stop = loop {
            if let Some(stop) = config.session.stop() {
                break Some(stop);
            }
            if looked.elapsed() >= TICK && due.len() > 0 && running.len() < most {
                for each in &mut running {
                    let is_asleep = each.monitor.is_asleep();
                    each.naps = if is_asleep { each.naps + 1 } else { 0 };
                }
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
                let monitor = Arc::<TrialMonitor>::default();
                running.push(Worker {
                    index,
                    monitor: monitor.clone(),
                    naps: 0,
                });
                let result = sender.clone();
                let work = move || {
                    let _span = tracing::debug_span!("trial", index).entered();
                    let ran = guarded(|| trial::run(config, plan, &monitor, are_many));
                    let _ = result.send((index, ran));
                };
                let thread = thread::Builder::new().name("trial".into());
                if let Err(error) = thread.spawn_scoped(scope, work) {
                    let why = format!("cannot start a thread: {error}; lower --jobs");
                    let _ = sender.send((index, Some(Ran::broken(why))));
                }
            }
            if running.is_empty() {
                break None;
            }
            if let Ok((index, ran)) = results.recv_timeout(TICK) {
                running.retain(|each| each.index != index);
                if ran.is_some_and(|ran| done(index, ran).is_break()) {
                    break None;
                }
            }
        };
        for each in &running {
            each.monitor.abandon.notify_one();
        }
        stop
    })
}

/// `None` if the run was stopped.
pub(crate) fn run_one(config: &TrialConfig, plan: Plan) -> Option<Ran> {
    let mut result = None;
    run(config, &[plan], &mut |_, ran| {
        result = Some(ran);
        ControlFlow::Continue(())
    });
    result
}

/// A bug in one trial must not leave the pool waiting for ever, nor pass for a result.
fn guarded(trial: impl FnOnce() -> Option<Ran>) -> Option<Ran> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(trial));
    let why = "atmostonce itself failed in this trial; please report it";
    outcome.unwrap_or_else(|_| Some(Ran::broken(why.into())))
}
