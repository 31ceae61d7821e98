//! The simulation, through its public API.

mod checks;
mod cores;
mod determinism;
mod faults;
mod first;
mod hosts;
mod manual;
mod mistakes;
mod plans;
mod races;
mod time;
mod transactions;

use std::time::Duration;

use atmostonce_sim::{Exit, Finding, Host, Outcome, Plan, Record, Sim, Stub};

const CHARGE: &str = "api POST /v1/charges";
const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

fn provider() -> Stub {
    Stub::new().effect("POST /v1/charges", "charge")
}

/// A simulation with the provider, and no job yet.
fn paying() -> Sim {
    Sim::new("pay").stub("api", provider())
}

async fn charge<S>(host: &Host<S>) -> Result<(), String> {
    match host.http_client("api").post("/v1/charges", "{}").await {
        Ok(reply) if reply.status().is_success() => Ok(()),
        Ok(reply) => Err(reply.status().to_string()),
        Err(error) => Err(error.to_string()),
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
    let line = |each: &Finding| format!("{} with {}", each.check, each.plan.faults().join("; "));
    outcome.findings().iter().map(line).collect()
}

/// The search has one finding: this check, with this plan.
#[track_caller]
fn assert_finds<S: 'static>(sim: &Sim<S>, check: &str, plan: &str) {
    assert_eq!(found(&sim.run()), [format!("{check} with {plan}")]);
}

/// A fault of this kind at the first charge.
fn at_charge(kind: &str) -> String {
    format!("{kind} at {CHARGE} #1")
}
