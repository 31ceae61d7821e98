//! One MCP session over streamable HTTP. This is the only module that knows rmcp.

mod transport;

use std::sync::Arc;

use rmcp::{
    RoleClient, ServiceError, ServiceExt,
    model::{
        CallToolRequest, CallToolRequestParams, ClientConfig, ClientRequest, ErrorCode, Implementation,
        ProtocolVersion, ReadResourceRequest, ReadResourceRequestParams, ServerResult,
    },
    service::{ClientInitializeError, RunningService},
    transport::{
        DynamicTransportError, StreamableHttpClientTransport,
        common::client_side_sse::ExponentialBackoff,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use subject_http::Client;

use self::transport::Transport;
use crate::{Category, Endpoint, State, record::Answer, request::McpAction};

/// Tries at resuming a broken response stream. That is a GET: it asks for the answer, and repeats no request.
const RESUME_TRIES: usize = 2;

pub(crate) struct Session {
    service: RunningService<RoleClient, ClientConfig>,
    transport: Transport,
}

impl Session {
    pub(crate) async fn open(client: &Client, endpoint: &Endpoint) -> Result<Self, Category> {
        let mut resume = ExponentialBackoff::default();
        resume.max_times = Some(RESUME_TRIES);
        let mut config = StreamableHttpClientTransportConfig::with_uri(endpoint.uri.to_string());
        config.retry_config = Arc::new(resume);
        // Otherwise rmcp sends a request again after a 404, which a gateway may give for one that has run.
        config.reinit_on_expired_session = false;

        let mut hello = ClientConfig::default();
        hello.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        hello.client_info = Implementation::new("ledger", env!("CARGO_PKG_VERSION"));

        let transport = Transport::new(client.clone(), endpoint.clone());
        match hello.serve(StreamableHttpClientTransport::with_client(transport.clone(), config)).await {
            Ok(service) => Ok(Self { service, transport }),
            Err(ClientInitializeError::TransportError { error, .. }) => Err(transport_category(&error)),
            Err(ClientInitializeError::JsonRpcError(_)) => Err(Category::Rejected),
            Err(ClientInitializeError::ConnectionClosed(_)) => Err(Category::Lost),
            Err(_) => Err(Category::Invalid),
        }
    }

    /// rmcp's `call_tool` would send the request again when the server asks for more input, so it is not used.
    pub(crate) async fn dispatch(&self, action: &McpAction) -> Result<Answer, Category> {
        let request = match action {
            McpAction::Tool { name, arguments } => ClientRequest::CallToolRequest(CallToolRequest::new(
                CallToolRequestParams::new(name.clone()).with_arguments(arguments.clone()),
            )),
            McpAction::Resource { uri } => {
                ClientRequest::ReadResourceRequest(ReadResourceRequest::new(ReadResourceRequestParams::new(uri)))
            }
        };
        let result = self.service.send_request(request).await.map_err(service_category)?;
        let state = match (action, &result) {
            (McpAction::Tool { .. }, ServerResult::CallToolResult(result)) if result.is_error == Some(true) => {
                State::Errored
            }
            (McpAction::Tool { .. }, ServerResult::CallToolResult(_))
            | (McpAction::Resource { .. }, ServerResult::ReadResourceResult(_)) => State::Done,
            _ => return Err(Category::Invalid),
        };
        Ok(Answer { state, body: serde_json::to_vec(&result).map_err(|_| Category::Invalid)?.into() })
    }

    pub(crate) async fn close(self) -> Result<(), Category> {
        self.service.cancel().await.map_err(|_| Category::Cancelled)?;
        self.transport.deletion()
    }
}

fn service_category(error: ServiceError) -> Category {
    match error {
        ServiceError::McpError(error) if error.code == ErrorCode::RESOURCE_NOT_FOUND => Category::NotFound,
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
