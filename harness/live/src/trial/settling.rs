//! The end of a trial: the wait for what goes on after the jobs have ended.

use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Capability, Event, words};
use atmostonce_sandbox::Probe;

use super::Trial;
use super::activity::{Activity, Setting};
use super::running::Running;
use super::spell::{SHORT_BACK_OFF, Spell, USUAL_BACK_OFF};
use crate::clock::REAL_STALL;

/// Work that goes on for this long, or for this many turns, is not going to end.
const LONGEST_WORK: Duration = Duration::from_secs(3600);
const MOST_TURNS: u32 = 50_000;
/// Added to the timeout: enough real time to tell a heartbeat, and then to see that nothing else
/// happens.
const SPARE_TIME: Duration = Duration::from_secs(40);
/// What a fault that is under way may cost, where programs poll through it.
const MOST_TURNS_OF_A_FAULT: u32 = 300;

/// The trial was not seen to its end, and its trace says so.
pub(super) struct Unfinished;

impl Trial {
    /// Lets late requests land, and services and what jobs left behind do their work. It may end
    /// early if a fault fires meanwhile, and must then be called again.
    pub(super) async fn let_background_finish(&self) -> Result<(), Unfinished> {
        let Some(linger) = self.rig.scenario.linger else {
            let unfired = self.injector.unfired();
            return self.settle(&|| self.injector.unfired() != unfired).await;
        };
        self.injector.land_late_requests().await;
        self.linger(linger).await;
        self.let_leftovers_finish(self.clock.now()).await;
        self.drain_jobs().await
    }

    /// Gives services the time to get over the faults that are under way, and then `linger`.
    async fn linger(&self, linger: Duration) {
        if self.rig.scenario.services.is_empty() {
            return self.injector.lift_lasting_faults();
        }
        let ride_out = async {
            self.injector.drained(None).await;
            self.clock.sleep(self.injector.lasting_faults_left()).await;
        };
        tokio::select! {
            biased;
            () = ride_out => {}
            () = self.clock.sleep(linger.max(REAL_STALL)) => {}
        }
        self.injector.lift_lasting_faults();
        self.until_services_are_ready().await;
        self.clock.sleep(linger).await;
        let runs = self
            .rig
            .scenario
            .services
            .iter()
            .flat_map(|service| self.runs_of(&service.name));
        self.until_asleep(&runs.map(|running| running.run.probe()).collect::<Vec<_>>())
            .await;
    }

    async fn settle(&self, has_fired: &impl Fn() -> bool) -> Result<(), Unfinished> {
        let jobs_ended = self.clock.now();
        self.ride_out_faults().await;
        if has_fired() {
            return Ok(());
        }
        self.injector.lift_lasting_faults();
        self.until_services_are_ready().await;
        loop {
            self.until_idle(has_fired).await?;
            if has_fired() {
                return Ok(());
            }
            // Only now, so that a service which looks before it sends again finds nothing.
            if !self.injector.has_late_requests() {
                break;
            }
            self.injector.land_late_requests().await;
        }
        self.let_leftovers_finish(jobs_ended).await;
        self.drain_jobs().await
    }

    /// Lets a stall or an outage go on for long enough to fire a timeout, but ends it while a
    /// back-off that has grown through it is still shorter than the wait that follows.
    async fn ride_out_faults(&self) {
        let _untimed = self.stop_timeout();
        let longest = self.clock.stall().min(USUAL_BACK_OFF);
        let mut spent = Spell::default();
        while !self.is_baseline && self.any_in_background() {
            let is_over =
                self.injector.lasting_faults_left().is_zero() && self.is_drained(None).await;
            let is_dear = spent.time >= REAL_STALL
                && (spent.turns >= MOST_TURNS_OF_A_FAULT || spent.real >= SHORT_BACK_OFF);
            if is_over || (spent.time >= self.longest_fault && (spent.time >= longest || is_dear)) {
                return;
            }
            spent = spent + self.step(spent.time).await;
        }
    }

