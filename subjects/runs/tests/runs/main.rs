//! What holds with no fault injected. The rules that a fault can break have scenarios.

mod client;
mod command;
mod operator;
mod preflight;
mod store;
#[path = "../../../http/tests/support/tls.rs"]
mod tls;
mod turns;

use std::time::Duration;

use axum::Router;
use subject_runs::{
    Client, Clock, Id, JOURNAL_SCHEMA, Journal, Remote, STORE_SCHEMA, store_service,
};
use subject_store::Store;

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

fn stopped_at(since_epoch: Duration) -> Clock {
    Clock::new(move || since_epoch)
}

/// A loopback port that refuses connections for as long as its socket is kept, and its URL.
fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// Fails the test if `work` does not end, so that a missing bound does not hang it.
async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), work)
        .await
        .expect("it never ended")
}

/// Serves on a loopback port until the test's runtime ends, and returns the URL.
async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

async fn remote(router: Router) -> Remote {
    Remote::new(
        subject_http::Client::tcp(),
        serve(router).await.parse().unwrap(),
    )
}

async fn database() -> Store {
    Store::open("sqlite::memory:", &STORE_SCHEMA).await.unwrap()
}

async fn real_store() -> Remote {
    remote(store_service(database().await, Clock::system())).await
}

async fn journal() -> Journal {
    Journal::new(
        Store::open("sqlite::memory:", &JOURNAL_SCHEMA)
            .await
            .unwrap(),
    )
}

async fn client(store: &Remote) -> Client {
    Client::new(store.clone(), journal().await, Clock::system())
}
