//! Stored results, reconciliation and operators.

use std::time::Duration;

use atmostonce_sim::{
    Claim::{Done, Failed, Unknown},
    Exit, Route, Sim, Stub,
};
use subject_ledger::{Error, Lookup, Resolution, State, Verdict};
use subject_store::{Dialect, params};
use tokio::time::sleep;

use crate::world::{
    CHARGE,
    Provider::{Http, Mcp},
    RECEIPT, SLOW_INTENT, Shop, TIMEOUT, World, api, call, endpoint, expect, hear, id, ledger,
    without_provider,
};

async fn reconcile(shop: Shop, lookup: Lookup) -> Exit {
    hear(&shop, ledger(&shop).reconcile(&id(), &lookup).await)
}

async fn resolve(shop: &Shop, verdict: Verdict, operator: &str) -> Result<(), Error> {
    let resolved = ledger(shop)
        .resolve(
            &id(),
            Resolution::new(verdict, operator, "the provider's export").unwrap(),
        )
        .await;
    shop.state().tell(format!(
        "{operator}: {:?}",
        resolved.as_ref().map(|record| record.state)
    ));
    resolved.map(drop)
}

#[test]
fn a_damaged_result_is_an_error_and_no_reason_to_call_again() {
    for damage in [
        "result = X'7B7D'",
        "result = NULL",
        "result_digest = NULL",
        "state = 'unknown'",
    ] {
        let sim = Http
            .sim("damage", Dialect::Sqlite)
            .job("shop", |shop| call(shop, Http))
            .rerun()
            .attempts(2);
        let sim = sim
            .claims(async |_| vec![(CHARGE.to_owned(), Done)])
            .action("damage", async move |world| {
                let sql = format!("UPDATE ledger_calls SET {damage}");
                world
                    .store
                    .transaction(
                        "damage",
                        |tx| async move { tx.execute(&sql, params![]).await },
                    )
                    .await
                    .unwrap();
            });
        expect(
            sim,
            &[
                "crash-after at db record result #1",
                "damage at db record intent #2",
            ],
            1,
            Done,
            &["Corrupt"],
        );
    }
}

#[test]
fn a_stored_result_is_not_replaced_by_a_later_answer() {
    const FOUND: &str = r#"{"order":42,"found":true}"#;
    let stub = Stub::new()
        .route(
            Route::new("POST /v1/charges")
                .effect("charge {body.order}")
                .reply(200, RECEIPT),
        )
        .route(
            Route::new("GET /v1/charges/{order}")
                .lookup("charge {path.order}")
                .reply(200, FOUND),
        );
    let sim = without_provider("two-answers", Dialect::Sqlite)
        .stub("api", stub)
        .job("shop", |shop| async move {
            let ledger = ledger(&shop);
            let id = id();
            let charge = Http.charge();
            let lookup = Http.lookup();
            let meanwhile = async {
                sleep(Duration::from_secs(1)).await;
                ledger.reconcile(&id, &lookup).await
            };
            let (called, reconciled) = tokio::join!(ledger.call(&id, &charge), meanwhile);
            assert_eq!(called.unwrap().record, reconciled.unwrap().record);
            shop.state().tell(
                String::from_utf8(ledger.get(&id).await.unwrap().result.unwrap().into()).unwrap(),
            );
            Exit::done()
        });
    expect(
        sim,
        &["delay at api POST /v1/charges #1 for 5s"],
        1,
        Done,
        &[FOUND],
    );
}

#[test]
fn a_lookup_that_matches_settles_the_call_and_is_retried_as_a_read() {
    let sim = Http
        .checkout("found")
        .recover(|shop| reconcile(shop, Http.lookup()));
    let faults = [
        "drop-reply at api POST /v1/charges #1",
        "503 at api GET /v1/charges/{order} #1",
    ];
    expect(sim, &faults, 1, Done, &["unknown, dispatch: lost", "done"]);
    let sim = Mcp
        .checkout("found-by-mcp")
        .recover(|shop| reconcile(shop, Mcp.lookup()));
    expect(
        sim,
        &["crash-after at shop:mcp POST /mcp tools/call charge #1"],
        1,
        Done,
        &["done"],
    );
}

#[test]
fn the_pauses_between_lookups_grow() {
    let sim = Http.checkout("pauses").recover(|shop| async move {
        let started = shop.elapsed();
        let exit = reconcile(shop.clone(), Http.lookup()).await;
        shop.state().tell(format!(
            "{} tenths of a second",
            (shop.elapsed() - started).as_millis() / 100
        ));
        exit
    });
    let faults = [
        "drop-reply at api POST /v1/charges #1",
        "503 at api GET /v1/charges/{order} #1",
        "503 at api GET /v1/charges/{order} #2",
    ];
    expect(
        sim,
        &faults,
        1,
        Done,
        &["unknown, dispatch: lost", "done", "3 tenths of a second"],
    );
}

