//! `race`: two runs take turns. The rivals start once the job is at the race's point, and each side
//! is held until the other has had its turn.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{FaultKind, JobOrder, Plan, Role};
use futures_util::future::{join_all, select_all};

use crate::running::Running;
use crate::runtime::{Broken, RunHandle, Runtime};
use crate::second_run::{overlap, until_blocked};
use crate::spec::TrialSpec;
use crate::trial::Trial;

pub(crate) struct Race {
    job: String,
    /// With none, the rival is a second copy of the job.
    rivals: Vec<String>,
    /// The job, and those that it starts after.
    on_the_way: Vec<String>,
    stage: Cell<Stage>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Approach,
    RivalsTurn,
    Finish,
}

impl Race {
    pub fn of(plan: &Plan, spec: &TrialSpec) -> Option<Race> {
        let race = plan.faults().find(|it| it.kind == FaultKind::Race)?;
        let job = match &race.at.process {
            Some(process) => spec.job(process),
            None => spec.jobs.first(),
        };
        let job = &job?.name;
        let jobs = spec.jobs.iter().map(|it| (&*it.name, it.after.as_deref()));
        let order = JobOrder::from_iter(jobs);
        Some(Race {
            job: job.clone(),
            rivals: order.rivals(job).map(String::from).collect(),
            on_the_way: order.way_to(job).map(String::from).collect(),
            stage: Cell::new(Stage::Approach),
        })
    }

    fn enter<R: Runtime>(&self, stage: Stage, trial: &Trial<R>) {
        self.stage.set(stage);
        trial.changes.announce();
    }
}

/// Ends when this job may start. A rival does not wait for a job that is waiting for it.
pub(crate) async fn until_due<R: Runtime>(trial: &Trial<R>, job: &str) {
    let is_rival = |race: &&Race| race.rivals.iter().any(|rival| rival == job);
    let Some(race) = trial.race.as_ref().filter(is_rival) else {
        return;
    };
    tokio::select! {
        biased;
        () = trial.changes.until(|| race.stage.get() != Stage::Approach) => {}
        () = turn_of(trial, &race.on_the_way) => {}
    }
}

/// Holds the job at the race's point.
pub(crate) async fn let_rivals_run<R: Runtime>(
    trial: &Rc<Trial<R>>,
    held: &Running<R>,
) -> Result<(), Broken> {
    let process = &held.process;
    if trial.spec.job(process).is_none() {
        return Err(format!(
            "`race` applies to jobs, and `{process}` is a service"
        ));
    }
    let is_due = |race: &&Race| race.job == *process && race.stage.get() == Stage::Approach;
    let race = trial.race.as_ref().filter(is_due);
    let race = race.ok_or("a plan has one `race` at most")?;
    race.enter(Stage::RivalsTurn, trial);
    let their_turn = async {
        if race.rivals.is_empty() {
            return overlap(trial, held).await;
        }
        turn_of(trial, &race.rivals).await;
        Ok(())
    };
    tokio::select! {
        biased;
        () = trial.changes.until(|| race.stage.get() == Stage::Finish) => {}
        result = their_turn => {
            race.enter(Stage::Finish, trial);
            result?;
        }
    }
    Ok(())
}

/// Holds a rival at the race's `until`.
pub(crate) async fn let_job_finish<R: Runtime>(trial: &Trial<R>) {
    let is_due = |race: &&Race| race.stage.get() == Stage::RivalsTurn;
    if let Some(race) = trial.race.as_ref().filter(is_due) {
        race.enter(Stage::Finish, trial);
        turn_of(trial, std::slice::from_ref(&race.job)).await;
    }
}

/// Ends once these jobs have ended, recoveries and all, or those that run are all blocked.
async fn turn_of<R: Runtime>(trial: &Trial<R>, jobs: &[String]) {
    let is_theirs = |run: &Running<R>| run.role != Role::Copy && jobs.contains(&run.process);
    let going = || trial.runs_where(|run| is_theirs(run) && !run.has_exited());
    let have_ended = || jobs.iter().all(|job| trial.has_ended(job));
    let length = trial.spec.baseline_length.get();
    let enough = length.map_or(Duration::ZERO, |length| length.time * 2);
    loop {
        (trial.changes.until(|| have_ended() || !going().is_empty())).await;
        let runs = going();
        if runs.is_empty() {
            return;
        }
        tokio::select! {
            biased;
            _ = select_all(runs.iter().map(|each| Box::pin(each.run.exited()))) => {}
            () = trial.changes.until(|| going().len() > runs.len()) => {}
            _ = join_all(runs.iter().map(|run| until_blocked(trial, run, enough))) => return,
        }
    }
}
