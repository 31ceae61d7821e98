//! Several brokers, each with a root of its own, on one database.

use serde_json::{Value, json};

use crate::rig::{AWAIT_GO, Rig, execution, expect_exit, preparation, wait_for};

/// Starts a command at the rig's broker and a second broker, which is asked about it in every way
/// while it runs.
async fn assert_left_alone(rig: &mut Rig, meanwhile: impl AsyncFnOnce(&Rig)) {
    let command = format!("echo start; echo $$ >shell; {AWAIT_GO}; echo finished");
    let turn = rig.start_shell("t", &command);
    rig.pid("shell").await;
    meanwhile(rig).await;
    let (_second, url) = rig.serve("second", &[]).await;
    let first = std::mem::replace(&mut rig.url, url);
    rig.errors_of(&["turn", "other", "t", "-c", "true"], 0)
        .await;
    let poll = json!({ "publisher": { "url": rig.model_url }, "published": [0, 0] });
    for (verb, body) in [
        ("start", &Value::Null),
        ("cancel", &Value::Null),
        ("poll", &poll),
    ] {
        assert_eq!(rig.post("t", verb, body).await, 409, "{verb}");
    }
    rig.url = first;
    rig.go();
    assert_eq!(
        rig.result_of(turn).await["text"],
        "[exit code 0]\n[stdout]\nstart\nfinished\n"
    );
}

#[tokio::test]
async fn a_second_broker_runs_its_own_commands_and_leaves_the_firsts_alone() {
    assert_left_alone(&mut Rig::new(&[]).await, async |_| {}).await;
}

#[tokio::test]
async fn so_does_a_second_broker_on_a_copy_of_the_root() {
    let copy = async |rig: &Rig| {
        drop(
            rig.script("mkdir second; cp -a root.json spool workspaces second")
                .await,
        )
    };
    assert_left_alone(&mut Rig::new(&[]).await, copy).await;
}

#[tokio::test]
async fn so_does_a_second_broker_when_the_row_names_no_root() {
    let forget = async |rig: &Rig| rig.sql("UPDATE executions SET root = 'unrecorded'").await;
    assert_left_alone(&mut Rig::new(&[]).await, forget).await;
}

#[tokio::test]
async fn a_prepared_call_and_a_blocked_workspace_stay_with_their_broker() {
    let mut rig = Rig::without_namespace(&[]).await;
    rig.errors_of(&["turn", "blocked", "t", "-c", "kill -KILL $PPID"], 0)
        .await;
    assert_eq!(
        rig.post("t", "prepare", &preparation("t", "true")).await,
        200
    );
    let _second;
    (_second, rig.url) = rig.serve("second", &[]).await;
    assert_eq!(
        rig.post("t", "prepare", &preparation("t", "true")).await,
        409
    );
    assert_eq!(rig.post("t", "start", &Value::Null).await, 409);
    assert!(
        rig.errors_of(&["recover", "blocked"], 2)
            .await
            .contains("belongs to the broker")
    );
}

#[tokio::test]
async fn a_restored_root_takes_over_once_the_lease_has_lapsed() {
    let mut rig = Rig::new(&["--lease", "24h"]).await;
    let command = rig.finish_unwatched("printf done").await;
    rig.script(
        "tar -cf backup root.json spool workspaces; mkdir restored; tar -xf backup -C restored",
    )
    .await;
    let (mut copy, url) = rig.serve("restored", &[]).await;
    rig.url = url;
    let refusal = expect_exit(rig.start_shell("t", &command), 2).await;
    copy.kill().await.unwrap();
    let id = refusal
        .split("--take-over ")
        .nth(1)
        .unwrap()
        .split('`')
        .next()
        .unwrap();
    assert!(
        rig.errors_of(
            &[
                "serve",
                "restored",
                "--listen",
                "127.0.0.1:0",
                "--take-over",
                id
            ],
            2
        )
        .await
        .contains("still has a lease")
    );

    rig.sql("UPDATE leases SET expires_at = 0").await;
    assert_eq!(rig.status().await, ["unwatched w", "unfinished s/t"]);
    let _heir;
    (_heir, rig.url) = rig.serve("restored", &["--take-over", id]).await;
    assert_eq!(
        rig.shell("t", &command).await["text"],
        "[exit code 0]\n[stdout]\ndone"
    );
    assert!(
        !rig.root
            .path()
            .join("restored/spool")
            .join(execution("t").as_str())
            .exists()
    );
}

#[tokio::test]
async fn a_damaged_row_keeps_no_other_execution_from_being_taken_over() {
    let mut rig = Rig::new(&[]).await;
    rig.finish_unwatched("true").await;
    rig.sql(
        "INSERT INTO executions VALUES ('0', 'nonsense', 'started', 0, 0, NULL, 'unrecorded', \
        NULL)",
    )
    .await;
    rig.sql("INSERT INTO leases VALUES ('damaged', '0', 'started', 0, 0)")
        .await;
    rig.start_broker(&[]).await;
    wait_for(async || rig.lease().await.is_null()).await;
}
