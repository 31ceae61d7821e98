//! The faults that strike processes.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_links::{Blow, Caller, Peer};
use atmostonce_model::{Cause, Event, Role};
use atmostonce_os::Signal;
use tokio::sync::oneshot;
use tokio::task::spawn_local;

use super::running::{Running, SETTLED};
use super::{Broken, Trial};
use crate::clock::REAL_STALL;
use crate::scenario::Job;

/// A second run that sleeps this long without trying anything new is blocked.
const BLOCKED: Duration = Duration::from_millis(500);

impl Trial {
    /// Returns whether the process that made the call lives on.
    pub(super) async fn strike(self: &Rc<Self>, blow: Blow, caller: &Caller, link: &str) -> Result<bool, Broken> {
        match &blow {
            Blow::Action(name) => return self.act(name).await.map(|()| true),
            Blow::Restart => {
                let (_waiting, _outside) = (self.waiting(format!("the server of `{link}` to restart")), self.outside());
                return self.databases.restart(link).await.map(|()| true);
            }
            _ => {}
        }
        let process = caller.process.as_deref().unwrap_or_default();
        let (running, pid) = self.find_caller(process, caller, &blow).await?;
        let is_alive = || running.run.processes().iter().any(|each| pid.is_none_or(|pid| each.pid == pid));
        match blow {
            Blow::Crash => {
                self.mark(process, &running, Cause::Crashed);
                running.run.signal_group(Signal::Kill);
                running.run.group_gone().await;
            }
            Blow::CrashOne => {
                let pid = pid.ok_or("`crash-one` cannot tell which process made the call")?;
                if running.run.is_first(pid) {
                    self.mark(process, &running, Cause::Crashed);
                    running.orphaned.set(true);
                }
                running.run.kill_one(pid);
                self.while_alive(&running, is_alive).await;
            }
            Blow::Cancel => {
                self.mark(process, &running, Cause::Cancelled);
                running.run.signal_group(Signal::Term);
                running.cancelled.notify_one();
                self.while_alive(&running, is_alive).await;
            }
            Blow::Overlap => self.holding(&running, self.overlap(self.job(process, "overlap")?)).await?,
            Blow::Pause(length) => self.holding(&running, self.pause(process, &running, length)).await?,
            Blow::Action(_) | Blow::Restart => {}
        }
        Ok(is_alive())
    }

    fn mark(&self, process: &str, running: &Running, cause: Cause) {
        if running.run.exit().is_none() {
            running.cause.set(cause);
            self.services.mark_down(process);
        }
    }

    /// The run that made a call, and the very process if that matters and it is still there.
    async fn find_caller(
        &self,
        process: &str,
        caller: &Caller,
        blow: &Blow,
    ) -> Result<(Rc<Running>, Option<u32>), Broken> {
        // A quick program can call before its start has been reported.
        drop(self.starting.write().await);
        let mut runs = self.runs_of(process);
        runs.retain(|running| running.of.as_ref().is_some_and(|(_, role)| (*role == Role::Copy) == caller.copy));
        let pid_in = |running: &Running| match caller.peer {
            Peer::Socket(address) => running.run.owner_of(address),
            Peer::Pid(pid) => running.run.processes().iter().any(|each| each.pid == pid).then_some(pid),
            Peer::Unknown => None,
        };
        // The search reads much of `/proc`, and meanwhile the caller's own timeout is running.
        let must_search = runs.len() > 1 || matches!(blow, Blow::CrashOne | Blow::Cancel);
        let mut searched = runs.iter().rev().filter(|_| must_search);
        let owner = searched.find_map(|running| Some((running.clone(), Some(pid_in(running)?))));
        owner
            .or_else(|| Some((runs.pop()?, None)))
            .ok_or_else(|| format!("a call came from `{process}`, which has not started"))
    }

    /// Waits until the caller has died, or has plainly chosen not to.
    async fn while_alive(&self, running: &Running, is_alive: impl Fn() -> bool) {
        let died = async {
            while is_alive() {
                self.clock.sleep(Duration::from_millis(5)).await;
            }
        };
        let probes = [running.run.probe()];
        tokio::select! {
            biased;
            () = running.run.gone() => {}
            () = died => {}
            () = self.rest(&probes, SETTLED) => {}
        }
    }

    async fn holding<T>(&self, running: &Running, work: impl Future<Output = T>) -> T {
        let since = self.clock.now();
        running.held_since.set(Some(since));
        let result = work.await;
        running.held_since.set(None);
        running.excused.set(running.excused.get() + (self.clock.now() - since));
        result
    }

    fn job(&self, process: &str, fault: &str) -> Result<&Job, Broken> {
        let job = self.rig.scenario.jobs.iter().find(|job| job.name == process);
        job.ok_or_else(|| format!("`{fault}` applies to jobs, and `{process}` is a service"))
    }

    async fn act(self: &Rc<Self>, name: &str) -> Result<(), Broken> {
        let what = format!("action `{name}`");
        let command = self.rig.scenario.actions.get(name).ok_or_else(|| format!("the scenario has no {what}"))?;
        let finished = self.arrange(&what, command).await?;
        if finished.never_ran() {
            return Err(finished.complaint(&what));
        }
        if !finished.succeeded() {
            let complaint = finished.complaint(&what).replace(&*self.dir.to_string_lossy(), "$TRIAL_DIR");
            self.conductor.record(Event::ActionFailed { action: name.to_owned(), complaint });
        }
        Ok(())
    }

    async fn overlap(self: &Rc<Self>, job: &Job) -> Result<(), Broken> {
        let (copy, ended) = self.start_beside(job, Role::Copy).await?;
        self.until_ended_or_blocked(&copy, ended).await;
        Ok(())
    }

    async fn pause(self: &Rc<Self>, process: &str, running: &Running, length: Option<Duration>) -> Result<(), Broken> {
        let job = self.rig.scenario.jobs.iter().find(|job| job.name == process);
        let length = length.or(job.and_then(|job| job.pause)).unwrap_or(REAL_STALL);
        running.run.signal_group(Signal::Stop);
        let job = job.filter(|job| job.recover.is_some());
        let first = match job {
            Some(job) => Some(self.start_beside(job, Role::Recovery).await?),
            None => None,
        };
        self.clock.sleep(length).await;
        // A recovery that found the lease still held and left has shown nothing, so one more meets the expired lease.
        if let Some((job, (mut recovery, mut ended))) = job.zip(first) {
            if recovery.run.exit().is_some() && job.attempts > 2 {
                (recovery, ended) = self.start_beside(job, Role::Recovery).await?;
            }
            self.until_ended_or_blocked(&recovery, ended).await;
        }
        running.run.signal_group(Signal::Continue);
        Ok(())
    }

    /// Starts another run of a job beside the one that is held. The trial waits for it before it ends.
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

    async fn until_ended_or_blocked(&self, running: &Running, ended: oneshot::Receiver<()>) {
        let distinct_calls = || {
            let events = self.conductor.events();
            let calls = events
                .iter()
                .filter_map(|event| if let Event::Reached(visit) = event { Some(visit.shape) } else { None });
            (calls.collect::<HashSet<_>>().len(), self.conductor.unfired())
        };
        let blocked = async {
            for _ in 0..20 {
                let before = distinct_calls();
                self.rest(&[running.run.probe()], BLOCKED).await;
                if running.run.exit().is_none() && distinct_calls() == before {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            _ = ended => {}
            () = blocked => {}
        }
    }
}
