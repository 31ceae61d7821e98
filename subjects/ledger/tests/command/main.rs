//! The `ledger` command as an operator uses it, on a SQLite file and against a server that answers
//! with fixed bytes.

mod database;
mod limits;
mod mcp;
mod provider;
mod responses;
mod secure;
mod stdio;
#[path = "../../../http/tests/support/tls.rs"]
mod tls;

use std::process::{Command, Stdio};

use provider::Provider;
use serde_json::{Value, json};
use tempfile::TempDir;

const PAID: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 12\r\n\r\n{\"order\":42}";
const SECRET: &str = "hunter2";

struct Desk(TempDir);

struct Run {
    exit: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            exit: output.status.code().expect("it never ended"),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Desk {
    fn new() -> Self {
        Self(
            tempfile::Builder::new()
                .prefix("台帳 of calls")
                .tempdir()
                .unwrap(),
        )
    }

    fn database(&self) -> String {
        subject_store::sqlite_url(&self.0.path().canonicalize().unwrap().join("ledger.db"))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        self.command_under(&[], arguments)
    }

    /// It is killed if it does not end, so that a missing bound fails a test and does not hang it.
    fn command_under(&self, wrapper: &[&str], arguments: &[&str]) -> Command {
        let mut command = Command::new("timeout");
        command
            .args(["--signal=KILL", "30"])
            .args(wrapper)
            .arg(env!("CARGO_BIN_EXE_ledger"))
            .args(arguments);
        command
            .current_dir(&self.0)
            .env("LEDGER_DATABASE_URL", self.database())
            .env("LEDGER_TOKEN", SECRET);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments))
    }

    fn show(&self, id: &str) -> Value {
        serde_json::from_str(&self.run(&["show", id]).stdout).unwrap()
    }
}

#[test]
fn a_repeated_call_prints_the_same_result_and_other_arguments_are_refused() {
    let desk = Desk::new();
    let provider = Provider::answering(PAID);
    for _ in 0..2 {
        let run = desk.run(&["call", "注文 42", &provider.url, "--data", "{}"]);
        assert_eq!(
            (run.exit, run.stdout.as_str()),
            (0, r#"{"order":42}"#),
            "{}",
            run.stderr
        );
    }
    assert_eq!(desk.run(&["result", "注文 42"]).stdout, r#"{"order":42}"#);
    assert_eq!(
        desk.run(&["call", "注文 42", &provider.url, "--data", "[]"])
            .exit,
        4
    );

    let sent: Vec<_> = provider.requests.try_iter().collect();
    assert_eq!(sent.len(), 1);
    assert!(
        sent[0].contains("authorization: Bearer hunter2")
            && sent[0].contains("content-type: application/json")
    );
}

#[test]
fn processes_that_start_together_on_a_new_database_make_one_call() {
    let desk = Desk::new();
    let provider = Provider::answering(PAID);
    let callers: Vec<_> = (0..6)
        .map(|_| desk.command(&["call", "a", &provider.url]).spawn().unwrap())
        .collect();
    let exits: Vec<_> = callers
        .into_iter()
        .map(|caller| caller.wait_with_output().unwrap().status.code())
        .collect();
    assert!(
        exits.contains(&Some(0)) && exits.iter().all(|exit| matches!(exit, Some(0 | 3))),
        "{exits:?}"
    );
    assert_eq!(provider.requests.try_iter().count(), 1);
}

#[test]
fn an_operator_lists_an_unknown_call_and_resolves_it_once() {
    let desk = Desk::new();
    let silent = Provider::answering("");
    let paying = Provider::answering(PAID);
    assert_eq!(desk.run(&["call", "lost", &silent.url]).exit, 3);
    assert_eq!(desk.run(&["call", "paid", &paying.url]).exit, 0);
    let listed: Value = serde_json::from_str(&desk.run(&["unknown"]).stdout).unwrap();
    assert_eq!(
        (&listed["id"], &listed["format"]),
        (&json!("lost"), &json!(1))
    );

    let resolve = |id, verdict| {
        desk.run(&[
            "resolve",
            id,
            verdict,
            "--operator",
            "ada",
            "--evidence",
            "a'; --",
        ])
        .exit
    };
    assert_eq!(
        [resolve("lost", "failed"), resolve("lost", "failed")],
        [0, 0]
    );
    assert_eq!(
        [
            resolve("lost", "done"),
            resolve("paid", "failed"),
            resolve("none", "done")
        ],
        [4, 4, 4]
    );

    assert_eq!(
        desk.show("lost")["resolution"],
        json!({"verdict": "failed", "operator": "ada", "evidence": "a'; --"})
    );
    assert_eq!(desk.run(&["unknown"]).stdout, "");
    assert_eq!(desk.run(&["call", "lost", &silent.url]).exit, 6);
    assert_eq!(silent.requests.try_iter().count(), 1);
}

#[test]
fn a_lookup_settles_a_call_only_if_its_answer_is_about_that_call() {
    let desk = Desk::new();
    let silent = Provider::answering("");
    let lookup = Provider::answering(PAID);
    desk.run(&["call", "lost", &silent.url]);
    let other = desk.run(&["reconcile", "lost", &lookup.url, "--expect", "/order=43"]);
    assert!(
        other.exit == 3 && other.stderr.contains("lookup: mismatch"),
        "{}",
        other.stderr
    );
    assert_eq!(
        desk.run(&["reconcile", "lost", &lookup.url, "--expect", "/order=42"])
            .exit,
        0
    );
    assert_eq!(desk.show("lost")["reconciled"], true);
    assert_eq!(
        lookup
            .requests
            .try_iter()
            .filter(|sent| sent.starts_with("GET "))
            .count(),
        2
    );
}

#[test]
fn diagnostics_repeat_no_url_credential_argument_or_error_text() {
    let desk = Desk::new();
    let provider = Provider::answering("HTTP/1.1 500 hunter2\r\ncontent-length: 7\r\n\r\nhunter2");
    let url = format!("{}/{SECRET}?key={SECRET}", provider.url);
    let data = json!({ "card": SECRET }).to_string();
    let runs = [
        desk.run(&["call", "http", &url, "--data", &data]),
        desk.run(&["call", "mcp", &url, "--tool", "pay", "--data", &data]),
        desk.run(&["reconcile", "http", &url, "--expect", "/card=hunter2"]),
        desk.run(&["unknown"]),
        desk.run(&["call", "a", &url, "--database", "sqlite:/"]),
    ];
    assert_eq!(runs.each_ref().map(|run| run.exit), [3, 3, 3, 0, 1]);
    for said in runs.map(|run| run.stdout + &run.stderr) {
        assert!(
            !said.contains(SECRET) && !said.contains("127.0.0.1") && !said.contains("code:"),
            "{said}"
        );
    }
    assert_eq!(
        desk.show("http")["diagnostic"],
        json!({"stage": "dispatch", "category": "unavailable"})
    );
    assert_eq!(
        desk.show("mcp")["diagnostic"],
        json!({"stage": "open", "category": "unavailable"})
    );
    for file in desk.0.path().read_dir().unwrap() {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap())
                .contains(SECRET)
        );
    }
}

