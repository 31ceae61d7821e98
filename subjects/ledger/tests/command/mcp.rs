//! MCP servers that answer with plain JSON, with an event stream, or with something that is no result.

use serde_json::{Value, json};

use crate::{
    Desk, Run,
    provider::{Provider, response},
};

fn plain(reply: &Value) -> String {
    response(200, "content-type: application/json\r\nmcp-session-id: one\r\n", &reply.to_string())
}

fn streamed(reply: &Value) -> String {
    response(200, "content-type: text/event-stream\r\nmcp-session-id: one\r\n", &format!("data: {reply}\n\n"))
}

/// A server that answers with these JSON-RPC members, and to the session's end with `closing`.
fn server(answer: Value, wrap: fn(&Value) -> String, closing: u16) -> Provider {
    Provider::new(move |request| {
        let Ok(message) = serde_json::from_str::<Value>(request.split_once("\r\n\r\n").unwrap().1) else {
            return response(closing, "", "");
        };
        let mut reply = match message["method"].as_str().unwrap() {
            "initialize" => {
                let (version, server) = (&message["params"]["protocolVersion"], json!({"name": "a", "version": "1"}));
                json!({"result": {"protocolVersion": version, "capabilities": {}, "serverInfo": server}})
            }
            "resources/read" | "tools/call" => answer.clone(),
            _ => return response(202, "", ""),
        };
        (reply["jsonrpc"], reply["id"]) = ("2.0".into(), message["id"].clone());
        wrap(&reply)
    })
}

fn read_resource(answer: Value, closing: u16) -> Run {
    Desk::new().run(&["call", "a", &server(answer, plain, closing).url, "--resource", "note://1"])
}

fn note() -> Value {
    json!({"contents": [{"uri": "note://1", "text": "hello"}]})
}

#[test]
fn a_resource_that_comes_as_plain_json_is_printed() {
    let run = read_resource(json!({"result": note()}), 200);
    assert_eq!(run.exit, 0, "{}", run.stderr);
    assert_eq!(serde_json::from_str::<Value>(&run.stdout).unwrap()["contents"], note()["contents"]);
}

#[test]
fn a_tool_is_done_unless_its_result_says_that_it_is_an_error() {
    for wrap in [plain, streamed] {
        for (is_error, exit) in [(json!(null), 0), (json!(false), 0), (json!(true), 5)] {
            let result = json!({"content": [{"type": "text", "text": "hello"}], "isError": is_error});
            let server = server(json!({"result": result}), wrap, 200);
            let run = Desk::new().run(&["call", "a", &server.url, "--tool", "greet"]);
            assert!(run.exit == exit && run.stdout.contains("hello"), "{is_error}: {}", run.stderr);
        }
    }
}

#[test]
fn a_server_that_ends_its_sessions_itself_is_no_failed_cleanup() {
    for (closing, said) in [(404, ""), (405, ""), (401, "ledger: cleanup: unauthorized\n")] {
        assert_eq!(read_resource(json!({"result": note()}), closing).stderr, format!("{said}ledger: done\n"));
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
        assert!(run.exit == 3 && run.stderr.contains(&format!("dispatch: {category}\n")), "{answer}: {}", run.stderr);
    }
}
