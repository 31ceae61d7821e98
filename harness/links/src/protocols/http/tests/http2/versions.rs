//! A caller and an upstream that have no version in common.

use super::*;

const NO_PREFACE: &str = "HTTP/1.1 505 HTTP Version Not Supported\r\n\r\n";

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_caller_of_http2_reaches_an_upstream_of_http1() {
    let mut bench = Bench::proxy("").with(routes([route("POST /a", "a")]));
    let cookies = [("cookie", "a=1"), ("cookie", "b=2")];
    let mut call = bench.client().await.open("/a?q", &cookies).end("order=42");
    bench.accept().await.say(NO_PREFACE).await;
    let mut server = bench.accept().await;
    assert_eq!(
        server.hear().await,
        "POST /a?q HTTP/1.1\r\nHost: link\r\nContent-Length: 8\r\nCookie: a=1; b=2\r\n\
         Connection: close\r\n\r\norder=42"
    );
    let reply = "HTTP/1.1 201 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n";
    server.say(reply).await;
    assert_eq!(call.hear().await, "201 ok");
    assert_eq!(bench.effects(), ["a"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_upstream_of_http1_that_cannot_be_reached_has_not_acted() {
    let mut bench = Bench::proxy("").with(routes([route("POST /a", "a")]));
    let mut call = bench.client().await.post("/a", "x");
    let mut server = bench.accept().await;
    bench.upstream = None;
    server.say(NO_PREFACE).await;
    drop(server);
    assert_eq!(call.hear().await, "<REFUSED_STREAM>");
    assert!(bench.effects().is_empty());
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_grpc_call_to_an_upstream_of_http1_is_an_error() {
    let mut bench = Bench::proxy("");
    let kind = [("content-type", "application/grpc")];
    let mut call = bench.client().await.open("/a.B/C", &kind).end("");
    bench.accept().await.say(NO_PREFACE).await;
    assert_eq!(call.hear().await, CLOSED);
    let last = bench.trace().events.pop();
    assert!(matches!(last, Some(Event::Error(why)) if why.contains("does not speak HTTP/2")));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_caller_of_http1_reaches_an_upstream_of_http2() {
    let chunked = "POST /a HTTP/1.1\r\nHost: link\r\nTransfer-Encoding: chunked\r\n\r\n\
                   2\r\n42\r\n0\r\n\r\n";
    let whole = post("/a", "", "42");
    for (plan, request) in [
        ("", &*whole),
        ("", chunked),
        ("delay at api POST /a #1 for 1ms", &whole),
    ] {
        let mut bench = Bench::proxy(plan).with(Config {
            base_path: "/v1".into(),
            ..routes([route("POST /a", "a")])
        });
        let mut client = End(bench.dial());
        client.say(request).await;
        bench.accept().await.say("\0\0\0\x04\0\0\0\0\0").await;
        assert_eq!(bench.server().await.echo("0").await.uri, "http://link/v1/a");
        sleep(MOMENT).await;
        assert_eq!(
            client.hear().await,
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n\
             2\r\n42\r\n0\r\nGrpc-Status: 0\r\n\r\n"
        );
        assert_eq!(bench.effects(), ["a"]);
    }
}
