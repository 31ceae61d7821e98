use atmostonce_model::Role;

use super::*;

const EVENTS: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

#[tokio::test(flavor = "local", start_paused = true)]
async fn both_ways_stream_unchanged_on_one_upstream_connection() {
    let mut bench = Bench::proxy("");
    let head = "POST /a HTTP/1.1\r\nhOsT:   link\r\nTransfer-Encoding: chunked\r\n\r\n";
    let mut client = bench.send(head).await;
    let mut server = bench.accept().await;
    assert_eq!(server.hear().await, head);
    for (request, reply) in [
        ("1;x=y\r\na\r\n", EVENTS),
        ("0\r\nSum: 1\r\n\r\n", "2\r\nhi\r\n"),
    ] {
        client.say(request).await;
        assert_eq!(server.hear().await, request);
        server.say(reply).await;
        assert_eq!(client.hear().await, reply);
    }
    server.say("0\r\n\r\n").await;
    assert_eq!(client.hear().await, "0\r\n\r\n");
    client.say("GET /b HTTP/1.1\r\n\r\n").await;
    assert_eq!(server.hear().await, "GET /b HTTP/1.1\r\n\r\n");
    server.say(EMPTY_OK).await;
    drop(server);
    assert_eq!(client.hear().await, format!("{EMPTY_OK}{CLOSED}"));
    assert!(bench.effects().is_empty());
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_reply_is_dropped_or_cut_only_once_its_stream_has_ended() {
    let first = "9\r\ndata: 1\n\n\r\n";
    let last = "e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n";
    for (kind, heard) in [
        ("drop-reply", String::new()),
        ("cut-reply", format!("{EVENTS}{first}e\r\ndata: ")),
    ] {
        let mut bench = Bench::proxy(&format!("{kind} at api POST /a #1"));
        let mut client = bench.send(&post("/a", "", "x")).await;
        let mut server = bench.accept().await;
        server.say(&format!("{EVENTS}{first}")).await;
        assert_eq!(client.hear().await, "");
        server.say(last).await;
        assert_eq!(client.hear().await, heard.clone() + CLOSED);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_routes_effect_counts_when_the_upstream_accepts_it() {
    let mut bench = Bench::proxy("").with(routes([route("POST /a", "a")]));
    for (status, effects) in [(409, 0), (201, 1)] {
        let reply = format!("HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n");
        bench.relay(&post("/a", "", "x"), &reply).await;
        assert_eq!(bench.effects().len(), effects);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_offer_of_http2_is_declined_and_a_base_path_is_added() {
    let mut bench = Bench::proxy("").with(Config {
        base_path: "/v1".into(),
        ..Config::default()
    });
    let offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n";
    let _client = bench
        .send(&format!("GET /a HTTP/1.1\r\nHost: link\r\n{offer}\r\n"))
        .await;
    assert_eq!(
        bench.accept().await.hear().await,
        "GET /v1/a HTTP/1.1\r\nHost: link\r\n\r\n"
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_websocket_is_passed_through_and_the_server_learns_of_a_hang_up() {
    let mut bench = Bench::proxy("");
    let mut client = bench
        .send("GET /ws HTTP/1.1\r\nUpgrade: websocket\r\n\r\n")
        .await;
    let mut server = bench.accept().await;
    server.hear().await;
    server.say("HTTP/1.1 101 Switching\r\n\r\nhello").await;
    assert!(client.hear().await.ends_with("\r\n\r\nhello"));
    client.say("\x01bye").await;
    drop(client);
    assert_eq!(server.hear().await, "\x01bye<closed>");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_request_that_is_held_does_not_wait_on_a_connection_that_the_server_may_close() {
    let mut bench = Bench::proxy("late at api POST /a #1");
    let mut client = bench.send("GET /a HTTP/1.1\r\n\r\n").await;
    let mut idle = bench.accept().await;
    idle.say(EMPTY_OK).await;
    client.hear().await;
    client.say(&post("/a", "", "x")).await;
    assert!(idle.hear().await.ends_with(CLOSED));
    sleep(STALL).await;
    assert_eq!(bench.accept().await.hear().await, post("/a", "", "x"));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_duplicate_reaches_a_server_that_serves_one_connection_at_a_time() {
    let mut bench = Bench::proxy("duplicate at api POST /a #1");
    let mut client = bench.send(&post("/a", "", "x")).await;
    for _ in 0..2 {
        let mut server = bench.accept().await;
        assert_eq!(server.hear().await, post("/a", "", "x"));
        server.say(EMPTY_OK).await;
        assert_eq!(server.hear().await, CLOSED);
    }
    assert_eq!(client.hear().await, EMPTY_OK);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn while_a_late_request_lands_its_service_goes_on_and_its_sender_waits() {
    let token = Route {
        replies: vec![Default::default()],
        ..route("GET /token", "")
    };
    let mut bench =
        Bench::proxy("late at api POST /a #1 until api GET /token #1").with(routes([token]));
    bench.injector.record(Event::Started {
        process: "shop".into(),
        role: Role::Service,
    });
    let look = "GET /token HTTP/1.1\r\n\r\n";
    assert_eq!(bench.ask(&post("/a", "", "x")).await, CLOSED);
    let mut sender = bench.send(look).await;
    let mut server = bench.accept().await;
    assert_eq!(bench.send_as("shop", look).await.hear().await, EMPTY_OK);
    assert_eq!(sender.hear().await, "");
    server.say(EMPTY_OK).await;
    assert_eq!(sender.hear().await, EMPTY_OK);
}

const HELD: &str = "delay at api POST /a #1 for 1ms";

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_upstream_that_does_not_answer_in_http_is_an_error() {
    for plan in ["", HELD] {
        let mut bench = Bench::proxy(plan);
        bench
            .relay(&post("/a", "", "x"), "-ERR unknown command\r\n\r\n")
            .await;
        assert!(
            matches!(bench.trace().events.pop(), Some(Event::Error(_))),
            "{plan}"
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_request_that_was_answered_is_not_sent_again_whatever_bytes_follow_the_reply() {
    let mut bench = Bench::proxy(HELD);
    let mut client = bench.send(&post("/a", "", "x")).await;
    let mut server = bench.accept().await;
    server.say(&format!("{EMPTY_OK}\0\0\0\x04\0\0\0\0\0")).await;
    sleep(Duration::from_secs(1)).await;
    assert!(client.hear().await.starts_with(EMPTY_OK));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_connection_whose_reply_was_replaced_carries_the_retry() {
    let mut bench = Bench::proxy("503-after at api POST /a #1");
    let request = post("/a", "", "x");
    let mut client = bench.send(&request).await;
    let mut server = bench.accept().await;
    server.say(EMPTY_OK).await;
    assert!(client.hear().await.starts_with("HTTP/1.1 503"));
    client.say(&request).await;
    assert_eq!(server.hear().await, request.repeat(2));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_repeat_that_a_mock_has_no_answer_for_is_an_effect_and_one_that_it_refuses_is_not() {
    let config = Config {
        is_mock: true,
        ..Config::default()
    };
    let mut bench = Bench::proxy("drop-reply at api POST /a #1").with(config);
    for (body, status, effects) in [
        ("x", 200, 1),
        ("x", 409, 1),
        ("other", 404, 1),
        ("x", 404, 2),
    ] {
        let reply = format!("HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n");
        bench.relay(&post("/a", "", body), &reply).await;
        assert_eq!(bench.effects().len(), effects, "{body} {status}");
    }
}
