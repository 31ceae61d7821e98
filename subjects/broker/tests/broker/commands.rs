//! What a command's output and processes come to.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::namespace::UNPRIVILEGED;
use crate::rig::{Rig, expect_exit, is_alive, signal, wait_for};

/// Leaves a child and a process in a session of its own, both holding the pipes.
const FAMILY: &str =
    "printf before; sleep 100 & echo $! >child; setsid sleep 100 & echo $! >stray; wait";

#[tokio::test]
async fn both_streams_read_back_whole_and_apart_after_every_producer_has_gone() {
    let mut rig = Rig::new(&[]).await;
    let command = "head -c 2500000 /dev/urandom >out; printf 'THE END' >>out; printf \
        '\\377\\0err' >err; cat out; cat err >&2; exit 3";
    let text = rig.shell("t", command).await["text"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        text.starts_with("[exit code 3]")
            && text.contains("THE END\n[stderr]")
            && text.len() <= 8192
    );
    rig.kill_broker().await;
    for (stream, file) in [("stdout", "out"), ("stderr", "err")] {
        let read = rig.run(&["read", "s", "t", "1", stream]).await;
        assert!(read.status.success());
        assert!(
            read.stdout == std::fs::read(rig.root.path().join("workspaces/w").join(file)).unwrap(),
            "{stream}"
        );
    }
}

#[tokio::test]
async fn output_is_whole_when_a_command_opens_its_streams_by_name() {
    let command =
        "echo 1; echo 2 >/dev/stdout; echo 3; echo 4 >&2; echo 5 >/dev/stderr; cat /dev/stdin";
    for launcher in [&[][..], &UNPRIVILEGED] {
        let result = Rig::launched_by(launcher, &[])
            .await
            .shell("t", command)
            .await;
        assert_eq!(
            result["text"],
            "[exit code 0]\n[stdout]\n1\n2\n3\n\n[stderr]\n4\n5\n"
        );
    }
}

async fn assert_ended_cleanly(rig: &Rig, result: &Value, outcome: &str) {
    assert_eq!(result["text"], format!("[{outcome}]\n[stdout]\nbefore"));
    assert!(!is_alive(rig.pid("child").await) && !is_alive(rig.pid("stray").await));
    assert_eq!(rig.lease().await, Value::Null);
}

#[tokio::test]
async fn a_timeout_kills_every_descendant_and_frees_the_workspace() {
    let rig = Rig::without_namespace(&[]).await;
    let result = rig
        .result_of(rig.start_turn("t", &[json!({ "command": FAMILY, "timeout_ms": 2000 })]))
        .await;
    assert_ended_cleanly(&rig, &result, "timed out").await;
}

#[tokio::test]
async fn cancelling_kills_every_descendant_and_frees_the_workspace() {
    let rig = Rig::without_namespace(&[]).await;
    let turn = rig.start_shell("t", FAMILY);
    rig.pid("stray").await;
    signal(turn.id().unwrap(), Signal::TERM);
    assert!(expect_exit(turn, 1).await.contains("cancelled"));
    assert_eq!((rig.count("history").await, rig.asked().len()), (1, 0));
    assert_ended_cleanly(&rig, &rig.shell("t", FAMILY).await, "cancelled").await;
}

#[tokio::test]
async fn a_pipe_held_past_the_drain_time_leaves_a_partial_capture() {
    let rig = Rig::without_namespace(&["--drain", "200ms"]).await;
    let result = rig
        .shell("t", "printf prefix; exec 2>&-; sleep 100 & echo $! >child")
        .await;
    let ending = &result["receipt"]["ending"];
    assert_eq!(
        ending["stdout"]["extent"],
        json!({ "kind": "partial", "open_from": 6 })
    );
    assert_eq!(ending["stderr"]["extent"]["kind"], "complete");
    assert_eq!(
        result["text"],
        "[exit code 0]\n[stdout, partial: it had not ended at byte 6]\nprefix"
    );
    assert!(!is_alive(rig.pid("child").await));
}

