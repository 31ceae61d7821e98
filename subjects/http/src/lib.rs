//! An HTTP/1.1 client for callers who must know whether a request may have arrived.
//!
//! It follows no redirect, never repeats a request of which any byte was written, and reads a body
//! only up to a limit. It sets no deadline: wrap a call in `tokio::time::timeout`, and take expiry
//! as unknown.

mod tls;

use std::sync::{Arc, LazyLock};

pub use bytes::Bytes;
pub use http;
use http::{Request, Response, uri::Scheme};
use http_body_util::{BodyExt, Full};
pub use hyper::body::Incoming;
pub use hyper_util::client::legacy::connect::Connect;
use hyper_util::{
    client::legacy::{self, ResponseFuture, connect::HttpConnector},
    rt::TokioExecutor,
};

/// Why there is no whole response. It holds no URL and nothing that the peer said, so it is safe to
/// log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no connection could be made, so the request was not sent")]
    NotSent,
    #[error("TLS failed, so the request was not sent; for a private authority, set SSL_CERT_FILE")]
    Untrusted,
    #[error("the connection ended before a response came")]
    NoResponse,
    #[error("the response was cut short")]
    Cut,
    #[error("the response is larger than the limit")]
    TooLarge,
}

impl Error {
    /// Whether this proves that the server saw nothing of the request.
    pub fn is_unsent(self) -> bool {
        matches!(self, Self::NotSent | Self::Untrusted)
    }

    fn of(error: &legacy::Error) -> Self {
        match error.is_connect() {
            true if tls::refused_handshake(error) => Self::Untrusted,
            true => Self::NotSent,
            false => Self::NoResponse,
        }
    }
}

type Start = dyn Fn(Request<Full<Bytes>>) -> Result<ResponseFuture, Error> + Send + Sync;

/// A client. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    send: Arc<Start>,
}

impl Client {
    /// Connects over TCP, with TLS for an `https://` URL. It trusts the system's certificates, or
    /// those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
    pub fn tcp() -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let plain = Self::new(connector.clone());
        // Reading the system's certificates takes longer than a local call does.
        let secure = LazyLock::new(move || tls::connector(connector).map(Self::new));
        let send = move |request: Request<_>| {
            let is_https = request.uri().scheme() == Some(&Scheme::HTTPS);
            let client = if is_https {
                secure.as_ref().ok_or(Error::Untrusted)?
            } else {
                &plain
            };
            (client.send)(request)
        };
        Self {
            send: Arc::new(send),
        }
    }

    /// Connects through `connector`: a Unix socket, a tunnel. Connections run as tasks of the
    /// current runtime.
    pub fn new<C: Connect + Clone + Send + Sync + 'static>(connector: C) -> Self {
        let client = legacy::Client::builder(TokioExecutor::new()).build(connector);
        Self {
            send: Arc::new(move |request| Ok(client.request(request))),
        }
    }

    /// Sends a request to an absolute URI and reads the whole response, whatever its status.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        limit: usize,
    ) -> Result<Response<Bytes>, Error> {
        let (head, body) = self.stream(request).await?.into_parts();
        Ok(Response::from_parts(head, read_body(body, limit).await?))
    }

    /// Like [`send`](Self::send), but returns as soon as the response's head has come.
    pub async fn stream(&self, request: Request<Bytes>) -> Result<Response<Incoming>, Error> {
        (self.send)(request.map(Full::new))?
            .await
            .map_err(|error| Error::of(&error))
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
