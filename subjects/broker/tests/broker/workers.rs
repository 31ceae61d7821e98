//! Clients, brokers and workers that die or stop in the middle of a command.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::{AWAIT_GO, Rig, expect_exit, is_alive, signal, wait_for};

#[tokio::test]
async fn a_command_that_ends_while_client_and_broker_are_down_gets_its_true_outcome() {
    let mut rig = Rig::new(&[]).await;
    let command = rig.finish_unwatched("printf done; exit 7").await;
    rig.start_broker(&[]).await;
    wait_for(async || rig.lease().await.is_null()).await;
    assert_eq!(
        rig.shell("t", &command).await["text"],
        "[exit code 7]\n[stdout]\ndone"
    );
    assert_eq!(rig.read("marker"), "x");
}

#[tokio::test]
async fn a_new_broker_can_cancel_the_worker_of_a_dead_one() {
    let mut rig = Rig::new(&[]).await;
    let command = "echo $$ >shell; sleep 100";
    let _turn = rig.start_shell("t", command);
    rig.pid("shell").await;
    rig.kill_broker().await;
    rig.start_broker(&[]).await;
    assert_eq!(rig.post("t", "cancel", &Value::Null).await, 200);
    assert_eq!(rig.shell("t", command).await["text"], "[cancelled]");
}

#[tokio::test]
async fn a_dead_worker_leaves_the_outcome_unknown_and_without_a_namespace_blocks_until_its_processes_are_gone()
 {
    let rig = Rig::without_namespace(&[]).await;
    // Lowering the limit on file locks sheds the mark by which the broker finds a command's
    // processes.
    let command = "printf x >>marker; printf so-far; setsid env -i sleep 100 & echo $! >marked; \
                   bash -c 'ulimit -S -x 9; echo $$ >unmarked; exec sleep 100' & echo $PPID \
                   >worker; wait";
    let turn = rig.start_shell("t", command);
    let worker = rig.pid("worker").await;
    let unmarked = rig.pid("unmarked").await;
    wait_for(async || std::fs::read(rig.spool("t").join("stdout")).unwrap() == b"so-far").await;
    signal(worker, Signal::KILL);
    let result = rig.result_of(turn).await;
    let next = expect_exit(rig.start_shell("next", "true"), 3).await;
    let refused = rig.run(&["recover", "w"]).await;
    signal(unmarked, Signal::KILL);

    assert_eq!(
        result["text"],
        "[outcome unknown]\n[stdout, partial: it had not ended at byte 6]\nso-far\n[stderr, \
         partial: it had not ended at byte 0]\n"
    );
    assert!(!is_alive(rig.pid("marked").await) && next.contains("broker recover w"));
    assert!(String::from_utf8_lossy(&refused.stderr).contains(&format!("[{unmarked}]")));
    wait_for(async || !is_alive(unmarked)).await;
    assert_eq!(rig.lease().await["state"], "blocked");
    assert!(rig.run(&["recover", "w"]).await.status.success());
    assert_eq!(
        (
            &rig.shell("next", "true").await["status"],
            rig.read("marker").as_str()
        ),
        (&json!("exited"), "x")
    );
}

#[tokio::test]
async fn a_stopped_worker_is_killed_once_it_is_overdue() {
    let rig = Rig::without_namespace(&["--drain", "10ms", "--slack", "10ms"]).await;
    let call = json!({ "command": "printf x >>marker; echo $PPID >worker; kill -STOP $PPID", "timeout_ms": 3000 });
    assert_eq!(
        rig.result_of(rig.start_turn("t", &[call])).await["status"],
        "unknown"
    );
    assert!(!is_alive(rig.pid("worker").await));
    assert_eq!(
        (rig.read("marker").as_str(), &rig.lease().await["state"]),
        ("x", &json!("blocked"))
    );
}

#[tokio::test]
async fn a_lost_spool_is_unknown_rather_than_not_started() {
    let mut rig = Rig::new(&[]).await;
    let command = rig.finish_unwatched("true").await;
    std::fs::remove_dir_all(rig.spool("t")).unwrap();
    rig.start_broker(&[]).await;
    assert_eq!(
        (
            &rig.shell("t", &command).await["status"],
            rig.read("marker").as_str()
        ),
        (&json!("unknown"), "x")
    );
}

#[tokio::test]
async fn spooled_output_that_has_shrunk_blocks_the_turn() {
    let mut rig = Rig::new(&[]).await;
    let command = rig.finish_unwatched("printf whole").await;
    std::fs::write(rig.spool("t").join("stdout"), "who").unwrap();
    rig.start_broker(&[]).await;
    assert!(
        expect_exit(rig.start_shell("t", &command), 3)
            .await
            .contains("shorter than it was")
    );
    assert_eq!(rig.asked().len(), 0);
}

#[tokio::test]
async fn the_death_of_one_worker_does_not_touch_the_command_of_another() {
    let rig = Rig::without_namespace(&[]).await;
    let bystander = rig.start_shell("t", &format!("echo $$ >shell; {AWAIT_GO}"));
    rig.pid("shell").await;
    rig.errors_of(&["turn", "other", "t", "-c", "kill -KILL $PPID"], 0)
        .await;
    rig.go();
    assert_eq!(rig.result_of(bystander).await["status"], "exited");
    assert_eq!(rig.asked()[0]["results"][0]["status"], "unknown");
}

#[tokio::test]
async fn a_killed_process_that_nobody_has_reaped_does_not_keep_the_workspace_blocked() {
    let rig = Rig::without_namespace(&[]).await;
    // The parent sheds the mark and leaves the workspace, so it lives on, and never waits for its
    // marked child.
    let parent = "sleep 100 & ulimit -S -x 9; cd /; echo $$ >\"$OLDPWD/parent\"; exec sleep 100";
    let turn = rig.start_shell("t", &format!("echo $PPID >worker; bash -c '{parent}'"));
    let parent = rig.pid("parent").await;
    signal(rig.pid("worker").await, Signal::KILL);
    expect_exit(turn, 0).await;
    let recovery = rig.run(&["recover", "w"]).await;
    signal(parent, Signal::KILL);
    assert!(recovery.status.success(), "{recovery:?}");
}
