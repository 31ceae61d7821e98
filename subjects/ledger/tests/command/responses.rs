//! What the ledger makes of an HTTP response, to a call or to a lookup.

use std::process::Command;

use crate::{
    Desk,
    provider::{Provider, response},
};

#[test]
fn a_status_that_is_no_success_leaves_the_call_unknown_and_is_named_by_its_category() {
    let desk = Desk::new();
    for (status, category) in [
        (302, "rejected"),
        (400, "rejected"),
        (403, "unauthorized"),
        (429, "unavailable"),
    ] {
        let provider = Provider::answering(response(status, "", ""));
        let run = desk.run(&["call", &status.to_string(), &provider.url]);
        assert!(
            run.exit == 3 && run.stderr.contains(&format!("dispatch: {category}\n")),
            "{status}: {}",
            run.stderr
        );
    }
}

#[test]
fn a_response_with_no_content_is_done() {
    let provider = Provider::answering("HTTP/1.1 204 No Content\r\n\r\n");
    let run = Desk::new().run(&["call", "a", &provider.url]);
    assert_eq!((run.exit, run.stdout.as_str()), (0, ""), "{}", run.stderr);
}

#[test]
fn a_lookup_matches_a_text_or_a_boolean_but_no_other_value_and_no_missing_field() {
    let desk = Desk::new();
    let silent = Provider::answering("");
    let lookup = Provider::answering(response(
        200,
        "",
        r#"{"id":"ch_1","paid":true,"refund":null}"#,
    ));
    for (id, misses, hit) in [
        ("a", ["/id=ch_2", "/name=ch_1"], "/id=ch_1"),
        ("b", ["/paid=false", "/refund=null"], "/paid=true"),
    ] {
        desk.run(&["call", id, &silent.url]);
        let reconcile = |expected| {
            desk.run(&["reconcile", id, &lookup.url, "--expect", expected])
                .exit
        };
        assert_eq!(
            (misses.map(reconcile), reconcile(hit)),
            ([3, 3], 0),
            "{hit}"
        );
    }
}

#[test]
fn a_lookup_is_tried_three_times_while_the_provider_is_unavailable_and_once_if_it_finds_nothing() {
    let desk = Desk::new();
    let silent = Provider::answering("");
    desk.run(&["call", "a", &silent.url]);
    for (status, tries) in [(503, 3), (404, 1)] {
        let lookup = Provider::answering(response(status, "", ""));
        assert_eq!(
            desk.run(&["reconcile", "a", &lookup.url, "--expect", "/order=42"])
                .exit,
            3
        );
        assert_eq!(lookup.requests.try_iter().count(), tries, "{status}");
    }
}

#[test]
fn a_terminal_gets_a_result_as_text_and_a_pipe_gets_its_bytes() {
    let desk = Desk::new();
    let provider = Provider::answering(response(200, "", "\x1b[2Jpaid"));
    assert_eq!(
        desk.run(&["call", "a", &provider.url]).stdout,
        "\x1b[2Jpaid"
    );
    let mut terminal = Command::new("script");
    terminal
        .args([
            "--quiet",
            "--command",
            "\"$LEDGER\" result a 2>/dev/null",
            "/dev/null",
        ])
        .current_dir(&desk.0);
    terminal
        .env("LEDGER", env!("CARGO_BIN_EXE_ledger"))
        .env("SHELL", "/bin/sh")
        .env("LEDGER_DATABASE_URL", desk.database());
    assert_eq!(
        String::from_utf8_lossy(&terminal.output().unwrap().stdout),
        "\u{fffd}[2Jpaid\r\n"
    );
}

#[test]
fn a_response_that_ends_with_its_connection_is_done_unless_it_is_cut_json() {
    for (media_type, exit, kept) in [("text/plain", 0, "paid"), ("application/json", 3, "")] {
        let provider = Provider::answering(format!(
            "HTTP/1.0 200 OK\r\ncontent-type: {media_type}\r\n\r\npaid"
        ));
        let run = Desk::new().run(&["call", "a", &provider.url]);
        assert_eq!(
            (run.exit, run.stdout.as_str()),
            (exit, kept),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn a_refused_connection_leaves_the_id_free() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    let desk = Desk::new();
    for kind in [["--method", "POST"], ["--tool", "pay"]] {
        let run = desk.run(&[&["call", "a", &url], &kind[..]].concat());
        assert!(
            run.exit == 7 && run.stderr.contains("unreachable"),
            "{}",
            run.stderr
        );
    }
    assert_eq!(desk.run(&["unknown"]).stdout, "");
    assert_eq!(
        desk.run(&["call", "a", &Provider::answering(response(200, "", "")).url])
            .exit,
        0
    );
}

#[test]
fn a_lookup_tells_apart_numbers_that_round_to_one_float() {
    let desk = Desk::new();
    let lookup = Provider::answering(response(
        200,
        "",
        r#"{"a/b": [1e400, {"id": 20000000000000000001}]}"#,
    ));
    desk.run(&["call", "a", &Provider::answering("").url]);
    let reconcile = |expected| {
        desk.run(&["reconcile", "a", &lookup.url, "--expect", expected])
            .exit
    };
    assert_eq!(
        [
            "/a~1b/1/id=20000000000000000999",
            "/a~1b/1/id=20000000000000000001"
        ]
        .map(reconcile),
        [3, 0]
    );
}
