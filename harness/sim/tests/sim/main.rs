//! The simulation, through its public API.

mod checks;
mod determinism;
mod faults;
mod first;
mod hosts;
mod manual;
mod mistakes;
mod plans;
mod time;
mod transactions;

use std::time::Duration;

use atmostonce_sim::{Exit, Host, Outcome, Plan, Record, Sim, Stub};

const CHARGE: &str = "api POST /v1/charges";
const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

fn provider() -> Stub {
    Stub::new().effect("POST /v1/charges", "charge")
}

async fn charge<S>(host: &Host<S>) -> Result<(), String> {
    let reply = host
        .http_client("api")
        .post("/v1/charges", "{}")
        .await
        .map_err(|error| error.to_string())?;
    if reply.status().is_success() {
        Ok(())
    } else {
        Err(reply.status().to_string())
    }
}

async fn charge_once<S>(host: Host<S>) -> Exit {
    charge(&host).await.into()
}

/// The classic fault: it tries again, with no idempotency key.
async fn charge_until_it_works<S>(host: Host<S>) -> Exit {
    for _ in 0..5 {
        if charge(&host).await.is_ok() {
            return Exit::done();
        }
    }
    Exit::unknown("gave up")
}

fn record<S: 'static>(sim: &Sim<S>, faults: &[&str]) -> Record {
    sim.record(&Plan::new(faults.iter().copied())).unwrap()
}

/// Each finding as `CHECK with PLAN`.
fn found(outcome: &Outcome) -> Vec<String> {
    outcome
        .findings()
        .iter()
        .map(|each| format!("{} with {}", each.check, each.plan.faults().join("; ")))
        .collect()
}
