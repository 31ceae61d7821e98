//! JSON over HTTP with a bearer token, as both the service and the publisher speak it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use subject_http::{Bytes, Client};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::schema::to_json;
use crate::{Certificate, Digest, Name, Problem};

const MAX_CONNECTIONS: usize = 512;
const MAX_REPLY: usize = 8 << 20;

/// A bearer token. It is never shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Token(String);

/// A base URL, and the token that it wants.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoint {
    url: String,
    token: Option<Token>,
}

impl Token {
    pub(crate) fn random() -> Result<Self, Problem> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes)
            .map_err(|error| Problem::Unavailable(format!("no randomness: {error}")))?;
        Ok(Self(hex::encode(bytes)))
    }

    fn header(&self) -> String {
        format!("Bearer {}", self.0)
    }

    /// Makes every route of `router` demand this token.
    pub(crate) fn guard(&self, router: Router) -> Router {
        router.layer(from_fn_with_state(Digest::of(self.header()), authorize))
    }
}

/// Comparing digests keeps the time taken from telling how much of a guess was right.
async fn authorize(State(expected): State<Digest>, request: Request, next: Next) -> Response {
    let given = request.headers().get(AUTHORIZATION).map(Digest::of);
    if given == Some(expected) {
        next.run(request).await
    } else {
        Problem::Unauthorized.into_response()
    }
}

impl FromStr for Token {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let text = text.trim();
        let fits = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        fits.then(|| Self(text.into()))
            .ok_or_else(|| Problem::invalid("a token is printable ASCII with no spaces"))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Token")
    }
}

impl Endpoint {
    pub fn new(url: &str, token: Option<Token>) -> Result<Self, Problem> {
        let absolute = url
            .parse::<Uri>()
            .is_ok_and(|uri| uri.scheme().is_some() && uri.host().is_some());
        let endpoint = Self {
            url: url.trim_end_matches('/').to_owned(),
            token,
        };
        absolute.then_some(endpoint).ok_or_else(|| {
            Problem::invalid("a URL is written http://HOST:PORT or https://HOST:PORT")
        })
    }

    /// Asks the broker at this endpoint to free a blocked workspace.
    pub async fn recover(&self, http: &Client, workspace: &Name) -> Result<(), Problem> {
        ask(
            http,
            self.post(&format!("/workspaces/{workspace}/recover"), &())?,
            Duration::from_secs(60),
        )
        .await
    }

    /// Tells the broker at this endpoint that nobody will ask for the output of these turns.
    pub async fn abandon(
        &self,
        http: &Client,
        session: &Name,
        turns: &[Name],
    ) -> Result<(), Problem> {
        ask(
            http,
            self.post(&format!("/sessions/{session}/abandon"), &turns)?,
            Duration::from_secs(60),
        )
        .await
    }

    pub(crate) fn request(
        &self,
        method: Method,
        path: &str,
        kind: &str,
        body: Bytes,
    ) -> Result<Outgoing, Problem> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, token.header());
        }
        request
            .header(CONTENT_TYPE, kind)
            .body(body)
            .map_err(Problem::invalid)
    }

    pub(crate) fn post(&self, path: &str, body: &impl Serialize) -> Result<Outgoing, Problem> {
        self.request(Method::POST, path, "application/json", to_json(body).into())
    }
}

pub(crate) type Outgoing = axum::http::Request<Bytes>;

pub(crate) async fn send(
    http: &Client,
    request: Outgoing,
    limit: Duration,
) -> Result<axum::http::Response<Bytes>, subject_http::Error> {
    let reply = tokio::time::timeout(limit, http.send(request, MAX_REPLY)).await;
    reply.unwrap_or(Err(subject_http::Error::NoResponse))
}

/// Sends one request, once, and reads its JSON reply or its problem.
pub(crate) async fn ask<T: DeserializeOwned>(
    http: &Client,
    request: Outgoing,
    limit: Duration,
) -> Result<T, Problem> {
    let reply = send(http, request, limit)
        .await
        .map_err(|error| match error {
            subject_http::Error::Untrusted => Problem::invalid(error),
            _ => Problem::Unanswered(error.to_string()),
        })?;
    let status = reply.status();
    if status.is_success() {
        return serde_json::from_slice(reply.body())
            .map_err(|_| Problem::Unanswered("the reply is garbled".into()));
    }
    Err(
        serde_json::from_slice(reply.body()).unwrap_or_else(|_| match status {
            StatusCode::NOT_FOUND => Problem::invalid("the peer has no such route; check its URL"),
            _ => Problem::Unavailable(format!("the peer answered {status}")),
        }),
    )
}

pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    serde_json::from_slice(body).map_err(Problem::invalid)
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Unavailable(_) | Self::Unanswered(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::CONFLICT,
        };
        (status, Json(self)).into_response()
    }
}

/// Serves until it is dropped. Unlike with `axum::serve`, that also closes the connections that are
/// open.
pub async fn serve(listener: TcpListener, router: Router) {
    accept_all(listener, |stream| serve_connection(stream, router.clone())).await;
}

/// Like [`serve`], over TLS.
pub async fn serve_tls(listener: TcpListener, router: Router, certificate: Certificate) {
    let handle = |stream| {
        let certificate = certificate.clone();
        let router = router.clone();
        async move {
            if let Ok(stream) = certificate.accept(stream).await {
                serve_connection(stream, router).await;
            }
        }
    };
    accept_all(listener, handle).await;
}

async fn serve_connection(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new());
    // A connection that fails is its client's to try again.
    let _ = builder
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .await;
}

async fn accept_all<Task>(listener: TcpListener, handle: impl Fn(TcpStream) -> Task)
where
    Task: Future<Output = ()> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, or the peer has gone. Both pass.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        connections.spawn(handle(stream));
    }
}
