//! Whole turns: refusals, records that do not fit, and running a turn again.

use rustix::process::Signal;
use serde_json::json;

use crate::rig::{Rig, expect_exit, signal};

#[tokio::test]
async fn a_finished_turn_is_answered_from_the_history() {
    let rig = Rig::new(&[]).await;
    for _ in 0..2 {
        assert_eq!(
            rig.run(&["turn", "w", "t", "-c", "printf x >>marker"])
                .await
                .stdout,
            b"the reply"
        );
    }
    assert_eq!(
        rig.run(&["turn", "w", "t", "-c", "printf y >>marker"])
            .await
            .status
            .code(),
        Some(2)
    );
    assert_eq!((rig.read("marker").as_str(), rig.asked().len()), ("x", 1));
    assert_eq!(
        std::fs::read_dir(rig.root.path().join("spool"))
            .unwrap()
            .count(),
        0
    );
}

#[tokio::test]
async fn calls_run_in_order_each_in_its_folder() {
    let rig = Rig::new(&[]).await;
    let calls = [
        json!({ "command": "mkdir 'a ж'" }),
        json!({ "command": "basename \"$PWD\"; echo \"$BROKER_TOKEN$DATABASE_URL\"", "cwd": "a ж" }),
        json!({ "command": "true", "cwd": "missing" }),
    ];
    expect_exit(rig.start_turn("t", &calls), 0).await;
    let results = &rig.asked()[0]["results"];
    assert_eq!(results[1]["text"], "[exit code 0]\n[stdout]\na ж\n\n");
    assert_eq!(
        results[2]["text"],
        "[not started: `cwd` is not a folder in the workspace]"
    );
}

#[tokio::test]
async fn one_invalid_call_refuses_the_batch_durably_before_any_lease() {
    let rig = Rig::new(&[]).await;
    let invalid = [
        (
            json!({ "command": "true", "background": true }),
            "background",
        ),
        (
            json!({ "command": "true", "cwd": rig.root.path() }),
            "relative",
        ),
        (json!({ "command": "true", "cwd": "a/../.." }), "relative"),
        (json!({ "command": "true", "timeout_ms": 0 }), "timeout_ms"),
        (json!({ "command": "a\u{0}b" }), "NUL"),
        (json!({ "comand": "true" }), "unknown field"),
        (json!("true"), "invalid type"),
    ];
    for (turn, (call, why)) in invalid.iter().enumerate() {
        let calls = [json!({ "command": "printf x >>marker" }), call.clone()];
        expect_exit(rig.start_turn(&turn.to_string(), &calls), 0).await;
        let results = &rig.asked()[turn]["results"];
        assert!(
            results[0]["text"]
                .as_str()
                .unwrap()
                .contains("another call in this batch is invalid")
        );
        assert!(
            results[1]["text"].as_str().unwrap().contains(why),
            "{results}"
        );
    }
    assert_eq!(rig.count("history WHERE status = 'refused'").await, 14);
    assert_eq!(
        (
            rig.count("executions").await,
            rig.count("leases").await,
            rig.read("marker").as_str()
        ),
        (0, 0, "")
    );
}

#[tokio::test]
async fn a_refusal_that_cannot_be_stored_keeps_the_model_request_back() {
    let rig = Rig::new(&[]).await;
    rig.sql(
        "CREATE TRIGGER full BEFORE INSERT ON history BEGIN SELECT RAISE(ABORT, 'disk full'); END",
    )
    .await;
    let turn = rig.start_turn("t", &[json!({ "command": "true", "background": true })]);
    assert!(expect_exit(turn, 1).await.contains("disk full"));
    assert_eq!(rig.asked().len(), 0);
}

#[tokio::test]
async fn a_record_over_64_kib_once_escaped_blocks_the_session_until_the_turn_is_abandoned() {
    let rig = Rig::new(&[]).await;
    let escapes = "head -c 9000 /dev/zero";
    assert!(rig.shell("fits", escapes).await.to_string().len() > 48_000);
    let command = format!("printf x >>marker; {escapes} # {}", "\"".repeat(10_000));
    for _ in 0..2 {
        assert!(
            expect_exit(rig.start_shell("t", &command), 3)
                .await
                .contains("of 65536")
        );
    }
    assert!(
        expect_exit(rig.start_shell("next", "true"), 3)
            .await
            .contains("turn t is unfinished")
    );
    assert_eq!(
        (
            rig.count("history").await,
            rig.asked().len(),
            rig.read("marker").as_str()
        ),
        (1, 1, "x")
    );
    assert!(rig.run(&["abandon", "s"]).await.status.success());
    assert_eq!(rig.shell("next", "true").await["status"], "exited");
}

#[tokio::test]
async fn a_command_whose_record_could_never_fit_is_refused_before_it_runs() {
    let rig = Rig::new(&[]).await;
    for (turn, padding) in [
        ("quotes", "\"".repeat(32_700)),
        ("controls", "\u{1}".repeat(11_000)),
    ] {
        let result = rig
            .shell(turn, &format!("printf x >>marker #{padding}"))
            .await;
        assert!(
            result["status"] == "refused" && result["text"].as_str().unwrap().contains("no room"),
            "{result}"
        );
    }
    assert_eq!(rig.count("executions").await, 0);
    assert_eq!(
        rig.shell("fits", &format!("true #{}", "\"".repeat(31_000)))
            .await["status"],
        "exited"
    );
}

#[tokio::test]
async fn bad_usage_is_named_before_anything_is_stored() {
    let rig = Rig::new(&[]).await;
    std::fs::write(
        rig.root.path().join("twice"),
        r#"[{"id":"a","arguments":1},{"id":"a","arguments":1}]"#,
    )
    .unwrap();
    let mistakes: [(&[&str], &str); 8] = [
        (&["turn", "../s", "t", "-c", "true"], "a name is"),
        (
            &["turn", "s", "t", "--calls", "missing"],
            "cannot read \"missing\"",
        ),
        (&["turn", "s", "t", "--calls", "twice"], "an id of its own"),
        (
            &["turn", "s", "t", "-c", "true", "--database", "db"],
            "write sqlite:FILE",
        ),
        (&["abandon", "s"], "no unfinished turn"),
        (&["serve", ".", "--env", "A=b"], "only a name"),
        (&["serve", ".", "--env", "A,BROKER_TOKEN"], "credentials"),
        (&["serve", ".", "--lease", "0s"], "from 10ms"),
    ];
    for (arguments, hint) in mistakes {
        assert!(rig.errors_of(arguments, 2).await.contains(hint), "{hint}");
    }
    assert_eq!(rig.count("turns").await, 0);
}

#[tokio::test]
async fn a_cancelled_turn_starts_no_further_call_and_goes_on_with_it_when_it_is_run_again() {
    let rig = Rig::new(&[]).await;
    let calls = ["echo $$ >shell; sleep 100", "printf x >>marker"]
        .map(|command| json!({ "command": command }));
    let turn = rig.start_turn("t", &calls);
    rig.pid("shell").await;
    signal(turn.id().unwrap(), Signal::TERM);
    expect_exit(turn, 1).await;
    assert_eq!(rig.read("marker"), "");
    expect_exit(rig.start_turn("t", &calls), 0).await;
    let texts = [0, 1].map(|call| rig.asked()[0]["results"][call]["text"].clone());
    assert_eq!(
        (texts, rig.read("marker").as_str()),
        ([json!("[cancelled]"), json!("[exit code 0]")], "x")
    );
}
