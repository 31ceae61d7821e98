//! Every fault at every point of a call, its recovery and its reconciliation.

use atmostonce_sim::{Record, Sim, on_all_cores};
use serde_json::Value;
use subject_ledger::State;
use subject_store::Dialect;

use crate::world::{CHARGE, Provider, TIMEOUT, World, call, hear, id, ledger};

fn shop(provider: Provider, dialect: Dialect) -> Sim<World> {
    with_checkout(provider.sim("ledger", dialect), provider)
}

/// Adds a job that makes the call, and whose recovery makes it again and then looks it up.
pub fn with_checkout(sim: Sim<World>, provider: Provider) -> Sim<World> {
    sim.job("shop", move |shop| call(shop, provider))
        .recover(move |shop| async move {
            let ledger = ledger(&shop);
            match ledger.call(&id(), &provider.charge()).await {
                Ok(outcome) if outcome.record.state == State::Unknown => {
                    hear(&shop, ledger.reconcile(&id(), &provider.lookup()).await)
                }
                answer => hear(&shop, answer),
            }
        })
        .attempts(2)
        .overlap()
        .faults(&["default", "garble-reply"])
        .verify(the_store_bears_out_what_was_said)
        .timeout(TIMEOUT * 60)
        .fail_fast()
}

async fn the_store_bears_out_what_was_said(world: &World, trial: &Record) -> Result<(), String> {
    let stored = world.stored().await;
    if trial.count(CHARGE) > 0 && stored.is_none() {
        return Err("there is a charge with no intent".into());
    }
    let was_told = |start| world.told().iter().any(|line| line.starts_with(start));
    if trial.count(CHARGE) > 0 && was_told("failed") {
        return Err("a caller was told `failed`, and there is a charge".into());
    }
    if was_told("unknown, cleanup") {
        return Err("a caller was told of the cleanup, and not why its call is unknown".into());
    }
    let result = stored.and_then(|record| record.result);
    if was_told("done") && result.is_none() {
        return Err("a caller was told `done`, and no result is stored".into());
    }
    let is_receipt = |result: Value| {
        [&result, &result["structuredContent"]]
            .iter()
            .any(|receipt| receipt["order"] == 42)
            || result["contents"][0]["uri"] == "charge://42"
    };
    match result {
        Some(bytes) if !serde_json::from_slice(&bytes).is_ok_and(is_receipt) => {
            Err(format!("{bytes:?} is no receipt"))
        }
        _ => Ok(()),
    }
}

#[test]
fn an_http_call_holds_under_any_two_faults() {
    shop(Provider::Http, Dialect::Sqlite).depth(2).check();
}

#[test]
fn an_mcp_call_holds_under_any_two_faults() {
    on_all_cores(|| shop(Provider::Mcp, Dialect::Sqlite).depth(2)).check();
}

/// A 404 is how a server says that a session has expired.
#[test]
fn an_mcp_call_holds_when_its_session_is_lost_or_expires() {
    shop(Provider::Mcp, Dialect::Sqlite)
        .faults(&["drop-request", "404-after"])
        .depth(2)
        .check();
}

#[test]
fn two_callers_of_one_call_hold_in_any_order() {
    shop(Provider::Http, Dialect::Sqlite)
        .faults(&["race"])
        .check();
}

#[test]
fn calls_hold_under_any_fault_on_postgres() {
    shop(Provider::Http, Dialect::Postgres).check();
    shop(Provider::Mcp, Dialect::Postgres).check();
}

#[test]
fn calls_hold_under_any_fault_on_mysql() {
    shop(Provider::Http, Dialect::MySql).check();
    shop(Provider::Mcp, Dialect::MySql).check();
}

#[test]
#[ignore = "takes minutes; `just ledger-depth-3` runs it"]
fn an_http_call_holds_under_any_three_faults() {
    on_all_cores(|| shop(Provider::Http, Dialect::Sqlite).depth(3)).check();
}
