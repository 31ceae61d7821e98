//! The faults that strike a process and not a connection.

use std::rc::{Rc, Weak};
use std::time::Duration;

use atmostonce_links::{Caller, LocalFuture, Peer, ProcessFault, TrialControl};
use atmostonce_model::{Event, Role};

use super::Trial;
use super::runs::Run;
use crate::clock::{Clock, TICK};
use crate::scenario::{Job, Program};

/// A request that has had no answer for this long is taken to be blocked.
const BLOCKED: Duration = Duration::from_millis(300);
/// A second run that sleeps, or polls for its turn, gets this many such waits.
const MOST_WAITS: usize = 30;
const DEFAULT_PAUSE: Duration = Duration::from_secs(3);

pub(super) struct Scene {
    trial: Weak<Trial>,
    clock: Rc<Clock>,
    stall: Duration,
}

impl Scene {
    pub fn new(trial: Weak<Trial>, clock: Rc<Clock>, stall: Duration) -> Scene {
        Scene {
            trial,
            clock,
            stall,
        }
    }
}

impl TrialControl for Scene {
    fn now(&self) -> Duration {
        self.clock.now()
    }

    fn sleep(&self, length: Duration) -> LocalFuture<'_> {
        Box::pin(self.clock.sleep(length))
    }

    fn stall(&self) -> Duration {
        self.stall
    }

    fn strike<'a>(
        &'a self,
        blow: ProcessFault,
        caller: &'a Caller,
        _link: &'a str,
    ) -> LocalFuture<'a, bool> {
        Box::pin(async move {
            let (Some(trial), Peer::Pid(id)) = (self.trial.upgrade(), caller.peer) else {
                return false;
            };
            let run = trial.runs.borrow()[id as usize].clone();
            strike(&trial, blow, &run).await;
            run.is_alive()
        })
    }

    /// Waiting costs nothing here, so a late request gets time to finish in a service that is slow.
    fn blocked<'a>(&'a self, _link: &'a str) -> LocalFuture<'a> {
        let is_job = |run: &Rc<Run>| run.role != Role::Service && run.is_alive();
        let jobs_wait = self
            .trial
            .upgrade()
            .is_some_and(|trial| trial.runs.borrow().iter().any(is_job));
        self.sleep(if jobs_wait { BLOCKED } else { self.stall })
    }

    fn observe_effects(&self) -> LocalFuture<'_> {
        Box::pin(async {
            self.trial
                .upgrade()
                .into_iter()
                .for_each(|trial| trial.observe(false))
        })
    }
}

async fn strike(trial: &Rc<Trial>, blow: ProcessFault, run: &Run) {
    let process = &trial.scenario.processes[run.process];
    match (blow, &process.job) {
        (ProcessFault::Crash | ProcessFault::CrashOne, _) => trial.crash(run),
        (ProcessFault::Cancel, _) => {
            trial.cancel(run);
            trial.clock.sleep(TICK).await;
        }
        (ProcessFault::Overlap, Some(_)) => {
            if let Some(copy) = start_beside(trial, run, Role::Copy, &process.program) {
                trial
                    .holding(run, until_ended_or_blocked(trial, &copy))
                    .await;
            }
        }
        (ProcessFault::Pause(length), job) => {
            trial
                .holding(run, pause(trial, run, job.as_ref(), length))
                .await
        }
        (ProcessFault::Action(name), _) => {
            for (_, action) in trial
                .scenario
                .actions
                .iter()
                .filter(|(other, _)| *other == name)
            {
                trial.or_break(action(&*trial.state));
            }
        }
        (ProcessFault::Overlap | ProcessFault::Restart, _) => {
            trial.injector.record(Event::Error(format!(
                "that fault cannot strike the service `{}`",
                process.name
            )));
        }
    }
}

async fn pause(trial: &Rc<Trial>, run: &Run, job: Option<&Job>, length: Option<Duration>) {
    let recover = || start_beside(trial, run, Role::Recovery, job?.recover.as_ref()?);
    run.paused.set(true);
    let mut recovery = recover();
    trial
        .clock
        .sleep(
            length
                .or(job.and_then(|job| job.pause))
                .unwrap_or(DEFAULT_PAUSE),
        )
        .await;
    // A recovery that found the lease still held and left has shown nothing, so one more meets the
    // expired lease.
    if recovery.as_ref().is_some_and(|first| !first.is_alive())
        && job.is_some_and(|job| job.attempts > 2)
    {
        recovery = recover();
    }
    if let Some(recovery) = recovery {
        until_ended_or_blocked(trial, &recovery).await;
    }
    run.paused.set(false);
    // Its clock catches up at the next tick, before it can hear the reply.
    trial.clock.sleep(TICK).await;
}

async fn until_ended_or_blocked(trial: &Trial, beside: &Run) {
    let began = trial.injector.events().len();
    let process = &trial.scenario.processes[beside.process].name;
    let awaits_an_answer = || {
        let is_unanswered = |event: &Event| {
            matches!(event, Event::Reached(visit)
                if visit.process == *process && visit.capabilities.call_an_application() && visit.answer.is_none())
        };
        trial.injector.events()[began..].iter().any(is_unanswered)
    };
    for _ in 0..MOST_WAITS {
        let events = trial.injector.events().len();
        let ended = trial
            .clock
            .within(BLOCKED, trial.until(|| !beside.is_alive()))
            .await;
        if ended.is_some() || (trial.injector.events().len() == events && awaits_an_answer()) {
            return;
        }
    }
}

fn start_beside(trial: &Rc<Trial>, run: &Run, role: Role, program: &Program) -> Option<Rc<Run>> {
    // A request can outlive its run, and with it the job.
    let started = run
        .is_alive()
        .then(|| trial.start(run.process, role, program))??;
    let (beside, watcher) = (started.0.clone(), trial.clone());
    trial.spawn(async move {
        watcher.see_out(started).await;
        watcher.observe(true);
    });
    Some(beside)
}
