use subject_store::{OpenError, Schema, Store, params};
use tokio::task::JoinSet;

const STEPS: [&str; 4] = [
    "CREATE TABLE notes (id BIGINT)",
    "INSERT INTO notes VALUES (1)",
    "ALTER TABLE notes ADD COLUMN title {key}",
    "CREATE INDEX notes_by_title ON notes (title)",
];

async fn open(url: &str, version: usize) -> Result<Store, OpenError> {
    Store::open(
        url,
        &Schema {
            name: "notes",
            steps: &STEPS[..version],
        },
    )
    .await
}

async fn rows(store: Store) -> usize {
    store
        .read("rows", |tx| async move {
            tx.all("SELECT id, title FROM notes", params![]).await
        })
        .await
        .unwrap()
        .len()
}

pub async fn programs_that_start_together_apply_each_step_once(url: &str) {
    let starts = JoinSet::from_iter(
        vec![url.to_owned(); 6]
            .into_iter()
            .map(|url| async move { open(&url, 4).await }),
    );
    for store in starts.join_all().await {
        assert_eq!(rows(store.unwrap()).await, 1);
    }
}

pub async fn an_older_schema_is_upgraded_and_a_newer_one_is_refused(url: &str) {
    open(url, 2).await.unwrap();
    assert_eq!(rows(open(url, 4).await.unwrap()).await, 1);
    let refusal = open(url, 3).await.err().unwrap().to_string();
    assert_eq!(
        refusal,
        "the `notes` schema is at version 4 and this program knows up to 3; upgrade the program"
    );
}

pub async fn a_migration_that_stopped_halfway_is_finished_by_the_next_start(url: &str) {
    let broken = Schema {
        name: "notes",
        steps: &[STEPS[0], STEPS[1], "NOT SQL"],
    };
    assert!(matches!(
        Store::open(url, &broken).await,
        Err(OpenError::Unavailable(_))
    ));
    assert_eq!(rows(open(url, 4).await.unwrap()).await, 1);
}

pub async fn the_table_of_another_program_is_never_adopted(url: &str) {
    Store::open(
        url,
        &Schema {
            name: "other",
            steps: &STEPS[..1],
        },
    )
    .await
    .unwrap();
    for _ in 0..2 {
        assert!(matches!(open(url, 1).await, Err(OpenError::Unavailable(_))));
    }
}

/// Only MySQL can be left so, since it commits a change of schema by itself.
pub async fn a_step_that_a_crash_left_done_and_unrecorded_is_accepted(url: &str) {
    let unrecord = "UPDATE schema_versions SET version = version - 1";
    for version in [1, 3, 4] {
        let store = open(url, version).await.unwrap();
        store
            .transaction("unrecord", move |tx| async move {
                tx.execute(unrecord, params![]).await
            })
            .await
            .unwrap();
    }
    assert_eq!(rows(open(url, 4).await.unwrap()).await, 1);
}