#[tokio::test]
async fn output_that_comes_within_the_drain_time_is_kept() {
    let rig = Rig::new(&["--drain", "1h"]).await;
    let result = rig
        .shell(
            "t",
            "(until grep -q ') Z' /proc/$$/stat; do sleep 0.02; done; printf late) &",
        )
        .await;
    assert_eq!(result["text"], "[exit code 0]\n[stdout]\nlate");
}

#[tokio::test]
async fn a_daemon_that_closed_its_pipes_does_not_outlive_the_lease() {
    let rig = Rig::without_namespace(&[]).await;
    let daemon = "setsid env -i sh -c 'echo $$ >daemon; exec sleep 100' >/dev/null 2>&1 &";
    let result = rig
        .shell(
            "t",
            &format!("({daemon}); until [ -s daemon ]; do sleep 0.02; done"),
        )
        .await;
    assert_eq!(
        (&result["text"], rig.lease().await),
        (&json!("[exit code 0]"), Value::Null)
    );
    assert!(!is_alive(rig.pid("daemon").await));
}

#[tokio::test]
async fn going_over_a_quota_ends_the_command_and_is_labelled() {
    let rig = Rig::new(&["--call-quota", "1000", "--session-quota", "1510"]).await;
    assert_eq!(
        rig.shell("small", "printf 12345; printf 12345 >&2").await["status"],
        "exited"
    );
    for (turn, kept) in [("call", 1000), ("session", 500), ("spent", 0)] {
        let ending =
            &rig.shell(turn, "head -c 2000 /dev/zero; sleep 100").await["receipt"]["ending"];
        assert_eq!(ending["outcome"]["kind"], "over-quota");
        assert_eq!(
            ending["stdout"]["extent"],
            json!({ "kind": "partial", "open_from": kept })
        );
    }
}

#[tokio::test]
async fn both_streams_draw_on_one_quota() {
    let rig = Rig::new(&["--call-quota", "1000"]).await;
    let result = rig
        .shell("t", "head -c 600 /dev/zero; head -c 600 /dev/zero >&2")
        .await;
    let ending = &result["receipt"]["ending"];
    let kept = ["stdout", "stderr"].map(|stream| ending[stream]["length"].as_u64().unwrap());
    assert_eq!(
        (&ending["outcome"]["kind"], kept[0] + kept[1]),
        (&json!("over-quota"), 1000)
    );
}

/// A shell that a signal ends while its child holds the pipes.
const SIGNALLED: &str = "sleep 100 & echo $$ >shell; kill -KILL $$";

#[tokio::test]
async fn the_end_of_the_drain_time_does_not_turn_a_signal_into_a_timeout() {
    let result = Rig::new(&["--drain", "10ms"])
        .await
        .shell("t", SIGNALLED)
        .await;
    assert_eq!(
        result["receipt"]["ending"]["outcome"],
        json!({ "kind": "signalled", "signal": 9 })
    );
}

#[tokio::test]
async fn cancelling_a_command_whose_shell_has_ended_does_not_change_its_outcome() {
    let rig = Rig::without_namespace(&["--drain", "1h"]).await;
    let turn = rig.start_shell("t", SIGNALLED);
    let shell = rig.pid("shell").await;
    wait_for(async || !is_alive(shell)).await;
    assert_eq!(rig.post("t", "cancel", &Value::Null).await, 200);
    assert_eq!(rig.result_of(turn).await["text"], "[killed by signal 9]");
}

#[tokio::test]
async fn only_the_broker_s_user_can_read_a_spool_or_cancel_through_it() {
    let rig = Rig::new(&[]).await;
    let result = rig
        .shell("t", "stat -c %a ../../spool ../../spool/*/line")
        .await;
    assert_eq!(result["text"], "[exit code 0]\n[stdout]\n700\n600\n");
}
