//! `overlap` and `pause`: another run of a job beside one that is held, and when to let the held
//! one go on.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Event, Role};
use tokio::sync::oneshot;
use tracing::debug;

use crate::elapsed::{BUSY_AT_MOST, Elapsed};
use crate::running::Running;
use crate::runtime::{Broken, RunHandle, Runtime, Sleeping};
use crate::spec::{JobSpec, SHORT_STALL};
use crate::trial::Trial;
use crate::{jobs, observe};

/// A second run is not taken for blocked until it has slept this long without trying anything new.
const BLOCKED: Duration = Duration::from_millis(500);
/// One that then wakes this often, and still tries nothing new, is polling.
const POLLS: u32 = 2;
/// An operation that has come in this many forms has a time or an id in it.
const MOST_FORMS: usize = 20;
/// The real time that a sleep at start-up is given.
const LONGEST_START: Duration = Duration::from_secs(30);

pub(crate) async fn overlap<R: Runtime>(
    trial: &Rc<Trial<R>>,
    held: &Running<R>,
) -> Result<(), Broken> {
    let process = &held.process;
    let no_job = || format!("`overlap` applies to jobs, and `{process}` is a service");
    let job = trial.spec.job(process).ok_or_else(no_job)?;
    let copy = SecondRun::start(trial, job, Role::Copy).await?;
    copy.until_ended_or_blocked(trial, held).await;
    Ok(())
}

pub(crate) async fn pause<R: Runtime>(
    trial: &Rc<Trial<R>>,
    held: &Running<R>,
    length: Option<Duration>,
) -> Result<(), Broken> {
    let job = trial.spec.job(&held.process);
    let length = length.or(job.and_then(|job| job.pause));
    let wait = trial.runtime.sleep(length.unwrap_or(SHORT_STALL));
    held.run.pause();
    if let Some(job) = job.filter(|job| job.recovers) {
        let mut recovery = SecondRun::start(trial, job, Role::Recovery).await?;
        wait.await;
        // A recovery that found the lease still held and left has shown nothing, so one more meets
        // the expired lease.
        if recovery.running.has_exited() && job.attempts > 2 {
            recovery = SecondRun::start(trial, job, Role::Recovery).await?;
        }
        recovery.until_ended_or_blocked(trial, held).await;
    } else {
        wait.await;
    }
    held.run.resume().await;
    Ok(())
}

/// The trial waits for it before it ends.
struct SecondRun<R: Runtime> {
    running: Rc<Running<R>>,
    /// Closed once the reading that follows its end is done.
    ended: oneshot::Receiver<()>,
}

impl<R: Runtime> SecondRun<R> {
    async fn start(trial: &Rc<Trial<R>>, job: &JobSpec, role: Role) -> Result<Self, Broken> {
        let running = trial.start(&job.name, role).await?;
        let (end, ended) = oneshot::channel();
        let own = trial.clone();
        let job = job.clone();
        let watched = running.clone();
        trial.second_runs.update(|count| count + 1);
        trial.runtime.spawn(async move {
            jobs::see_through(&own, &job, &watched).await;
            own.record_failure(observe::claims_and_effects(&own).await);
            drop(end);
            own.second_runs.update(|count| count - 1);
            own.changes.announce();
        });
        Ok(SecondRun { running, ended })
    }

    async fn until_ended_or_blocked(self, trial: &Trial<R>, held: &Running<R>) {
        // The held run shows how long the way to this point takes, sleeps included.
        let enough = held.own_time() * 2;
        tokio::select! {
            biased;
            _ = self.ended => {}
            () = held.run.gone() => {}
            () = until_blocked(trial, &self.running, enough) => debug!("the second run is blocked"),
        }
    }
}

