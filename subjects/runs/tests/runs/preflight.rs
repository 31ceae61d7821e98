use axum::{Router, http::StatusCode, routing::get};
use subject_runs::{Change, Client, Clock, Ending, JOURNAL_SCHEMA, Journal, Obstacle, preflight};
use subject_store::Store;

use crate::store::{claim, owner};
use crate::{client, id, journal, real_store, remote};

async fn with_registry(status: StatusCode, body: &'static str) -> Vec<Obstacle> {
    let store =
        remote(Router::new().route("/registry", get(move || async move { (status, body) }))).await;
    preflight(&store, &[], false).await
}

#[tokio::test]
async fn a_run_blocks_a_deployment_until_it_is_resolved() {
    let store = real_store().await;
    let client = client(&store).await;
    let blocked = vec![Obstacle::Run(owner(1).run)];
    assert_eq!(preflight(&store, &[], false).await, []);
    let steps = [
        (claim(), &blocked),
        (Change::End(Ending::InDoubt), &blocked),
        (Change::End(Ending::Resolved), &vec![]),
    ];
    for (number, (change, obstacles)) in steps.into_iter().enumerate() {
        client
            .write(&owner(1), &id(&number.to_string()), change)
            .await
            .unwrap();
        assert_eq!(preflight(&store, &[], false).await, *obstacles);
    }
}

#[tokio::test]
async fn an_unknown_write_blocks_a_deployment_until_it_is_closed() {
    let store = real_store().await;
    let journals = [journal().await];
    let broken = remote(Router::new().fallback(async || "null")).await;
    let through = |store| Client::new(store, journals[0].clone(), Clock::system());
    through(broken)
        .write(&owner(1), &id("a"), claim())
        .await
        .unwrap_err();
    assert_eq!(
        preflight(&store, &journals, false).await,
        [Obstacle::Write {
            run: owner(1).run,
            request: id("a")
        }]
    );
    through(store.clone()).close_all(None).await.unwrap();
    assert_eq!(preflight(&store, &journals, false).await, []);
}

#[tokio::test]
async fn an_unreadable_registry_does_not_pass() {
    let clean = r#"{"format":1,"runs":1,"unresolved":[]}"#;
    let answers = tokio::join!(
        with_registry(StatusCode::INTERNAL_SERVER_ERROR, clean),
        with_registry(StatusCode::OK, ""),
        with_registry(StatusCode::OK, "{}"),
        with_registry(StatusCode::OK, r#"{"format":2,"runs":1,"unresolved":[]}"#),
    );
    for obstacles in <[_; 4]>::from(answers) {
        assert_eq!(obstacles, [Obstacle::UnreadableRegistry]);
    }
    assert_eq!(with_registry(StatusCode::OK, clean).await, []);
}

#[tokio::test]
async fn a_registry_that_is_empty_without_saying_so_does_not_pass() {
    let silent = with_registry(StatusCode::OK, r#"{"format":1,"runs":0,"unresolved":[]}"#).await;
    assert_eq!(silent, [Obstacle::SilentRegistry]);
}

#[tokio::test]
async fn an_empty_journal_passes_only_when_allowed_and_an_unreadable_one_never() {
    let store = real_store().await;
    assert_eq!(
        preflight(&store, &[journal().await], false).await,
        [Obstacle::EmptyJournal(1)]
    );
    assert_eq!(preflight(&store, &[journal().await], true).await, []);
    let broken = Store::open("sqlite::memory:", &JOURNAL_SCHEMA)
        .await
        .unwrap();
    broken
        .transaction("break", |tx| async move {
            tx.execute("DROP TABLE run_writes", vec![]).await
        })
        .await
        .unwrap();
    assert_eq!(
        preflight(&store, &[Journal::new(broken)], true).await,
        [Obstacle::UnreadableJournal(1)]
    );
}
