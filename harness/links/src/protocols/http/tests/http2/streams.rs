//! Each stream is a point of its own.

use h2::Reason;

use super::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn each_fault_does_to_a_stream_what_it_does_to_a_connection() {
    let refusal = r#"503 {"error":{"message":"a fault injected by atmostonce"}}"#;
    for (fault, heard, effects) in [
        ("drop-request", CLOSED, 0),
        ("drop-reply", CLOSED, 1),
        ("reset", CLOSED, 1),
        ("cut-reply", "200 {<closed>", 1),
        ("garble-reply", "200 {\"garbled\": <\u{fffd}", 1),
        ("503", refusal, 0),
        ("503-after", refusal, 1),
        ("stall-request", SILENT, 0),
        ("stall-reply", SILENT, 1),
        ("slow-reply", SILENT, 1),
        ("late", CLOSED, 0),
        ("duplicate", "200 {}", 2),
        ("drop-idle", "200 {}", 1),
        ("crash-after", CLOSED, 1),
    ] {
        let bench = Bench::stub(&format!("{fault} at api POST /a #1"));
        let client = bench.client().await;
        assert_eq!(client.post("/a", "x").hear().await, heard, "{fault}");
        assert_eq!(bench.effects().len(), effects, "{fault}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_late_request_lands_after_its_connection_has_closed() {
    let bench = Bench::stub("late at api POST /a #1");
    assert_eq!(bench.client().await.post("/a", "x").hear().await, CLOSED);
    bench.injector.land_late_requests().await;
    assert_eq!(bench.effects(), ["POST /a"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_connection_closes_for_a_drop_only_once_its_other_streams_are_done() {
    let bench = Bench::stub("drop-reply at api POST /a #1");
    let client = bench.client().await;
    let mut hit = client.post("/a", "x");
    let slow = client.open("/b", &[]);
    sleep(Duration::from_millis(100)).await;
    assert_eq!(slow.end("y").hear().await, "200 {}");
    assert_eq!(hit.hear().await, CLOSED);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn beside_a_stream_that_goes_on_a_drop_resets_only_its_own() {
    let bench = Bench::stub("slow-reply at api POST /a #1; drop-reply at api POST /b #1");
    let client = bench.client().await;
    let mut held = client.post("/a", "x");
    assert_eq!(client.post("/b", "y").hear().await, "<INTERNAL_ERROR>");
    assert_eq!(client.post("/c", "z").hear().await, "200 {}");
    assert_eq!(held.hear().await, SILENT);
    assert_eq!(held.hear_for(STALL).await, "200 {}");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_caller_that_cancels_a_stalled_stream_keeps_its_connection() {
    let bench = Bench::stub("stall-reply at api POST /a #1");
    let client = bench.client().await;
    let mut stalled = client.post("/a", "x");
    assert_eq!(stalled.hear().await, SILENT);
    stalled.sent.send_reset(Reason::CANCEL);
    sleep(2 * STALL).await;
    assert_eq!(client.post("/a", "x").hear().await, "200 {}");
    assert!(bench.notes().is_empty());
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn after_drop_idle_the_connection_takes_no_new_stream() {
    let bench = Bench::stub("drop-idle at api POST /a #1");
    let client = bench.client().await;
    assert_eq!(client.post("/a", "x").hear().await, "200 {}");
    assert!(client.0.ready().await.unwrap_err().is_go_away());
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_request_is_served_though_its_caller_leaves_at_once_and_a_ping_is_no_point() {
    let bench = Bench::stub("");
    let settings = b"\0\0\0\x04\0\0\0\0\0";
    let ping = b"\0\0\x08\x06\0\0\0\0\0abcdefgh";
    // `:method POST`, `:scheme http` and `:path /`, from HPACK's static table.
    let request = b"\0\0\x03\x01\x05\0\0\0\x01\x83\x86\x84";
    let all = [
        &b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..],
        settings,
        ping,
        request,
    ]
    .concat();
    bench.dial().write_all(&all).await.unwrap();
    sleep(MOMENT).await;
    assert_eq!(bench.points(), ["api POST / #1"]);
    assert_eq!(bench.effects(), ["POST /"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_caller_that_breaks_the_protocol_is_an_error() {
    let bench = Bench::stub("");
    let mut client = End(bench.dial());
    client
        .say("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\nnot a frame")
        .await;
    sleep(MOMENT).await;
    let events = bench.trace().events;
    assert!(matches!(&events[..], [Event::Error(why)] if why.contains("rules of HTTP/2")));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_body_longer_than_any_window_passes_whole_with_or_without_a_fault() {
    let body = "0123456789".repeat(60_000);
    for plan in ["", "delay at api POST /a #1 for 1ms"] {
        let mut bench = Bench::proxy(plan);
        let mut call = bench.client().await.post("/a", &body);
        bench.server().await.echo("0").await;
        assert!(call.hear().await == format!("200 {body}[0]"), "{plan}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_stream_that_the_upstream_refuses_is_refused_to_the_caller_and_is_no_effect() {
    for plan in ["", "duplicate at api POST /a #1"] {
        let mut bench = Bench::proxy(plan).with(routes([route("POST /a", "a")]));
        let mut call = bench.client().await.post("/a", "x");
        let mut server = bench.server().await;
        server.next().await.1.send_reset(Reason::REFUSED_STREAM);
        assert_eq!(call.hear().await, "<REFUSED_STREAM>");
        assert!(bench.effects().is_empty() && server.0.is_empty());
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_write_that_the_upstream_resets_before_its_head_is_an_effect() {
    for plan in ["", "drop-reply at api POST /a #1"] {
        let mut bench = Bench::proxy(plan).with(routes([route("POST /a", "a")]));
        let mut call = bench.client().await.post("/a", "x");
        let mut server = bench.server().await;
        let (_request, mut respond) = server.next().await;
        sleep(MOMENT).await;
        respond.send_reset(Reason::INTERNAL_ERROR);
        assert_ne!(call.hear().await, SILENT);
        assert_eq!(bench.effects().len(), 1, "{plan}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_upstreams_goaway_refuses_only_the_streams_after_its_last() {
    let mut bench = Bench::proxy("");
    let client = bench.client().await;
    let mut taken = client.post("/a", "x");
    let mut later = client.post("/b", "y");
    let mut server = bench.accept().await.0;
    sleep(MOMENT).await;
    let mut said = vec![0; 4096];
    let length = server.read(&mut said).await.unwrap();
    let ping = memchr::memmem::find(&said[..length], b"\0\0\x08\x06\0\0\0\0\0").unwrap();
    let mut pong = said[ping..ping + 17].to_vec();
    pong[4] = 1;
    server.write_all(b"\0\0\0\x04\0\0\0\0\0").await.unwrap();
    server.write_all(&pong).await.unwrap();
    sleep(MOMENT).await;
    let goaway = b"\0\0\x08\x07\0\0\0\0\0\0\0\0\x01\0\0\0\0";
    server.write_all(goaway).await.unwrap();
    assert_eq!(later.hear().await, "<REFUSED_STREAM>");

    let mut again = client.post("/b", "y");
    bench.server().await.echo("0").await;
    assert_eq!(again.hear().await, "200 y[0]");
    drop(server);
    assert_eq!(taken.hear().await, CLOSED);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_caller_is_asked_for_its_body_only_if_it_waits_for_that() {
    for (headers, is_asked) in [(&[("expect", "100-continue")][..], true), (&[], false)] {
        let mut call = Bench::stub("").client().await.open("/a", headers);
        let head = call.head.as_mut().unwrap();
        let asked = std::future::poll_fn(|context| head.poll_informational(context));
        assert_eq!(timeout(MOMENT, asked).await.is_ok(), is_asked);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_request_of_no_known_length_that_rests_is_delivered_as_far_as_it_has_come() {
    let mut bench = Bench::proxy("delay at api POST /a #1 for 1ms");
    let mut call = bench.client().await.open("/a", &[]);
    call.say("half");
    sleep(Duration::from_secs(10)).await;
    let mut server = bench.server().await;
    let (mut request, _respond) = server.next().await;
    assert_eq!(request.body_mut().data().await.unwrap().unwrap(), "half");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn streams_that_send_much_do_not_use_up_each_others_share() {
    let client = Bench::stub("").client().await;
    let mut calls = ["/a", "/b", "/c"].map(|path| client.open(path, &[]));
    calls
        .iter_mut()
        .for_each(|call| call.sent.reserve_capacity(200_000));
    sleep(MOMENT).await;
    assert_eq!(calls.map(|call| call.sent.capacity()), [200_000; 3]);
}
