//! One MCP session over streamable HTTP or stdio. This is the only module that knows rmcp.

mod exact;
mod http;
mod stdio;

use std::sync::Arc;

use rmcp::{
    RoleClient, ServiceError, ServiceExt,
    model::{
        CallToolRequest, CallToolRequestParams, ClientConfig, ClientRequest, ErrorCode,
        Implementation, ProtocolVersion, ReadResourceRequest, ReadResourceRequestParams,
    },
    service::{ClientInitializeError, RunningService},
    transport::{
        DynamicTransportError, StreamableHttpClientTransport,
        common::client_side_sse::ExponentialBackoff,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use subject_http::Client;

use self::exact::Call;
use crate::{Category, Endpoint, Server, record::Answer, request::McpAction};

/// Tries at resuming a broken response stream. That is a GET: it asks for the answer, and repeats
/// no request.
const RESUME_TRIES: usize = 2;

pub(crate) struct Session {
    service: RunningService<RoleClient, ClientConfig>,
    call: Arc<Call>,
    link: Link,
}

enum Link {
    Http(http::Transport),
    Stdio(stdio::Process),
}

impl Session {
    /// Opens a session for one call, and sends nothing of the call.
    pub(crate) async fn open(
        client: &Client,
        server: &Server,
        action: McpAction,
        request_id: Option<String>,
    ) -> Result<Self, Category> {
        let mut hello = ClientConfig::default();
        hello.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        hello.client_info = Implementation::new("ledger", env!("CARGO_PKG_VERSION"));

        let call = Arc::new(Call::new(action, request_id));
        let (opened, link) = match server {
            Server::Http(endpoint) => {
                let transport =
                    http::Transport::new(client.clone(), endpoint.clone(), call.clone());
                let streamable = StreamableHttpClientTransport::with_client(
                    transport.clone(),
                    http_config(endpoint),
                );
                (hello.serve(streamable).await, Link::Http(transport))
            }
            Server::Stdio(program) => {
                let (process, pipes) = stdio::start(program, call.clone())?;
                (hello.serve(pipes).await, Link::Stdio(process))
            }
        };
        match opened {
            Ok(service) => Ok(Self {
                service,
                call,
                link,
            }),
            Err(ClientInitializeError::TransportError { error, .. }) => {
                Err(transport_category(&error))
            }
            Err(ClientInitializeError::JsonRpcError(_)) => Err(Category::Rejected),
            Err(ClientInitializeError::ConnectionClosed(_)) => Err(Category::Lost),
            Err(_) => Err(Category::Invalid),
        }
    }

    /// rmcp's `call_tool` would send the request again when the server asks for more input, so it
    /// is not used.
    pub(crate) async fn dispatch(&self) -> Result<Answer, Category> {
        let request = match &self.call.action {
            McpAction::Tool { name, .. } => ClientRequest::CallToolRequest(CallToolRequest::new(
                CallToolRequestParams::new(name.clone()),
            )),
            McpAction::Resource { uri } => ClientRequest::ReadResourceRequest(
                ReadResourceRequest::new(ReadResourceRequestParams::new(uri)),
            ),
        };
        match (
            self.service
                .send_request(request)
                .await
                .map_err(service_category),
            &self.link,
        ) {
            (Ok(_), _) => self.call.answer().ok_or(Category::Invalid),
            (Err(category), _) if category.is_unsent() && !self.call.is_unsent() => {
                Err(Category::Lost)
            }
            (Err(category), Link::Stdio(process)) => Err(process.failure().unwrap_or(category)),
            (Err(category), Link::Http(_)) => Err(category),
        }
    }

    pub(crate) async fn close(self) -> Result<(), Category> {
        self.service
            .cancel()
            .await
            .map_err(|_| Category::Cancelled)?;
        match self.link {
            Link::Http(transport) => transport.deletion(),
            Link::Stdio(process) => process.end().await,
        }
    }
}

fn http_config(endpoint: &Endpoint) -> StreamableHttpClientTransportConfig {
    let mut resume = ExponentialBackoff::default();
    resume.max_times = Some(RESUME_TRIES);
    let mut config = StreamableHttpClientTransportConfig::with_uri(endpoint.uri.to_string());
    config.retry_config = Arc::new(resume);
    // Otherwise rmcp sends a request again after a 404, which a gateway may give for one that has
    // run.
    config.reinit_on_expired_session = false;
    config
}

fn service_category(error: ServiceError) -> Category {
    match error {
        ServiceError::McpError(error) if error.code == ErrorCode::RESOURCE_NOT_FOUND => {
            Category::NotFound
        }
        ServiceError::McpError(_) => Category::Rejected,
        ServiceError::TransportSend(error) => transport_category(&error),
        ServiceError::TransportClosed => Category::Lost,
        _ => Category::Invalid,
    }
}

fn transport_category(error: &DynamicTransportError) -> Category {
    match error.error.downcast_ref::<StreamableHttpError<Category>>() {
        Some(StreamableHttpError::Client(category)) => *category,
        Some(StreamableHttpError::SessionExpired) => Category::NotFound,
        Some(StreamableHttpError::Deserialize(_)) => Category::Invalid,
        _ => Category::Lost,
    }
}