/// Never ends if the run does. A sleep may be a part of its way until it is `enough` old.
pub(crate) async fn until_blocked<R: Runtime>(
    trial: &Trial<R>,
    second: &Running<R>,
    enough: Duration,
) {
    let untimed = trial.timeout.stop();
    let process = &second.process;
    let mut sample = second.run.sampler();
    let mut progress = Progress {
        read: second.earlier_events,
        ..Progress::default()
    };
    let mut total = Elapsed::default();
    loop {
        let step = trial.step(total.time).await;
        if second.has_exited() {
            break;
        }
        total = total + step;
        let sleep = sample();
        progress.add(step.time, sleep, process, &trial.injector.events());
        let has_had_time = trial.runtime.now() - second.started >= enough;
        let patience = if progress.is_starting() {
            LONGEST_START
        } else {
            BUSY_AT_MOST
        };
        let is_overdue = total.real >= patience + enough.min(trial.timeout.length)
            || total.time >= enough + trial.spec.stall.max(LONGEST_START);
        if is_overdue && progress.is_starting() {
            trial.injector.note(format!(
                "A second run of `{process}` slept for too long before its first call, so it did \
                 not meet the held one. Shorten that sleep."
            ));
        }
        let is_waiting = sleep.is_some() || progress.repeats > 0;
        if is_overdue || (is_waiting && progress.is_blocked(has_had_time)) {
            return;
        }
    }
    // It has ended, and its reading follows.
    drop(untimed);
    std::future::pending().await
}

/// What a second run has been seen to do.
#[derive(Default)]
struct Progress {
    read: usize,
    /// The shapes of its calls, by link and operation.
    calls: HashMap<(String, String), HashSet<u64>>,
    sleep: Option<Sleeping>,
    /// The rest is counted from its last new call.
    idle: Duration,
    wakes: u32,
    repeats: u32,
}

impl Progress {
    fn add(&mut self, time: Duration, sleep: Option<Sleeping>, process: &str, events: &[Event]) {
        let mut is_new = false;
        let mut is_repeat = false;
        let unread = &events[std::mem::replace(&mut self.read, events.len())..];
        for visit in unread.iter().filter_map(Event::visit) {
            if visit.process != process || visit.point.operation == "connect" {
                continue;
            }
            let shapes = self
                .calls
                .entry((visit.point.link.clone(), visit.point.operation.clone()))
                .or_default();
            if shapes.len() < MOST_FORMS && shapes.insert(visit.shape) {
                is_new = true;
            } else {
                is_repeat = true;
            }
        }
        if is_new {
            self.idle = Duration::ZERO;
            self.wakes = 0;
            self.repeats = 0;
        } else if sleep.is_some() || is_repeat {
            if self.idle >= BLOCKED {
                self.wakes += u32::from(sleep != self.sleep);
                self.repeats += u32::from(is_repeat);
            }
            self.idle += time;
        }
        self.sleep = sleep.or(self.sleep);
    }

    /// It is in a sleep that will end by itself, and has not yet learnt of the held run through any
    /// link.
    fn is_starting(&self) -> bool {
        self.calls.is_empty()
            && self.wakes < POLLS
            && self.sleep.is_some_and(|sleep| sleep.has_timer)
    }

    fn is_blocked(&self, has_had_time: bool) -> bool {
        let waits_for_a_lock =
            self.calls.is_empty() && self.sleep.is_some_and(|sleep| !sleep.has_timer);
        self.idle >= BLOCKED
            && (self.repeats >= POLLS || waits_for_a_lock || (has_had_time && !self.is_starting()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sleep(progress: &mut Progress, time: Duration, wakes: u64, has_timer: bool) {
        progress.add(time, Some(Sleeping { wakes, has_timer }), "job", &[]);
    }

    #[test]
    fn a_run_that_sleeps_with_no_timer_before_any_call_is_soon_taken_to_wait_for_a_lock() {
        let mut progress = Progress::default();
        sleep(&mut progress, BLOCKED / 2, 0, false);
        assert!(!progress.is_blocked(false));
        sleep(&mut progress, BLOCKED / 2, 0, false);
        assert!(progress.is_blocked(false));
    }

    #[test]
    fn a_run_that_sleeps_before_any_call_is_starting_until_it_has_woken_twice() {
        let mut progress = Progress::default();
        for (wakes, is_starting) in [(0, true), (0, true), (1, true), (2, false)] {
            sleep(&mut progress, BLOCKED, wakes, true);
            assert_eq!(progress.is_starting(), is_starting, "{wakes}");
            assert_eq!(progress.is_blocked(true), !is_starting);
        }
    }
}
