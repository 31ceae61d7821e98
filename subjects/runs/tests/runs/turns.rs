//! Whole runs through the library, on a clock that stands still.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::{Router, extract::Request, http::Method, http::StatusCode, middleware::map_request};
use subject_runs::{
    Assignment, Batch, Client, Ending, Gate, Key, Provider, Remote, Turn, Worker, store_service,
};

use crate::{closed_port, database, id, in_time, journal, remote, serve, stopped_at};

struct Finished {
    ending: Ending,
    store: Remote,
    /// The operations that the store was sent, in order.
    writes: Vec<String>,
}

/// Makes a run whose lease and deadline are as long as can be.
async fn run(provider: &str, turns: usize) -> Finished {
    run_through(None, provider, turns).await
}

/// The same, with the worker sent to `other_gate` if there is one.
async fn run_through(other_gate: Option<&str>, provider: &str, turns: usize) -> Finished {
    let clock = stopped_at(Duration::ZERO);
    let http = subject_http::Client::tcp();
    let key = Key::new(&[7; 16]).unwrap();
    let writes = Arc::new(Mutex::new(Vec::new()));
    let seen = writes.clone();
    let note = move |request: Request| {
        let operation = request
            .uri()
            .path()
            .strip_prefix("/runs/a/")
            .filter(|_| request.method() == Method::POST);
        seen.lock().unwrap().extend(operation.map(str::to_owned));
        std::future::ready(request)
    };
    let store =
        remote(store_service(database().await, clock.clone()).layer(map_request(note))).await;
    store.grant(&id("inbox"), true).await.unwrap();

    let provider = Provider {
        http: http.clone(),
        url: provider.parse().unwrap(),
        authorization: None,
    };
    let gate = serve(
        Gate {
            store: store.clone(),
            provider,
            key: key.clone(),
            clock: clock.clone(),
        }
        .into_router(),
    )
    .await;
    let client = Client::new(store.clone(), journal().await, clock);
    let worker = Worker {
        client,
        http,
        gate: other_gate.unwrap_or(&gate).parse().unwrap(),
        key,
        name: id("worker"),
        instance: 1,
    };
    let turns = vec![
        Turn {
            context: "{}".into(),
            effects: Batch::default()
        };
        turns
    ];
    let job = Assignment {
        run: id("a"),
        source: id("inbox"),
        turns,
        lease: Duration::MAX,
        deadline: Duration::MAX,
    };
    let ending = in_time(worker.work(&job, std::future::pending()))
        .await
        .unwrap();
    Finished {
        ending,
        store,
        writes: writes.lock().unwrap().clone(),
    }
}

async fn answering(status: StatusCode, size: usize) -> String {
    serve(Router::new().fallback(async move |_: String| (status, "x".repeat(size)))).await
}

#[tokio::test]
async fn the_lease_is_renewed_between_turns_and_lasts_a_year_at_most() {
    let Finished { store, writes, .. } = run(&answering(StatusCode::OK, 1).await, 2).await;
    assert_eq!(
        writes,
        [
            "claim",
            "begin",
            "session",
            "heartbeat",
            "begin",
            "session",
            "end"
        ]
    );
    let lease_ms = store.state(&id("a")).await.unwrap().unwrap().lease_until_ms;
    assert_eq!(
        Duration::from_millis(lease_ms.unsigned_abs()),
        Duration::from_hours(365 * 24)
    );
}

#[tokio::test]
async fn only_a_4xx_from_the_provider_is_its_refusal() {
    for (status, ending) in [
        (StatusCode::FORBIDDEN, Ending::ProviderRefused),
        (StatusCode::BAD_GATEWAY, Ending::InDoubt),
    ] {
        assert_eq!(run(&answering(status, 1).await, 1).await.ending, ending);
    }
}

#[tokio::test]
async fn a_provider_that_takes_no_connection_is_unreachable_and_not_in_doubt() {
    let (_port, provider) = closed_port();
    assert_eq!(run(&provider, 1).await.ending, Ending::Unreachable);
}

#[tokio::test]
async fn an_answer_over_2_mib_leaves_the_turn_in_doubt() {
    assert_eq!(
        run(&answering(StatusCode::OK, (2 << 20) + 1).await, 1)
            .await
            .ending,
        Ending::InDoubt
    );
}

#[tokio::test]
async fn a_gate_that_refuses_the_connection_leaves_no_more_doubt_than_a_provider_that_does() {
    let (_port, closed) = closed_port();
    let ending = run_through(Some(&closed), &closed, 1).await.ending;
    assert_ne!(ending, Ending::InDoubt);
    assert_eq!(ending, run(&closed, 1).await.ending);
}
