use super::*;
use crate::protocols::http::Dedupe;

#[tokio::test(flavor = "local", start_paused = true)]
async fn with_no_routes_writes_are_effects_and_the_connection_stays_open() {
    let bench = Bench::stub("").with(Config {
        harmless: vec!["post /token".parse().unwrap()],
        ..Config::default()
    });
    let others = "PATCH /a/17?x=1 HTTP/1.1\r\n\r\nPUT /a HTTP/1.1\r\n\r\nGET /a HTTP/1.1\r\n\r\n";
    assert_eq!(
        bench
            .ask(&(post("/a", "", "1") + &post("/token", "", "") + others))
            .await,
        EMPTY_OK.repeat(5)
    );
    assert_eq!(bench.effects(), ["POST /a", "PATCH /a/{id}", "PUT /a"]);
    let writes: Vec<bool> = bench.visits(|visit| visit.write);
    assert_eq!(writes, [true, false, true, true, false]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn head_has_no_body_and_old_or_closing_clients_are_closed() {
    let bench = Bench::stub("");
    assert_eq!(
        bench.ask("HEAD /a HTTP/1.1\r\n\r\n").await,
        EMPTY_OK.trim_end_matches("{}")
    );
    assert!(
        bench
            .ask("GET /a HTTP/1.0\r\n\r\n")
            .await
            .ends_with("Connection: close\r\n\r\n{}<closed>")
    );
    assert!(
        bench
            .ask("GET /a HTTP/1.1\r\nConnection: Close\r\n\r\n")
            .await
            .ends_with(CLOSED)
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn templates_read_json_forms_paths_queries_and_headers() {
    let template = "{path.id} {query.q} {header.X-Who} {body.a.b} {header.authorization}";
    let bench = Bench::stub("").with(routes([route("POST /o/{id}", template)]));
    let headers = "x-who: me\r\nAuthorization: Bearer hunter2\r\n";
    bench
        .ask(&post("/o/caf%C3%A9?q=x+y", headers, r#"{"a": {"b": 42}}"#))
        .await;
    bench
        .ask(&post("/o/café?q=x%20y", headers, "a%5Bb%5D=42"))
        .await;
    let effects = bench.effects();
    assert_eq!(effects, ["café x y me 42 Bearer hunter2"; 2]);
    assert_eq!(bench.status(&post("/o/1?q=1", headers, "c=1")).await, 400);
    assert_eq!(bench.status(&post("/other", "", "")).await, 404);
    assert_eq!(bench.effects().len(), 2);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_chunked_body_follows_a_100_continue() {
    let bench = Bench::stub("").with(routes([route("POST /a", "charge {body.order}")]));
    let mut client = bench
        .send("POST /a HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n")
        .await;
    assert_eq!(client.hear().await, "HTTP/1.1 100 Continue\r\n\r\n");
    client.say("3\r\nord\r\n5\r\ner=42\r\n0\r\n\r\n").await;
    assert_eq!(
        (client.hear().await, bench.effects()),
        (EMPTY_OK.into(), vec!["charge 42".into()])
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_key_is_honoured_for_its_own_request_only() {
    let by_field = Route {
        dedupe: Dedupe::By("{header.x-id}".parse().unwrap()),
        ..route("POST /c", "c")
    };
    let never = Route {
        dedupe: Dedupe::Never,
        ..route("POST /d", "d")
    };
    let bench = Bench::stub("").with(routes([
        route("POST /a", "a"),
        route("POST /b", "b"),
        by_field,
        never,
    ]));
    let keys = "Idempotency-Key: k\r\nX-Id: 1\r\n";
    for path in ["/a", "/a", "/c", "/c", "/d", "/d"] {
        assert_eq!(bench.ask(&post(path, keys, "same")).await, EMPTY_OK);
    }
    assert_eq!(bench.status(&post("/a", keys, "other")).await, 422);
    assert_eq!(bench.status(&post("/b", keys, "same")).await, 422);
    assert_eq!(bench.effects(), ["a", "c", "d", "d"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn json_rpc_calls_aws_actions_and_point_templates_have_their_own_points() {
    let by_order = Route {
        point: "order {body.n}".parse().ok(),
        ..route("POST /pay", "")
    };
    let bench = Bench::stub("").with(routes([
        route("POST /mcp tools/call", "{body.params.name}"),
        by_order,
    ]));
    bench
        .ask(&post(
            "/mcp",
            "",
            r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"pay"}}"#,
        ))
        .await;
    bench
        .ask(&post(
            "/mcp",
            "",
            r#"{"jsonrpc":"2.0","method":"tools/list"}"#,
        ))
        .await;
    bench
        .ask(&post("/", "X-Amz-Target: Sqs.Send\r\n", "{}"))
        .await;
    bench.ask(&post("/pay", "", "n=7%0A8")).await;
    let names = [
        "POST /mcp tools/call pay",
        "POST /mcp tools/list",
        "POST / Sqs.Send",
        "POST /pay order 7 8",
    ];
    assert_eq!(bench.points(), names.map(|name| format!("api {name} #1")));
    assert_eq!(bench.effects(), ["pay"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn another_protocol_gets_an_error_that_names_it() {
    for (start, why) in [
        ("\x16\x03\x01", "TLS"),
        ("*1\r\n$4\r\nPING\r\n", "does not speak HTTP"),
    ] {
        let bench = Bench::stub("");
        assert_eq!(bench.ask(start).await, CLOSED);
        assert!(matches!(&bench.trace().events[..], [Event::Error(error)] if error.contains(why)));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_multipart_form_has_fields_and_is_the_same_body_under_a_new_boundary() {
    let bench = Bench::stub("").with(routes([route(
        "POST /a",
        "charge {body.order} {body.file}",
    )]));
    let key = "Idempotency-Key: k\r\n";
    for boundary in ["first", "----second"] {
        assert_eq!(bench.ask(&upload(key, boundary, "x")).await, EMPTY_OK);
    }
    assert_eq!(bench.status(&upload(key, "third", "y")).await, 422);
    assert_eq!(bench.effects(), ["charge 42 x"]);
}
