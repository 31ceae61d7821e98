//! What the client concludes from its journal, and from a store that says odd things.

use axum::extract::{DefaultBodyLimit, Path};
use axum::{Json, Router, body::Bytes, http::StatusCode, routing::post};
use serde_json::{Value, json};
use subject_runs::{
    Change, Client, Clock, Failure, JOURNAL_SCHEMA, Journal, Receipt, Refusal, Remote, WriteError,
};
use subject_store::Store;

use crate::store::{claim, owner, refused, rows};
use crate::{client, closed_port, id, in_time, journal, real_store, remote};

fn receipt() -> Receipt {
    Receipt::of(&owner(1).run, 1, &id("a"), &claim())
}

fn unknown() -> Result<(), WriteError> {
    Err(WriteError::Unknown(receipt().into()))
}

/// A client of a store that answers every write like this, and finds no receipt.
async fn told(status: StatusCode, answer: &Value) -> Client {
    let routes = post((status, Json(answer.clone()))).get("null");
    client(&remote(Router::new().route("/{*path}", routes)).await).await
}

#[tokio::test]
async fn a_request_id_that_is_in_the_journal_is_answered_with_no_store() {
    let journal = journal().await;
    let (_port, url) = closed_port();
    let through = |store| Client::new(store, journal.clone(), Clock::system());
    through(real_store().await)
        .write(&owner(1), &id("a"), claim())
        .await
        .unwrap();

    let cut_off = through(Remote::new(
        subject_http::Client::tcp(),
        url.parse().unwrap(),
    ));
    let write = async |request, change| cut_off.write(&owner(1), &id(request), change).await;
    assert_eq!(write("a", claim()).await, Ok(()));
    assert_eq!(
        write("a", Change::Checkpoint).await,
        refused(Refusal::Reused)
    );
    assert_eq!(
        write("b", Change::Checkpoint).await,
        Err(WriteError::Failed(Failure::NotSent))
    );
    assert_eq!(
        write("b", Change::Checkpoint).await,
        Err(WriteError::Failed(Failure::Earlier))
    );
}

#[tokio::test]
async fn a_refusal_counts_only_if_it_names_the_request_and_is_no_server_error() {
    for (status, request, outcome) in [
        (StatusCode::CONFLICT, "a", refused(Refusal::Fenced)),
        (StatusCode::CONFLICT, "another", unknown()),
        (StatusCode::INTERNAL_SERVER_ERROR, "a", unknown()),
    ] {
        let client = told(
            status,
            &json!({ "refused": { "request": request, "reason": "fenced" } }),
        )
        .await;
        assert_eq!(
            client.write(&owner(1), &id("a"), claim()).await,
            outcome,
            "{status} for {request}"
        );
    }
}

#[tokio::test]
async fn closing_fails_a_write_only_if_its_own_request_id_is_barred_or_belongs_to_another_write() {
    let rival = Receipt {
        digest: "other".into(),
        ..receipt()
    };
    let barred = |run| json!({ "barred": { "run": run, "request": "a" } });
    let applied = |receipt: Receipt| json!({ "applied": receipt });
    for (answer, outcome) in [
        (applied(receipt()), Ok(())),
        (applied(rival.clone()), refused(Refusal::Reused)),
        (
            applied(Receipt {
                generation: 2,
                ..receipt()
            }),
            refused(Refusal::Reused),
        ),
        (
            barred(owner(1).run),
            Err(WriteError::Failed(Failure::Barred)),
        ),
        (barred(id("another")), unknown()),
        (
            applied(Receipt {
                run: id("another"),
                ..rival.clone()
            }),
            unknown(),
        ),
        (
            applied(Receipt {
                request: id("another"),
                ..rival
            }),
            unknown(),
        ),
        (
            applied(Receipt {
                rows: 1,
                ..receipt()
            }),
            unknown(),
        ),
    ] {
        assert_eq!(
            told(StatusCode::OK, &answer).await.close(receipt()).await,
            outcome,
            "{answer}"
        );
    }
}

#[tokio::test]
async fn closing_all_goes_on_beyond_the_first_thousand_unknown_writes() {
    let database = Store::open("sqlite::memory:", &JOURNAL_SCHEMA)
        .await
        .unwrap();
    let sql = "WITH RECURSIVE ids (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids WHERE id < \
        1000) INSERT INTO run_writes SELECT id, 1, 'a', 'claim', '', 0, 0, 'unknown' FROM ids";
    database
        .transaction(
            "fill",
            move |tx| async move { tx.execute(sql, vec![]).await },
        )
        .await
        .unwrap();
    let bar =
        async |Path(run): Path<String>| Json(json!({ "barred": { "run": run, "request": "a" } }));
    let store = remote(Router::new().route("/runs/{run}/receipts/a/close", post(bar))).await;
    let journal = Journal::new(database);
    in_time(Client::new(store, journal.clone(), Clock::system()).close_all(None))
        .await
        .unwrap();
    assert_eq!(journal.unknown(None).await, Ok(Vec::new()));
}

#[tokio::test]
async fn a_write_that_is_over_16_mib_once_escaped_fails_without_being_sent() {
    let client = told(StatusCode::OK, &Value::Null).await;
    let change = rows(&[&"\0".repeat((16 << 20) / r"\u0000".len())]);
    assert_eq!(
        client.write(&owner(1), &id("a"), change).await,
        refused(Refusal::TooLarge)
    );
}

#[tokio::test]
async fn a_write_of_exactly_16_mib_is_sent() {
    let (sizes, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let measure = post(async move |body: Bytes| sizes.send(body.len()).unwrap()).get("null");
    let store = remote(
        Router::new()
            .route("/{*path}", measure)
            .layer(DefaultBodyLimit::disable()),
    )
    .await;
    let mut size_with = async |padding| {
        let outcome = client(&store)
            .await
            .write(&owner(1), &id("a"), rows(&[&"x".repeat(padding)]))
            .await;
        assert!(
            matches!(outcome, Err(WriteError::Unknown(_))),
            "{outcome:?}"
        );
        in_time(seen.recv()).await.unwrap()
    };
    let least = size_with(0).await;
    assert_eq!(size_with((16 << 20) - least).await, 16 << 20);
}

#[tokio::test]
async fn a_write_with_no_answer_is_listed_as_unknown() {
    let journal = journal().await;
    let failing = post(StatusCode::INTERNAL_SERVER_ERROR).get("null");
    let store = remote(Router::new().route("/{*path}", failing)).await;
    let client = Client::new(store, journal.clone(), Clock::system());
    assert_eq!(client.write(&owner(1), &id("a"), claim()).await, unknown());
    assert_eq!(journal.unknown(None).await.unwrap(), [receipt()]);
}

#[tokio::test]
async fn a_grant_whose_reply_is_lost_is_not_said_to_be_unsent() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let endpoint: subject_runs::Endpoint = format!("{url}/").parse().unwrap();
    assert_eq!(endpoint.as_str(), url);
    let hang_up = async {
        let (caller, _) = listener.accept().await.unwrap();
        caller.readable().await.unwrap();
    };
    let (store, source) = (
        Remote::new(subject_http::Client::tcp(), endpoint),
        id("inbox"),
    );
    let (granted, ()) = in_time(async { tokio::join!(store.grant(&source, true), hang_up) }).await;
    assert!(!matches!(
        granted,
        Ok(()) | Err(subject_runs::GrantError::NotSent(_))
    ));
}
