//! Finding the database, and keeping it.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use serde_json::Value;
use subject_ledger::SCHEMA;
use subject_store::{Store, params};

use crate::{Desk, PAID, Run, provider::Provider};

async fn execute(desk: &Desk, sql: &'static str) {
    let store = Store::open(&desk.database(), &SCHEMA).await.unwrap();
    store
        .transaction(
            "test",
            move |tx| async move { tx.execute(sql, params![]).await },
        )
        .await
        .unwrap();
}

#[test]
fn with_no_database_named_nothing_is_sent_and_the_one_in_the_folder_is_pointed_out() {
    let desk = Desk::new();
    let provider = Provider::answering(PAID);
    let unnamed = || {
        Run::of(
            desk.command(&["call", "a", &provider.url])
                .env_remove("LEDGER_DATABASE_URL"),
        )
    };
    let run = unnamed();
    assert!(
        run.exit == 2 && run.stderr.contains("set LEDGER_DATABASE_URL"),
        "{}",
        run.stderr
    );
    assert_eq!(desk.0.path().read_dir().unwrap().count(), 0);

    desk.run(&["migrate"]);
    let run = unnamed();
    assert!(
        run.exit == 2 && run.stderr.contains(&desk.database()),
        "{}",
        run.stderr
    );
    assert_eq!(provider.requests.try_iter().count(), 0);
}

#[test]
fn only_a_call_or_a_migration_makes_a_database() {
    let desk = Desk::new();
    for command in [
        "unknown",
        "show a",
        "result a",
        "prune --older-than 1d",
        "resolve a done --operator ada --evidence seen",
        "reconcile a http://127.0.0.1:0 --expect /order=42",
    ] {
        let run = desk.run(&Vec::from_iter(command.split(' ')));
        assert!(
            run.exit == 1 && run.stderr.contains("there is no `ledger` database"),
            "{command}: {}",
            run.stderr
        );
    }
    assert_eq!(desk.0.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_database_is_for_its_owner_alone_unless_it_has_been_shared_with_a_group() {
    let desk = Desk::new();
    let files =
        ["ledger.db", "ledger.db-wal", "ledger.db-shm"].map(|name| desk.0.path().join(name));
    let modes = || {
        files
            .each_ref()
            .map(|file| file.metadata().unwrap().permissions().mode() & 0o777)
    };
    Run::of(&mut desk.command_under(&["sh", "-c", "umask 0; exec \"$0\" \"$@\""], &["migrate"]));
    let _keeps_the_side_files = Store::open(&desk.database(), &SCHEMA).await.unwrap();
    assert_eq!(modes(), [0o600; 3]);
    for (found, left) in [(0o644, 0o600), (0o664, 0o660), (0o640, 0o640)] {
        files
            .iter()
            .for_each(|file| fs::set_permissions(file, Permissions::from_mode(found)).unwrap());
        desk.run(&["unknown"]);
        assert_eq!(modes(), [left; 3]);
    }
}

#[tokio::test]
async fn a_damaged_row_is_listed_as_damaged_and_hides_no_other() {
    for damage in [
        "UPDATE ledger_calls SET stage = 'nonsense' WHERE id = 'b'",
        "UPDATE ledger_calls SET state = 'unknwon' WHERE id = 'b'",
        "UPDATE ledger_calls SET state = 'done' WHERE id = 'b'",
        "UPDATE ledger_calls SET pruned_ms = 1, result_digest = 'x' WHERE id = 'b'",
        "UPDATE ledger_calls SET created_ms = 'noon' WHERE id = 'b'",
        "UPDATE ledger_calls SET id = CAST(X'62FF' AS TEXT) WHERE id = 'b'",
    ] {
        let desk = Desk::new();
        let silent = Provider::answering("");
        for id in ["a", "b", "c"] {
            desk.run(&["call", id, &silent.url]);
        }
        execute(&desk, damage).await;
        let run = desk.run(&["unknown"]);
        let damaged = |line| {
            serde_json::from_str::<Value>(line).unwrap()["damaged"]
                .as_bool()
                .unwrap()
        };
        assert_eq!(
            Vec::from_iter(run.stdout.lines().map(damaged)),
            [false, true, false],
            "{damage}"
        );
        assert_eq!(run.exit, 1);
    }
}

#[tokio::test]
async fn pruning_deletes_old_results_and_frees_no_id() {
    let desk = Desk::new();
    let paying = Provider::answering(PAID);
    let silent = Provider::answering("");
    desk.run(&["call", "old", &paying.url]);
    desk.run(&["call", "lost", &silent.url]);
    desk.run(&["call", "found late", &silent.url]);
    execute(
        &desk,
        "UPDATE ledger_calls SET created_ms = 0, settled_ms = settled_ms * 0",
    )
    .await;
    desk.run(&[
        "reconcile",
        "found late",
        &paying.url,
        "--expect",
        "/order=42",
    ]);
    let lost = desk.run(&["unknown"]).stdout;
    assert_eq!(paying.requests.try_iter().count(), 2);

    let prune = || desk.run(&["prune", "--older-than", "30d"]).stdout;
    assert_eq!(
        [prune(), prune()],
        [
            "{\"format\":1,\"pruned\":1}\n",
            "{\"format\":1,\"pruned\":0}\n"
        ]
    );
    let again = desk.run(&["call", "old", &paying.url]);
    assert!(
        again.exit == 0 && again.stdout.is_empty() && again.stderr.contains("pruned"),
        "{}",
        again.stderr
    );
    assert_eq!(
        desk.run(&["call", "old", &paying.url, "--data", "{}"]).exit,
        4
    );
    assert_eq!(desk.run(&["result", "old"]).exit, 4);
    assert_eq!(
        desk.run(&["result", "found late"]).stdout,
        r#"{"order":42}"#
    );
    assert_eq!(desk.run(&["unknown"]).stdout, lost);
    assert_eq!(paying.requests.try_iter().count(), 0);
}

#[tokio::test]
async fn a_damaged_row_still_shows_what_finds_its_call_at_the_provider() {
    let desk = Desk::new();
    let silent = Provider::answering("");
    desk.run(&["call", "a", &silent.url, "--reference", "invoice 7"]);
    let whole = desk.show("a");
    execute(&desk, "UPDATE ledger_calls SET state = 'unknwon'").await;
    assert_eq!(desk.run(&["result", "a"]).exit, 1);
    let damaged: Value = serde_json::from_str(&desk.run(&["unknown"]).stdout).unwrap();
    for field in [
        "operation",
        "created_ms",
        "deadline_ms",
        "request_id",
        "reference",
    ] {
        assert!(
            !whole[field].is_null() && damaged[field] == whole[field],
            "{field}"
        );
    }
}
