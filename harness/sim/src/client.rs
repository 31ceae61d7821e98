//! hyper's client on the simulated network.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::CONTENT_TYPE;
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo};

use crate::Stream;
use crate::line::Line;

/// Connects hyper-util's client to the link that a URL's host names.
#[derive(Clone)]
pub struct Connector(pub(crate) Line);

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Stream>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let line = self.0.clone();
        Box::pin(async move {
            let stream = line.connect(uri.host().unwrap_or_default()).await?;
            Ok(TokioIo::new(stream))
        })
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

/// A small client for one link. It keeps connections alive, sets no deadline, and never sends a
/// request twice.
///
/// Any status is `Ok`. An error means that no whole response came.
#[derive(Clone)]
pub struct HttpClient {
    client: Client<Connector, Full<Bytes>>,
    link: String,
}

impl HttpClient {
    pub(crate) fn new(connector: Connector, link: &str) -> HttpClient {
        HttpClient {
            client: Client::builder(TokioExecutor::new()).build(connector),
            link: link.to_owned(),
        }
    }

    /// Gets `path`, which starts with a slash.
    pub async fn get(&self, path: &str) -> io::Result<Response<Bytes>> {
        self.send(Request::get(path).body("").map_err(io::Error::other)?)
            .await
    }

    /// Posts JSON text to `path`.
    pub async fn post(&self, path: &str, json: impl Into<Bytes>) -> io::Result<Response<Bytes>> {
        let request = Request::post(path).header(CONTENT_TYPE, "application/json");
        let request = request.body(json).map_err(io::Error::other)?;
        self.send(request).await
    }

    /// Sends any request. Only the path and query of its URI are used.
    pub async fn send(
        &self,
        mut request: Request<impl Into<Bytes>>,
    ) -> io::Result<Response<Bytes>> {
        let path = request.uri().path_and_query().map_or("/", |it| it.as_str());
        let uri = format!("http://{}{path}", self.link);
        *request.uri_mut() = uri.parse().map_err(io::Error::other)?;
        let request = request.map(|body| Full::new(body.into()));
        let response = self.client.request(request).await;
        let (head, body) = response.map_err(io::Error::other)?.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}
