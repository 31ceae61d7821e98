//! `broker status` and `broker prune`, and how commands find their database.

use axum::Router;
use serde_json::Value;

use crate::rig::{AWAIT_GO, Rig, expect_exit, listen, preparation};

const PRUNE: [&str; 3] = ["prune", "--older-than", "1d"];
const COMMAND: &str = "printf x >>marker; echo classified; echo classified >&2";

async fn age(rig: &Rig) {
    rig.sql("UPDATE turns SET changed_at = changed_at - 90000000")
        .await;
    rig.sql("UPDATE executions SET settled_at = settled_at - 90000000")
        .await;
}

/// How many rows still hold the command or its output.
async fn bodies(rig: &Rig) -> [i64; 4] {
    let requests = rig
        .count("executions WHERE request LIKE '%classified%'")
        .await;
    let records = rig.count("history WHERE record LIKE '%classified%'").await;
    [
        requests,
        records,
        rig.count("chunks").await,
        rig.count("turns WHERE reply IS NOT NULL").await,
    ]
}

#[tokio::test]
async fn pruning_deletes_old_bodies_and_the_call_still_never_runs_again() {
    let rig = Rig::new(&[]).await;
    let receipt = rig.shell("t", COMMAND).await["receipt"].clone();
    age(&rig).await;
    rig.shell("recent", COMMAND).await;
    assert_eq!(
        rig.output_of(&PRUNE).await,
        "pruned turns: 1, executions: 1\n"
    );
    assert_eq!(bodies(&rig).await, [1, 1, 2, 1]);
    assert_eq!(
        rig.output_of(&PRUNE).await,
        "pruned turns: 0, executions: 0\n"
    );

    assert!(
        expect_exit(rig.start_shell("t", COMMAND), 2)
            .await
            .contains("pruned")
    );
    let again = preparation("t", COMMAND);
    let (code, problem) = rig.reply_to("t", "prepare", &again).await;
    assert_eq!(code, 409);
    assert_eq!(problem["detail"], "this call is over, and has been pruned");
    rig.post("t", "start", &Value::Null).await;
    assert!(
        rig.errors_of(&["read", "s", "t", "1", "stdout"], 2)
            .await
            .contains("has been pruned")
    );
    assert_eq!(
        rig.output_of(&["read", "s", "t", "1"]).await,
        format!("{receipt}\n")
    );
    assert_eq!(
        (
            rig.read("marker").as_str(),
            rig.asked().len(),
            rig.status().await.len()
        ),
        ("xx", 2, 0)
    );
}

#[tokio::test]
async fn an_unknown_is_never_pruned() {
    let rig = Rig::new(&[]).await;
    let seen = "until [ -s ../../spool/*/stdout ]; do sleep 0.02; done";
    assert_eq!(
        rig.shell("t", &format!("echo classified; {seen}; kill -KILL $PPID"))
            .await["status"],
        "unknown"
    );
    age(&rig).await;
    assert_eq!(
        rig.output_of(&PRUNE).await,
        "pruned turns: 0, executions: 0\n"
    );
    assert_eq!(bodies(&rig).await, [1; 4]);
}

#[tokio::test]
async fn pruning_goes_past_a_damaged_row_and_any_number_of_pages_and_chunks() {
    let rig = Rig::new(&[]).await;
    for turn in ["a", "b"] {
        rig.shell(turn, COMMAND).await;
    }
    age(&rig).await;
    rig.sql("UPDATE history SET record = 'nonsense' WHERE turn_id = 'a'")
        .await;
    rig.sql(
        "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 210) \
         INSERT INTO turns SELECT 'many', i, '', 'abandoned', NULL, '[]', 0 FROM n",
    )
    .await;
    rig.sql(
        "INSERT INTO chunks SELECT execution, 'stdout', 100 + id, 1, X'00' FROM seals, turns \
         WHERE session_id = 'many' AND receipt LIKE '%\"b\"%'",
    )
    .await;
    let output = rig.run(&PRUNE).await;
    assert!(
        output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("s/a:"),
        "{output:?}"
    );
    assert_eq!(
        (&output.stdout[..], rig.count("chunks").await),
        (&b"pruned turns: 211, executions: 2\n"[..], 2)
    );
}

#[tokio::test]
async fn status_lists_what_needs_a_person_past_damaged_rows_and_shows_no_command() {
    let rig = Rig::without_namespace(&[]).await;
    rig.shell("fine", COMMAND).await;
    rig.shell("lost", &format!("{COMMAND}; kill -KILL $PPID"))
        .await;
    expect_exit(rig.start_shell("next", COMMAND), 3).await;
    rig.sql("INSERT INTO leases VALUES ('a', 'missing', 'blocked', 0, 0)")
        .await;
    rig.sql(
        "INSERT INTO turns VALUES ('a', CAST(X'1bff' AS TEXT), '', 'open', NULL, NULL, 'no time')",
    )
    .await;
    rig.sql("INSERT INTO history VALUES ('a', 'b', 'c', 'nonsense', '')")
        .await;
    let expected = [
        "damaged a",
        "blocked w",
        "damaged a/?",
        "unfinished s/next",
        "damaged a/b/c",
        "unknown-call s/lost/1",
    ];
    assert_eq!(rig.status().await, expected);
    let printed = rig.output_of(&["status"]).await;
    assert!(
        printed.contains("broker recover w") && !printed.contains("classified"),
        "{printed}"
    );
}

#[tokio::test]
async fn status_shows_a_running_turn_with_its_time_and_not_the_lease_that_is_watched() {
    let rig = Rig::new(&[]).await;
    let turn = rig.start_shell("t", &format!("echo $$ >shell; {AWAIT_GO}"));
    rig.pid("shell").await;
    rig.sql("UPDATE turns SET changed_at = 86400999").await;
    assert_eq!(rig.status().await, ["unfinished s/t"]);
    let printed = rig.output_of(&["status"]).await;
    assert!(printed.contains("at 1970-01-02T00:00:00Z;"), "{printed}");
    rig.go();
    expect_exit(turn, 0).await;
}

#[tokio::test]
async fn a_mistyped_database_is_an_error_and_is_not_made() {
    let rig = Rig::with_broker_at(String::new()).await;
    for command in [
        &["status"][..],
        &PRUNE,
        &["read", "s", "t", "1"],
        &["abandon", "s"],
    ] {
        assert!(
            rig.errors_of(command, 2)
                .await
                .contains("no `broker` database"),
            "{command:?}"
        );
    }
    assert_eq!(rig.script("ls").await, "");
}

#[tokio::test]
async fn no_database_is_taken_from_the_working_folder_and_one_that_is_there_is_named() {
    let mut rig = Rig::with_broker_at(listen(Router::new()).await).await;
    rig.launcher = vec!["env", "-u", "DATABASE_URL"];
    let turn = ["turn", "s", "t", "-c", "true", "--patience", "10ms"];
    for command in [
        &turn[..],
        &["migrate"],
        &["serve", "root", "--listen", "127.0.0.1:0"],
    ] {
        assert!(
            rig.errors_of(command, 2)
                .await
                .contains("no database is named"),
            "{command:?}"
        );
    }
    assert_eq!(rig.script("ls").await, "");
    rig.errors_of(&["migrate", "--database", "sqlite:broker.db"], 0)
        .await;
    assert!(rig.errors_of(&turn, 2).await.contains("/broker.db"));
}
