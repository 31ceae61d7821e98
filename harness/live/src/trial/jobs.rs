//! Jobs: their order, their recovery, and what they leave behind.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Cause, Event, Exit, Role};
use tokio::sync::watch;
use tokio::task::spawn_local;

use super::running::Running;
use super::{Broken, Trial};
use atmostonce_scenario::Job;

/// A process that sleeps this long after its job has ended is not on its way out. The baseline's
/// shorter wait keeps a process near the limit from counting in a trial and not there.
const LEAK: Duration = Duration::from_millis(600);
const LEAK_IN_BASELINE: Duration = Duration::from_millis(200);

impl Trial {
    pub(super) async fn run_jobs(self: &Rc<Self>) {
        let jobs = &self.rig.scenario.jobs;
        let ends: HashMap<&str, watch::Sender<bool>> = jobs
            .iter()
            .map(|job| (&*job.name, watch::Sender::new(false)))
            .collect();
        for job in jobs {
            let mut other = job.after.as_deref().map(|other| ends[other].subscribe());
            let (trial, job, end) = (self.clone(), job.clone(), ends[&*job.name].clone());
            spawn_local(async move {
                if let Some(other) = &mut other {
                    let _ = other.wait_for(|ended| *ended).await;
                }
                trial.record_failure(trial.run_job(&job).await);
                end.send_replace(true);
            });
        }
        for end in ends.values() {
            let _ = end.subscribe().wait_for(|ended| *ended).await;
        }
    }

    async fn run_job(self: &Rc<Self>, job: &Job) -> Result<(), Broken> {
        let attempts = if job.recover.is_some() && !self.is_baseline {
            job.attempts
        } else {
            1
        };
        for attempt in 1..=attempts {
            let running = self
                .start_run(
                    job,
                    if attempt == 1 {
                        Role::Job
                    } else {
                        Role::Recovery
                    },
                )
                .await?;
            let wants_recovery = self.see_through(job, &running).await;
            // The last reading of the trial follows at once, and would find the same.
            let is_last = (!wants_recovery || attempt == attempts) && self.is_all_that_is_left();
            if !is_last {
                self.observe().await?;
            }
            if !wants_recovery {
                break;
            }
        }
        Ok(())
    }

    fn is_all_that_is_left(&self) -> bool {
        let scenario = &self.rig.scenario;
        let all_gone = self
            .runs
            .borrow()
            .iter()
            .all(|running| running.run.processes().is_empty());
        scenario.jobs.len() == 1
            && scenario.services.is_empty()
            && all_gone
            && !self.injector.has_late_requests()
    }

    pub(super) async fn start_run(
        self: &Rc<Self>,
        job: &Job,
        role: Role,
    ) -> Result<Rc<Running>, Broken> {
        let command = job
            .recover
            .as_ref()
            .filter(|_| role == Role::Recovery)
            .unwrap_or(&job.command);
        self.start((&job.name, role), command, &job.env).await
    }

    /// Waits for a run to end, and looks for leaks. Returns whether `recover` is called for.
    pub(super) async fn see_through(&self, job: &Job, running: &Running) -> bool {
        let (exit, mut programs) = self.supervise(running, job.deadline, job.grace).await;
        let cause = running.cause.get();
        if matches!(cause, Cause::Itself | Cause::Cancelled) && programs.is_empty() {
            programs = self.leaked(job, running).await;
        }
        if !programs.is_empty() {
            self.injector.record(Event::Leaked {
                process: job.name.clone(),
                programs,
            });
        }
        if self
            .runs_of(&job.name)
            .iter()
            .all(|other| other.run.exit().is_some())
        {
            self.drain(Some(&job.name)).await;
        }
        match (cause, exit) {
            (Cause::Deadline(_), _) => false,
            (Cause::Itself, Exit::Code(code)) => !self.rig.scenario.settings.rules.is_success(code),
            _ => true,
        }
    }

    async fn leaked(&self, job: &Job, running: &Running) -> Vec<String> {
        let at_first = running.programs();
        if at_first.is_empty() {
            return at_first;
        }
        let since = self.injector.events().len();
        let probes = [running.run.probe()];
        tokio::select! {
            biased;
            () = running.run.gone() => {}
            () = self.rest(&probes, if self.is_baseline { LEAK_IN_BASELINE } else { LEAK }) => return running.programs(),
        }
        // A job that hands its work to the background does so on purpose, and a fault only makes
        // that work slow.
        let is_call =
            |event: &Event| matches!(event, Event::Reached(visit) if visit.process == job.name);
        let worked_on = self.is_baseline && self.injector.events().iter().skip(since).any(is_call);
        if worked_on { at_first } else { Vec::new() }
    }

    pub(super) fn a_job_runs(&self) -> bool {
        let mut runs = self
            .rig
            .scenario
            .jobs
            .iter()
            .flat_map(|job| self.runs_of(&job.name));
        runs.any(|running| running.run.exit().is_none())
    }

    pub(super) fn runs_of(&self, process: &str) -> Vec<Rc<Running>> {
        let runs = self.runs.borrow();
        runs.iter()
            .filter(|running| running.of.as_ref().is_some_and(|(name, _)| name == process))
            .cloned()
            .collect()
    }

    pub(super) async fn join_extra_runs(&self) {
        loop {
            let Some(run) = self.extra_runs.borrow_mut().pop() else {
                return;
            };
            let _ = run.await;
        }
    }

    /// An orphan may yet have an effect, so it gets its job's grace to end.
    pub(super) async fn let_leftovers_finish(&self, since: Duration) {
        for job in &self.rig.scenario.jobs {
            for running in self.runs_of(&job.name) {
                tokio::select! {
                    biased;
                    () = running.run.gone() => {}
                    () = self.clock.sleep((since + job.grace).saturating_sub(self.clock.now())) => {}
                }
            }
        }
    }
}
