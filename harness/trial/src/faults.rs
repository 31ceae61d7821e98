//! The faults that strike a process and not a connection. A link holds the call meanwhile.

use std::rc::Rc;
use std::time::Duration;

use atmostonce_links::{Caller, ProcessFault};
use atmostonce_model::{Cause, Role};
use tracing::debug;

use crate::elapsed::SETTLED;
use crate::running::Running;
use crate::runtime::{Broken, RunHandle, Runtime};
use crate::trial::Trial;
use crate::{race, second_run};

/// Returns whether the process that made the call lives on.
pub(crate) async fn strike<R: Runtime>(
    trial: &Rc<Trial<R>>,
    fault: ProcessFault,
    caller: &Caller,
    link: &str,
) -> Result<bool, Broken> {
    debug!(?fault, process = caller.process, link, "striking");
    match &fault {
        ProcessFault::Action(name) => return trial.runtime.act(name).await.map(|()| true),
        ProcessFault::Restart => return trial.runtime.restart_server(link).await.map(|()| true),
        _ => {}
    }
    let (running, pid) = find_caller(trial, caller, &fault).await?;
    let run = &running.run;
    let is_alive = || {
        let mut processes = run.processes().into_iter();
        processes.any(|(each, _)| pid.is_none_or(|pid| each == pid))
    };
    let died = async {
        let polled = async {
            while is_alive() {
                trial.runtime.sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::select! {
            biased;
            () = run.gone() => {}
            () = polled => {}
        }
    };
    match fault {
        ProcessFault::Crash => {
            mark(trial, &running, Cause::Crashed);
            run.kill_group();
            run.group_gone().await;
        }
        ProcessFault::CrashOne => {
            let pid = pid.ok_or("`crash-one` cannot tell which process made the call")?;
            if run.is_first(pid) {
                mark(trial, &running, Cause::Crashed);
                running.orphaned.set(true);
            }
            run.kill_one(pid);
            tokio::select! {
                biased;
                () = died => {}
                () = running.rest(SETTLED) => {}
            }
        }
        ProcessFault::Cancel => {
            mark(trial, &running, Cause::Cancelled);
            tokio::select! {
                biased;
                () = trial.runtime.cancel(run, grace(trial, &running.process)) => {}
                () = died => {}
            }
            // The grace starts here, as the program could not finish while its reply was held.
            running.grace_begins.notify_one();
        }
        ProcessFault::Overlap => {
            let overlap = second_run::overlap(trial, &running);
            running.holding(overlap).await?;
        }
        ProcessFault::Pause(length) => {
            let pause = second_run::pause(trial, &running, length);
            running.holding(pause).await?;
        }
        ProcessFault::Race => {
            let race = race::let_rivals_run(trial, &running);
            running.holding(race).await?;
        }
        ProcessFault::GiveWay => running.holding(race::let_job_finish(trial)).await,
        ProcessFault::Action(_) | ProcessFault::Restart => {}
    }
    Ok(is_alive())
}

/// A service is marked down at once, so that no new connection races its end.
fn mark<R: Runtime>(trial: &Trial<R>, running: &Running<R>, cause: Cause) {
    if !running.has_exited() {
        running.cause.set(cause);
        trial.readiness.mark_down(&running.process);
    }
}

/// The run that made a call, and the very process if that matters and it is still there.
async fn find_caller<R: Runtime>(
    trial: &Trial<R>,
    caller: &Caller,
    fault: &ProcessFault,
) -> Result<(Rc<Running<R>>, Option<u32>), Broken> {
    // A quick program can call before its start has been reported.
    drop(trial.starting.write().await);
    let process = caller.process.as_deref().unwrap_or_default();
    let mut runs = trial.runs_of(process);
    runs.retain(|running| (running.role == Role::Copy) == caller.copy);
    // The search can be slow, and meanwhile the caller's own timeout is running.
    if runs.len() > 1 || matches!(fault, ProcessFault::CrashOne | ProcessFault::Cancel) {
        for running in runs.iter().rev() {
            if let Some(pid) = running.run.caller(caller.peer) {
                return Ok((running.clone(), Some(pid)));
            }
        }
    }
    let latest = runs.pop().map(|running| (running, None));
    latest.ok_or_else(|| format!("a call came from `{process}`, which has not started"))
}

fn grace<R: Runtime>(trial: &Trial<R>, process: &str) -> Duration {
    let of_job = trial.spec.job(process).map(|job| job.grace);
    let mut services = trial.spec.services.iter();
    let of_service = services.find_map(|each| (each.name == process).then_some(each.grace));
    of_job.or(of_service).unwrap_or(Duration::MAX)
}
