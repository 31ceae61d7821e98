//! `overlap` and `pause`: another run of a job beside one that is held, and when to let the held
//! one go on.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Event, Role};
use atmostonce_sandbox::{Signal, Sleep, SleepSampler};
use tokio::sync::oneshot;
use tokio::task::spawn_local;

use super::running::{BUSY_AT_MOST, Running};
use super::spell::Spell;
use super::{Broken, Trial};
use crate::clock::REAL_STALL;
use atmostonce_scenario::Job;

/// A second run is not taken for blocked until it has slept this long without trying anything new.
const BLOCKED: Duration = Duration::from_millis(500);
/// One that then wakes this often, and still tries nothing new, is polling.
const POLLS: u32 = 2;
/// An operation that has come in this many forms has a time or an id in it.
const MOST_FORMS: usize = 20;
/// The real time that a sleep at start-up is given.
const LONGEST_START: Duration = Duration::from_secs(30);

impl Trial {
    pub(super) async fn overlap(self: &Rc<Self>, job: &Job, held: &Running) -> Result<(), Broken> {
        let (copy, ended) = self.start_beside(job, Role::Copy).await?;
        self.until_ended_or_blocked(held, &copy, ended).await;
        Ok(())
    }

    pub(super) async fn pause(
        self: &Rc<Self>,
        process: &str,
        running: &Running,
        length: Option<Duration>,
    ) -> Result<(), Broken> {
        let job = self
            .rig
            .scenario
            .jobs
            .iter()
            .find(|job| job.name == process);
        let length = length
            .or(job.and_then(|job| job.pause))
            .unwrap_or(REAL_STALL);
        running.run.signal_group(Signal::Stop);
        let job = job.filter(|job| job.recover.is_some());
        let first = match job {
            Some(job) => Some(self.start_beside(job, Role::Recovery).await?),
            None => None,
        };
        self.clock.sleep(length).await;
        // A recovery that found the lease still held and left has shown nothing, so one more meets
        // the expired lease.
        if let Some((job, (mut recovery, mut ended))) = job.zip(first) {
            if recovery.run.exit().is_some() && job.attempts > 2 {
                (recovery, ended) = self.start_beside(job, Role::Recovery).await?;
            }
            self.until_ended_or_blocked(running, &recovery, ended).await;
        }
        running.run.signal_group(Signal::Continue);
        Ok(())
    }

    /// Starts another run of a job beside the one that is held. The trial waits for it before it
    /// ends.
    async fn start_beside(
        self: &Rc<Self>,
        job: &Job,
        role: Role,
    ) -> Result<(Rc<Running>, oneshot::Receiver<()>), Broken> {
        let running = self.start_run(job, role).await?;
        let (end, ended) = oneshot::channel();
        let (trial, job, watched) = (self.clone(), job.clone(), running.clone());
        self.extra_runs.borrow_mut().push(spawn_local(async move {
            trial.see_through(&job, &watched).await;
            trial.record_failure(trial.observe().await);
            drop(end);
        }));
        Ok((running, ended))
    }

    async fn until_ended_or_blocked(
        &self,
        held: &Running,
        second: &Running,
        ended: oneshot::Receiver<()>,
    ) {
        tokio::select! {
            biased;
            _ = ended => {}
            () = held.run.gone() => {}
            () = self.until_blocked(held, second) => {}
        }
    }

    async fn until_blocked(&self, held: &Running, second: &Running) {
        let untimed = self.stop_timeout();
        let process = second.of.as_ref().map_or("", |(process, _)| process);
        // The held run shows how long the way to this point takes, sleeps included.
        let way = held
            .held_since
            .get()
            .unwrap_or_default()
            .saturating_sub(held.started + held.excused.get());
        let probes = [second.run.probe()];
        let mut sampler = SleepSampler::default();
        let mut progress = Progress {
            read: second.earlier_events,
            ..Progress::default()
        };
        let mut total = Spell::default();
        loop {
            let step = self.step(total.time).await;
            if second.run.exit().is_some() {
                break;
            }
            total = total + step;
            let sleep = sampler.sample(&probes);
            progress.add(step.time, sleep, process, &self.injector.events());
            let has_had_time = self.clock.now() - second.started >= way * 2;
            let patience = if progress.is_starting() {
                LONGEST_START
            } else {
                BUSY_AT_MOST
            };
            let is_overdue = total.real >= patience + (way * 2).min(self.timeout)
                || total.time >= way * 2 + self.clock.stall().max(LONGEST_START);
            if is_overdue && progress.is_starting() {
                self.injector.note(format!(
                    "A second run of `{process}` slept for too long before its first call, so it did not meet the held \
                     one. Shorten that sleep."
                ));
            }
            if is_overdue
                || (sleep.is_some() || progress.repeats > 0) && progress.is_blocked(has_had_time)
            {
                return;
            }
        }
        // It has ended, and its reading follows.
        drop(untimed);
        std::future::pending().await
    }
}

/// What a second run has been seen to do.
#[derive(Default)]
struct Progress {
    read: usize,
    /// The shapes of its calls, by link and operation.
    calls: HashMap<(String, String), HashSet<u64>>,
    sleep: Option<Sleep>,
    /// The rest is counted from its last new call.
    idle: Duration,
    wakes: u32,
    repeats: u32,
}

impl Progress {
    fn add(&mut self, time: Duration, sleep: Option<Sleep>, process: &str, events: &[Event]) {
        let mut is_new = false;
        let mut is_repeat = false;
        for event in &events[std::mem::replace(&mut self.read, events.len())..] {
            let Event::Reached(visit) = event else {
                continue;
            };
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
