//! The service's API, asked directly.

use std::time::{Duration, SystemTime};

use axum::Router;
use axum::body::Bytes;
use axum::http::Uri;
use serde_json::{Value, json};
use subject_broker::{Ending, Receipt};

use crate::rig::{AWAIT_GO, Rig, execution, expect_exit, listen, preparation, request, wait_for};

#[tokio::test]
async fn starting_again_runs_nothing_again() {
    let rig = Rig::new(&[]).await;
    let command = format!("printf x >>marker; {AWAIT_GO}");
    assert_eq!(
        rig.post("t", "prepare", &preparation("t", &command)).await,
        200
    );
    let start = || rig.post("t", "start", &Value::Null);
    assert_eq!(tokio::join!(start(), start(), start()), (200, 200, 200));
    rig.go();
    assert_eq!(rig.shell("t", &command).await["status"], "exited");
    assert_eq!(
        (
            start().await,
            rig.post("t", "prepare", &preparation("t", "other")).await
        ),
        (200, 409)
    );
    assert_eq!(
        (rig.read("marker").as_str(), rig.lease().await),
        ("x", Value::Null)
    );
}

#[tokio::test]
async fn an_acknowledgement_needs_a_settled_execution_and_its_receipt() {
    let rig = Rig::new(&[]).await;
    let turn = rig.start_shell("t", &format!("echo $$ >shell; {AWAIT_GO}; echo kept"));
    rig.pid("shell").await;
    let identity = serde_json::from_value(preparation("t", "")["identity"].clone()).unwrap();
    let made_up = json!(Receipt {
        format: 1,
        execution: execution("t"),
        identity,
        ending: Ending::not_started("")
    });
    let early = rig.post("t", "acknowledge", &made_up).await;
    rig.go();
    assert_eq!(early, 409);
    assert_eq!(
        rig.result_of(turn).await["text"],
        "[exit code 0]\n[stdout]\nkept\n"
    );
    assert_eq!(rig.post("t", "acknowledge", &made_up).await, 409);
}

#[tokio::test]
async fn a_lapsed_lease_passes_on_only_if_nothing_was_started() {
    let rig = Rig::new(&["--lease", "24h"]).await;
    assert_eq!(
        rig.post("a", "prepare", &preparation("a", "printf a >>marker"))
            .await,
        200
    );
    let second = preparation("b", AWAIT_GO);
    assert_eq!(rig.post("b", "prepare", &second).await, 409);
    rig.sql("UPDATE leases SET expires_at = 0").await;
    assert_eq!(rig.post("b", "prepare", &second).await, 200);
    assert_eq!(
        (
            rig.post("a", "start", &Value::Null).await,
            rig.post("b", "start", &Value::Null).await
        ),
        (409, 200)
    );
    rig.sql("UPDATE leases SET expires_at = 0").await;
    let third = rig.post("c", "prepare", &preparation("c", "true")).await;
    rig.go();
    wait_for(async || rig.lease().await.is_null()).await;
    assert_eq!((third, rig.read("marker").as_str()), (409, ""));
}

#[tokio::test]
async fn the_lease_is_renewed_as_time_passes() {
    let rig = Rig::without_namespace(&["--lease", "90ms"]).await;
    let turn = rig.start_shell("t", "echo $$ >shell; exec sleep 100");
    let shell = rig.pid("shell").await;
    wait_for(async || rig.lease().await["renewals"].as_i64() >= Some(3)).await;
    crate::rig::signal(shell, rustix::process::Signal::TERM);
    assert_eq!(rig.result_of(turn).await["text"], "[killed by signal 15]");
}

#[tokio::test]
async fn the_lease_is_not_renewed_for_writes() {
    let rig = Rig::new(&["--lease", "24h"]).await;
    let turn = rig.start_shell("t", &format!("head -c 3145728 /dev/zero; {AWAIT_GO}"));
    wait_for(async || rig.count("chunks").await == 3).await;
    let lease = rig.lease().await;
    rig.go();
    expect_exit(turn, 0).await;
    assert_eq!(lease["renewals"], 0);
}

#[tokio::test]
async fn the_service_demands_its_token_and_its_root_to_itself() {
    let rig = Rig::new(&[]).await;
    let url = format!("{}/executions/{}/prepare", rig.url, execution("t"));
    assert_eq!(
        request("POST", &url, "wrong", preparation("t", "true").to_string())
            .await
            .unwrap()
            .0,
        401
    );
    assert!(
        rig.errors_of(&["serve", ".", "--listen", "127.0.0.1:0"], 1)
            .await
            .contains("another broker")
    );
}

#[tokio::test]
async fn preparing_again_takes_a_lapsed_lease_for_its_whole_length_by_the_wall_clock() {
    let rig = Rig::new(&["--lease", "24h"]).await;
    assert_eq!(
        rig.post("t", "prepare", &preparation("t", "true")).await,
        200
    );
    rig.sql("UPDATE leases SET expires_at = 0").await;
    let in_a_day =
        || (SystemTime::UNIX_EPOCH.elapsed().unwrap() + Duration::from_hours(24)).as_millis();
    let earliest = in_a_day();
    assert_eq!(
        rig.post("t", "prepare", &preparation("t", "true")).await,
        200
    );
    let expiry = rig.lease().await["expires_at"].as_u64().unwrap();
    assert!((earliest..=in_a_day()).contains(&expiry.into()), "{expiry}");
}

#[tokio::test]
async fn a_call_that_is_only_prepared_cannot_be_cancelled_and_its_workspace_cannot_be_recovered() {
    let rig = Rig::new(&[]).await;
    assert_eq!(
        rig.post("t", "prepare", &preparation("t", "true")).await,
        200
    );
    assert_eq!(rig.post("t", "cancel", &Value::Null).await, 409);
    assert!(
        rig.errors_of(&["recover", "w"], 2)
            .await
            .contains("in use, not blocked")
    );
}

#[tokio::test]
async fn a_database_that_fails_is_a_503() {
    let rig = Rig::new(&[]).await;
    rig.sql("DROP TABLE executions").await;
    assert_eq!(
        rig.post("t", "prepare", &preparation("t", "true")).await,
        503
    );
}

#[tokio::test]
async fn a_poll_sends_each_chunk_once_from_where_the_client_says_that_it_stands() {
    let rig = Rig::new(&[]).await;
    let (sent, requests) = std::sync::mpsc::channel();
    let publisher = Router::new().fallback(async move |uri: Uri, body: Bytes| {
        sent.send((
            uri.path().splitn(4, '/').last().unwrap().to_owned(),
            body.len(),
        ))
        .unwrap();
        "null"
    });
    rig.post(
        "t",
        "prepare",
        &preparation("t", "head -c 1048586 /dev/zero"),
    )
    .await;
    rig.post("t", "start", &Value::Null).await;
    wait_for(async || rig.lease().await.is_null()).await;
    let poll = json!({ "publisher": { "url": listen(publisher).await }, "published": [3, 0] });
    assert_eq!(rig.post("t", "poll", &poll).await, 200);
    let (paths, sizes): (Vec<_>, Vec<_>) = requests.try_iter().unzip();
    assert_eq!(
        (paths.join(", ").as_str(), &sizes[..2]),
        ("stdout/3, stdout/1048579, seal", &[1 << 20, 7][..])
    );
}
