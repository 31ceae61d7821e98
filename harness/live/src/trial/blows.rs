//! The faults that strike processes.

use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use atmostonce_links::{Caller, Peer, ProcessFault};
use atmostonce_model::{Cause, Event, FaultKind, Role};
use atmostonce_sandbox::{Signal, SleepSampler};

use super::activity::is_blocking_pop;
use super::running::{BUSY_AT_MOST, Running, SETTLED};
use super::spell::Spell;
use super::{Broken, Trial};
use atmostonce_scenario::Job;

/// A handler may only set a flag, which the program's loop acts on when it next turns. That is
/// waited for this long, which is too short for a request's timeout to fire.
const LOOP_TURN: Duration = Duration::from_millis(600);
/// At a blocking pop, the timer of a loop that the handler could not wake is no such timeout.
/// Celery's is ten seconds.
const LONGEST_LOOP_TURN: Duration = Duration::from_secs(12);

impl Trial {
    /// Returns whether the process that made the call lives on.
    pub(super) async fn strike(
        self: &Rc<Self>,
        blow: ProcessFault,
        caller: &Caller,
        link: &str,
    ) -> Result<bool, Broken> {
        match &blow {
            ProcessFault::Action(name) => return self.act(name).await.map(|()| true),
            ProcessFault::Restart => {
                let (_waiting, _outside) = (
                    self.waiting(format!("the server of `{link}` to restart")),
                    self.outside(),
                );
                return self.databases.restart(link).await.map(|()| true);
            }
            _ => {}
        }
        let process = caller.process.as_deref().unwrap_or_default();
        let (running, pid) = self.find_caller(process, caller, &blow).await?;
        let is_alive = || {
            running
                .run
                .processes()
                .iter()
                .any(|each| pid.is_none_or(|pid| each.pid == pid))
        };
        match blow {
            ProcessFault::Crash => {
                self.mark(process, &running, Cause::Crashed);
                running.run.signal_group(Signal::Kill);
                running.run.group_gone().await;
            }
            ProcessFault::CrashOne => {
                let pid = pid.ok_or("`crash-one` cannot tell which process made the call")?;
                if running.run.is_first(pid) {
                    self.mark(process, &running, Cause::Crashed);
                    running.orphaned.set(true);
                }
                running.run.kill_one(pid);
                self.while_alive(
                    &running,
                    is_alive,
                    self.rest(&[running.run.probe()], SETTLED),
                )
                .await;
            }
            ProcessFault::Cancel => {
                self.mark(process, &running, Cause::Cancelled);
                running.run.signal_group(Signal::Term);
                self.while_alive(&running, is_alive, self.until_handled(process, &running))
                    .await;
                // The grace starts here, as the program could not finish while its reply was held.
                running.cancelled.notify_one();
            }
            ProcessFault::Overlap => {
                self.holding(
                    &running,
                    self.overlap(self.job(process, "overlap")?, &running),
                )
                .await?
            }
            ProcessFault::Pause(length) => {
                self.holding(&running, self.pause(process, &running, length))
                    .await?
            }
            ProcessFault::Action(_) | ProcessFault::Restart => {}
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
        blow: &ProcessFault,
    ) -> Result<(Rc<Running>, Option<u32>), Broken> {
        // A quick program can call before its start has been reported.
        drop(self.starting.write().await);
        let mut runs = self.runs_of(process);
        runs.retain(|running| {
            running
                .of
                .as_ref()
                .is_some_and(|(_, role)| (*role == Role::Copy) == caller.copy)
        });
        let pid_in = |running: &Running| match caller.peer {
            Peer::Socket(address) => running.run.owner_of(address),
            Peer::Pid(pid) => running
                .run
                .processes()
                .iter()
                .any(|each| each.pid == pid)
                .then_some(pid),
            Peer::Unknown => None,
        };
        // The search reads much of `/proc`, and meanwhile the caller's own timeout is running.
        let must_search =
            runs.len() > 1 || matches!(blow, ProcessFault::CrashOne | ProcessFault::Cancel);
        let mut searched = runs.iter().rev().filter(|_| must_search);
        let owner = searched.find_map(|running| Some((running.clone(), Some(pid_in(running)?))));
        owner
            .or_else(|| Some((runs.pop()?, None)))
            .ok_or_else(|| format!("a call came from `{process}`, which has not started"))
    }

    /// Waits until the caller has died, or `lives_on` shows that it is not going to.
    async fn while_alive(
        &self,
        running: &Running,
        is_alive: impl Fn() -> bool,
        lives_on: impl Future<Output = ()>,
    ) {
        let died = async {
            while is_alive() {
                self.clock.sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::select! {
            biased;
            () = running.run.gone() => {}
            () = died => {}
            () = lives_on => {}
        }
    }

    /// Ends once a run has done all that it does about a signal while its call is held.
    async fn until_handled(&self, process: &str, running: &Running) {
        let _untimed = self.stop_timeout();
        self.until_slept_or_stuck(
            running,
            LOOP_TURN.min(self.grace_of(process) / 2).max(SETTLED),
        )
        .await;
        if self.is_cancelled_at_a_pop()
            && let Some(turn) = atmostonce_sandbox::deaf_loop_wait(&running.run.probe())
            && turn <= LONGEST_LOOP_TURN
        {
            self.until_slept_or_stuck(running, turn + SETTLED).await;
        }
    }

    /// Only time asleep counts, so this means the same under any load.
    async fn until_slept_or_stuck(&self, running: &Running, length: Duration) {
        let probes = [running.run.probe()];
        let mut sampler = SleepSampler::default();
        let mut before = sampler.sample(&probes);
        let mut total = Spell::default();
        let mut slept = Duration::ZERO;
        while slept < length && total.real < BUSY_AT_MOST + length {
            let step = self.step(Duration::ZERO).await;
            total = total + step;
            let sleep = sampler.sample(&probes);
            if let Some((earlier, now)) = before.zip(sleep) {
                slept += step.time;
                let only_the_reply_can_wake_it =
                    !now.has_timer && self.tether.in_flight.load(Ordering::Relaxed) == 0;
                if earlier == now && slept >= SETTLED && only_the_reply_can_wake_it {
                    return;
                }
            }
            before = sleep;
        }
    }

    fn is_cancelled_at_a_pop(&self) -> bool {
        let is_cancel =
            |kind: &FaultKind| matches!(kind, FaultKind::Cancel | FaultKind::CancelAfter);
        let latest = self
            .injector
            .events()
            .iter()
            .rev()
            .find_map(|event| match event {
                Event::Reached(visit) if visit.kinds().any(is_cancel) => {
                    Some(is_blocking_pop(visit))
                }
                _ => None,
            });
        latest == Some(true)
    }

    fn grace_of(&self, process: &str) -> Duration {
        let scenario = &self.rig.scenario;
        let jobs = scenario.jobs.iter().map(|job| (&job.name, job.grace));
        let mut graces = jobs.chain(
            scenario
                .services
                .iter()
                .map(|service| (&service.name, service.grace)),
        );
        graces
            .find(|(name, _)| *name == process)
            .map_or(Duration::MAX, |(_, grace)| grace)
    }

    async fn holding<T>(&self, running: &Running, work: impl Future<Output = T>) -> T {
        let since = self.clock.now();
        running.held_since.set(Some(since));
        let result = work.await;
        running.held_since.set(None);
        running
            .excused
            .set(running.excused.get() + (self.clock.now() - since));
        result
    }

    fn job(&self, process: &str, fault: &str) -> Result<&Job, Broken> {
        let job = self
            .rig
            .scenario
            .jobs
            .iter()
            .find(|job| job.name == process);
        job.ok_or_else(|| format!("`{fault}` applies to jobs, and `{process}` is a service"))
    }

    async fn act(self: &Rc<Self>, name: &str) -> Result<(), Broken> {
        let what = format!("action `{name}`");
        let command = self
            .rig
            .scenario
            .actions
            .get(name)
            .ok_or_else(|| format!("the scenario has no {what}"))?;
        let finished = self.arrange(&what, command).await?;
        if finished.never_ran() {
            return Err(finished.complaint(&what));
        }
        if !finished.succeeded() {
            let complaint = finished
                .complaint(&what)
                .replace(&*self.dir.to_string_lossy(), "$TRIAL_DIR");
            self.injector.record(Event::ActionFailed {
                action: name.to_owned(),
                complaint,
            });
        }
        Ok(())
    }
}
