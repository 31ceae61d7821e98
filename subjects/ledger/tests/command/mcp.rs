//! MCP servers that answer with plain JSON, with an event stream, or with something that is no
//! result.

use serde_json::{Value, json};

use crate::{
    Desk, Run,
    provider::{Provider, response},
};

#[derive(serde::Deserialize)]
struct Message {
    id: Option<Value>,
    method: String,
}

fn plain(reply: &str) -> String {
    response(
        200,
        "content-type: application/json\r\nmcp-session-id: one\r\n",
        reply,
    )
}

pub fn streamed(reply: &str) -> String {
    response(
        200,
        "content-type: text/event-stream\r\nmcp-session-id: one\r\n",
        &format!("data: {reply}\n\n"),
    )
}

/// A server that answers with this JSON-RPC member, and to the session's end with `closing`.
pub fn server(answer: Value, wrap: fn(&str) -> String, closing: u16) -> Provider {
    let members = answer
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| format!("{name:?}: {value}"));
    server_writing(members.collect(), wrap, closing)
}

/// The same with a member's exact text.
fn server_writing(member: String, wrap: fn(&str) -> String, closing: u16) -> Provider {
    Provider::new(answering(member, wrap, closing))
}

fn answering(member: String, wrap: fn(&str) -> String, closing: u16) -> impl Fn(&str) -> String {
    move |request| {
        let body = request.split_once("\r\n\r\n").unwrap().1;
        let Ok(message) = serde_json::from_str::<Message>(body) else {
            return response(closing, "", "");
        };
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}});
        let member = match message.method.as_str() {
            "initialize" => format!(r#", "result": {hello}"#),
            "resources/read" | "tools/call" if member.is_empty() => String::new(),
            "resources/read" | "tools/call" => format!(", {member}"),
            _ => return response(202, "", ""),
        };
        wrap(&format!(
            r#"{{"jsonrpc": "2.0", "id": {}{member}}}"#,
            message.id.unwrap()
        ))
    }
}

fn read_resource(answer: Value, closing: u16) -> Run {
    Desk::new().run(&[
        "call",
        "a",
        &server(answer, plain, closing).url,
        "--resource",
        "note://1",
    ])
}

fn note() -> Value {
    json!({"contents": [{"uri": "note://1", "text": "hello"}]})
}

#[test]
fn a_resource_that_comes_as_plain_json_is_printed() {
    let run = read_resource(json!({"result": note()}), 200);
    assert_eq!(run.exit, 0, "{}", run.stderr);
    assert_eq!(
        serde_json::from_str::<Value>(&run.stdout).unwrap()["contents"],
        note()["contents"]
    );
}

#[test]
fn a_tool_is_done_unless_its_result_says_that_it_is_an_error() {
    for wrap in [plain, streamed] {
        for (is_error, exit) in [(json!(null), 0), (json!(false), 0), (json!(true), 5)] {
            let result =
                json!({"content": [{"type": "text", "text": "hello"}], "isError": is_error});
            let server = server(json!({"result": result}), wrap, 200);
            let run = Desk::new().run(&["call", "a", &server.url, "--tool", "greet"]);
            assert!(
                run.exit == exit && run.stdout.contains("hello"),
                "{is_error}: {}",
                run.stderr
            );
        }
    }
}

#[test]
fn a_server_that_ends_its_sessions_itself_is_no_failed_cleanup() {
    for (closing, said) in [
        (404, ""),
        (405, ""),
        (401, "ledger: cleanup: unauthorized\n"),
    ] {
        assert_eq!(
            read_resource(json!({"result": note()}), closing).stderr,
            format!("{said}ledger: done\n")
        );
    }
}

#[test]
fn an_answer_that_is_no_result_leaves_the_call_unknown_and_is_named_by_its_category() {
    let error = |code: i32| json!({"error": {"code": code, "message": "no"}});
    let answers = [
        (error(-32002), "not-found"),
        (error(-32603), "rejected"),
        (json!({"result": {}}), "invalid"),
        (json!({}), "invalid"),
    ];
    for (answer, category) in answers {
        let run = read_resource(answer.clone(), 200);
        assert!(
            run.exit == 3 && run.stderr.contains(&format!("dispatch: {category}\n")),
            "{answer}: {}",
            run.stderr
        );
    }
}

#[test]
fn arguments_and_results_pass_as_they_are_written() {
    const EXACT: &str =
        r#"{"z": 20000000000000000001, "a": [0.10000000000000000001, 1.50, 1e400, "\u00e9"]}"#;
    let result =
        format!(r#"{{"structuredContent": {EXACT}, "content": [{{"type": "new"}}], "extra": 1}}"#);
    for wrap in [plain, streamed] {
        let desk = Desk::new();
        let server = server_writing(format!(r#""result": {result}"#), wrap, 200);
        let pay =
            |data: &str| desk.run(&["call", "a", &server.url, "--tool", "pay", "--data", data]);
        let run = pay(EXACT);
        assert_eq!(run.stdout, result, "{}", run.stderr);
        assert_eq!(
            pay(&EXACT.replace("20000000000000000001", "20000000000000000999")).exit,
            4
        );
        assert_eq!(pay(&EXACT.replace("0.10000000000000000001", "0.1")).exit, 4);
        let sent = Vec::from_iter(
            server
                .requests
                .try_iter()
                .filter(|request| request.contains("tools/call")),
        );
        assert!(sent.len() == 1 && sent[0].contains(EXACT), "{sent:?}");
    }
}

#[test]
fn a_result_that_asks_for_more_input_leaves_the_call_unknown() {
    let server = server(
        json!({"result": {"resultType": "input_required", "content": []}}),
        plain,
        200,
    );
    assert_eq!(
        Desk::new()
            .run(&["call", "a", &server.url, "--tool", "pay"])
            .exit,
        3
    );
}

#[test]
fn a_server_that_stops_listening_leaves_the_id_free_only_if_it_was_never_sent_the_call() {
    let hello = answering(String::new(), plain, 200);
    let before_the_call = Provider::closing_after(2, hello);
    let hello = answering(String::new(), plain, 200);
    let before_the_stream_is_resumed =
        Provider::closing_after(3, move |request| match request.contains("tools/call") {
            true => response(
                200,
                "content-type: text/event-stream\r\n",
                "id: 1\nretry: 1\ndata:\n\n",
            ),
            false => hello(request),
        });
    for (server, exit) in [(before_the_call, 7), (before_the_stream_is_resumed, 3)] {
        let run = Desk::new().run(&["call", "a", &server.url, "--tool", "pay"]);
        assert_eq!(run.exit, exit, "{}", run.stderr);
    }
}

#[test]
fn a_tools_result_with_no_content_is_one_only_if_it_says_that_it_is_no_error() {
    for (result, exit) in [(json!({"isError": false}), 0), (json!({}), 3)] {
        let server = server(json!({"result": result}), plain, 200);
        let run = Desk::new().run(&["call", "a", &server.url, "--tool", "pay"]);
        assert_eq!(run.exit, exit, "{result}");
    }
}
