//! What a route's replies can be: filled in, in turn, and streams.

use serde_json::{Value, json};

use super::*;
use crate::protocols::http::{Body, Reply, ServerEvent};

fn replying(request: &str, bodies: impl IntoIterator<Item = Body>) -> Config {
    let reply = |body| Reply {
        body,
        ..Reply::default()
    };
    routes([Route {
        replies: bodies.into_iter().map(reply).collect(),
        ..route(request, "")
    }])
}

fn texts(texts: &[&str]) -> Config {
    replying(
        "POST /a",
        texts.iter().map(|text| Body::Text(text.to_string())),
    )
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn values_stay_data_in_json_and_in_headers_and_a_lone_field_keeps_its_type() {
    let reply = json!({ "n": "{body.n}", "all": ["to {body.to} in {path.id}"] });
    let mut config = replying("POST /a/{id}", [Body::Json(reply)]);
    let header = ("Location".into(), "/b/{body.to}".into());
    config.routes[0].replies[0].headers.push(header);
    let bench = Bench::stub("").with(config);
    let heard = bench
        .ask(&post("/a/7", "", r#"{"n":5,"to":"\"x\r\nA: {body.n}"}"#))
        .await;
    let (head, body) = heard.split_once("\r\n\r\n").unwrap();
    assert!(
        head.contains("Location: /b/\"x%0D%0AA: {body.n}\r\n"),
        "{head}"
    );
    let filled = json!({ "n": 5, "all": ["to \"x\r\nA: {body.n} in 7"] });
    assert_eq!(serde_json::from_str::<Value>(body).unwrap(), filled);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_text_that_is_json_stays_json() {
    let mut config = texts(&[r#"{"a":"\"{body.x}","b":{body.x}}"#]);
    let header = ("Content-Type".into(), "application/json".into());
    config.routes[0].replies[0].headers.push(header);
    let body = Bench::stub("")
        .with(config)
        .body(&post("/a", "", "x=1%22"))
        .await;
    assert_eq!(body, r#"{"a":"\"1\"","b":"1\""}"#);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn braces_around_anything_but_a_field_of_the_request_stay() {
    let plain = "{id} {{body.x}} { body.x } {body.x()} {} { {query.q} {generated.name} é{";
    let bench = Bench::stub("").with(texts(&[&format!("{plain}{{body.x}}")]));
    assert_eq!(
        bench.body(&post("/a", "", "x=1")).await,
        format!("{plain}1")
    );
    assert!(matches!(&bench.notes()[..], [note] if note.contains("`{query.q}`")));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_generated_id_is_the_same_for_a_request_and_its_retries_in_every_trial() {
    let config = texts(&["{generated.id}/{generated.number}/{generated.uuid}"]);
    let ids = async |body| {
        Bench::stub("")
            .with(config.clone())
            .body(&post("/a", "", body))
            .await
    };
    let first = ids("order=1&attempt=1").await;
    assert_eq!(atmostonce_model::general_path(&first), "{id}/{id}/{id}");
    assert_eq!(first.len(), 16 + 1 + 9 + 1 + 36);
    assert_eq!(ids("order=1&attempt=2").await, first);
    let other = ids("order=2").await;
    assert!(first.split('/').all(|id| !other.contains(id)));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_json_rpc_call_that_is_sent_again_under_its_key_has_its_new_id_echoed() {
    let config = replying("POST /a", [Body::Json(json!({ "id": "{body.id}" }))]);
    let bench = Bench::stub("").with(config);
    for id in [1, 2] {
        let request = post("/a", "Idempotency-Key: k\r\n", &rpc(id, "pay", "[]"));
        assert_eq!(bench.body(&request).await, format!(r#"{{"id":{id}}}"#));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn different_requests_get_replies_in_turn_and_then_the_last() {
    let bench = Bench::stub("").with(texts(&["one", "two"]));
    for (body, reply, notes) in [
        ("a", "one", 0),
        ("a", "one", 0),
        ("b", "two", 0),
        ("c", "two", 1),
        ("a", "one", 1),
    ] {
        assert_eq!(bench.body(&post("/a", "", body)).await, reply);
        assert_eq!(bench.notes().len(), notes);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn only_a_request_that_arrives_uses_a_reply_up() {
    for (fault, replies) in [
        ("drop-reply", ["two", "one"]),
        ("drop-request", ["one", "two"]),
        ("503", ["one", "two"]),
    ] {
        let bench = Bench::stub(&format!("{fault} at api POST /a #1")).with(texts(&["one", "two"]));
        bench.ask(&post("/a", "", "a")).await;
        for (body, reply) in ["b", "a"].iter().zip(replies) {
            assert_eq!(bench.body(&post("/a", "", body)).await, reply, "{fault}");
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn events_are_a_stream_that_a_cut_ends_in_the_middle() {
    let event = |name: Option<&str>, data| ServerEvent {
        name: name.map(str::to_owned),
        id: None,
        data,
    };
    let events = vec![
        event(Some("start"), json!({ "to": "{body.to}" })),
        event(None, json!("hello {body.to}")),
        event(None, json!("[DONE]")),
    ];
    let config = replying("POST /a", [Body::Events(events)]);
    let bench = Bench::stub("cut-reply at api POST /a #2").with(config);
    let request = post("/a", "", "to=a%0A%0Ab");
    let stream = "event: start\ndata: {\"to\":\"a\\n\\nb\"}\n\n\
                  data: hello a\ndata: \ndata: b\n\ndata: [DONE]\n\n";
    let heard = bench.ask(&request).await;
    assert!(heard.contains("Content-Type: text/event-stream\r\n") && heard.ends_with(stream));
    assert_eq!(
        bench.body(&request).await,
        format!("{}{CLOSED}", &stream[..stream.len() / 2])
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_route_is_suggested_once_for_each_operation_that_has_none() {
    let bench = Bench::stub("").with(Config {
        suggests_routes: true,
        automatic_host: Some("pay.example.test".into()),
        ..Config::default()
    });
    for request in [&post("/a/1", "", ""), &post("/a/2", "", ""), &get("/b")] {
        bench.ask(request).await;
    }
    let suggested = bench
        .trace()
        .events
        .into_iter()
        .filter_map(|event| match event {
            Event::SuggestedRoute(lines) => Some(lines + "\n"),
            _ => None,
        });
    let expected = r#"[http.api]
host = "pay.example.test"

[[http.api.route]]
request = "POST /a/{id}"
effect = "POST /a/{path.id}"  # add what tells two apart, as {body.order}
reply = { json = { id = "{generated.id}" } }
[[http.api.route]]
request = "GET /b"
reply = { json = { id = "{generated.id}" } }
"#;
    assert_eq!(suggested.collect::<String>(), expected);
}
