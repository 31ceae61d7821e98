//! What holds with no fault injected. The rules that a fault can break have scenarios.

mod command;
mod preflight;
mod store;

use axum::Router;
use subject_runs::{Client, Clock, Id, JOURNAL_SCHEMA, Journal, Remote, STORE_SCHEMA, store_service};
use subject_store::Store;

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

/// Serves on a loopback port until the test's runtime ends, and returns the URL.
async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

async fn remote(router: Router) -> Remote {
    Remote::new(subject_http::Client::tcp(), serve(router).await.parse().unwrap())
}

async fn database() -> Store {
    Store::open("sqlite::memory:", &STORE_SCHEMA).await.unwrap()
}

async fn real_store() -> Remote {
    remote(store_service(database().await, Clock::system())).await
}

async fn journal() -> Journal {
    Journal::new(Store::open("sqlite::memory:", &JOURNAL_SCHEMA).await.unwrap())
}

async fn client(store: &Remote) -> Client {
    Client::new(store.clone(), journal().await, Clock::system())
}
