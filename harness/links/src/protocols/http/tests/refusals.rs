//! Which of an upstream's replies mean that it acted.

use super::*;

fn reply(status: u16, kind: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} X\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn json_reply(body: &str) -> String {
    reply(200, "application/json", body)
}

/// The effects are the same whether the reply streams through or a fault holds it back.
async fn effects(effect: &str, request: &str, reply: &str) -> Vec<String> {
    let run = async |plan: &str| {
        let mut bench = Bench::proxy(plan).with(routes([route("POST /a", effect)]));
        let mut client = bench.send(&post_json("/a", request)).await;
        let mut server = bench.accept().await;
        let (start, rest) = reply.split_at(reply.len() - 3);
        for part in [start, rest] {
            server.say(part).await;
            client.hear().await;
        }
        (bench.effects(), bench.points())
    };
    let (passed, points) = run("").await;
    assert_eq!(
        run(&format!("drop-reply at {}", points[0])).await.0,
        passed,
        "{reply}"
    );
    passed
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_redirect_is_no_effect_unless_it_says_see_other() {
    for (status, count) in [
        (201, 1),
        (303, 1),
        (301, 0),
        (302, 0),
        (307, 0),
        (308, 0),
        (402, 0),
    ] {
        assert_eq!(
            effects("a", "{}", &reply(status, "text/plain", "moved"))
                .await
                .len(),
            count,
            "{status}"
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_error_in_the_body_is_no_effect_and_an_unreadable_answer_is_one() {
    let call = rpc(7, "tools/call", r#"{"name":"pay"}"#);
    let events = |last| {
        reply(
            200,
            "text/event-stream",
            &format!("data: {{\"method\":\"x\"}}\r\n\r\ndata: {last}\r\n\r\n"),
        )
    };
    let mutation = r#"{"query":"mutation { pay }"}"#;
    for (request, answer, count) in [
        (
            call.as_str(),
            json_reply(r#"{"id":7,"error":{"code":1}}"#),
            0,
        ),
        (&call, json_reply(r#"{"id":null,"error":{"code":1}}"#), 0),
        (
            &call,
            json_reply(r#"{"id":7,"result":{"isError":true}}"#),
            0,
        ),
        (&call, events(r#"{"id":7,"result":{"isError":true}}"#), 0),
        (&call, events(r#"{"id":7,"result":{"isError":false}}"#), 1),
        (
            &call,
            json_reply(r#"{"id":7,"result":null,"error":null}"#),
            1,
        ),
        (&call, json_reply("<html>"), 1),
        (
            mutation,
            json_reply(r#"{"data":{"pay":null},"errors":[{}]}"#),
            0,
        ),
        (
            mutation,
            json_reply(r#"{"data":{"pay":{"id":null}},"errors":[{}]}"#),
            1,
        ),
        ("{}", json_reply(r#"{"error":"none"}"#), 1),
    ] {
        assert_eq!(
            effects("a", request, &answer).await.len(),
            count,
            "{answer}"
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn each_call_of_a_batch_is_judged_by_its_own_answer() {
    let batch = format!("[{},{}]", rpc(1, "pay", "[41]"), rpc(2, "pay", "[42]"));
    let answers = json_reply(r#"[{"id":2,"result":1},{"id":1,"error":{}}]"#);
    assert_eq!(effects("{body.params.0}", &batch, &answers).await, ["42"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_tool_that_its_server_lists_as_read_only_is_no_effect() {
    let mut bench = Bench::proxy("").with(Config {
        counts_tools: true,
        ..Config::default()
    });
    let tools = r#"[{"name":"look","annotations":{"readOnlyHint":true}},{"name":"pay"}]"#;
    for (method, tool) in [
        ("tools/list", ""),
        ("tools/call", "look"),
        ("tools/call", "pay"),
    ] {
        let call = rpc(1, method, &format!(r#"{{"name":"{tool}"}}"#));
        let answer = json_reply(&format!(r#"{{"id":1,"result":{{"tools":{tools}}}}}"#));
        bench.relay(&post_json("/mcp", &call), &answer).await;
    }
    assert_eq!(bench.effects(), ["POST /mcp tools/call pay"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_fault_in_the_reply_hits_a_chunked_body_that_never_ends() {
    for (method, patience) in [("GET", Duration::from_secs(1)), ("POST", STALL)] {
        let mut bench = Bench::proxy(&format!("drop-reply at api {method} /a #1"));
        let mut client = bench.send(&format!("{method} /a HTTP/1.1\r\n\r\n")).await;
        let mut server = bench.accept().await;
        server
            .say("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
            .await;
        sleep(patience).await;
        assert_eq!(client.hear().await, CLOSED);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn two_effects_under_one_key_spoil_a_baseline() {
    let mut bench = Bench::proxy("").with(routes([route("POST /a", "{body.order}")]));
    for body in ["order=1", "order=2"] {
        let request = post("/a", "Idempotency-Key: k\r\n", body);
        bench.relay(&request, EMPTY_OK).await;
    }
    let last = bench.trace().events.pop();
    assert!(matches!(last, Some(Event::Malformed(why)) if why.contains("key of its own")));
}
