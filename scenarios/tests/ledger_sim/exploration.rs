//! Every fault at every point of a call, its recovery and its reconciliation.

use atmostonce_sim::{Record, Sim, on_all_cores};
use serde_json::Value;
use subject_ledger::State;
use subject_store::Dialect;

use crate::world::{CHARGE, Provider, TIMEOUT, World, call, hear, id, ledger};

fn shop(provider: Provider, dialect: Dialect) -> Sim<World> {
    provider
        .sim("ledger", dialect)
        .job("shop", move |shop| call(shop, provider))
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
    let result = stored.and_then(|record| record.result);
    if world.told().iter().any(|line| line.starts_with("done")) && result.is_none() {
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
