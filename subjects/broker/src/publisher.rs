//! The routes through which the broker hands one turn's output to the turn's client.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::routing::{post, put};
use axum::{Json, Router};
use tokio::sync::Mutex;

use crate::captures::{CHUNK, Prefix};
use crate::http::parse;
use crate::{Captures, Digest, Problem, Receipt, Stream, Token};

struct Publisher {
    captures: Captures,
    /// The turn's executions, and the hashes of what this process has stored for them.
    hashes: BTreeMap<Digest, Mutex<[Prefix; 2]>>,
}

pub(crate) fn router(
    captures: Captures,
    token: &Token,
    executions: impl Iterator<Item = Digest>,
) -> Router {
    let hashes = executions.map(|id| (id, Mutex::default())).collect();
    let routes = Router::new()
        .route("/captures/{id}/{kind}/{offset}", put(write))
        .route("/captures/{id}/seal", post(seal))
        .layer(DefaultBodyLimit::max(CHUNK));
    token.guard(routes.with_state(Arc::new(Publisher { captures, hashes })))
}

impl Publisher {
    fn hashes(&self, id: &Digest) -> Result<&Mutex<[Prefix; 2]>, Problem> {
        self.hashes
            .get(id)
            .ok_or_else(|| Problem::conflict("this execution belongs to another turn"))
    }
}

async fn write(
    State(publisher): State<Arc<Publisher>>,
    Path((id, kind, offset)): Path<(Digest, String, u64)>,
    bytes: Bytes,
) -> Result<Json<()>, Problem> {
    let hashes = publisher.hashes(&id)?;
    let stream = kind.parse::<Stream>()?;
    if bytes.is_empty() {
        return Err(Problem::invalid("a raw write needs at least one byte"));
    }
    publisher
        .captures
        .write(&id, stream, offset, bytes.to_vec())
        .await?;
    let prefix = &mut hashes.lock().await[stream as usize];
    if prefix.length == offset {
        prefix.extend(&bytes);
    }
    Ok(Json(()))
}

async fn seal(
    State(publisher): State<Arc<Publisher>>,
    Path(id): Path<Digest>,
    body: Bytes,
) -> Result<Json<()>, Problem> {
    let receipt: Receipt = parse(&body)?;
    if receipt.execution != id {
        return Err(Problem::invalid("the receipt is for another execution"));
    }
    let known = publisher.hashes(&id)?.lock().await.clone();
    publisher.captures.seal(receipt, known).await.map(Json)
}