#[test]
fn bad_usage_names_the_fix_and_stores_nothing() {
    let desk = Desk::new();
    let url = "http://127.0.0.1:0/";
    let cases: [(&[&str], &str); 18] = [
        (&["call", "", url], "1 to 191 characters"),
        (&["call", "a", "127.0.0.1:0/hunter2"], "starts with http://"),
        (
            &["call", "a", "http://me:hunter2@127.0.0.1:0/"],
            "Authorization header",
        ),
        (&["call", "a", url, "-H", "hunter2"], "Name: value"),
        (&["call", "a", url, "--method", "CONNECT"], "GET, POST"),
        (&["call", "a", url, "--server-log", "log"], "not with a URL"),
        (
            &["call", "a", url, "--tool", "pay", "--data", "[\"hunter2\"]"],
            "a JSON object",
        ),
        (
            &[
                "call",
                "a",
                url,
                "--tool",
                "pay",
                "--data",
                r#"{"a": 1, "a": 2}"#,
            ],
            "no key twice",
        ),
        (&["call", "a", "--", "server"], "give either a URL"),
        (
            &["call", "a", url, "--tool", "pay", "--", "server"],
            "give either a URL",
        ),
        (
            &[
                "call",
                "a",
                "--tool",
                "pay",
                "--env",
                "KEY=hunter2",
                "--",
                "server",
            ],
            "the name of a variable",
        ),
        (
            &["call", "a", url, "--reference", ""],
            "1 to 191 characters",
        ),
        (&["call", "a", url, "--tool", ""], "one line of text"),
        (&["call", "a", url, "--timeout", "0s"], "such as 250ms"),
        (
            &["call", "a", url, "--data-file", "missing.json"],
            "cannot be read",
        ),
        (
            &[
                "call",
                "a",
                url,
                "--database",
                "oracle://me:hunter2@127.0.0.1",
            ],
            "sqlite:FILE",
        ),
        (
            &["reconcile", "a", url, "--expect", "order=42"],
            "starts with a slash",
        ),
        (
            &[
                "resolve",
                "a",
                "done",
                "--operator",
                "ada",
                "--evidence",
                " ",
            ],
            "gives evidence",
        ),
    ];
    for (arguments, advice) in cases {
        let run = desk.run(arguments);
        assert!(
            run.exit == 2 && run.stderr.contains(advice) && !run.stderr.contains(SECRET),
            "{}",
            run.stderr
        );
    }
    assert_eq!(desk.0.path().read_dir().unwrap().count(), 0);
}

#[test]
fn an_unknown_call_is_listed_with_what_finds_it_at_its_provider() {
    let desk = Desk::new();
    let [bank, post] = [Provider::answering(""), Provider::answering("")];
    desk.run(&[
        "call",
        "pay",
        &format!("{}/v1/pay", bank.url),
        "--reference",
        "invoice 7",
    ]);
    desk.run(&["call", "mail", &post.url, "-H", "X-Request-Id: mine"]);
    let listed: Value =
        serde_json::from_str(&desk.run(&["unknown", "--at", &bank.url]).stdout).unwrap();
    assert_eq!(
        (&listed["id"], &listed["reference"]),
        (&json!("pay"), &json!("invoice 7"))
    );
    assert_eq!(
        listed["deadline_ms"].as_i64().unwrap() - listed["created_ms"].as_i64().unwrap(),
        60_000
    );
    let header = format!(
        "x-request-id: {}\r\n",
        listed["request_id"].as_str().unwrap()
    );
    assert!(bank.requests.recv().unwrap().contains(&header));
    assert_eq!(listed["request_id"].as_str().unwrap().len(), 32);
    assert!(
        post.requests
            .recv()
            .unwrap()
            .contains("x-request-id: mine\r\n")
    );
}

#[test]
fn headers_can_come_from_a_file() {
    let desk = Desk::new();
    let provider = Provider::answering(PAID);
    std::fs::write(
        desk.0.path().join("headers"),
        "\u{feff}X-Key: one\r\n\r\nX-Other: two",
    )
    .unwrap();
    assert_eq!(
        desk.run(&["call", "a", &provider.url, "-H", "@headers"])
            .exit,
        0
    );
    let sent = provider.requests.recv().unwrap();
    assert!(
        sent.contains("x-key: one\r\n") && sent.contains("x-other: two\r\n"),
        "{sent}"
    );
}
