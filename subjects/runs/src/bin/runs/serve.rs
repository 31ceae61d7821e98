//! The two services, and how they stop.

use std::{env, time::Duration};

use axum::{Router, http::HeaderValue, serve::ListenerExt};
use subject_runs::{
    Clock, Endpoint, Gate, Key, Provider, Remote, STORE_SCHEMA, Token, store_service,
};
use subject_store::Store;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::{arguments::Listen, exit::Exit};

/// Longer than any one request, so only a peer that never finishes its request is cut off.
const DRAIN: Duration = Duration::from_secs(140);

pub async fn store(database: &str, token: Option<Token>, listen: &Listen) -> Result<(), Exit> {
    let store = Store::open(database, &STORE_SCHEMA)
        .await
        .map_err(Exit::usage)?;
    let routes = store_service(store, Clock::system());
    match token {
        Some(token) => serve(token.guard(routes), listen).await,
        None => serve(routes, listen).await,
    }
}

pub async fn gate(store: Remote, url: Endpoint, key: Key, listen: &Listen) -> Result<(), Exit> {
    let authorization = env::var("PROVIDER_AUTHORIZATION")
        .ok()
        .map(|value| HeaderValue::try_from(value.trim()));
    let authorization = authorization
        .transpose()
        .map_err(|_| Exit::usage("PROVIDER_AUTHORIZATION cannot be sent as a header"))?;
    let provider = Provider {
        http: subject_http::Client::tcp(),
        url,
        authorization,
    };
    serve(
        Gate {
            store,
            provider,
            key,
            clock: Clock::system(),
        }
        .into_router(),
        listen,
    )
    .await
}

async fn serve(router: Router, &Listen { address, port }: &Listen) -> Result<(), Exit> {
    let drain = terminated()?;
    let give_up = terminated()?;
    let bound = TcpListener::bind((address, port)).await;
    let listener = bound
        .map_err(|error| Exit::usage(format!("cannot listen on {address} port {port}: {error}")))?;
    eprintln!(
        "runs: listening on http://{}",
        listener.local_addr().map_err(Exit::usage)?
    );
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    tokio::select! {
        served = axum::serve(listener, router).with_graceful_shutdown(drain) => served.map_err(Exit::usage),
        () = async { give_up.await; tokio::time::sleep(DRAIN).await } => Ok(()),
    }
}

/// Resolves at the first SIGTERM or Ctrl-C after this call.
pub fn terminated() -> Result<impl Future<Output = ()> + Send, Exit> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Exit::usage)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Exit::usage)?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