#[test]
fn not_found_leaves_the_call_unknown_since_the_request_may_still_land() {
    let sim = Http
        .checkout("not-found")
        .recover(|shop| reconcile(shop, Http.lookup()));
    let told = &["unknown, dispatch: lost", "unknown, lookup: not-found"];
    expect(sim, &["late at api POST /v1/charges #1"], 1, Unknown, told);
}

#[test]
fn a_lookup_that_finds_another_order_settles_nothing() {
    let other = Lookup::http(endpoint("http://api/v1/charges/42"), "/order", "43").unwrap();
    let sim = Http
        .checkout("mismatch")
        .recover(move |shop| reconcile(shop, other.clone()));
    let told = &["unknown, dispatch: lost", "unknown, lookup: mismatch"];
    expect(
        sim,
        &["drop-reply at api POST /v1/charges #1"],
        1,
        Unknown,
        told,
    );
}

/// Ada and Bob work from one list, and each resolves as done what the provider shows.
async fn operate(shop: Shop) -> Exit {
    let Ok(listed) = ledger(&shop).unknown(None, 10).await else {
        return Exit::unknown("no list");
    };
    let charged = shop
        .http_client("api")
        .get("/v1/charges/42")
        .await
        .is_ok_and(|reply| reply.status() == 200);
    if charged && listed.iter().any(|record| record.id == id()) {
        let ada = resolve(&shop, Verdict::Done, "ada").await;
        return ada.or(resolve(&shop, Verdict::Done, "bob").await).into();
    }
    Exit::done()
}

fn two_operators(dialect: Dialect) -> Sim<World> {
    let sim = without_provider("two-operators", dialect)
        .stub("api", api(503))
        .job("shop", |shop| async move {
            call(shop, Http).await;
            Exit::done()
        });
    let operators = sim.job("operators", operate);
    operators
        .after("shop")
        .rerun()
        .attempts(2)
        .verify(async |world, _| {
            let winners = Vec::from_iter(
                world
                    .told()
                    .iter()
                    .filter_map(|line| line.strip_suffix(": Ok(Done)").map(str::to_owned)),
            );
            let stored = world
                .stored()
                .await
                .and_then(|record| record.resolution)
                .map(|resolution| resolution.operator);
            let agree = winners.iter().all(|winner| Some(winner) == stored.as_ref());
            agree.then_some(()).ok_or(format!(
                "{winners:?} resolved the call, and {stored:?} is on record"
            ))
        })
}

#[test]
fn a_call_is_resolved_once_under_any_fault_and_under_two_that_leave_a_write_in_doubt() {
    two_operators(Dialect::Sqlite).check();
    two_operators(Dialect::Sqlite)
        .faults(&["drop-reply", "late"])
        .depth(2)
        .check();
}

#[test]
fn a_call_is_resolved_once_on_the_database_servers() {
    for dialect in [Dialect::Postgres, Dialect::MySql] {
        expect(
            two_operators(dialect),
            &[SLOW_INTENT],
            1,
            Done,
            &[
                "unknown, dispatch: unavailable",
                "ada: Ok(Done)",
                "bob: Err(Settled)",
            ],
        );
    }
}

#[test]
fn a_call_cannot_be_resolved_until_its_caller_has_given_up_or_its_deadline_has_passed() {
    let sim = Http
        .sim("hasty-operator", Dialect::Sqlite)
        .job("shop", |shop| call(shop, Http));
    let sim = sim.job("operator", |shop| async move {
        for wait in [Duration::from_secs(1), TIMEOUT] {
            sleep(wait).await;
            let _refusal = resolve(&shop, Verdict::Failed, "ada").await;
        }
        Exit::done()
    });
    let told = &["ada: Err(InFlight)", "done", "ada: Err(Settled)"];
    expect(
        sim.clone(),
        &["delay at shop:api POST /v1/charges #1 for 5s"],
        1,
        Done,
        told,
    );
    expect(
        sim,
        &["crash at shop:api POST /v1/charges #1"],
        0,
        Failed,
        &["ada: Err(InFlight)", "ada: Ok(Failed)"],
    );
}

#[test]
fn a_result_that_lands_after_a_wrong_resolution_sets_the_state_and_the_resolution_stays_on_record()
{
    let sim = Http.checkout("wrong-operator").recover(|shop| async move {
        sleep(TIMEOUT * 2).await;
        resolve(&shop, Verdict::Failed, "ada").await.into()
    });
    let sim = sim.skip("no-false-failure").verify(async |world, trial| {
        let stored = world
            .stored()
            .await
            .map(|record| (record.state, record.resolution.is_some()));
        (stored == Some((State::Done, !trial.faults().is_empty())))
            .then_some(())
            .ok_or(format!("{stored:?} is stored"))
    });
    expect(
        sim,
        &["late at db record result #1"],
        1,
        Done,
        &["unknown, receipt: maybe-stored", "ada: Ok(Failed)"],
    );
}
