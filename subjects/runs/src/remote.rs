//! Single requests to the store service: reads, which are retried, and posts, which never are.

use std::{str::FromStr, time::Duration};

use serde::de::DeserializeOwned;
use subject_http::{
    Bytes,
    http::{
        Method, Request, Response, StatusCode, Uri,
        header::{AUTHORIZATION, CONTENT_TYPE},
    },
};
use tokio::time::{sleep, timeout};

use crate::{
    Access, Entry, Id, RunState, Stuck, Token,
    protocol::{Answer, Grant, MAX_BODY, Registry, json},
};

/// The most that one operation takes, retries included.
pub(crate) const BUDGET: Duration = Duration::from_secs(10);
const READ_ATTEMPT: Duration = Duration::from_secs(2);
/// After each attempt but the last.
const READ_PAUSES_MS: [u64; 4] = [100, 200, 400, 800];

/// A URL to which paths are added.
#[derive(Clone)]
pub struct Endpoint(String);

/// Text that cannot be an [`Endpoint`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("write the URL as http://HOST[:PORT][/PATH] or https://..., with no query and no password")]
pub struct InvalidUrl;

impl FromStr for Endpoint {
    type Err = InvalidUrl;

    fn from_str(text: &str) -> Result<Self, InvalidUrl> {
        let text = text.trim().trim_end_matches('/');
        let uri: Uri = text.parse().map_err(|_| InvalidUrl)?;
        let plain =
            matches!(uri.scheme_str(), Some("http" | "https")) && !text.contains(['?', '#', '@']);
        plain.then(|| Self(text.to_owned())).ok_or(InvalidUrl)
    }
}

impl Endpoint {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn request(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Request<Bytes>, subject_http::Error> {
        let head = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.0));
        head.header(CONTENT_TYPE, "application/json")
            .body(body.into())
            .map_err(|_| subject_http::Error::NotSent)
    }
}

/// The store gave no usable answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "storage failure: the run store gave no usable answer; check its URL, its token and its \
     certificate"
)]
pub struct Unavailable;

/// A source is not known to have been allowed or revoked. It is safe to ask again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GrantError {
    #[error("storage failure: {0}")]
    NotSent(subject_http::Error),
    #[error(transparent)]
    Unknown(#[from] Unavailable),
}

/// The store service, as seen from another process. Writes to runs go through
/// [`Client`](crate::Client).
#[derive(Clone)]
pub struct Remote {
    http: subject_http::Client,
    store: Endpoint,
    token: Option<Token>,
}

impl Remote {
    pub fn new(http: subject_http::Client, store: Endpoint) -> Self {
        Self {
            http,
            store,
            token: None,
        }
    }

    /// Sends `token` with every request.
    pub fn with_token(self, token: Token) -> Self {
        Self {
            token: Some(token),
            ..self
        }
    }

    /// The runs that are in doubt, that have no ending and no live owner, or whose row is damaged.
    pub async fn stuck(&self) -> Result<Vec<Stuck>, Unavailable> {
        self.read("/stuck").await
    }

    /// Where the run stands, if there is such a run.
    pub async fn state(&self, run: &Id) -> Result<Option<RunState>, Unavailable> {
        self.read(&format!("/runs/{}", run.in_path())).await
    }

    /// The next page of the run's log. An empty page is its end.
    pub async fn entries(&self, run: &Id, after: i64) -> Result<Vec<Entry>, Unavailable> {
        self.read(&format!("/runs/{}/entries/{after}", run.in_path()))
            .await
    }

    /// Whether this generation of the run may read its source now.
    pub async fn access(&self, run: &Id, generation: i64) -> Result<Access, Unavailable> {
        self.read(&format!("/runs/{}/access/{generation}", run.in_path()))
            .await
    }

    /// Allows or revokes a source.
    pub async fn grant(&self, source: &Id, allowed: bool) -> Result<(), GrantError> {
        let path = format!("/sources/{}", source.in_path());
        match self
            .once(Method::PUT, &path, json(&Grant { allowed }), BUDGET)
            .await
        {
            Err(error) if error.is_unsent() => Err(GrantError::NotSent(error)),
            reply => Ok(parse::<Grant>(reply)
                .filter(|grant| grant.allowed == allowed)
                .map(drop)
                .ok_or(Unavailable)?),
        }
    }

    pub(crate) async fn receipt(
        &self,
        run: &Id,
        request: &Id,
    ) -> Result<Option<Answer>, Unavailable> {
        self.read(&format!(
            "/runs/{}/receipts/{}",
            run.in_path(),
            request.in_path()
        ))
        .await
    }

    pub(crate) async fn registry(&self) -> Result<Registry, Unavailable> {
        self.read("/registry").await
    }

    /// Sends a write once. `Ok(None)` means that it may have arrived.
    pub(crate) async fn post(
        &self,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Option<Answer>, Unavailable> {
        match self.once(Method::POST, path, body, BUDGET).await {
            Err(error) if error.is_unsent() => Err(Unavailable),
            Ok(reply) if reply.status() == StatusCode::CONFLICT => {
                Ok(serde_json::from_slice(reply.body()).ok())
            }
            reply => Ok(parse(reply)),
        }
    }

    async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T, Unavailable> {
        let attempt =
            || async { parse(self.once(Method::GET, path, Vec::new(), READ_ATTEMPT).await) };
        let attempts = async {
            for pause in READ_PAUSES_MS {
                if let Some(value) = attempt().await {
                    return Some(value);
                }
                sleep(Duration::from_millis(pause)).await;
            }
            attempt().await
        };
        timeout(BUDGET, attempts)
            .await
            .ok()
            .flatten()
            .ok_or(Unavailable)
    }

    async fn once(&self, method: Method, path: &str, body: Vec<u8>, limit: Duration) -> Reply {
        let mut request = self.store.request(method, path, body)?;
        request.headers_mut().extend(
            self.token
                .clone()
                .map(|Token(value)| (AUTHORIZATION, value)),
        );
        let sending = self.http.send(request, MAX_BODY);
        timeout(limit, sending)
            .await
            .unwrap_or(Err(subject_http::Error::NoResponse))
    }
}

type Reply = Result<Response<Bytes>, subject_http::Error>;

fn parse<T: DeserializeOwned>(reply: Reply) -> Option<T> {
    serde_json::from_slice(
        reply
            .ok()
            .filter(|reply| reply.status() == StatusCode::OK)?
            .body(),
    )
    .ok()
}
