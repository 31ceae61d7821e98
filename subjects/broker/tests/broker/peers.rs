//! A model, a broker or a database that is away, or is something else than it should be.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Bytes;
use axum::http::StatusCode;
use axum::{Json, Router};
use rustix::process::Signal;
use scenarios::Database;
use subject_broker::Problem;
use subject_store::Dialect;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::rig::{Rig, expect_exit, listen, signal, wait_for};

const TURN: [&str; 7] = [
    "turn",
    "w",
    "t",
    "-c",
    "printf x >>marker",
    "--patience",
    "100ms",
];

/// Refuses connections, and keeps anything else from taking the port.
fn closed_port() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket
}

/// The URL of a server that answers 503, and the number of its requests.
async fn unavailable() -> (String, Arc<AtomicUsize>) {
    let requests = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&requests);
    let refuse = async move |_: Bytes| {
        count.fetch_add(1, Ordering::Relaxed);
        StatusCode::SERVICE_UNAVAILABLE
    };
    (listen(Router::new().fallback(refuse)).await, requests)
}

#[tokio::test]
async fn a_model_request_that_never_left_is_sent_by_the_next_run() {
    let rig = Rig::new(&[]).await;
    let closed = closed_port();
    let model = format!("http://{}", closed.local_addr().unwrap());
    assert!(
        rig.errors_of(&[&TURN[..], &["--model", &model]].concat(), 1)
            .await
            .contains("cannot be reached")
    );
    rig.errors_of(&TURN, 0).await;
    assert_eq!((rig.asked().len(), rig.read("marker").as_str()), (1, "x"));
}

#[tokio::test]
async fn a_model_request_that_may_have_arrived_is_never_sent_again() {
    let mut rig = Rig::new(&[]).await;
    let (model, requests) = unavailable().await;
    rig.model_url = model;
    for _ in 0..2 {
        assert!(rig.errors_of(&TURN, 5).await.contains("not sent again"));
    }
    assert_eq!(requests.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn nor_is_one_on_which_the_model_hung_up() {
    let mut rig = Rig::new(&[]).await;
    let model = TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.model_url = format!("http://{}", model.local_addr().unwrap());
    // After this one request the port is closed, so another would be reported as unsent.
    tokio::spawn(async move { model.accept().await?.0.readable().await });
    for _ in 0..2 {
        assert!(rig.errors_of(&TURN, 5).await.contains("not sent again"));
    }
}

#[tokio::test]
async fn an_unavailable_broker_is_asked_again_after_growing_pauses_until_patience_ends() {
    let (broker, requests) = unavailable().await;
    assert!(
        Rig::with_broker_at(broker)
            .await
            .errors_of(&TURN, 1)
            .await
            .contains("answered 503")
    );
    // At 0, 20, 60 and 140 ms, or later on a busy machine.
    assert!(
        (2..=4).contains(&requests.load(Ordering::Relaxed)),
        "{requests:?} requests"
    );
}

#[tokio::test]
async fn a_turn_that_is_cancelled_stops_waiting_for_a_busy_workspace() {
    let requests = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&requests);
    let busy = async move |_: Bytes| {
        count.fetch_add(1, Ordering::Relaxed);
        (StatusCode::CONFLICT, Json(Problem::Busy))
    };
    let rig = Rig::with_broker_at(listen(Router::new().fallback(busy)).await).await;
    let turn = rig
        .command(&["turn", "w", "t", "-c", "true", "--patience", "1h"])
        .spawn()
        .unwrap();
    wait_for(async || requests.load(Ordering::Relaxed) > 0).await;
    signal(turn.id().unwrap(), Signal::TERM);
    assert!(expect_exit(turn, 1).await.contains("cancelled"));
}

#[tokio::test]
async fn a_server_that_is_no_broker_is_bad_usage_and_a_database_that_is_away_is_not() {
    let rig = Rig::with_broker_at(listen(Router::new()).await).await;
    assert!(
        rig.errors_of(&["recover", "w"], 2)
            .await
            .contains("check its URL")
    );
    assert!(
        rig.errors_of(&["migrate", "--database", "sqlite:missing/db"], 1)
            .await
            .contains("could not be reached")
    );
}

#[tokio::test]
async fn a_command_that_waits_for_its_database_says_so_once() {
    let closed = closed_port();
    let mut rig = Rig::with_broker_at(listen(Router::new()).await).await;
    let away = format!("postgres://user@{}/db", closed.local_addr().unwrap());
    for (database, command, code, warnings) in [
        (away.as_str(), &TURN[..], 1, 1),
        (&away, &["migrate"], 1, 0),
        ("sqlite:missing/db", &TURN, 1, 0),
        ("oracle://db", &TURN, 2, 0),
    ] {
        rig.database = database.into();
        let errors = rig.errors_of(command, code).await;
        assert_eq!(errors.matches("trying again").count(), warnings, "{errors}");
    }
}

#[tokio::test]
async fn a_turn_and_the_service_wait_for_a_database_that_is_starting() {
    let database = Database::new(Dialect::Postgres);
    let server = database.url().split(['@', '/']).nth(3).unwrap().to_owned();
    let door = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut rig = Rig::with_broker_at(String::new()).await;
    rig.database = database
        .url()
        .replace(&server, &door.local_addr().unwrap().to_string());
    let refusals = Arc::new(AtomicUsize::new(2));
    let left = Arc::clone(&refusals);
    tokio::spawn(async move {
        while let Ok((mut client, _)) = door.accept().await {
            if left
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
                    left.checked_sub(1)
                })
                .is_err()
            {
                let mut server = TcpStream::connect(&server).await.unwrap();
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        }
    });
    rig.start_broker(&[]).await;
    assert_eq!(refusals.swap(2, Ordering::Relaxed), 0);
    assert_eq!(rig.output_of(&TURN[..5]).await, "the reply");
    assert_eq!(refusals.swap(usize::MAX, Ordering::Relaxed), 0);
    assert!(
        rig.errors_of(&TURN, 1)
            .await
            .contains("could not be reached")
    );
}