    /// Ends once the background has only polled or slept for longer than a back-off, or as soon as
    /// a fault fires.
    async fn until_idle(&self, has_fired: &impl Fn() -> bool) -> Result<(), Unfinished> {
        let _untimed = self.stop_timeout();
        let skips = self.clock.skips();
        let setting = Setting {
            is_baseline: self.is_baseline,
            skips,
            infers: self.infers(),
        };
        let mut activity = Activity::new(&self.rig.heartbeats, setting, &self.injector.events());
        let mut total = Spell::default();
        let mut idle = Spell::default();
        self.services
            .expect_ends_from(self.clock.now() + SHORT_BACK_OFF);
        while self.any_in_background() && !has_fired() {
            let skipped = self.clock.skipped();
            let events = self.injector.events().len();
            let step = self.step(idle.time).await;
            total = total + step;
            let worked = activity.any_work(&self.injector.events(), total);
            let polled = self.injector.events().len() > events;
            if worked || self.awaits_an_answer(&mut activity).await {
                idle = Spell::default();
            } else if polled
                || self.clock.skipped() > skipped
                || atmostonce_sandbox::are_asleep(&self.background_probes())
            {
                idle = idle + step;
            }
            if idle.outlasts_a_back_off(skips) {
                self.note_short_wait(idle);
                break;
            }
            if total.time >= LONGEST_WORK
                || total.turns >= MOST_TURNS
                || total.real >= self.timeout + SPARE_TIME
            {
                return Err(self.never_settled(&activity));
            }
        }
        Ok(())
    }

    async fn awaits_an_answer(&self, activity: &mut Activity<'_>) -> bool {
        let awaiting: Vec<String> = activity
            .awaiting(&self.injector.events())
            .into_iter()
            .map(Into::into)
            .collect();
        for process in awaiting
            .iter()
            .filter(|process| self.runs_of(process).iter().any(|run| lives(run)))
        {
            if !self.is_drained(Some(process)).await {
                return true;
            }
        }
        false
    }

    async fn is_drained(&self, process: Option<&str>) -> bool {
        tokio::select! {
            biased;
            () = self.injector.drained(process) => true,
            () = async {} => false,
        }
    }

    fn any_in_background(&self) -> bool {
        !self.rig.scenario.services.is_empty() || !self.background_probes().is_empty()
    }

    fn infers(&self) -> bool {
        self.rig.scenario.links_to_read().next().is_some()
    }

    /// What `setup` and actions leave running makes no points, so only a reading of effects can
    /// show its work.
    fn background_probes(&self) -> Vec<Probe> {
        let is_read = self.rig.scenario.effects.is_some() || self.infers();
        let counts = |running: &&Rc<Running>| lives(running) && (running.of.is_some() || is_read);
        self.runs
            .borrow()
            .iter()
            .filter(counts)
            .map(|running| running.run.probe())
            .collect()
    }

    fn note_short_wait(&self, idle: Spell) {
        if self.is_baseline && idle.time < USUAL_BACK_OFF {
            let why = if self.clock.skips() {
                "A program polls so fast that"
            } else {
                "On the real clock,"
            };
            self.injector.note(format!(
                "{why} work which comes more than {} after the last may be missed. `linger` sets a longer wait.",
                words::duration(SHORT_BACK_OFF)
            ));
        }
    }

    fn never_settled(&self, activity: &Activity) -> Unfinished {
        let latest = activity
            .latest
            .and_then(|at| match &self.injector.events()[at] {
                Event::Reached(visit) => Some(format!(
                    " The last work was `{}` by `{}`.",
                    visit.point.operation, visit.process
                )),
                _ => None,
            });
        self.give_up(format!(
            "What runs in the background never settled into polling or sleeping.{} `linger` ends each trial a set time \
             after its jobs.",
            latest.unwrap_or_default()
        ))
    }

    /// A write that is still with its server may yet have its effect, and no reading would show it.
    async fn drain_jobs(&self) -> Result<(), Unfinished> {
        self.drain(None).await;
        for job in &self.rig.scenario.jobs {
            let unanswered = self
                .injector
                .events()
                .iter()
                .rev()
                .find_map(|event| match event {
                    Event::Reached(visit)
                        if visit.process == job.name && visit.write && visit.answer.is_none() =>
                    {
                        visit
                            .capabilities
                            .have(Capability::PromptAnswers)
                            .then(|| visit.point.operation.clone())
                    }
                    _ => None,
                });
            if let Some(operation) = unanswered
                && !self.is_drained(Some(&job.name)).await
            {
                return Err(self.give_up(format!(
                    "The server never answered `{operation}` from `{}`, so its outcome was not seen. If it is a long \
                     poll, list it as `harmless`.",
                    job.name
                )));
            }
        }
        Ok(())
    }

    fn give_up(&self, why: String) -> Unfinished {
        self.injector.note(why);
        let set_by_user = self.rig.scenario.timeout.is_some();
        self.injector.record(Event::TimedOut {
            after: self.timeout,
            set_by_user,
        });
        Unfinished
    }
}

fn lives(running: &Running) -> bool {
    !running.run.is_gone()
}
