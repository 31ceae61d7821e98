//! The store service: runs, their logs and their receipts, over HTTP.

mod rules;
mod tables;
mod upkeep;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Path, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use serde::Serialize;
use subject_store::{Error, Store, Tx};
pub use tables::STORE_SCHEMA;
use tokio::{sync::Semaphore, time::timeout};
pub use upkeep::prune;

use crate::{
    Clock, Id, Refusal,
    protocol::{Answer, Grant, MAX_BODY, MAX_ITEMS, Write},
};

const LANE_WIDTH: usize = 8;
const LONGEST_QUEUE: Duration = Duration::from_secs(10);
/// A write that starts just before its deadline still gets time to commit.
const SHORTEST_WRITE: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct Service {
    store: Store,
    clock: Clock,
    /// Requests queue here and not in the pool, so that a write's deadline is judged when its turn
    /// comes.
    reads: Arc<Semaphore>,
    writes: Arc<Semaphore>,
}

/// The routes of the store service. `store` must have been opened with [`STORE_SCHEMA`].
pub fn store_service(store: Store, clock: Clock) -> Router {
    let lane = |width| Arc::new(Semaphore::new(width));
    let reads = lane(LANE_WIDTH);
    let writes = lane(LANE_WIDTH);
    Router::new()
        .route("/health", get(health))
        .route("/registry", get(registry))
        .route("/stuck", get(stuck))
        .route("/sources/{source}", put(grant))
        .route("/runs/{run}", get(state))
        .route("/runs/{run}/{operation}", post(write))
        .route("/runs/{run}/entries/{after}", get(entries))
        .route("/runs/{run}/access/{generation}", get(access))
        .route("/runs/{run}/receipts/{request}", get(receipt))
        .route("/runs/{run}/receipts/{request}/close", post(close))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(Service {
            store,
            clock,
            reads,
            writes,
        })
}

impl Service {
    async fn read<T, Body>(
        &self,
        name: &'static str,
        body: impl FnOnce(Tx) -> Body + Send + 'static,
    ) -> Response
    where
        T: Serialize + Send + 'static,
        Body: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let Ok(Ok(_turn)) = timeout(LONGEST_QUEUE, self.reads.acquire()).await else {
            return storage_failure();
        };
        reply(self.store.read(name, body).await)
    }
}

fn reply(outcome: Result<impl Serialize, Error>) -> Response {
    outcome.map_or_else(|_| storage_failure(), |value| Json(value).into_response())
}

/// The driver's own text may quote stored values, so it stays out of the reply.
fn storage_failure() -> Response {
    (
        StatusCode::SERVICE_UNAVAILABLE,
        Json(serde_json::json!({ "error": "storage_failure" })),
    )
        .into_response()
}

async fn write(
    State(service): State<Service>,
    Path((run, operation)): Path<(Id, String)>,
    Json(write): Json<Write>,
) -> Response {
    let refuse = |reason| {
        answer(Answer::Refused {
            request: write.request.clone(),
            reason,
        })
    };
    if operation != write.change.operation() {
        return (
            StatusCode::BAD_REQUEST,
            "the path names another operation than the body",
        )
            .into_response();
    }
    if write
        .change
        .batch()
        .is_some_and(|batch| batch.rows.len() + batch.attachments.len() > MAX_ITEMS)
    {
        return refuse(Refusal::TooLarge);
    }
    let Ok(Ok(_turn)) = timeout(LONGEST_QUEUE, service.writes.acquire()).await else {
        return storage_failure();
    };
    let Some(left) = service.clock.until(write.deadline_ms) else {
        return refuse(Refusal::Expired);
    };
    let store = service.store.with_timeout(left.max(SHORTEST_WRITE));
    let now_ms = service.clock.now_ms();
    let name = write.change.operation();
    let applied = store.transaction(name, move |tx| async move {
        tables::apply(&tx, &run, &write, now_ms).await
    });
    applied.await.map_or_else(|_| storage_failure(), answer)
}

fn answer(answer: Answer) -> Response {
    let status = if matches!(answer, Answer::Applied(_)) {
        StatusCode::OK
    } else {
        StatusCode::CONFLICT
    };
    (status, Json(answer)).into_response()
}

async fn close(State(service): State<Service>, Path((run, request)): Path<(Id, Id)>) -> Response {
    reply(
        service
            .store
            .transaction("close", |tx| async move {
                tables::close(&tx, &run, &request).await
            })
            .await,
    )
}

async fn grant(
    State(service): State<Service>,
    Path(source): Path<Id>,
    Json(grant): Json<Grant>,
) -> Response {
    let body = move |tx| async move {
        tables::grant(&tx, &source, grant.allowed)
            .await
            .map(|()| grant)
    };
    reply(service.store.transaction("grant", body).await)
}

async fn receipt(State(service): State<Service>, Path((run, request)): Path<(Id, Id)>) -> Response {
    service
        .read("receipt", |tx| async move {
            tables::receipt(&tx, &run, &request).await
        })
        .await
}

async fn state(State(service): State<Service>, Path(run): Path<Id>) -> Response {
    service
        .read("state", |tx| async move { tables::state(&tx, &run).await })
        .await
}

async fn entries(State(service): State<Service>, Path((run, after)): Path<(Id, i64)>) -> Response {
    service
        .read("entries", move |tx| async move {
            tables::entries(&tx, &run, after).await
        })
        .await
}

async fn access(
    State(service): State<Service>,
    Path((run, generation)): Path<(Id, i64)>,
) -> Response {
    let now_ms = service.clock.now_ms();
    service
        .read("access", move |tx| async move {
            tables::access(&tx, &run, generation, now_ms).await
        })
        .await
}

async fn registry(State(service): State<Service>) -> Response {
    service
        .read("registry", |tx| async move { tables::registry(&tx).await })
        .await
}

async fn stuck(State(service): State<Service>) -> Response {
    let now_ms = service.clock.now_ms();
    service
        .read("stuck", move |tx| async move {
            upkeep::stuck(&tx, now_ms).await
        })
        .await
}

/// Green means that the database answered just now. It says nothing of any write.
async fn health(State(service): State<Service>) -> Response {
    service
        .read("health", |tx| async move {
            tx.one("SELECT 1", Vec::new()).await.map(|_| "ok")
        })
        .await
}
