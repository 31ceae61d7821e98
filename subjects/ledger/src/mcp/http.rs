//! rmcp's HTTP requests, made with the ledger's own client.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use http_body_util::{BodyExt, Limited};
use rmcp::{
    model::{ClientJsonRpcMessage, JsonRpcMessage},
    transport::streamable_http_client::{
        SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
    },
};
use sse_stream::{Sse, SseStream};
use subject_http::{
    Bytes, Client, Incoming,
    http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, header},
    read_body,
};

use super::exact::Call;
use crate::{
    Category, Endpoint,
    plain::{self, MAX_RESPONSE_BYTES, media_type, without_bom},
};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";

type Headers = HashMap<HeaderName, HeaderValue>;
type Failure = StreamableHttpError<Category>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub(super) struct Transport {
    client: Client,
    endpoint: Arc<Endpoint>,
    call: Arc<Call>,
    /// rmcp only logs a failure to delete the session.
    deletion_failure: Arc<OnceLock<Category>>,
}

impl Transport {
    pub(super) fn new(client: Client, endpoint: Endpoint, call: Arc<Call>) -> Self {
        Self {
            client,
            endpoint: Arc::new(endpoint),
            call,
            deletion_failure: Arc::default(),
        }
    }

    pub(super) fn deletion(&self) -> Result<(), Category> {
        self.deletion_failure.get().copied().map_or(Ok(()), Err)
    }

    fn request(
        &self,
        method: Method,
        session: Option<&str>,
        extra: Headers,
    ) -> Result<Request<Bytes>, Failure> {
        let mut request = plain::request(&self.endpoint, method, Bytes::new());
        let headers = request.headers_mut();
        headers.extend(extra);
        headers.insert(
            header::ACCEPT,
            HeaderValue::from_static("application/json, text/event-stream"),
        );
        if let Some(session) = session {
            headers.insert(SESSION_ID, header_value(session)?);
        }
        Ok(request)
    }

    /// The limit is on the whole stream, which carries the answer to one request.
    fn events(&self, body: Incoming) -> Events {
        let call = self.call.clone();
        let decode = move |event: Sse| Sse {
            data: event.data.map(|data| call.decode(&data).into_owned()),
            ..event
        };
        SseStream::new(Limited::new(body, MAX_RESPONSE_BYTES).map_err(std::io::Error::other))
            .map_ok(decode)
            .boxed()
    }

    async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, Failure> {
        let in_session = request.headers().contains_key(SESSION_ID);
        let response = self.client.stream(request).await.map_err(failure)?;
        match response.status() {
            StatusCode::NOT_FOUND if in_session => Err(StreamableHttpError::SessionExpired),
            status => Category::check_status(status)
                .map(|()| response)
                .map_err(failure),
        }
    }
}

impl StreamableHttpClient for Transport {
    type Error = Category;

    async fn post_message(
        &self,
        _uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        extra: Headers,
    ) -> Result<StreamableHttpPostResponse, Failure> {
        let mut request = self.request(Method::POST, session.as_deref(), extra)?;
        request
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON));
        *request.body_mut() = self.call.encode(&message).map_err(failure)?.into();
        let sent = self.send(request).await;
        if Call::is(&message)
            && matches!(sent, Err(StreamableHttpError::Client(cause)) if cause.is_unsent())
        {
            self.call.mark_unsent();
        }
        let (head, body) = sent?.into_parts();
        if !matches!(message, JsonRpcMessage::Request(_)) {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        let session = head
            .headers
            .get(SESSION_ID)
            .and_then(|id| id.to_str().ok())
            .map(str::to_owned);
        match media_type(&head.headers).as_str() {
            EVENT_STREAM => Ok(StreamableHttpPostResponse::Sse(self.events(body), session)),
            JSON => {
                let body = read_body(body, MAX_RESPONSE_BYTES).await.map_err(failure)?;
                let text =
                    str::from_utf8(without_bom(&body)).map_err(|_| failure(Category::Invalid))?;
                Ok(StreamableHttpPostResponse::Json(
                    serde_json::from_str(&self.call.decode(text))?,
                    session,
                ))
            }
            _ => Err(failure(Category::Invalid)),
        }
    }

    async fn delete_session(
        &self,
        _uri: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        extra: Headers,
    ) -> Result<(), Failure> {
        let deleted = match self
            .client
            .stream(self.request(Method::DELETE, Some(&session), extra)?)
            .await
        {
            // The session is gone already, or the server ends sessions by itself.
            Ok(response) if [404, 405].contains(&response.status().as_u16()) => Ok(()),
            Ok(response) => Category::check_status(response.status()),
            Err(error) => Err(error.into()),
        };
        deleted.map_err(|category| failure(*self.deletion_failure.get_or_init(|| category)))
    }

    async fn get_stream(
        &self,
        _uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        extra: Headers,
    ) -> Result<Events, Failure> {
        // One call has no use for the stream of messages that the server sends unasked.
        let last_event = last_event.ok_or(StreamableHttpError::ServerDoesNotSupportSse)?;
        let mut request = self.request(Method::GET, session.as_deref(), extra)?;
        request
            .headers_mut()
            .insert(LAST_EVENT_ID, header_value(&last_event)?);
        let response = self.send(request).await?;
        if media_type(response.headers()) != EVENT_STREAM {
            return Err(StreamableHttpError::ServerDoesNotSupportSse);
        }
        Ok(self.events(response.into_body()))
    }
}

fn header_value(text: &str) -> Result<HeaderValue, Failure> {
    text.try_into().map_err(|_| failure(Category::Invalid))
}

fn failure(category: impl Into<Category>) -> Failure {
    StreamableHttpError::Client(category.into())
}
