use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::{Json, Router, routing::post};
use serde_json::json;

use crate::serve;

pub fn runs(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_runs"));
    command
        .args(arguments.split(' '))
        .current_dir(folder)
        .env_clear()
        .env("GATE_KEY", "sixteen bytes or more");
    command.env("HOME", folder);
    command
}

/// The exit code, and all that was printed.
pub fn outcome(command: &mut Command) -> (i32, String) {
    let said = tempfile::NamedTempFile::new().unwrap();
    let command = command
        .stdout(said.as_file().try_clone().unwrap())
        .stderr(said.as_file().try_clone().unwrap());
    let mut process = Process(command.spawn().unwrap());
    let status = wait_for(|| process.0.try_wait().unwrap());
    (
        status.code().unwrap(),
        std::fs::read_to_string(said).unwrap(),
    )
}

fn wait_for<T>(mut event: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = event() {
            return value;
        }
        assert!(
            began.elapsed() < Duration::from_secs(30),
            "the event never came"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Killed when dropped.
pub struct Process(Child);

/// The service, and its URL.
pub fn start(mut command: Command) -> (Process, String) {
    let said = tempfile::NamedTempFile::new().unwrap();
    let service = Process(
        command
            .args(["--port", "0"])
            .stderr(said.reopen().unwrap())
            .spawn()
            .unwrap(),
    );
    let line = wait_for(|| {
        std::fs::read_to_string(&said)
            .ok()
            .filter(|line| line.ends_with('\n'))
    });
    (
        service,
        line.trim_end()
            .strip_prefix("runs: listening on ")
            .expect(&line)
            .to_owned(),
    )
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_run_goes_through_the_gate_once_and_only_while_its_source_is_allowed() {
    let folder = tempfile::tempdir().unwrap();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let seen = asked.clone();
    let answer = async move |body: String| {
        seen.lock().unwrap().push(body);
        "hello"
    };
    let provider = serve(Router::new().route("/v1", post(answer))).await;
    let (_store, store) = start(runs(folder.path(), "store --database sqlite:runs.db"));
    let (_gate, gate) = start(runs(
        folder.path(),
        &format!("gate --store {store} --provider {provider}/v1"),
    ));
    let run = |arguments: &str| {
        outcome(
            runs(folder.path(), arguments)
                .env("STORE_URL", &store)
                .env("GATE_URL", &gate),
        )
    };

    assert_eq!(run("allow inbox"), (0, String::new()));
    for _ in 0..2 {
        assert_eq!(
            run("work a --source inbox --owner me --turn 1 --turn 2"),
            (0, "\"answered\"\n".into())
        );
    }
    let (code, log) = run("log a");
    assert_eq!((code, log.matches("hello").count()), (0, 2), "{log}");
    assert_eq!(run("revoke inbox").0, 0);
    assert_eq!(run("work b --source inbox --owner me --turn 3").0, 1);
    assert_eq!(*asked.lock().unwrap(), ["1", "2"]);

    assert_eq!(run("claim c --source inbox --owner me"), (0, "1\n".into()));
    assert_eq!(run("append c row --generation 1 --request first").0, 0);
    let (code, said) = run("preflight");
    assert!(
        code == 1 && said.contains("run `c` is unresolved"),
        "{said}"
    );
    assert_eq!([run("resolve c").0, run("preflight").0], [0, 0]);
}

#[test]
fn bad_input_is_named_with_its_fix() {
    let folder = tempfile::tempdir().unwrap();
    let work =
        "work a --source s --owner me --store http://127.0.0.1:1 --gate http://127.0.0.1:1 --turn";
    for (arguments, key, expected) in [
        (
            "state a --store localhost".to_owned(),
            "",
            "write the URL as http://",
        ),
        (
            "store --port 0 --database oracle://u:hunter2@localhost".to_owned(),
            "",
            "write sqlite:FILE",
        ),
        (format!("{work} {{"), "", "EOF while parsing"),
        (format!("{work} 1"), "short", "at least 16 bytes"),
    ] {
        let (code, said) = outcome(runs(folder.path(), &arguments).env("GATE_KEY", key));
        assert!(
            code == 2 && said.contains(expected) && !said.contains("hunter2"),
            "{said}"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_log_that_does_not_advance_to_its_stated_length_is_an_error() {
    let state = json!({
        "generation": 1, "owner": "me", "source": "inbox", "lease_until_ms": 0,
        "begun": 0, "continued": 0, "settled": 0, "entries": 2, "checkpoint": 0,
    });
    let store = Router::new().route("/runs/a", axum::routing::get(Json(state)));
    let store = serve(store.fallback(Json(json!([{ "position": 1, "content": "first" }])))).await;
    let folder = tempfile::tempdir().unwrap();
    let (code, said) = outcome(&mut runs(folder.path(), &format!("log a --store {store}")));
    assert!(
        code == 1 && said.contains("ends before its stated length"),
        "{said}"
    );
}
