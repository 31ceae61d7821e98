use std::time::Duration;

use subject_http::http::Request;
use subject_runs::{
    Attachment, Batch, Change, Client, Clock, Failure, Owner, Refusal, Remote, WriteError,
    store_service,
};
use subject_store::Tx;

use crate::{client, database, id, in_time, journal, real_store, remote, serve, stopped_at};

pub fn owner(generation: i64) -> Owner {
    Owner {
        run: id("бег 1/2"),
        generation,
    }
}

pub fn claim() -> Change {
    Change::Claim {
        owner: id("worker"),
        source: id("inbox"),
        lease_ms: 600_000,
    }
}

pub fn rows(rows: &[&str]) -> Change {
    Change::Append(Batch {
        rows: rows.iter().map(|row| row.to_string()).collect(),
        attachments: Vec::new(),
    })
}

pub fn refused(reason: Refusal) -> Result<(), WriteError> {
    Err(WriteError::Failed(Failure::Refused(reason)))
}

/// Each write comes from a client with a journal of its own, so only the store can notice a repeat.
async fn write(
    store: &Remote,
    generation: i64,
    request: &str,
    change: Change,
) -> Result<(), WriteError> {
    client(store)
        .await
        .write(&owner(generation), &id(request), change)
        .await
}

async fn claimed() -> Remote {
    let store = real_store().await;
    write(&store, 1, "claim", claim()).await.unwrap();
    store
}

async fn log(store: &Remote) -> Vec<String> {
    store
        .entries(&owner(1).run, 0)
        .await
        .unwrap()
        .into_iter()
        .map(|entry| entry.content)
        .collect()
}

#[tokio::test]
async fn rows_and_attachments_read_back_as_written() {
    let store = claimed().await;
    let attachments = vec![Attachment {
        name: id("a.txt"),
        content: "\0'; --".into(),
    }];
    write(
        &store,
        1,
        "a",
        Change::Append(Batch {
            rows: vec!["一".into()],
            attachments,
        }),
    )
    .await
    .unwrap();
    client(&store)
        .await
        .checkpoint(&owner(1), &id("b"))
        .await
        .unwrap();
    assert_eq!(log(&store).await, ["一", "\0'; --"]);
    assert_eq!(
        store
            .state(&owner(1).run)
            .await
            .unwrap()
            .unwrap()
            .checkpoint,
        2
    );
}

#[tokio::test]
async fn a_receipt_answers_only_the_very_write_that_made_it() {
    let store = claimed().await;
    assert_eq!(write(&store, 1, "a", rows(&["x"])).await, Ok(()));
    assert_eq!(write(&store, 1, "a", rows(&["x"])).await, Ok(()));
    assert_eq!(
        write(&store, 1, "a", rows(&["y"])).await,
        refused(Refusal::Reused)
    );
    assert_eq!(
        write(&store, 1, "a", Change::Checkpoint).await,
        refused(Refusal::Reused)
    );
    write(&store, 2, "claim again", claim()).await.unwrap();
    assert_eq!(
        write(&store, 2, "a", rows(&["x"])).await,
        refused(Refusal::Reused)
    );
    assert_eq!(log(&store).await, ["x"]);
}

#[tokio::test]
async fn an_oversized_batch_is_refused_whole() {
    let store = claimed().await;
    assert_eq!(
        write(&store, 1, "many", rows(&["x"; 1001])).await,
        refused(Refusal::TooLarge)
    );
    assert_eq!(log(&store).await, [""; 0]);
}

#[tokio::test]
async fn rows_and_attachments_count_together_towards_the_thousand_items_of_a_write() {
    let store = claimed().await;
    let batch = |rows| {
        let attachments = vec![Attachment {
            name: id("a.txt"),
            content: String::new(),
        }];
        Change::Append(Batch {
            rows: vec![String::new(); rows],
            attachments,
        })
    };
    assert_eq!(
        write(&store, 1, "too many", batch(1000)).await,
        refused(Refusal::TooLarge)
    );
    assert_eq!(write(&store, 1, "as many as fit", batch(999)).await, Ok(()));
}

#[tokio::test]
async fn a_page_of_the_log_holds_2_mib_or_else_one_entry() {
    let store = claimed().await;
    let large = "x".repeat((2 << 20) + 1);
    write(&store, 1, "a", rows(&[&large, "x", &large[2..], "x"]))
        .await
        .unwrap();
    for (after, expected) in [(0, &[1][..]), (1, &[2, 3]), (3, &[4]), (4, &[])] {
        let page = store.entries(&owner(1).run, after).await.unwrap();
        assert_eq!(
            Vec::from_iter(page.iter().map(|entry| entry.position)),
            expected
        );
    }
}

#[tokio::test]
async fn a_write_is_refused_from_the_moment_at_which_its_caller_stops_waiting() {
    for (arrival_ms, outcome) in [(9_999, Ok(())), (10_000, refused(Refusal::Expired))] {
        let store = remote(store_service(
            database().await,
            stopped_at(Duration::from_millis(arrival_ms)),
        ))
        .await;
        let client = Client::new(store, journal().await, stopped_at(Duration::ZERO));
        assert_eq!(client.write(&owner(1), &id("a"), claim()).await, outcome);
    }
}

#[tokio::test]
async fn a_failed_read_is_a_503_without_the_words_of_the_driver_even_while_health_is_green() {
    let database = database().await;
    database
        .transaction("break", |tx| async move {
            tx.execute("DROP TABLE runs", vec![]).await
        })
        .await
        .unwrap();
    let url = serve(store_service(database, Clock::system())).await;
    for (path, status, body) in [
        ("health", 200, r#""ok""#),
        ("runs/a", 503, r#"{"error":"storage_failure"}"#),
    ] {
        let request = Request::get(format!("{url}/{path}"))
            .body(Default::default())
            .unwrap();
        let reply = in_time(subject_http::Client::tcp().send(request, 1024))
            .await
            .unwrap();
        assert_eq!(
            (reply.status().as_u16(), reply.into_body()),
            (status, body.into())
        );
    }
}

#[tokio::test]
async fn a_revocation_holds_although_a_first_grant_gets_in_before_its_insert() {
    // SQLite has one writer at a time, so a trigger plays the other.
    let rival = "CREATE TRIGGER rival BEFORE INSERT ON run_sources \
        BEGIN INSERT INTO run_sources VALUES (NEW.id, 1); END";
    let database = database().await;
    database
        .transaction(
            "rival",
            move |tx| async move { tx.execute(rival, vec![]).await },
        )
        .await
        .unwrap();
    let store = remote(store_service(database.clone(), Clock::system())).await;
    store.grant(&id("inbox"), false).await.unwrap();
    let allowed = |tx: Tx| async move {
        tx.one("SELECT allowed FROM run_sources", vec![])
            .await?
            .get::<i64>(0)
    };
    assert_eq!(database.read("test", allowed).await.unwrap(), 0);
}
