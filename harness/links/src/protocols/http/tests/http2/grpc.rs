//! Calls of all four kinds, on a stub and in front of a server.

use h2::Reason;
use serde_json::json;

use super::*;
use crate::protocols::http::{Body, Recorder, Reply, har};

const CHARGE: &str = "/shop.Till/Charge";
const EMPTY: &str = "\0\0\0\0\0";

fn message(text: &str) -> String {
    format!("\0\0\0\0{}{text}", char::from(text.len() as u8))
}

fn at_charge(fault: &str) -> String {
    format!("{fault} at api POST {CHARGE} #1")
}

fn till(plan: &str) -> Bench {
    Bench::proxy(plan).with(routes([route(&format!("POST {CHARGE}"), "charge")]))
}

impl Client {
    fn call(&self, path: &str, metadata: &[(&str, &str)]) -> Call {
        let kind = [("content-type", "application/grpc")];
        self.open(path, &[&kind, metadata].concat())
    }

    fn charge(&self, text: &str) -> Call {
        self.call(CHARGE, &[]).end(message(text))
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_empty_message_answers_any_method_and_only_writes_are_effects() {
    let bench = Bench::stub("");
    let client = bench.client().await;
    let write = "/shop.v1x2y3z4.Till/Charge";
    for path in [write, "/shop.Till/GetOrder", "/grpc.health.v1.Health/Check"] {
        let heard = client.call(path, &[]).end(message("42")).hear().await;
        assert_eq!(heard, format!("200 {EMPTY}[0]"));
    }
    assert_eq!(bench.effects(), [format!("POST {write}")]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_status_comes_as_trailers_only_and_a_damaged_reply_is_no_whole_message() {
    for (fault, heard) in [
        ("503", "200[14] "),
        ("500-after", "200[13] "),
        ("504-after", "200[4] "),
        ("429", "200[8] "),
        ("cut-reply", "200 \0\0<closed>"),
        ("garble-reply", "200 \0\0\0\0\x10{\"garbled\": <\u{fffd}[0]"),
    ] {
        let client = Bench::stub(&at_charge(fault)).client().await;
        assert_eq!(client.charge("42").hear().await, heard, "{fault}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_key_in_metadata_is_honoured_however_the_message_is_compressed() {
    let bench = Bench::stub(&at_charge("in-flight"));
    let key = ("idempotency-key", "k");
    let zipped = gzip(b"42");
    let zipped = [&[1, 0, 0, 0, zipped.len() as u8][..], &zipped].concat();
    for (body, heard) in [
        (message("42").into_bytes(), CLOSED),
        (message("42").into_bytes(), "200[10] "),
        (zipped, "200 \0\0\0\0\0[0]"),
        (message("43").into_bytes(), "200[3] "),
    ] {
        let client = bench.client().await;
        let call = client.call(CHARGE, &[key, ("grpc-encoding", "gzip")]);
        assert_eq!(call.end(body).hear().await, heard);
    }
    assert_eq!(bench.effects().len(), 1);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_route_reads_and_writes_fields_by_their_numbers() {
    let reply = Reply {
        body: Body::Json(json!({ "2": "ch_{body.1}" })),
        ..Reply::default()
    };
    let bench = Bench::stub("").with(routes([Route {
        replies: vec![reply],
        ..route(&format!("POST {CHARGE}"), "charge {body.1}")
    }]));
    let heard = bench.client().await.charge("\x08\x2a").hear().await;
    assert_eq!(heard, format!("200 {}[0]", message("\x12\x05ch_42")));
    assert_eq!(bench.effects(), ["charge 42"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_dropped_call_is_not_refused_and_its_retry_is_sent_to_another_connection() {
    let client = Bench::stub(&at_charge("drop-reply")).client().await;
    assert_eq!(client.charge("42").hear().await, CLOSED);
    assert!(client.0.ready().await.unwrap_err().is_go_away());
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn beside_an_open_call_a_drop_is_unavailable_before_the_deadline() {
    let client = Bench::stub(&at_charge("drop-reply")).client().await;
    let watch = client.call("/shop.Till/Watch", &[]);
    let hit = client.call(CHARGE, &[("grpc-timeout", "100m")]);
    let heard = hit.end(EMPTY).hear_for(Duration::from_millis(99)).await;
    assert_eq!(heard, "200[14] ");
    assert_eq!(watch.end(EMPTY).hear().await, format!("200 {EMPTY}[0]"));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_stub_gives_a_streamed_request_one_message_however_slow_it_is() {
    for gap in [50, 500, 1000, 5000].map(Duration::from_millis) {
        let bench = Bench::stub("");
        let mut call = bench.client().await.call(CHARGE, &[]);
        for _ in 0..250 {
            call.say(message("42"));
            sleep(gap).await;
        }
        assert_eq!(call.end("").hear().await, format!("200 {EMPTY}[0]"));
        assert_eq!(bench.effects().len(), 1);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_stub_answers_each_message_of_a_conversation() {
    let mut call = Bench::stub("").client().await.call(CHARGE, &[]);
    call.say(message("1"));
    let first = call.hear_for(Duration::from_millis(710)).await;
    assert_eq!(first, format!("200 {EMPTY}{SILENT}"));
    for _ in 0..3 {
        call.say(message("2"));
        assert_eq!(call.hear().await, format!("{EMPTY}{SILENT}"));
    }
    assert_eq!(call.end("").hear().await, "[0]");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_retry_with_no_messages_is_a_remnant_and_one_that_resumes_is_not() {
    for (retry, is_remnant) in [(String::new(), true), (message("2"), false)] {
        let bench = Bench::stub(&at_charge("503"));
        let client = bench.client().await;
        for body in [message("1") + &message("2"), retry] {
            client.call(CHARGE, &[]).end(body).hear().await;
        }
        assert_eq!(bench.visits(|visit| visit.remnant), [false, is_remnant]);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn only_a_call_that_the_upstream_ends_with_ok_is_an_effect() {
    for plan in [String::new(), at_charge("drop-reply")] {
        for (status, answer, effects) in [("0", "OK", 1), ("9", "FAILED_PRECONDITION", 0)] {
            let mut bench = till(&plan);
            let mut call = bench.client().await.charge("42");
            bench.server().await.echo(status).await;
            call.hear().await;
            assert_eq!(bench.effects().len(), effects);
            assert_eq!(bench.visits(|it| it.answer.clone().unwrap().text), [answer]);
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_upstreams_trailers_only_reply_stays_one() {
    let mut bench = till("");
    let mut call = bench.client().await.charge("42");
    let refusal = Response::builder().header("grpc-status", "14").body(());
    let (_request, mut respond) = bench.server().await.next().await;
    respond.send_response(refusal.unwrap(), true).unwrap();
    assert_eq!(call.hear().await, "200[14] ");
    assert!(bench.effects().is_empty());
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cancelled_call_is_cancelled_upstream_and_may_have_acted() {
    let mut bench = till("");
    let mut call = bench.client().await.charge("42");
    let (_request, mut respond) = bench.server().await.next().await;
    call.sent.send_reset(Reason::CANCEL);
    let _ = std::future::poll_fn(|context| respond.poll_reset(context)).await;
    assert_eq!(bench.effects(), ["charge"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_conversation_goes_through_to_the_upstream_and_a_fault_hits_its_first_answer() {
    let wait = Duration::from_secs(2);
    let converse = async |plan: &str| {
        let mut bench = till(plan);
        let mut call = bench.client().await.call(CHARGE, &[]);
        call.say(message("1"));
        bench.server().await.echo("0").await;
        let first = call.hear_for(wait).await;
        (bench, call, first)
    };
    for plan in [String::new(), at_charge("delay") + " for 1ms"] {
        let (bench, call, first) = converse(&plan).await;
        assert_eq!(first, format!("200 {}{SILENT}", message("1")));
        assert_eq!(call.end(message("2")).hear().await, message("2") + "[0]");
        assert_eq!(bench.effects(), ["charge"]);
    }
    let (bench, _, first) = converse(&at_charge("drop-reply")).await;
    assert_eq!(first, CLOSED);
    assert_eq!(bench.effects(), ["charge"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_recording_gives_back_each_calls_messages_and_status() {
    let recorder = Recorder::default();
    let mut real = Bench::proxy("").with(Config {
        recorder: Some(recorder.clone()),
        ..Config::default()
    });
    let calls = [("42", "0"), ("43", "9")];
    for (order, status) in calls {
        let mut call = real.client().await.charge(order);
        real.server().await.echo(status).await;
        call.hear().await;
    }
    let recording = har::parse(recorder.har().as_bytes()).unwrap();
    let bench = Bench::stub("").with(Config {
        recording: Some(recording.into()),
        ..Config::default()
    });
    let client = bench.client().await;
    for (order, status) in calls {
        let heard = client.charge(order).hear().await;
        assert_eq!(heard, format!("200 {}[{status}]", message(order)));
    }
    assert_eq!(bench.effects().len(), 1);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_route_that_is_suggested_for_a_call_names_its_fields_by_number() {
    let bench = Bench::stub("").with(Config {
        suggests_routes: true,
        ..Config::default()
    });
    bench.client().await.charge("42").hear().await;
    let is_it =
        |event: &Event| matches!(event, Event::SuggestedRoute(it) if it.contains("json = { 1 ="));
    assert!(bench.trace().events.iter().any(is_it));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_silent_upstream_that_has_a_message_of_an_open_call_may_have_acted() {
    let mut bench = till(&at_charge("drop-reply"));
    let mut call = bench.client().await.call(CHARGE, &[]);
    call.say(message("42"));
    sleep(MOMENT).await;
    let mut server = bench.server().await;
    let _unanswered = server.next().await;
    sleep(STALL * 3).await;
    assert_eq!(bench.effects(), ["charge"]);
}
