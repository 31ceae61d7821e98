//! Jobs: their order, their recovery, and what they leave behind.

use std::time::Duration;

use atmostonce_model::{Cause, Event, Exit, Role};
use futures_util::future::join_all;

use crate::running::Running;
use crate::runtime::{Broken, RunHandle, Runtime};
use crate::spec::JobSpec;
use crate::trial::Trial;
use crate::{hang, observe, race};

/// A process that sleeps this long after its job has ended is not on its way out. The baseline's
/// shorter wait keeps a process near the limit from counting in a trial and not there.
const LEAK: Duration = Duration::from_millis(600);
const LEAK_IN_BASELINE: Duration = Duration::from_millis(200);

pub(crate) async fn run_all<R: Runtime>(trial: &Trial<R>) {
    join_all(trial.spec.jobs.iter().map(async |job| {
        if let Some(other) = &job.after {
            trial.changes.until(|| trial.has_ended(other)).await;
        }
        race::until_due(trial, &job.name).await;
        trial.record_failure(run(trial, job).await);
        trial.ended.borrow_mut().push(job.name.clone());
        trial.changes.announce();
    }))
    .await;
}

async fn run<R: Runtime>(trial: &Trial<R>, job: &JobSpec) -> Result<(), Broken> {
    let may_recover = job.recovers && !trial.spec.is_baseline;
    let mut role = Role::Job;
    for attempt in 1..=job.attempts {
        let running = trial.start(&job.name, role).await?;
        let wants_recovery = see_through(trial, job, &running).await;
        let is_last = !wants_recovery || !may_recover || attempt == job.attempts;
        // The last reading of the trial follows at once, and would find the same.
        if !(is_last && is_all_that_is_left(trial)) {
            observe::claims_and_effects(trial).await?;
        }
        if is_last {
            break;
        }
        role = Role::Recovery;
    }
    Ok(())
}

fn is_all_that_is_left<R: Runtime>(trial: &Trial<R>) -> bool {
    let runs = trial.runtime.runs();
    trial.spec.jobs.len() == 1
        && trial.spec.services.is_empty()
        && runs.iter().all(|run| run.processes().is_empty())
        && !trial.injector.has_late_requests()
}

/// Waits for a run to end, and looks for leaks. Returns whether `recover` is called for.
pub(crate) async fn see_through<R: Runtime>(
    trial: &Trial<R>,
    job: &JobSpec,
    running: &Running<R>,
) -> bool {
    let overrun = async {
        let Some(deadline) = job.deadline else {
            return Cause::Hung(hang::until_overdue(trial).await);
        };
        running.outrun(deadline).await;
        Cause::Deadline(deadline)
    };
    let (exit, mut programs) = running.end(overrun, job.grace).await;
    trial.record_end(running, exit);
    let cause = running.cause.get();
    if matches!(cause, Cause::Itself | Cause::Cancelled) && programs.is_empty() {
        programs = leaked(trial, running).await;
    }
    if !programs.is_empty() {
        let process = job.name.clone();
        trial.injector.record(Event::Leaked { process, programs });
    }
    if trial.runs_of(&job.name).iter().all(|run| run.has_exited()) {
        trial.drain(Some(&job.name)).await;
    }
    match (cause, exit) {
        (Cause::Deadline(_) | Cause::Hung(_), _) => false,
        (Cause::Itself, Exit::Code(code)) => !trial.spec.rules.is_success(code),
        _ => true,
    }
}

async fn leaked<R: Runtime>(trial: &Trial<R>, running: &Running<R>) -> Vec<String> {
    let at_first = running.programs();
    if at_first.is_empty() {
        return at_first;
    }
    let since = trial.injector.events().len();
    let is_baseline = trial.spec.is_baseline;
    let patience = if is_baseline { LEAK_IN_BASELINE } else { LEAK };
    tokio::select! {
        biased;
        () = running.run.gone() => {}
        () = running.rest(patience) => return running.programs(),
    }
    // A job that hands its work to the background does so on purpose, and a fault only makes that
    // work slow.
    let events = trial.injector.events();
    let mut visits = events.iter().skip(since).filter_map(Event::visit);
    let worked_on = is_baseline && visits.any(|visit| visit.process == running.process);
    if worked_on { at_first } else { Vec::new() }
}

/// An orphan may yet have an effect, so it gets its job's grace to end.
pub(crate) async fn let_leftovers_finish<R: Runtime>(trial: &Trial<R>, since: Duration) {
    for job in &trial.spec.jobs {
        for running in trial.runs_of(&job.name) {
            let left = (since + job.grace).saturating_sub(trial.runtime.now());
            tokio::select! {
                biased;
                () = running.run.gone() => {}
                () = trial.runtime.sleep(left) => {}
            }
        }
    }
}
