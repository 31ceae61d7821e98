//! What leaves a call unknown, and that nothing is sent because of it.

use std::time::Duration;

use atmostonce_sim::{
    Case,
    Claim::{Done, Unknown},
};
use subject_ledger::{CallId, Request, State};
use subject_store::Dialect;
use tokio::time::sleep;

use crate::world::{
    CHARGE,
    Provider::{Http, Mcp},
    SLOW_INTENT, call, endpoint, expect, hear, id, ledger,
};

const CUT_STREAM: &str = "cut-reply at shop:mcp POST /mcp tools/call charge #1";

#[test]
fn nothing_is_dispatched_unless_the_intent_is_known_to_be_committed() {
    let sim = Http.checkout("intent");
    expect(
        sim.clone(),
        &["drop-reply at db record intent #1"],
        0,
        Unknown,
        &["intent: maybe-stored", "unknown"],
    );
    expect(
        sim.clone(),
        &["abort at db record intent #1"],
        1,
        Done,
        &["intent: not-stored", "done"],
    );
    sim.attempts(1)
        .depth(0)
        .case(
            Case::new("no intent")
                .fault("abort at db record intent #1")
                .effect(CHARGE, 0),
        )
        .check();
}

#[test]
fn a_second_caller_does_not_dispatch_a_call_that_is_in_flight() {
    let sim = Http.checkout("two-callers").overlap();
    expect(
        sim,
        &["overlap at api POST /v1/charges #1"],
        1,
        Done,
        &["unknown", "done"],
    );
}

#[test]
fn the_same_id_with_other_arguments_is_refused() {
    let sim = Http
        .sim("other-arguments", Dialect::Sqlite)
        .job("shop", |shop| async move {
            call(shop.clone(), Http).await;
            let other = Request::http(endpoint("http://api/v1/charges"), "POST", r#"{"order":43}"#)
                .unwrap();
            hear(&shop, ledger(&shop).call(&id(), &other).await);
            ().into()
        });
    expect(sim.clone(), &[SLOW_INTENT], 1, Done, &["done", "Conflict"]);
    expect(
        sim,
        &["drop-request at api POST /v1/charges #1"],
        0,
        Unknown,
        &["unknown, dispatch: lost", "Conflict"],
    );
}

#[test]
fn a_timeout_before_dispatch_is_unknown_and_nothing_is_sent_later() {
    let told = &["unknown, open: timeout", "unknown"];
    expect(
        Mcp.checkout("slow-open"),
        &["stall-request at shop:mcp POST /mcp initialize #1"],
        0,
        Unknown,
        told,
    );
    let told = &["unknown, dispatch: timeout", "unknown"];
    expect(
        Http.checkout("slow-intent"),
        &["delay at db record intent #1 for 2m"],
        0,
        Unknown,
        told,
    );
}

#[test]
fn a_cancelled_call_is_unknown_and_not_resent() {
    expect(
        Http.checkout("dropped"),
        &["cancel-after at api POST /v1/charges #1"],
        1,
        Unknown,
        &["unknown"],
    );

    let impatient = Http
        .sim("cancelled", Dialect::Sqlite)
        .job("shop", |shop| async move {
            hear(
                &shop,
                ledger(&shop)
                    .call_until(&id(), &Http.charge(), sleep(Duration::from_secs(1)))
                    .await,
            )
        });
    let sim = impatient.rerun().attempts(2);
    let told = &["unknown, dispatch: cancelled", "unknown"];
    expect(
        sim.clone(),
        &["stall-reply at api POST /v1/charges #1"],
        1,
        Unknown,
        told,
    );
    expect(
        sim,
        &["delay at db record result #1 for 5s"],
        1,
        Done,
        &["done"],
    );
}

#[test]
fn a_lost_response_or_a_503_is_unknown_and_not_resent() {
    let sim = Http.checkout("no-answer");
    let lost = &["unknown, dispatch: lost", "unknown"];
    let unavailable = &["unknown, dispatch: unavailable", "unknown"];
    expect(
        sim.clone(),
        &["drop-reply at api POST /v1/charges #1"],
        1,
        Unknown,
        lost,
    );
    expect(
        sim.clone(),
        &["503 at api POST /v1/charges #1"],
        0,
        Unknown,
        unavailable,
    );
    expect(
        sim,
        &["503-after at api POST /v1/charges #1"],
        1,
        Unknown,
        unavailable,
    );
}

#[test]
fn a_404_for_a_tool_call_does_not_send_it_again_in_a_new_session() {
    let fault = "404-after at shop:mcp POST /mcp tools/call charge #1";
    expect(
        Mcp.checkout("expired"),
        &[fault],
        1,
        Unknown,
        &["unknown, dispatch: not-found", "unknown"],
    );
}

#[test]
fn a_receipt_that_was_not_stored_is_unknown_and_not_resent() {
    let sim = Http.checkout("receipt");
    expect(
        sim.clone(),
        &["abort at db record result #1"],
        1,
        Unknown,
        &["unknown, receipt: not-stored", "unknown"],
    );
    expect(
        sim,
        &["drop-reply at db record result #1"],
        1,
        Done,
        &["unknown, receipt: maybe-stored", "done"],
    );
}

#[test]
fn an_invalid_or_cut_response_is_not_stored() {
    let invalid = &["unknown, dispatch: invalid", "unknown"];
    let lost = &["unknown, dispatch: lost", "unknown"];
    expect(
        Http.checkout("garbled"),
        &["garble-reply at api POST /v1/charges #1"],
        1,
        Unknown,
        invalid,
    );
    expect(
        Http.checkout("cut"),
        &["cut-reply at api POST /v1/charges #1"],
        1,
        Unknown,
        lost,
    );
    let told = &["unknown, dispatch: lost, cleanup: lost", "unknown"];
    expect(
        Mcp.checkout("cut-stream"),
        &[CUT_STREAM, "outage at shop:mcp GET /mcp #1"],
        1,
        Unknown,
        told,
    );
}

#[test]
fn a_cut_event_stream_is_resumed_without_repeating_the_call() {
    expect(Mcp.checkout("resumed"), &[CUT_STREAM], 1, Done, &["done"]);
}

#[test]
fn a_resource_is_kept_and_the_error_of_a_tool_is_kept_without_being_called_done() {
    let sim = Mcp
        .sim("other-answers", Dialect::Sqlite)
        .job("shop", |shop| async move {
            let ledger = ledger(&shop);
            let server = endpoint("http://mcp/mcp");
            let charged = call(shop.clone(), Mcp).await;
            for (name, request, state, words) in [
                (
                    "read",
                    Request::resource(server.clone(), "charge://42"),
                    State::Done,
                    "charge://42",
                ),
                (
                    "no order",
                    Request::tool(server, "charge", "{}").unwrap(),
                    State::Errored,
                    "name an order",
                ),
            ] {
                let record = ledger
                    .call(&CallId::new(name).unwrap(), &request)
                    .await
                    .unwrap()
                    .record;
                assert_eq!(record.state, state);
                assert!(String::from_utf8_lossy(&record.result.unwrap()).contains(words));
            }
            charged
        });
    expect(sim, &[SLOW_INTENT], 1, Done, &["done"]);
}
