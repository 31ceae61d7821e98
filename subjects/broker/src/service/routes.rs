//! The service's HTTP API. Every request is safe to repeat.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};

use super::{Broker, Lease, Status};
use crate::http::parse;
use crate::{Digest, Machine, Name, Problem, Token};

type Shared<M> = State<Arc<Broker<M>>>;
type Reply<T> = Result<Json<T>, Problem>;

impl<M: Machine> Broker<M> {
    /// Whoever has `token` can run any command as the broker's user.
    pub fn router(self: &Arc<Self>, token: &Token) -> Router {
        let routes = Router::new()
            .route("/executions/{id}/prepare", post(prepare))
            .route("/executions/{id}/start", post(start))
            .route("/executions/{id}/poll", post(poll))
            .route("/executions/{id}/cancel", post(cancel))
            .route("/executions/{id}/acknowledge", post(acknowledge))
            .route("/sessions/{name}/abandon", post(abandon))
            .route("/workspaces/{name}", get(lease))
            .route("/workspaces/{name}/recover", post(recover));
        token.guard(routes.with_state(Arc::clone(self)))
    }
}

async fn prepare<M: Machine>(
    State(broker): Shared<M>,
    Path(id): Path<Digest>,
    body: Bytes,
) -> Reply<()> {
    broker.prepare(&id, parse(&body)?).await.map(Json)
}

async fn start<M: Machine>(
    State(broker): Shared<M>,
    Path(id): Path<Digest>,
    _: Bytes,
) -> Reply<()> {
    // In a task of its own, so that a client that hangs up cannot part the commit from the launch.
    let started = tokio::spawn(broker.start(id)).await;
    started
        .map_err(|error| Problem::Unavailable(error.to_string()))?
        .map(Json)
}

async fn poll<M: Machine>(
    State(broker): Shared<M>,
    Path(id): Path<Digest>,
    body: Bytes,
) -> Reply<Status> {
    broker.poll(&id, parse(&body)?).await.map(Json)
}

async fn cancel<M: Machine>(
    State(broker): Shared<M>,
    Path(id): Path<Digest>,
    _: Bytes,
) -> Reply<()> {
    broker.cancel(&id).await.map(Json)
}

async fn acknowledge<M: Machine>(
    State(broker): Shared<M>,
    Path(id): Path<Digest>,
    body: Bytes,
) -> Reply<()> {
    broker.acknowledge(&id, parse(&body)?).await.map(Json)
}

async fn abandon<M: Machine>(
    State(broker): Shared<M>,
    Path(session): Path<Name>,
    body: Bytes,
) -> Reply<()> {
    broker.leases.abandon(session, parse(&body)?).await?;
    broker.clean_up().await.map(Json)
}

async fn lease<M: Machine>(
    State(broker): Shared<M>,
    Path(name): Path<Name>,
) -> Reply<Option<Lease>> {
    broker.leases.lease(&name).await.map(Json)
}

async fn recover<M: Machine>(
    State(broker): Shared<M>,
    Path(name): Path<Name>,
    _: Bytes,
) -> Reply<()> {
    broker.recover(&name).await.map(Json)
}
