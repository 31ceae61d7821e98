//! Searches in worlds that put one of the ledger's rules at stake. None names a plan.

use std::time::Duration;

use atmostonce_sim::{Claim, Exit, Record, Route, Sim, Stub};
use scenarios::mcp_provider::router;
use subject_ledger::{Error, Outcome, Resolution, State, Verdict};
use subject_store::{Dialect, params};
use tokio::time::sleep;

use crate::exploration::with_checkout;
use crate::world::{
    Book, CHARGE,
    Provider::{Http, Mcp},
    RECEIPT, Shop, World, call, hear, id, ledger, without_provider,
};

const SECOND: Duration = Duration::from_secs(1);

/// The job has five seconds, unless a transaction stalls.
fn promptly(sim: Sim<World>) -> Sim<World> {
    let reason = "The store's timeout is on the real connection, which is not simulated.";
    sim.deadline(5 * SECOND)
        .accept("settles", "stall-* at *db record *", reason)
}

fn charges() -> Route {
    Route::new("POST /v1/charges").effect("charge {body.order}")
}

fn with_routes(name: &str, charge: Route, look_up: Route) -> Sim<World> {
    let api = Stub::new().route(charge).route(look_up);
    without_provider(name, Dialect::Sqlite).stub("api", api)
}

fn look_up() -> Route {
    Route::new("GET /v1/charges/{order}")
}

/// Notes the result that a caller was given.
fn take_result(shop: &Shop, answer: Result<Outcome, Error>) {
    if let Some(result) = answer.ok().and_then(|outcome| outcome.record.result) {
        shop.state().tell(String::from_utf8_lossy(&result).into());
    }
}

async fn all_results_are_the_receipt(world: &World, _: &Record) -> Result<(), String> {
    let wrong = world.told().into_iter().find(|result| result != RECEIPT);
    wrong.map_or(Ok(()), |result| Err(format!("a caller got {result:?}")))
}

/// The link counts the charge, so that the harness knows which reply is its.
#[test]
fn a_reply_that_was_heard_is_kept_and_closing_takes_a_bounded_time() {
    let tool = "POST /mcp tools/call charge";
    let routes = Stub::new().effect(tool, "charge {body.params.arguments.order}");
    let sim = without_provider("heard", Dialect::Sqlite)
        .service_behind("mcp", routes, |host, listener| {
            axum::serve(listener, router("mcp", Book(host)))
        })
        .job("shop", |shop| async move {
            let ledger = ledger(&shop).with_timeout(SECOND);
            hear(&shop, ledger.call(&id(), &Mcp.charge()).await)
        });
    promptly(sim).no_false_unknown().check();
}

#[test]
fn a_caller_that_cancels_is_not_kept_waiting() {
    let sim = Http
        .sim("impatient", Dialect::Sqlite)
        .job("shop", |shop| async move {
            let (ledger, id, charge) = (ledger(&shop), id(), Http.charge());
            hear(&shop, ledger.call_until(&id, &charge, sleep(SECOND)).await)
        });
    promptly(sim).check();
}

/// No parser can tell that a part of it is missing.
#[test]
fn a_reply_in_plain_text_is_stored_whole_or_not_at_all() {
    let plain = charges().reply(200, RECEIPT);
    with_routes(
        "text",
        plain.header("content-type", "text/plain"),
        look_up(),
    )
    .job("shop", |shop| async move {
        take_result(&shop, ledger(&shop).call(&id(), &Http.charge()).await);
        Exit::done()
    })
    .verify(all_results_are_the_receipt)
    .check();
}

#[test]
fn a_provider_that_answers_each_lookup_with_another_order_settles_nothing() {
    let other = look_up().reply(200, r#"{"order":41}"#);
    let sim = with_routes("other-order", charges().reply(200, RECEIPT), other);
    with_checkout(sim, Http).check();
}

#[test]
fn a_result_that_is_damaged_at_any_moment_reaches_no_caller() {
    const DAMAGE: &str = "UPDATE ledger_calls SET result = X'7B7D' WHERE result IS NOT NULL";
    Http.sim("damage", Dialect::Sqlite)
        .job("shop", |shop| async move {
            for _ in 0..2 {
                take_result(&shop, ledger(&shop).call(&id(), &Http.charge()).await);
            }
            Exit::done()
        })
        .claims(async |world| {
            let results = world.told().into_iter();
            results.map(|_| (CHARGE.to_owned(), Claim::Done)).collect()
        })
        .action("damage", async |world| {
            let damage = |tx: subject_store::Tx| async move { tx.execute(DAMAGE, params![]).await };
            world.store.transaction("damage", damage).await.unwrap();
        })
        .verify(all_results_are_the_receipt)
        .check();
}

#[test]
fn a_call_and_a_lookup_beside_it_agree_on_the_result_however_slow_either_is() {
    let found = look_up().lookup("charge {path.order}");
    let found = found.reply(200, r#"{"order":42,"found":true}"#);
    with_routes("two-answers", charges().reply(200, RECEIPT), found)
        .job("shop", |shop| async move {
            let (ledger, id) = (ledger(&shop), id());
            let call = async { take_result(&shop, ledger.call(&id, &Http.charge()).await) };
            let look_up = async {
                sleep(SECOND).await;
                take_result(&shop, ledger.reconcile(&id, &Http.lookup()).await);
            };
            tokio::join!(call, look_up);
            Exit::done()
        })
        .faults(&["delay"])
        .stall(5 * SECOND)
        .verify(async |world, _| {
            let mut results = world.told();
            results.dedup();
            let agree = results.len() <= 1;
            (agree.then_some(())).ok_or(format!("the callers got {results:?}"))
        })
        .check();
}

/// A `late` request is left out: that one lands after the operator has looked is the operator's risk.
#[test]
fn an_operator_who_finds_no_charge_cannot_fail_a_call_that_is_about_to_make_it() {
    Http.sim("operator", Dialect::Sqlite)
        .job("shop", |shop| call(shop, Http))
        .job("operator", |shop| async move {
            let found = shop.http_client("api").get("/v1/charges/42").await;
            if found.is_ok_and(|reply| reply.status() == 404) {
                let failed = Resolution::new(Verdict::Failed, "ada", "not in the export").unwrap();
                if let Ok(record) = ledger(&shop).resolve(&id(), failed).await {
                    assert_eq!(record.state, State::Failed);
                    shop.state().tell("resolved".into());
                }
            }
            Exit::done()
        })
        .faults(&["race", "crash", "crash-after"])
        .verify(async |world, trial| {
            let is_false = trial.count(CHARGE) > 0 && world.told().contains(&"resolved".into());
            (!is_false)
                .then_some(())
                .ok_or("a call was resolved as failed, and then charged".into())
        })
        .check();
}
