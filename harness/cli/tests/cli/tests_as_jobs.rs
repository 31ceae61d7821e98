//! A job that is a test: its phases, its mocks, `must_pass`, and a file of links around it.

use serde_json::json;

use crate::project::{API, Project};

const PHASES: &str = r#"
charge() { curl -fsS --retry 1 --retry-all-errors -d "order=$1" "$API_URL/v1/charges"; }
atmostonce phase setup; charge 1
atmostonce phase test; charge 42
atmostonce phase teardown; charge 2
"#;

/// Its mock is gone by the time that it ends. It also has a server that speaks first.
const MOCKS: &str = r#"
import http.client, http.server, os, socket, threading
class Mock(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(204)
        self.end_headers()
mock = http.server.HTTPServer(("127.0.0.1", 0), Mock)
threading.Thread(target=mock.serve_forever, daemon=True).start()
greeter = socket.create_server(("127.0.0.1", 0))
threading.Thread(target=lambda: greeter.accept()[0].sendall(b"hello"), daemon=True).start()
address = greeter.getsockname()
assert socket.create_connection(address).recv(5) == b"hello"
greeter.close()
assert socket.socket().connect_ex(address) != 0
link = http.client.HTTPConnection("localhost", mock.server_port)
link.request("POST", "/charges")
try:
    link.getresponse()
finally:
    os.system("atmostonce phase teardown")
"#;

#[test]
fn only_the_test_phase_has_points_and_effects_and_its_replay_finds_the_file_of_links() {
    let project = Project::with("links/api.toml", API);
    project.write("test.sh", PHASES);
    let ran = project.run("run links/api.toml --faults drop-reply -- sh -e test.sh");
    let plan = "drop-reply at api POST /v1/charges #1";
    ran.finds("at-most-once", plan)
        .leaves(plan, json!({ "charge 42": 2 }));
    assert_eq!(ran.scenario()["points"], json!(["api POST /v1/charges #1"]));
    let replay = "replay reports/latest/replays/api-1.json";
    project
        .run(replay)
        .exits(1)
        .says("\"charge 42\" happened 2");
}

#[test]
fn effects_are_read_after_the_set_up_and_before_the_teardown() {
    let project = Project::with("links.toml", "[effects]\ncommand = 'cat sent'");
    project.write("sent", "").write(
        "test.sh",
        "atmostonce phase setup; echo seed >sent; atmostonce phase test
         until echo mail >>sent; atmostonce point send; do :; done
         atmostonce phase teardown; rm sent",
    );
    let plan = "drop-reply at script point send #1";
    project
        .run(&["run", "links.toml", "--fault", plan, "--", "sh", "test.sh"])
        .finds("at-most-once", plan)
        .leaves(plan, json!({ "mail": 2 }));
}

#[test]
fn a_late_request_lands_while_the_mock_is_there_and_other_servers_are_left_alone() {
    let project = Project::with("test.py", MOCKS);
    let plan = "late at mock POST /charges #1";
    project
        .run(&[
            "run", "--mocks", "--fault", plan, "--", "python3", "test.py",
        ])
        .exits(0)
        .leaves(plan, json!({ "POST /charges": 1 }))
        .says("`mock-2` speaks no plain HTTP");
}

#[test]
fn a_job_that_must_pass_may_be_killed_and_may_not_fail() {
    let project = Project::new();
    let run = |client: &str| {
        let flags = "--must-pass --faults drop-reply,crash --http API_URL";
        project.run(&format!("run {flags} -- sh -c '{client} $API_URL/balance'"))
    };
    run("curl -fsS")
        .finds("must-pass", "drop-reply at api GET /balance #1")
        .holds("crash at api GET /balance #1");
    run("curl -fsS --retry 1 --retry-all-errors").exits(0);
}

#[test]
fn the_report_says_why_a_baseline_left_nothing_to_explore() {
    for (command, cause) in [
        ("false", json!("job-failed")),
        ("true", json!("no-operation")),
        ("atmostonce point look", json!("no-effect")),
        ("no-such-program", json!(null)),
    ] {
        let ran = Project::new().run(&format!("run -- {command}"));
        assert_eq!(ran.exits(2).scenario()["error_cause"], cause, "{command}");
    }
}

#[test]
fn what_would_not_do_what_it_says_is_refused() {
    let project = Project::with("links.toml", API);
    let job = |name| format!("[job.{name}]\ncommand = 'atmostonce phase setup'\n");
    project.write("two.toml", job("a") + &job("b"));
    project.refuses("run two.toml", "only the job of a scenario with one job");
    project.refuses("run two.toml -- true", "has a job of its own");
    project.refuses("run links.toml two.toml -- true", "takes one scenario file");
    project.refuses("run links.toml --http A -- true", "--http does nothing");
    project.refuses("run --mocks --no-sandbox -- true", "mocks cannot be seen");
}
