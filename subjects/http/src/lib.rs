//! An HTTP/1.1 client for callers who must know whether a request may have arrived.
//!
//! It follows no redirect, never repeats a request of which any byte was written, and reads a body only up to a limit.
//! It sets no deadline: wrap a call in `tokio::time::timeout`, and take expiry as unknown.

use std::sync::Arc;

pub use bytes::Bytes;
pub use http;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
pub use hyper::body::Incoming;
pub use hyper_util::client::legacy::connect::Connect;
use hyper_util::{
    client::legacy::{self, ResponseFuture, connect::HttpConnector},
    rt::TokioExecutor,
};

/// Why there is no whole response. It holds no URL and nothing that the peer said, so it is safe to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The only error that proves that the server saw nothing.
    #[error("no connection could be made, so the request was not sent")]
    NotSent,
    #[error("the connection ended before a response came")]
    NoResponse,
    #[error("the response was cut short")]
    Cut,
    #[error("the response is larger than the limit")]
    TooLarge,
}

/// A client. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    send: Arc<dyn Fn(Request<Full<Bytes>>) -> ResponseFuture + Send + Sync>,
}

impl Client {
    /// Speaks plain HTTP over TCP.
    pub fn tcp() -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Self::new(connector)
    }

    /// Connects through `connector`: TLS, a Unix socket, a tunnel. Connections run as tasks of the current runtime.
    pub fn new<C: Connect + Clone + Send + Sync + 'static>(connector: C) -> Self {
        let client = legacy::Client::builder(TokioExecutor::new()).build(connector);
        Self { send: Arc::new(move |request| client.request(request)) }
    }

    /// Sends a request to an absolute URI and reads the whole response, whatever its status.
    pub async fn send(&self, request: Request<Bytes>, limit: usize) -> Result<Response<Bytes>, Error> {
        let (head, body) = self.stream(request).await?.into_parts();
        Ok(Response::from_parts(head, read_body(body, limit).await?))
    }

    /// Like [`send`](Self::send), but returns as soon as the response's head has come.
    pub async fn stream(&self, request: Request<Bytes>) -> Result<Response<Incoming>, Error> {
        let response = (self.send)(request.map(Full::new)).await;
        response.map_err(|error| if error.is_connect() { Error::NotSent } else { Error::NoResponse })
    }
}

/// Reads a body of at most `limit` bytes.
pub async fn read_body(mut body: Incoming, limit: usize) -> Result<Bytes, Error> {
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame.map_err(|_| Error::Cut)?.data_ref() {
            if data.len() > limit - whole.len() {
                return Err(Error::TooLarge);
            }
            whole.extend_from_slice(data);
        }
    }
    Ok(whole.into())
}
