//! The run ledger and its gate in the simulation. Effects are read from the store's tables and the
//! provider's stub, and claims from the client's journal and the run's ending.

mod searches;
mod steady;
mod turns;
mod writes;

use std::sync::OnceLock;
use std::time::Duration;

use atmostonce_sim::{Claim, Host, Listener, Record, Route, Sim, Stub};
use scenarios::simulated::{self, Stores};
use subject_runs::{
    Client, Clock, Id, JOURNAL_SCHEMA, Journal, Remote, STORE_SCHEMA, store_service,
};
use subject_store::{Dialect, Store, params};
use tokio::sync::watch;

const SECOND: Duration = Duration::from_secs(1);

struct State {
    store: Store,
    journal: Store,
    transactions: Transactions,
    /// The user's wish to cancel the run.
    stop: watch::Sender<bool>,
    /// A number that a job or an action leaves for a check.
    noted: OnceLock<usize>,
}

#[derive(Clone, Copy)]
enum Transactions {
    ArePoints,
    NeverFail,
}

/// A simulation whose store starts with the rows that `seed` inserts.
fn with_databases(
    name: &str,
    dialect: Dialect,
    seed: &'static str,
    transactions: Transactions,
) -> Sim<State> {
    let stores = Stores::new(
        dialect,
        STORE_SCHEMA,
        &["runs", "run_entries", "run_receipts", "run_sources"],
    );
    let journals = Stores::new(dialect, JOURNAL_SCHEMA, &["run_writes"]);
    let setup = async move || {
        let store = stores.emptied().await;
        execute(&store, seed).await;
        State {
            store,
            journal: journals.emptied().await,
            transactions,
            stop: watch::Sender::new(false),
            noted: OnceLock::new(),
        }
    };
    Sim::with_state(name, setup).linger(Duration::ZERO).strict()
}

fn with_store_service(sim: Sim<State>) -> Sim<State> {
    let serve = |host: Host<State>, listener: Listener| {
        axum::serve(
            listener,
            store_service(reach(&host, &host.state().store), clock(&host)),
        )
    };
    let named = [
        "GET /runs/a/receipts/{request}",
        "POST /runs/a/receipts/{request}/close",
    ];
    let routes = named
        .into_iter()
        .map(Route::new)
        .fold(Stub::new().duplicate(), Stub::route);
    sim.service_behind("store", routes, serve)
}

fn reach(host: &Host<State>, database: &Store) -> Store {
    match host.state().transactions {
        Transactions::ArePoints => simulated::store(host, database),
        Transactions::NeverFail => steady::store(database),
    }
}

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

fn clock(host: &Host<State>) -> Clock {
    let host = host.clone();
    Clock::new(move || host.elapsed())
}

fn remote(host: &Host<State>) -> Remote {
    Remote::new(simulated::client(host), "http://store".parse().unwrap())
}

fn client(host: &Host<State>) -> Client {
    Client::new(
        remote(host),
        Journal::new(reach(host, &host.state().journal)),
        clock(host),
    )
}

async fn execute(store: &Store, sql: &'static str) {
    store
        .transaction(
            "test",
            move |tx| async move { tx.execute(sql, params![]).await },
        )
        .await
        .unwrap();
}

/// The first column of each row.
async fn column(store: &Store, sql: &'static str) -> Vec<String> {
    let rows = move |tx: subject_store::Tx| async move {
        tx.all(sql, params![])
            .await?
            .iter()
            .map(|row| row.get(0))
            .collect()
    };
    store.read("test", rows).await.unwrap()
}

fn claim(word: &str) -> Claim {
    match word {
        "done" => Claim::Done,
        "failed" => Claim::Failed,
        _ => Claim::Unknown,
    }
}

/// How often a point with this text in its name was reached.
fn tries(trial: &Record, operation: &str) -> usize {
    trial
        .points()
        .iter()
        .filter(|point| point.contains(operation))
        .count()
}

/// The store would ignore a second copy, so only the link can tell that one was sent.
fn sent_once(trial: &Record, operation: &str) -> Result<(), String> {
    match tries(trial, operation) {
        0 | 1 => Ok(()),
        count => Err(format!("`{operation}` was sent {count} times")),
    }
}
