//! An MCP server that the ledger starts itself.

use std::{fs, os::unix::fs::PermissionsExt, process::Command, sync::mpsc, time::Duration};

use serde_json::Value;

use crate::{Desk, Run, SECRET};

const SERVER: [&str; 5] = [
    "--",
    "python3",
    "-I",
    "-S",
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/server.py"),
];

fn ledger(desk: &Desk, arguments: &[&str]) -> Run {
    desk.run(&[arguments, &SERVER].concat())
}

fn calls(desk: &Desk) -> String {
    fs::read_to_string(desk.0.path().join("calls")).unwrap()
}

#[test]
fn a_tool_on_stdio_is_called_once_with_exact_numbers_both_ways() {
    let desk = Desk::new();
    let pay = |data| ledger(&desk, &["call", "a", "--tool", "pay", "--data", data]);
    for _ in 0..2 {
        let run = pay("{\r\n\"amount\": 20000000000000000001}");
        assert_eq!(
            run.stdout,
            r#"{"structuredContent": {"paid": 20000000000000000001}}"#
        );
        assert_eq!((run.exit, run.stderr.as_str()), (0, "ledger: done\n"));
    }
    assert_eq!(pay(r#"{"amount": 20000000000000000002}"#).exit, 4);
    let sent = calls(&desk);
    assert!(
        sent.lines().count() == 1 && sent.contains(r#""amount": 20000000000000000001}"#),
        "{sent}"
    );
    assert!(
        sent.contains(desk.show("a")["request_id"].as_str().unwrap()),
        "{sent}"
    );
}

#[test]
fn a_server_that_dies_or_floods_leaves_the_call_unknown_until_a_lookup_finds_it() {
    for (tool, said) in [("die", "dispatch: lost"), ("flood", "dispatch: too-large")] {
        let desk = Desk::new();
        let first = ledger(&desk, &["call", "a", "--tool", tool]);
        assert!(
            first.exit == 3 && first.stderr.contains(said),
            "{}",
            first.stderr
        );
        assert_eq!(ledger(&desk, &["call", "a", "--tool", tool]).exit, 3);
        assert_eq!(
            ledger(
                &desk,
                &[
                    "reconcile",
                    "a",
                    "--resource",
                    "order://42",
                    "--expect",
                    "/order=42"
                ]
            )
            .exit,
            0
        );
        assert_eq!(calls(&desk).lines().count(), 1);
    }
}

#[test]
fn a_server_that_cannot_be_started_leaves_the_id_free() {
    let desk = Desk::new();
    assert_eq!(
        desk.run(&["call", "a", "--tool", "pay", "--", "./missing"])
            .exit,
        7
    );
    assert_eq!(ledger(&desk, &["call", "a", "--tool", "pay"]).exit, 0);
}

#[test]
fn a_server_sees_only_the_variables_that_are_named_for_it() {
    let desk = Desk::new();
    // Root may read any process's environment, unless it gives up its capabilities.
    let is_root = rustix::process::geteuid().is_root();
    let wrapper: &[&str] = if is_root {
        &["setpriv", "--bounding-set=-all"]
    } else {
        &[]
    };
    let arguments = [
        &["call", "a", "--tool", "environment", "--env", "NAMED"],
        &SERVER[..],
    ]
    .concat();
    let run = Run::of(
        desk.command_under(wrapper, &arguments)
            .env("NAMED", "yes")
            .env("OTHER", SECRET),
    );
    let seen = &serde_json::from_str::<Value>(&run.stdout).expect(&run.stderr)["structuredContent"];
    assert_eq!(seen["own"]["NAMED"], "yes");
    assert!(
        !run.stdout.contains(SECRET) && !run.stdout.contains("LEDGER_"),
        "the server saw a secret"
    );
}

#[test]
fn what_a_server_logs_goes_to_a_private_file_or_nowhere() {
    let desk = Desk::new();
    assert!(
        !ledger(&desk, &["call", "a", "--tool", "pay"])
            .stderr
            .contains(SECRET)
    );
    ledger(
        &desk,
        &["call", "b", "--tool", "pay", "--server-log", "log"],
    );
    let log = desk.0.path().join("log");
    assert!(fs::read_to_string(&log).unwrap().contains(SECRET));
    assert_eq!(log.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_server_that_will_not_end_is_killed_with_its_children_and_its_result_is_kept() {
    let desk = Desk::new();
    let pipe = desk.0.path().join("alive");
    assert!(
        Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let (closed, all_gone) = mpsc::channel();
    std::thread::spawn(move || closed.send(fs::read(pipe).unwrap()));
    let run = ledger(&desk, &["call", "a", "--tool", "linger"]);
    assert_eq!(
        (run.exit, run.stderr.as_str()),
        (0, "ledger: cleanup: timeout\nledger: done\n")
    );
    all_gone
        .recv_timeout(Duration::from_secs(30))
        .expect("a process of the server lives on");
}
