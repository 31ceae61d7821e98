//! What becomes of the spool and the lease of a turn that is given up.

use serde_json::{Value, json};

use crate::rig::{AWAIT_GO, Rig, TOKEN, preparation, request, wait_for};

const RARE_SWEEPS: [&str; 2] = ["--lease", "24h"];

/// Leaves the turn `t` unfinished, with its command running.
async fn lose_client(rig: &Rig) {
    let mut turn = rig.start_shell(
        "t",
        &format!("echo $$ >shell; {AWAIT_GO}; printf x >>marker"),
    );
    rig.pid("shell").await;
    turn.kill().await.unwrap();
}

async fn let_it_settle(rig: &Rig) {
    rig.go();
    wait_for(async || rig.lease().await.is_null()).await;
}

#[tokio::test]
async fn abandoning_a_turn_discards_its_spool_also_when_the_broker_has_another_database() {
    let rig = Rig::new(&[&RARE_SWEEPS[..], &["--database", "sqlite:service.db"]].concat()).await;
    lose_client(&rig).await;
    let_it_settle(&rig).await;
    assert!(rig.spool("t").exists());
    rig.errors_of(&["abandon", "s"], 0).await;
    assert!(!rig.spool("t").exists());
}

#[tokio::test]
async fn an_abandoned_command_runs_to_its_end_and_then_loses_its_spool() {
    let rig = Rig::new(&RARE_SWEEPS).await;
    lose_client(&rig).await;
    rig.errors_of(&["abandon", "s"], 0).await;
    assert!(rig.spool("t").exists());
    rig.go();
    wait_for(async || !rig.spool("t").exists()).await;
    assert_eq!(
        (rig.read("marker").as_str(), rig.lease().await),
        ("x", Value::Null)
    );
}

#[tokio::test]
async fn a_broker_that_was_down_discards_the_abandoned_spool_and_no_other() {
    let mut rig = Rig::new(&[]).await;
    lose_client(&rig).await;
    let_it_settle(&rig).await;
    assert_eq!(
        rig.post("a", "prepare", &preparation("a", "true")).await,
        200
    );
    std::fs::create_dir(rig.spool("not in the database")).unwrap();
    rig.kill_broker().await;
    assert!(
        rig.errors_of(&["abandon", "s"], 0)
            .await
            .contains("the broker was not told")
    );
    rig.start_broker(&[]).await;
    wait_for(async || !rig.spool("t").exists()).await;
    // This returns after a whole pass over the spools.
    rig.errors_of(&["abandon", "s"], 2).await;
    assert!(rig.spool("a").exists() && rig.spool("not in the database").exists());
}

#[tokio::test]
async fn an_abandoned_call_that_was_only_prepared_frees_its_workspace_and_can_never_start() {
    let rig = Rig::new(&RARE_SWEEPS).await;
    assert_eq!(
        rig.post("t", "prepare", &preparation("t", "true")).await,
        200
    );
    let url = format!("{}/sessions/s/abandon", rig.url);
    assert_eq!(
        request("POST", &url, TOKEN, json!(["t"]).to_string())
            .await
            .unwrap()
            .0,
        200
    );
    rig.post("t", "start", &Value::Null).await;
    assert!(!rig.spool("t").exists() && rig.lease().await.is_null());
    assert_eq!(
        rig.count("executions WHERE receipt LIKE '%not-started%'")
            .await,
        1
    );
}
