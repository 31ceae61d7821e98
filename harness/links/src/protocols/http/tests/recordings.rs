//! HAR files: a browser's as it is played back, and the recorder's own.

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::protocols::http::{Recorder, Reply, har};

/// A request to the host `link`, and its reply.
fn entry(request: &str, body: &str, status: u16, text: &str) -> Value {
    let (method, path) = request.split_once(' ').unwrap();
    let url = format!("https://link{path}");
    json!({
        "request": { "method": method, "url": url, "postData": { "text": body } },
        "response": { "status": status, "content": { "text": text } },
    })
}

fn playing(file: &str) -> Config {
    let recording = Some(Arc::new(har::parse(file.as_bytes()).unwrap()));
    Config {
        recording,
        ..Config::default()
    }
}

fn recording(entries: &[Value]) -> Config {
    playing(&format!(
        "\u{feff}{}",
        json!({ "log": { "entries": entries } })
    ))
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_browsers_entry_is_answered_in_plain_http() {
    let mut page = entry("GET /a#top", "", 304, "e2JvZHl9\n");
    page["response"]["content"]["encoding"] = "base64".into();
    page["response"]["content"]["mimeType"] = "text/html".into();
    let headers = [
        (":status", "200"),
        ("content-encoding", "br"),
        ("content-length", "3"),
        ("set-cookie", "a=1\nb=2"),
    ];
    let headers = headers.map(|(name, value)| json!({ "name": name, "value": value }));
    page["response"]["headers"] = json!(headers);
    let mut unsaved = entry("GET /a", "", 200, "");
    unsaved["response"]["content"]["size"] = 10.into();
    let inline = json!({ "request": { "method": "GET", "url": "data:,a" }, "response": null });
    let bench = Bench::stub("").with(recording(&[
        inline,
        entry("GET /a", "", 0, ""),
        unsaved,
        page,
    ]));
    let expected = "HTTP/1.1 200 OK\r\nset-cookie: a=1\r\nset-cookie: b=2\r\n\
                    Content-Type: text/html\r\nContent-Length: 6\r\n\r\n{body}";
    assert_eq!(bench.ask(&get("/a")).await, expected);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn only_the_requests_own_host_answers_or_by_a_variable_the_busiest() {
    let mut other = entry("GET /a", "", 200, "other");
    other["request"]["url"] = "https://Other.test:443/a".into();
    let own = entry("GET /a", "", 200, "own");
    let bench = Bench::stub("").with(recording(&[other, own.clone(), own]));
    let to = |host| get("/a").replace("link", host);
    for (host, reply) in [
        ("link", "own"),
        ("other.test", "other"),
        ("127.0.0.1:9", "own"),
    ] {
        assert_eq!(bench.body(&to(host)).await, reply);
    }
    assert_eq!(bench.status(&to("third.test")).await, 501);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_request_gets_its_own_replies_in_order_whatever_was_generated() {
    let bench = Bench::stub("").with(recording(&[
        entry("POST /pay", "order=1&ref=aaa", 200, "first"),
        entry("POST /pay", "order=2&ref=bbb", 200, "second"),
        entry("GET /pay/ch_1", "", 200, "pending"),
        entry("GET /pay/ch_1", "", 200, "done"),
        entry("POST /log", "ref=aaa", 200, "1"),
        entry("POST /log", "ref=bbb", 200, "2"),
    ]));
    for (request, reply) in [
        (post("/pay", "", "order=2&ref=xxx"), "second"),
        (post("/pay", "", "order=2&ref=yyy"), "second"),
        (post("/pay", "", "ref=aaa&order=1"), "first"),
        (get("/pay/ch_9"), "pending"),
        (get("/pay/ch_9"), "done"),
        (get("/pay/ch_9"), "done"),
        (post("/log", "", "ref=xxx"), "1"),
        (post("/log", "", "ref=xxx"), "1"),
        (post("/log", "", "ref=yyy"), "2"),
    ] {
        assert_eq!(bench.body(&request).await, reply, "{request}");
    }
    assert_eq!(
        bench.effects(),
        [["POST /pay"; 3], ["POST /log"; 3]].concat()
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_recorded_refusal_is_no_effect_and_a_key_is_honoured() {
    let entries = [503, 201, 202].map(|status| entry("POST /a", "", status, ""));
    let bench = Bench::stub("").with(recording(&entries));
    for (status, effects) in [(503, 0), (201, 1), (201, 1)] {
        assert_eq!(
            bench
                .status(&post("/a", "Idempotency-Key: k\r\n", ""))
                .await,
            status
        );
        assert_eq!(bench.effects().len(), effects);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn routes_win_and_a_request_that_is_not_recorded_spoils_a_baseline() {
    let mut config = recording(&["POST /a", "POST /b", "POST /c"].map(|it| entry(it, "", 201, "")));
    let own = Route {
        replies: vec![Reply::default()],
        ..route("POST /a", "a")
    };
    config.routes = vec![own, route("POST /b", "b")];
    let bench = Bench::stub("").with(config);
    for (path, status) in [("/a", 200), ("/b", 201), ("/c", 201), ("/d", 501)] {
        assert_eq!(bench.status(&post(path, "", "")).await, status);
    }
    assert_eq!(bench.effects(), ["a", "b", "POST /c"]);
    let last = bench.trace().events.pop();
    assert!(matches!(last, Some(Event::Malformed(why)) if why.contains("no reply to `POST /d`")));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn json_rpc_answers_get_the_callers_ids_alone_in_a_batch_and_in_a_stream() {
    let batch = format!("[{},{}]", rpc(1, "pay", "[1]"), rpc(2, "pay", "[2]"));
    let answers = r#"[{"id":2,"error":{}},{"id":1,"result":"paid"}]"#;
    let mut stream = entry(
        "POST /a",
        &rpc(3, "ship", "[]"),
        200,
        "data: {\"id\":3}\r\n\r\n",
    );
    stream["response"]["content"]["mimeType"] = "text/event-stream".into();
    let bench = Bench::stub("").with(recording(&[entry("POST /a", &batch, 200, answers), stream]));
    let ask = async |body: &str| bench.body(&post_json("/a", body)).await;
    assert_eq!(
        ask(&rpc(7, "pay", "[1]")).await,
        r#"{"id":7,"result":"paid"}"#
    );
    let refused = ask(&format!("[{}]", rpc(8, "pay", "[2]"))).await;
    assert_eq!(refused, r#"[{"error":{},"id":8,"jsonrpc":"2.0"}]"#);
    assert_eq!(ask(&rpc(9, "ship", "[]")).await, "data: {\"id\":9}\n\n");
    assert_eq!(bench.effects(), ["POST /a pay", "POST /a ship"]);
}

#[test]
fn a_file_that_cannot_answer_is_refused_with_the_reason() {
    let mut damaged = entry("GET /a", "", 200, "!");
    damaged["response"]["content"]["encoding"] = "base64".into();
    for (file, why) in [
        (
            json!({ "entries": [] }),
            "not a HAR file: missing field `log`",
        ),
        (
            json!({ "log": { "entries": [] } }),
            "no request with a reply",
        ),
        (
            json!({ "log": { "entries": [damaged] } }),
            "entry 1 is not base64",
        ),
    ] {
        let error = har::parse(file.to_string().as_bytes()).unwrap_err();
        assert!(error.0.contains(why), "{error}");
    }
}

fn chunked(headers: &str, body: &[u8]) -> Vec<u8> {
    let size = body.len();
    let head =
        format!("HTTP/1.1 200 OK\r\n{headers}Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n");
    [head.as_bytes(), body, b"\r\n0\r\n\r\n"].concat()
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn what_is_recorded_has_no_credentials_and_plays_back() {
    let recorder = Recorder::default();
    let mut bench = Bench::proxy("").with(Config {
        recorder: Some(recorder.clone()),
        ..Config::default()
    });
    let login = post(
        "/login?api_key=k1x&v=2",
        "Cookie: a=c2x\r\n",
        "user=me&password=p3x",
    );
    let zipped = "Content-Encoding: gzip\r\nSet-Cookie: sid=s4x; Path=/\r\n";
    let tokens = br#"{"access_token":"t5x9a7b3c1d8e2f","otp":987654,"echo":"b6x9a7b3c1d8e2f"}"#;
    let pay = post(
        "/t5x9a7b3c1d8e2f/pay",
        "Authorization: Bearer b6x9a7b3c1d8e2f\r\n",
        "n=1",
    );
    let events = b"data: {\"client_secret\":\"e7x\",\"id\":\"ch_7\"}\n\n";
    for (request, reply) in [
        (&login, chunked(zipped, &gzip(tokens))),
        (&pay, chunked("Content-Type: text/event-stream\r\n", events)),
        (&get("/file"), chunked("", b"\xff t5x9a7b3c1d8e2f")),
    ] {
        let _client = bench.send(request).await;
        let mut server = bench.accept().await;
        server.0.write_all(&reply).await.unwrap();
        server.hear().await;
    }
    let file = std::thread::spawn(move || recorder.har()).join().unwrap();
    for secret in ["k1x", "c2x", "p3x", "s4x", "t5x", "987654", "b6x", "e7x"] {
        assert!(!file.contains(secret), "{secret} in {file}");
    }
    let entries = &serde_json::from_str::<Value>(&file).unwrap()["log"]["entries"];
    assert_eq!(
        entries[0]["request"]["postData"]["text"],
        "user=me&password=%5Bredacted%5D"
    );
    assert_eq!(
        entries[2]["response"]["content"]["text"],
        "/yB4eHh4eHh4eHh4eHh4eHg="
    );

    let bench = Bench::stub("").with(playing(&file));
    let heard = bench.ask(&login).await;
    assert!(
        heard.contains("Set-Cookie: sid=[redacted]; Path=/\r\n"),
        "{heard}"
    );
    assert!(heard.ends_with(r#"{"access_token":"[redacted]","echo":"[redacted]","otp":0}"#));
    let paid = "data: {\"client_secret\":\"[redacted]\",\"id\":\"ch_7\"}\n\n";
    for request in [pay.replace("/t5x9a7b3c1d8e2f", "/[redacted]"), pay] {
        assert_eq!(bench.body(&request).await, paid);
    }
}

#[test]
fn a_recording_is_read_from_its_file_unless_that_is_too_large() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let entries = json!({ "log": { "entries": [entry("GET /a", "", 200, "a")] } });
    std::fs::write(&file, entries.to_string()).unwrap();
    assert!(har::read_recording(file.path()).is_ok());
    file.as_file().set_len(1 << 30).unwrap();
    assert!(har::read_recording(file.path()).is_err_and(|why| why.0.contains("up to")));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn only_a_recorded_answer_gets_the_id_of_the_call_and_no_question_of_the_servers() {
    for (recorded, id) in [
        (r#"{"id":1,"result":0}"#, 7),
        (r#"{"id":1,"method":"ask"}"#, 1),
    ] {
        let mut entry = entry("POST /rpc", &rpc(1, "charge", "[]"), 200, recorded);
        entry["response"]["content"]["mimeType"] = "application/json".into();
        let bench = Bench::stub("").with(recording(&[entry]));
        let body = bench
            .body(&post_json("/rpc", &rpc(7, "charge", "[]")))
            .await;
        assert_eq!(serde_json::from_str::<Value>(&body).unwrap()["id"], id);
    }
}
