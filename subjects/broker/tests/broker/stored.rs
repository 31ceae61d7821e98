//! The databases and folders that an earlier release left, with a session in every state. `make`,
//! beside them, says how.

use scenarios::Database;
use serde_json::Value;
use subject_store::Dialect;

use crate::rig::Rig;

const FOLDER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../fixtures/stored/607c7df/broker"
);
const MARKS: &str = "printf x >>marker";

async fn unpacked(name: &str) -> Rig {
    let rig = Rig::with_broker_at(String::new()).await;
    rig.script(&format!("tar -xzf '{FOLDER}/{name}.tar.gz'"))
        .await;
    rig
}

/// The record that the model gets when this session's turn is run again.
async fn resume(rig: &Rig, session: &str, command: &str) -> Value {
    rig.errors_of(&["turn", session, "t", "-c", command], 0)
        .await;
    rig.asked().last().unwrap()["results"][0].clone()
}

async fn assert_opens_whole(mut rig: Rig) {
    let unfinished = [
        "unfinished oversized/t",
        "unknown-request sending/t",
        "unfinished settled/t",
        "unfinished started/t",
    ];
    let concerns = [
        &["unwatched started", "blocked unknown"],
        &unfinished[..],
        &["unknown-call unknown/t/1"],
    ];
    rig.sql("UPDATE leases SET expires_at = 0").await;
    assert_eq!(rig.status().await, concerns.concat());
    rig.start_broker(&[]).await;

    let answered = format!(r#"{MARKS}; printf "out\377"; printf err >&2"#);
    for (session, command) in [("answered", answered.as_str()), ("refused", " ")] {
        assert_eq!(
            rig.output_of(&["turn", session, "t", "-c", command]).await,
            "old reply"
        );
    }
    assert_eq!(
        rig.run(&["read", "answered", "t", "1", "stdout"])
            .await
            .stdout,
        b"out\xff"
    );
    rig.errors_of(&["turn", "sending", "t", "-c", MARKS], 5)
        .await;
    // It ran, so it must not be called refused.
    let oversized = format!("{MARKS} #{}", "\u{1}".repeat(11_000));
    assert!(
        rig.errors_of(&["turn", "oversized", "t", "-c", &oversized], 3)
            .await
            .contains("of 65536")
    );
    assert_eq!(rig.asked().len(), 0);

    let waits = format!("{MARKS}; until [ -e go ]; do sleep 0.1; done; printf late");
    for session in ["settled", "started"] {
        assert_eq!(
            resume(&rig, session, &waits).await["text"],
            "[exit code 0]\n[stdout]\nlate"
        );
    }
    assert_eq!(resume(&rig, "prepared", MARKS).await["status"], "exited");
    assert!(
        rig.errors_of(&["turn", "abandoned", "t", "-c", &waits], 2)
            .await
            .contains("was abandoned")
    );
    rig.errors_of(&["recover", "unknown"], 0).await;
    rig.errors_of(&["abandon", "oversized"], 0).await;
    rig.errors_of(&["abandon", "abandoned"], 2).await;
    assert_eq!(
        rig.script("ls spool; cat workspaces/*/marker").await,
        "x".repeat(8)
    );

    assert_eq!(
        rig.output_of(&["prune", "--older-than", "1h"]).await,
        "pruned turns: 0, executions: 0\n"
    );
    assert_eq!(
        rig.output_of(&["prune", "--older-than", "0s"]).await,
        "pruned turns: 7, executions: 7\n"
    );
    assert_eq!(
        rig.output_of(&["read", "unknown", "t", "1", "stdout"])
            .await,
        "so-far"
    );
    assert_eq!(
        rig.status().await,
        ["unknown-request sending/t", "unknown-call unknown/t/1"]
    );
    assert_eq!(rig.count("chunks").await, 1);
}

#[tokio::test]
async fn what_607c7df_left_on_sqlite_opens_whole() {
    assert_opens_whole(unpacked("sqlite").await).await;
}

#[tokio::test]
async fn what_607c7df_left_on_postgres_opens_whole() {
    let database = Database::new(Dialect::Postgres);
    let mut rig = unpacked("postgres").await;
    rig.database = database.url().to_owned();
    // Only recent versions of psql know the dump's own commands `\restrict` and `\unrestrict`.
    rig.script(&format!(
        "grep -v '^.[un]*restrict' dump.sql | psql -Xq -v ON_ERROR_STOP=1 '{}'",
        rig.database
    ))
    .await;
    assert_opens_whole(rig).await;
}

#[tokio::test]
async fn what_607c7df_left_on_mysql_opens_whole() {
    let database = Database::new(Dialect::MySql);
    let mut rig = unpacked("mysql").await;
    rig.database = database.url().to_owned();
    let url = url::Url::parse(&rig.database).unwrap();
    let login = format!(
        "-u '{}' --password='{}'",
        url.username(),
        url.password().unwrap_or_default()
    );
    let place = format!(
        "-h 127.0.0.1 -P {} '{}'",
        url.port().unwrap(),
        url.path().trim_start_matches('/')
    );
    rig.script(&format!("mysql --no-defaults {login} {place} <dump.sql"))
        .await;
    assert_opens_whole(rig).await;
}
