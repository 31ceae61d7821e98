//! Idempotency keys, and the faults that providers have under them.

use super::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_key_is_honoured_in_its_usual_places_and_nowhere_else() {
    let aws = "X-Amz-Target: Ecs.RunTask\r\n";
    let tool = rpc(
        1,
        "tools/call",
        r#"{"name":"a","arguments":{"idempotencyKey":"k"}}"#,
    );
    let inline = r#"{"query":"mutation { pay(input: {idempotencyKey: \"k\"}) }"}"#;
    let input = r#"{"query":"mutation { pay }","variables":{"payment":{"idempotencyKey":"k"}}}"#;
    let entries = r#"{"QueueUrl":"q","Entries":[{"MessageDeduplicationId":"k"}]}"#;
    for (headers, body, effects) in [
        ("X-Idempotency-Key: k\r\n", "a=1", 1),
        ("paypal-request-id: k\r\n", "a=1", 1),
        ("Idempotence-Key: k\r\n", "a=1", 1),
        ("", r#"{"idempotency_key":"k"}"#, 1),
        ("", "idempotency_key=k", 1),
        ("", &tool, 1),
        (aws, r#"{"clientToken":"k"}"#, 1),
        (aws, r#"{"QueueUrl":"q","MessageDeduplicationId":"k"}"#, 1),
        ("", "Action=RunInstances&Version=1&ClientToken=k", 1),
        ("", inline, 1),
        ("", input, 1),
        (aws, entries, 1),
        ("X-Request-Id: k\r\n", "a=1", 2),
        ("Idempotency-Key: \r\n", "a=1", 2),
        ("", r#"{"clientToken":"k"}"#, 2),
        ("", r#"{"metadata":{"idempotency_key":"k"}}"#, 2),
    ] {
        let bench = Bench::stub("");
        assert_eq!(
            bench.ask(&post("/a", headers, body).repeat(2)).await,
            EMPTY_OK.repeat(2)
        );
        assert_eq!(bench.effects().len(), effects, "{headers} {body}");
    }
}

const KEY: &str = "Idempotency-Key: k\r\n";

#[tokio::test(flavor = "local", start_paused = true)]
async fn another_path_or_query_under_a_key_is_refused_but_a_new_signature_is_not() {
    let bench = Bench::stub("");
    for (path, status) in [
        ("/o/41?n=1", 200),
        ("/o/42?n=1", 422),
        ("/o/41?n=2", 422),
        ("/o/41?n=1&signature=2", 200),
    ] {
        assert_eq!(bench.status(&post(path, KEY, "")).await, status, "{path}");
    }
    assert_eq!(bench.effects().len(), 1);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn after_in_flight_the_next_try_under_the_key_gets_409_and_the_one_after_it_the_reply() {
    let bench = Bench::stub("in-flight at api POST /a #1");
    assert_eq!(bench.ask(&post("/a", KEY, "")).await, CLOSED);
    assert_eq!(bench.status(&post("/a", KEY, "")).await, 409);
    assert_eq!(bench.status(&post("/a", KEY, "")).await, 200);
    assert_eq!(bench.effects().len(), 1);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn in_flight_does_not_apply_without_a_key_or_on_an_upstream() {
    for (bench, key) in [(Bench::stub(""), ""), (Bench::proxy(""), KEY)] {
        bench.ask(&post("/a", key, "")).await;
        let admits = bench.visits(|visit| visit.admits(&atmostonce_model::FaultKind::InFlight));
        assert_eq!(admits, [false]);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_500_is_replayed_under_its_key_for_a_stall_and_a_502_is_not() {
    for (status, again) in [(500, 500), (502, 200)] {
        let bench = Bench::stub(&format!("{status}-after at api POST /a #1"));
        for expected in [status, again, again] {
            assert_eq!(bench.status(&post("/a", KEY, "")).await, expected);
        }
        sleep(STALL).await;
        assert_eq!(
            (
                bench.status(&post("/a", KEY, "")).await,
                bench.effects().len()
            ),
            (200, 1)
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_slow_reply_comes_on_its_connection_once_the_caller_has_sent_more_or_after_a_stall() {
    let bench = Bench::stub("slow-reply at api POST /a #1; slow-reply at api POST /a #3");
    let mut client = bench.send(&post("/a", "", "1")).await;
    sleep(STALL / 2).await;
    assert_eq!(
        (client.hear().await.as_str(), bench.effects().len()),
        ("", 1)
    );
    client.say(&post("/a", "", "2")).await;
    assert_eq!(client.hear().await, EMPTY_OK.repeat(2));
    client.say(&post("/a", "", "3")).await;
    assert_eq!(client.hear().await, "");
    sleep(STALL).await;
    assert_eq!(client.hear().await, EMPTY_OK);
}
