//! What a request is taken for, with no routes to say so.

use std::io::Write;

use super::*;

/// The name of a request's point, and whether it was an effect.
async fn taken_for(request: &str) -> (String, bool) {
    let bench = Bench::stub("");
    bench.ask(request).await;
    (
        bench.points()[0]
            .trim_start_matches("api ")
            .trim_end_matches(" #1")
            .to_owned(),
        !bench.effects().is_empty(),
    )
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn of_graphql_only_mutations_are_effects() {
    let two = "query A { a } mutation B { b }";
    for (body, name, is_effect) in [
        (
            r#"{"query":"{ order { mutation } }"}"#.to_owned(),
            " query order",
            false,
        ),
        (
            r##"{"query":"# query\nmutation { paid: charge { id } }"}"##.to_owned(),
            " mutation charge",
            true,
        ),
        (
            r#"{"query":"fragment F on M { refund } mutation { ...F }"}"#.to_owned(),
            " mutation refund",
            true,
        ),
        (
            format!(r#"{{"query":"{two}","operationName":"A"}}"#),
            " query A",
            false,
        ),
        (
            format!(r#"{{"query":"{two}","operationName":"B"}}"#),
            " mutation B",
            true,
        ),
        (
            r#"[{"query":"{ a }"},{"query":"mutation { b }"}]"#.to_owned(),
            " query a + mutation b",
            true,
        ),
        (format!(r#"{{"query":"{two}"}}"#), "", true),
        (
            r#"{"query":"insert into t values (1)"}"#.to_owned(),
            "",
            true,
        ),
        (format!(r#"{{"query":"{}"}}"#, "{a".repeat(1500)), "", true),
    ] {
        assert_eq!(
            taken_for(&post_json("/g", &body)).await,
            (format!("POST /g{name}"), is_effect),
            "{body}"
        );
    }
    let bare = post(
        "/g",
        "Content-Type: application/graphql\r\n",
        "query Q { a }",
    );
    assert_eq!(
        taken_for(&bare).await,
        ("POST /g query Q".to_owned(), false)
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn of_mcp_only_tool_calls_are_effects_and_other_json_rpc_calls_all_are() {
    for (method, params, is_effect) in [
        ("initialize", r#"{"protocolVersion":"2025-06-18"}"#, false),
        ("tools/list", "{}", false),
        ("resources/read", r#"{"uri":"a"}"#, false),
        ("tools/call", r#"{"name":"pay"}"#, true),
        ("initialize", r#"{"account":7}"#, true),
        ("notifications/send", "{}", true),
    ] {
        assert_eq!(
            taken_for(&post_json("/mcp", &rpc(1, method, params)))
                .await
                .1,
            is_effect,
            "{method} {params}"
        );
    }
    assert!(
        !taken_for("DELETE /mcp HTTP/1.1\r\nMcp-Session-Id: 1\r\n\r\n")
            .await
            .1
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn each_call_of_a_batch_is_matched_judged_and_answered_by_itself() {
    let charge = route("POST /rpc charge", "charge {body.params.order}");
    let bench = Bench::stub("").with(routes([charge, route("POST /rpc log", "")]));
    let calls = [
        rpc(1, "log", "{}"),
        rpc(2, "charge", r#"{"order":41}"#),
        rpc(3, "charge", r#"{"order":42}"#),
    ];
    let reply = bench
        .ask(&post(
            "/rpc",
            "Idempotency-Key: k\r\n",
            &format!("[{}]", calls.join(",")),
        ))
        .await;
    assert_eq!(bench.effects(), ["charge 41", "charge 42"]);
    assert_eq!(bench.points(), ["api POST /rpc log + charge #1"]);
    assert_eq!(
        bench.trace().visits().next().unwrap().1.unjudged,
        ["POST /rpc log"]
    );
    assert!(
        reply.ends_with(r#"{"id":3,"jsonrpc":"2.0","result":{}}]"#),
        "{reply}"
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_aws_action_is_read_from_a_form_or_a_query() {
    assert_eq!(
        taken_for(&post("/", "", "Action=Publish&Version=2010-03-31"))
            .await
            .0,
        "POST / Publish"
    );
    assert_eq!(
        taken_for(&post("/?Version=1&Action=Send", "", "")).await.0,
        "POST / Send"
    );
    assert_eq!(
        taken_for(&post("/", "", "Action=Send")).await.0,
        "POST / Send"
    );
    assert_eq!(taken_for(&post("/", "", "Action=save")).await.0, "POST /");
    for (action, is_effect) in [("SendMessage", true), ("ListQueues", false)] {
        assert_eq!(
            taken_for(&format!("GET /?Action={action} HTTP/1.1\r\n\r\n"))
                .await
                .1,
            is_effect
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_put_or_a_delete_is_one_effect_for_each_target() {
    let bench = Bench::stub("");
    for line in [
        "PUT /a/1",
        "PUT /a/1?X-Amz-Signature=2",
        "PUT /a/2",
        "DELETE /a/1",
        "DELETE /a/1",
        "PUT /a/1?part=2",
    ] {
        bench.ask(&format!("{line} HTTP/1.1\r\n\r\n")).await;
    }
    assert_eq!(
        bench.effects(),
        [
            "PUT /a/{id}",
            "PUT /a/{id}",
            "DELETE /a/{id}",
            "PUT /a/{id}"
        ]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn requests_are_the_same_if_they_mean_the_same() {
    let are_same = async |one: &str, other: &str| {
        let bench = Bench::stub("");
        bench
            .ask(&(post("/a", "", one) + &post("/a", "", other)))
            .await;
        let contents: Vec<u64> = bench.visits(|visit| visit.content);
        contents[0] == contents[1]
    };
    assert!(are_same(r#"{"a":1,"b":["é"]}"#, r#" { "b": ["\u00e9"], "a": 1.0 }"#).await);
    assert!(are_same("a=1&b=x+y", "b=x%20y&a=1").await);
    assert!(are_same(&rpc(1, "pay", "[7]"), &rpc(2, "pay", "[7]")).await);
    for (one, other) in [
        (r#"{"a":1}"#, r#"{"a":"1"}"#),
        ("[1,2]", "[2,1]"),
        (r#"{"id":1}"#, r#"{"id":2}"#),
        ("a=1&b=2", "a=2&b=1"),
    ] {
        assert!(!are_same(one, other).await, "{one}");
    }
}

async fn send_compressed(bench: &Bench, coding: &str, body: &[u8]) -> String {
    let head = format!(
        "POST /a HTTP/1.1\r\nContent-Encoding: {coding}\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let mut client = bench.send(&head).await;
    client.0.write_all(body).await.unwrap();
    client.hear().await
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_compressed_body_is_read_as_it_was_written_and_a_damaged_one_is_not_guessed_at() {
    let bench = Bench::stub("").with(routes([route("POST /a", "{body.n}")]));
    let mut deflate = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    deflate.write_all(b"n=2").unwrap();
    let zstd =
        ruzstd::encoding::compress_to_vec(&b"n=3"[..], ruzstd::encoding::CompressionLevel::Fastest);
    let brotli = b"\x0b\x01\x80n=4\x03".to_vec();
    for (coding, body) in [
        ("GZip", gzip(br#"{"n":1}"#)),
        ("deflate", deflate.finish().unwrap()),
        ("zstd", zstd),
        ("br", brotli),
    ] {
        send_compressed(&bench, coding, &body).await;
    }
    assert_eq!(bench.effects(), ["1", "2", "3", "4"]);
    assert!(
        send_compressed(&bench, "gzip", b"n=5")
            .await
            .contains("cannot be decompressed")
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_retry_that_compresses_a_spent_stream_is_a_remnant() {
    let bench = Bench::stub("drop-reply at api POST /a #1");
    send_compressed(&bench, "gzip", &gzip(b"the whole report")).await;
    send_compressed(&bench, "gzip", &gzip(b"")).await;
    assert!(bench.trace().visits().next_back().unwrap().1.remnant);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_form_that_is_sent_again_with_any_of_its_files_spent_is_a_remnant() {
    let form = |[first, time, second]: [&str; 3]| {
        let part = |name, text| {
            format!("--b\r\nContent-Disposition: form-data; name={name}\r\n\r\n{text}\r\n")
        };
        let body = part("a; filename=a", first)
            + &part("t", time)
            + &part("b; filename=b", second)
            + "--b--\r\n";
        post(
            "/a",
            "Content-Type: multipart/form-data; boundary=b\r\n",
            &body,
        )
    };
    for (retry, is_remnant) in [
        (["", "1", ""], true),
        (["one", "a later time", ""], true),
        (["one", "2", "two"], false),
        (["another", "2", ""], false),
    ] {
        let bench = Bench::stub("drop-reply at api POST /a #1");
        bench.ask(&form(["one", "1", "two"])).await;
        bench.ask(&form(retry)).await;
        assert_eq!(
            bench.trace().visits().next_back().unwrap().1.remnant,
            is_remnant,
            "{retry:?}"
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_write_that_matches_no_route_spoils_a_baseline_and_a_read_does_not() {
    for (method, spoils) in [("POST", true), ("DELETE", true), ("GET", false)] {
        let bench = Bench::stub("").with(routes([route("POST /a", "a")]));
        assert_eq!(
            bench.status(&format!("{method} /b HTTP/1.1\r\n\r\n")).await,
            404
        );
        assert_eq!(
            bench
                .trace()
                .events
                .iter()
                .any(|event| matches!(event, Event::Malformed(_))),
            spoils
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_route_for_a_whole_address_gives_no_effect_to_its_queries() {
    let bench = Bench::stub("").with(routes([route("POST /g", "pay {body.variables.order}")]));
    for body in [
        r#"{"query":"{ a }"}"#,
        r#"{"query":"mutation { a }","variables":{"order":7}}"#,
    ] {
        assert_eq!(bench.status(&post_json("/g", body)).await, 200);
    }
    assert_eq!(bench.effects(), ["pay 7"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn another_body_for_the_same_target_is_listed_as_not_judged() {
    let bench = Bench::stub("");
    for body in ["state=new", "state=new", "state=paid"] {
        bench
            .ask(&post("/a", "", body).replace("POST", "PUT"))
            .await;
    }
    assert_eq!(bench.visits(|visit| visit.unjudged.len()), [0, 0, 1]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn credentials_are_learnt_from_lists_and_from_inside_what_is_named_like_one() {
    let bench = Bench::stub("");
    let body = r#"{"api_keys":["aaa111aaa"],"secrets":{"stripe":"bbb222bbb"},
                   "order":{"sku":"plain999x"}}"#;
    let header = "X-Algolia-Key: 3fa85f64-5717-4562-b3fc-2c963f66afa6\r\n";
    bench
        .ask(&post(
            "/a?tokens=ccc333ccc,ddd444ddd&session=eee555eee",
            header,
            body,
        ))
        .await;
    let printed =
        "aaa111aaa bbb222bbb ddd444ddd eee555eee 3fa85f64-5717-4562-b3fc-2c963f66afa6 plain999x";
    assert_eq!(
        bench.injector.redactor().text(printed),
        "[redacted] ".repeat(5) + "plain999x"
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_body_is_read_as_a_form_only_if_its_type_allows_that() {
    for (kind, is_form) in [("text/plain", true), ("application/octet-stream", false)] {
        let bench = Bench::stub("");
        for body in ["a=1&b=2", "b=2&a=1"] {
            bench
                .ask(&post("/a", &format!("Content-Type: {kind}\r\n"), body))
                .await;
        }
        let contents = bench.visits(|visit| visit.content);
        assert_eq!(contents[0] == contents[1], is_form, "{kind}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn graphql_that_cannot_be_read_is_never_offered_as_harmless() {
    use atmostonce_model::{Counting, Effect};
    for (path, is_certain) in [("/graphql", true), ("/a", false)] {
        let bench = Bench::stub("");
        bench.ask(&post_json(path, r#"{"id": "persisted"}"#)).await;
        let certain = bench
            .trace()
            .events
            .into_iter()
            .find_map(|event| match event {
                Event::Effect(Effect {
                    counting: Counting::Assumed(it),
                    ..
                }) => Some(it.certain),
                _ => None,
            });
        assert_eq!(certain, Some(is_certain), "{path}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_batch_is_a_write_if_any_of_its_calls_is() {
    let bench = Bench::stub("");
    let batch = r#"[{"query": "{ order }"}, {"query": "mutation { charge }"}]"#;
    bench.ask(&post_json("/graphql", batch)).await;
    assert_eq!(bench.visits(|visit| visit.write), [true]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_call_that_comes_in_chunks_is_named_by_its_body() {
    let bench = Bench::stub("");
    let call = rpc(1, "charge", "[]");
    let head = "POST /rpc HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    bench
        .ask(&format!("{head}{:x}\r\n{call}\r\n0\r\n\r\n", call.len()))
        .await;
    assert_eq!(bench.points(), ["api POST /rpc charge #1"]);
}

#[test]
fn a_body_may_inflate_to_some_megabytes() {
    let members = gzip(&[0; 1 << 16]).repeat(32);
    let plain = crate::protocols::http::encoding::undo("gzip", &members);
    assert_eq!(plain.map(|it| it.len()), Some(2 << 20));
}
