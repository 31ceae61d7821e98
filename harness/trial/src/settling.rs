//! The end of a trial: the wait for what goes on after the jobs have ended.

use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Capability, Event, Role, words};
use tracing::debug;

use crate::activity::{Activity, Setting};
use crate::elapsed::{Elapsed, SHORT_BACK_OFF, USUAL_BACK_OFF};
use crate::runtime::{RunHandle, Runtime};
use crate::spec::SHORT_STALL;
use crate::trial::Trial;
use crate::{jobs, observe, services};

/// Work that goes on for this long, or for this many turns, is not going to end.
const LONGEST_WORK: Duration = Duration::from_secs(3600);
const MOST_TURNS: u32 = 50_000;
/// Added to the timeout: enough real time to tell a heartbeat, and then to see that nothing else
/// happens.
const SPARE_TIME: Duration = Duration::from_secs(40);
/// What a fault that is under way may cost, where programs poll through it.
const MOST_TURNS_OF_A_FAULT: u32 = 300;

/// The trial was not seen to its end, and its trace says so.
pub(crate) struct Unfinished;

/// Lets late requests land, and services and what jobs left behind do their work. It may end early
/// if a fault fires meanwhile, and must then be called again.
pub(crate) async fn let_background_finish<R: Runtime>(trial: &Trial<R>) -> Result<(), Unfinished> {
    let Some(length) = trial.spec.linger else {
        return settle(trial).await;
    };
    trial.injector.land_late_requests().await;
    linger(trial, length).await;
    jobs::let_leftovers_finish(trial, trial.runtime.now()).await;
    drain_jobs(trial).await
}

/// Gives services the time to get over the faults that are under way, and then `length`.
async fn linger<R: Runtime>(trial: &Trial<R>, length: Duration) {
    let injector = &trial.injector;
    if trial.spec.services.is_empty() {
        return injector.lift_lasting_faults();
    }
    let ride_out = async {
        injector.drained(None).await;
        trial.runtime.sleep(injector.lasting_faults_left()).await;
    };
    tokio::select! {
        biased;
        () = ride_out => {}
        () = trial.runtime.sleep(length.max(SHORT_STALL)) => {}
    }
    injector.lift_lasting_faults();
    services::until_ready(trial).await;
    trial.runtime.sleep(length).await;
    let services = trial.runs_where(|running| running.role == Role::Service);
    let runs: Vec<_> = services.iter().map(|each| each.run.clone()).collect();
    trial.runtime.until_asleep(&runs).await;
}

async fn settle<R: Runtime>(trial: &Trial<R>) -> Result<(), Unfinished> {
    let unfired = trial.injector.unfired();
    let has_fired = || trial.injector.unfired() != unfired;
    let jobs_ended = trial.runtime.now();
    ride_out_faults(trial).await;
    if has_fired() {
        return Ok(());
    }
    trial.injector.lift_lasting_faults();
    services::until_ready(trial).await;
    loop {
        until_idle(trial, has_fired).await?;
        if has_fired() {
            return Ok(());
        }
        // Only now, so that a service which looks before it sends again finds nothing.
        if !trial.injector.has_late_requests() {
            break;
        }
        debug!("landing the late requests");
        trial.injector.land_late_requests().await;
    }
    jobs::let_leftovers_finish(trial, jobs_ended).await;
    drain_jobs(trial).await
}

/// Lets a stall or an outage go on for long enough to fire a timeout, but ends it while a back-off
/// that has grown through it is still shorter than the wait that follows.
async fn ride_out_faults<R: Runtime>(trial: &Trial<R>) {
    let _untimed = trial.timeout.stop();
    let longest = trial.spec.stall.min(USUAL_BACK_OFF);
    let mut spent = Elapsed::default();
    while !trial.spec.is_baseline && any_in_background(trial) {
        let is_over = trial.injector.lasting_faults_left().is_zero() && trial.is_drained(None);
        let is_dear = spent.time >= SHORT_STALL
            && (spent.turns >= MOST_TURNS_OF_A_FAULT || spent.real >= SHORT_BACK_OFF);
        if is_over || (spent.time >= trial.longest_fault && (spent.time >= longest || is_dear)) {
            return;
        }
        spent = spent + trial.step(spent.time).await;
    }
}

