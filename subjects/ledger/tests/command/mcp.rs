//! MCP servers that answer with plain JSON, or with something that is no result.

use serde_json::{Value, json};

use crate::{
    Desk, Run,
    provider::{Provider, response},
};

const HEADERS: &str = "content-type: application/json\r\nmcp-session-id: one\r\n";

/// Reads a resource from a server that answers with these JSON-RPC members, and to the session's end with `closing`.
fn read_resource(answer: Value, closing: u16) -> Run {
    let server = Provider::new(move |request| {
        let Ok(message) = serde_json::from_str::<Value>(request.split_once("\r\n\r\n").unwrap().1) else {
            return response(closing, "", "");
        };
        let mut reply = match message["method"].as_str().unwrap() {
            "initialize" => {
                let (version, server) = (&message["params"]["protocolVersion"], json!({"name": "a", "version": "1"}));
                json!({"result": {"protocolVersion": version, "capabilities": {}, "serverInfo": server}})
            }
            "resources/read" => answer.clone(),
            _ => return response(202, "", ""),
        };
        (reply["jsonrpc"], reply["id"]) = ("2.0".into(), message["id"].clone());
        response(200, HEADERS, &reply.to_string())
    });
    Desk::new().run(&["call", "a", &server.url, "--resource", "note://1"])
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
