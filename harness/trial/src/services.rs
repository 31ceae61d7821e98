//! Services: started before the jobs, and again whenever they end.

use std::future::pending;
use std::rc::Rc;

use atmostonce_model::{Exit, Role};
use tracing::debug;

use crate::runtime::{Broken, RunHandle, Runtime};
use crate::spec::ServiceSpec;
use crate::trial::Trial;

/// A service that ends more often than this in one trial is not going to recover.
const MOST_STARTS: usize = 20;

pub(crate) fn start<R: Runtime>(trial: &Rc<Trial<R>>) {
    if trial.readiness.mark_started() {
        return;
    }
    for index in 0..trial.spec.services.len() {
        let own = trial.clone();
        trial.runtime.spawn(async move {
            own.record_failure(keep_up(&own, &own.spec.services[index]).await);
        });
    }
}

pub(crate) async fn until_ready<R: Runtime>(trial: &Trial<R>) {
    for service in &trial.spec.services {
        let _waiting = trial.timeout.waiting_for(&format!(
            "service `{}` to be ready, that is for {}",
            service.name, service.sign_of_life
        ));
        trial.readiness.until_ready(&service.name).await;
    }
}

async fn keep_up<R: Runtime>(trial: &Trial<R>, service: &ServiceSpec) -> Result<(), Broken> {
    let name = &service.name;
    for _ in 0..MOST_STARTS {
        let running = trial.start(name, Role::Service).await?;
        let become_ready = async {
            trial.runtime.until_ready(name, &running.run).await?;
            if !running.is_struck() {
                debug!(service = name, "ready");
                trial.readiness.mark_up(name);
            }
            pending().await
        };
        let has_finished = async {
            let exit = running.run.exited().await;
            let expected_from = trial.ends_expected_from.get();
            let is_expected = expected_from.is_some_and(|from| trial.runtime.now() >= from);
            if !is_expected || exit != Exit::Code(0) || running.is_struck() {
                pending().await
            }
        };
        let exit = tokio::select! {
            biased;
            () = has_finished => return Ok(()),
            (exit, _) = running.end(std::future::pending(), service.grace) => exit,
            broken = become_ready => return broken,
        };
        trial.record_end(&running, exit);
        trial.readiness.mark_down(name);
        if trial.spec.is_baseline {
            return Err(format!(
                "service `{name}` ended by itself ({exit}) with no fault injected"
            ));
        }
    }
    Err(format!(
        "service `{name}` ended {MOST_STARTS} times in one trial, and was not started again"
    ))
}