/// Ends once the background has only polled or slept for longer than a back-off, or as soon as a
/// fault fires.
async fn until_idle<R: Runtime>(
    trial: &Trial<R>,
    has_fired: impl Fn() -> bool,
) -> Result<(), Unfinished> {
    if !any_in_background(trial) {
        return Ok(());
    }
    let _untimed = trial.timeout.stop();
    let spec = &trial.spec;
    let setting = Setting {
        is_baseline: spec.is_baseline,
        skips: spec.skips,
        infers: spec.observers.contents,
    };
    let mut activity = Activity::new(&spec.heartbeats, setting, &trial.injector.events());
    let read_effects = async || match spec.observers.show_work {
        true => observe::read_effects(trial).await.ok(),
        false => None,
    };
    let mut effects = read_effects().await;
    let mut total = Elapsed::default();
    let mut idle = Elapsed::default();
    let soon = trial.runtime.now() + SHORT_BACK_OFF;
    trial.ends_expected_from.update(|from| from.or(Some(soon)));
    while any_in_background(trial) && !has_fired() {
        let step = trial.step(idle.time).await;
        total = total + step;
        let worked = activity.any_work(&trial.injector.events(), total);
        if worked || awaits_an_answer(trial, &mut activity) {
            idle = Elapsed::default();
        } else if step.turns > 0 || background(trial).iter().all(|run| run.is_asleep()) {
            idle = idle + step;
        }
        if idle.outlasts_a_back_off(spec.skips) {
            let before = std::mem::replace(&mut effects, read_effects().await);
            if effects == before {
                debug!(after = ?total.time, "the background is idle");
                note_short_wait(trial, idle);
                break;
            }
            idle = Elapsed::default();
        }
        if total.time >= LONGEST_WORK
            || total.turns >= MOST_TURNS
            || total.real >= trial.timeout.length.saturating_add(SPARE_TIME)
        {
            return Err(never_settled(trial, &activity));
        }
    }
    Ok(())
}

fn awaits_an_answer<R: Runtime>(trial: &Trial<R>, activity: &mut Activity) -> bool {
    let events = trial.injector.events();
    activity.awaiting(&events).into_iter().any(|process| {
        let runs = trial.runs_of(process);
        runs.iter().any(|running| !running.run.is_gone()) && !trial.is_drained(Some(process))
    })
}

fn any_in_background<R: Runtime>(trial: &Trial<R>) -> bool {
    !trial.spec.services.is_empty() || !background(trial).is_empty()
}

/// What set-up and actions leave running makes no points, so only a reading of effects can show its
/// work.
fn background<R: Runtime>(trial: &Trial<R>) -> Vec<Rc<R::Run>> {
    let mut runs = if trial.spec.observers.find_effects() {
        trial.runtime.runs()
    } else {
        let runs = trial.runs.borrow();
        runs.iter().map(|running| running.run.clone()).collect()
    };
    runs.retain(|run| !run.is_gone());
    runs
}

fn note_short_wait<R: Runtime>(trial: &Trial<R>, idle: Elapsed) {
    if trial.spec.is_baseline && idle.time < USUAL_BACK_OFF {
        let why = if trial.spec.skips {
            "A program polls so fast that"
        } else {
            "On the real clock,"
        };
        trial.injector.note(format!(
            "{why} work which comes more than {} after the last may be missed. `linger` sets a \
             longer wait.",
            words::duration(SHORT_BACK_OFF)
        ));
    }
}

fn never_settled<R: Runtime>(trial: &Trial<R>, activity: &Activity) -> Unfinished {
    let mut why = "What runs in the background never settled into polling or sleeping.".to_owned();
    let events = trial.injector.events();
    if let Some(visit) = activity.latest.and_then(|at| events[at].visit()) {
        let operation = &visit.point.operation;
        why += &format!(" The last work was `{operation}` by `{}`.", visit.process);
    }
    drop(events);
    why += " `linger` ends each trial a set time after its jobs.";
    give_up(trial, why)
}

/// A write that is still with its server may yet have its effect, and no reading would show it.
async fn drain_jobs<R: Runtime>(trial: &Trial<R>) -> Result<(), Unfinished> {
    trial.drain(None).await;
    let jobs = trial.spec.jobs.iter();
    for job in jobs.filter(|job| !trial.is_drained(Some(&job.name))) {
        let events = trial.injector.events();
        let unanswered = events.iter().filter_map(Event::visit).rfind(|visit| {
            let is_due = visit.write && visit.capabilities.have(Capability::PromptAnswers);
            visit.process == job.name && is_due && visit.answer.is_none()
        });
        if let Some(visit) = unanswered {
            let why = format!(
                "The server never answered `{}` from `{}`, so its outcome was not seen. If it is \
                 a long poll, list it as `harmless`.",
                visit.point.operation, job.name
            );
            drop(events);
            return Err(give_up(trial, why));
        }
    }
    Ok(())
}

fn give_up<R: Runtime>(trial: &Trial<R>, why: String) -> Unfinished {
    debug!("giving up on the background");
    trial.injector.note(why);
    trial.injector.record(trial.timeout.timed_out());
    Unfinished
}
