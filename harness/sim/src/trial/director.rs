//! The course of a trial: services, jobs and their recoveries, late requests, and the last
//! observation.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Event, Observation, Role, words};
use futures_util::future::join_all;

use super::{Trial, links};
use crate::Record;
use crate::clock::TICK;
use crate::scenario::Job;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(6 * 60 * 60);
const MOST_SERVICE_RUNS: usize = 100;
/// Other hosts may never stop talking, so the wait for silence ends after this many hops of the
/// longest latency.
const QUIET_HOPS: u32 = 20;
/// Services have settled once they have only polled or slept for this long.
const BACK_OFF: Duration = Duration::from_secs(35);
const MOST_BACK_OFFS: usize = 20;

pub(super) async fn direct(trial: Rc<Trial>) {
    links::open(&trial);
    trial.injector.watch(true);
    if let Some(seeded) = trial.read(false) {
        trial.injector.record(Event::Seeded(seeded));
    }
    for (process, _) in trial
        .scenario
        .processes
        .iter()
        .enumerate()
        .filter(|(_, each)| each.job.is_none())
    {
        trial.spawn(keep_serving(trial.clone(), process));
    }
    let timeout = trial.scenario.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let in_time = tokio::select! {
        biased;
        () = trial.injector.broken() => return,
        ended = trial.clock.within(timeout, play(&trial)) => ended.is_some(),
    };
    if !in_time {
        trial.injector.record(Event::TimedOut {
            after: timeout,
            set_by_user: trial.scenario.timeout.is_some(),
        });
    }
    trial.injector.watch(false);
    trial.observe(true);
    if in_time {
        trial.verify();
    }
}

async fn play(trial: &Trial) {
    let ended: Vec<_> = trial
        .scenario
        .jobs()
        .map(|(_, name, _)| (name, Cell::new(false)))
        .collect();
    let jobs =
        trial
            .scenario
            .jobs()
            .zip(&ended)
            .map(async |((process, name, job), (_, has_ended))| {
                let is_over = |other: &String| {
                    ended
                        .iter()
                        .any(|(name, has_ended)| name == other && has_ended.get())
                };
                trial.until(|| job.after.as_ref().is_none_or(is_over)).await;
                run_job(trial, process, name, job).await;
                has_ended.set(true);
                trial.changed.notify_waiters();
            });
    join_all(jobs).await;
    // Landing one request can make a service send another, which is late in its turn.
    for _ in 0..=trial.plan.depth() {
        trial.injector.land_late_requests().await;
        if trial.scenario.processes.len() > ended.len() {
            match trial.scenario.linger {
                Some(linger) => trial.clock.sleep(linger).await,
                None => trial.let_services_settle().await,
            }
            trial.drain(None).await;
        }
        if !trial.injector.has_late_requests() {
            break;
        }
    }
}

async fn run_job(trial: &Trial, process: usize, name: &str, job: &Job) {
    let first = (Role::Job, &trial.scenario.processes[process].program);
    let recoveries = job
        .recover
        .iter()
        .cycle()
        .map(|recover| (Role::Recovery, recover));
    for (role, program) in [first]
        .into_iter()
        .chain(recoveries)
        .take(job.attempts as usize)
    {
        let Some(started) = trial.start(process, role, program) else {
            return;
        };
        let needs_recovery = trial.see_out(started).await;
        trial
            .until(|| {
                trial
                    .runs
                    .borrow()
                    .iter()
                    .all(|run| run.process != process || !run.is_alive())
            })
            .await;
        trial.drain(Some(name)).await;
        trial.observe(true);
        if !needs_recovery {
            return;
        }
    }
}

async fn keep_serving(trial: Rc<Trial>, process: usize) {
    let service = &trial.scenario.processes[process];
    for _ in 0..MOST_SERVICE_RUNS {
        let Some(started) = trial.start(process, Role::Service, &service.program) else {
            return;
        };
        trial.see_out(started).await;
        trial.clock.sleep(TICK).await;
    }
    let times = words::count(MOST_SERVICE_RUNS, "time");
    trial.injector.record(Event::Error(format!(
        "service `{}` ended {times} in one trial",
        service.name
    )));
}

impl Trial {
    /// Waits until a whole back-off has brought no fault, no effect and no request of a new kind.
    async fn let_services_settle(&self) {
        let progress = || {
            let events = self.injector.events();
            let effects = events
                .iter()
                .filter(|event| matches!(event, Event::Effect(_)))
                .count();
            let visits = events.iter().filter_map(|event| match event {
                Event::Reached(visit) => {
                    Some((&visit.process, &visit.point.link, &visit.point.operation))
                }
                _ => None,
            });
            let kinds = visits.collect::<BTreeSet<_>>().len();
            drop(events);
            (
                effects,
                kinds,
                self.injector.unfired(),
                self.read(false).map(|stored| stored.effects),
            )
        };
        for _ in 0..MOST_BACK_OFFS {
            let before = progress();
            self.clock
                .sleep(self.injector.lasting_faults_left() + BACK_OFF)
                .await;
            if progress() == before {
                return;
            }
        }
        let why = "the services go on having effects, so the trial has no end. Set `linger` to the time that they need";
        self.injector.record(Event::Error(why.to_owned()));
    }

    /// Waits for what this process, or any, has sent to take effect.
    async fn drain(&self, process: Option<&str>) {
        self.quiet().await;
        let before = self.clock.now();
        self.clock
            .within(self.scenario.stall, self.injector.drained(process))
            .await;
        if self.clock.now() > before {
            self.quiet().await;
        }
    }

    async fn quiet(&self) {
        let hop = Duration::from_millis(*self.scenario.latency_ms.end()).max(TICK);
        let silence = async {
            self.clock.sleep(TICK).await;
            while !self.was_quiet.get() {
                let arrival = self.network.borrow().next_arrival().unwrap_or_default();
                self.clock
                    .sleep(arrival.saturating_sub(self.clock.now()).max(TICK))
                    .await;
            }
        };
        self.clock.within(hop * QUIET_HOPS, silence).await;
    }

    /// Records the stored claims, if they are wanted, and then the stored effects.
    pub(super) fn observe(&self, with_claims: bool) {
        if let Some(observation) = self.read(with_claims) {
            self.injector.record(Event::Observed(observation));
        }
    }

    fn read(&self, with_claims: bool) -> Option<Observation> {
        let (claims, effects) = (
            self.scenario.claims.as_ref().filter(|_| with_claims),
            self.scenario.effects.as_ref(),
        );
        if claims.is_none() && effects.is_none() {
            return None;
        }
        let since = self.injector.events().len();
        let claims = claims
            .and_then(|read| self.or_break(read(&*self.state)))
            .unwrap_or_default();
        let claims = claims
            .into_iter()
            .map(|(name, claim)| (name, claim.to_model()))
            .collect();
        let mut counts = BTreeMap::new();
        for name in effects
            .and_then(|read| self.or_break(read(&*self.state)))
            .unwrap_or_default()
        {
            *counts.entry(name).or_default() += 1;
        }
        Some(Observation {
            since,
            claims,
            effects: counts,
            contents: Vec::new(),
        })
    }

    fn verify(&self) {
        if self.scenario.verifiers.is_empty() {
            return;
        }
        let record = Record::of(&self.plan, &self.injector.events(), self.clock.now());
        for verifier in &self.scenario.verifiers {
            if let Some(Err(why)) = self.or_break(verifier(&*self.state, &record)) {
                self.injector.record(Event::Rejected(why));
            }
        }
    }
}
