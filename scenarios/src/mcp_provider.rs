//! A payment provider that speaks MCP through rmcp's own server. It charges every time that it is
//! asked.

use std::{error::Error, sync::Arc};

use axum::Router;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock,
        ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ResourceContents,
        ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService,
        streamable_http_server::session::local::LocalSessionManager,
    },
};
use serde_json::json;

/// Where charges happen.
pub trait Till: Send + Sync + 'static {
    fn charge(&self, order: u64);
    fn has_charged(&self, order: u64) -> bool;
}

/// Serves the tool `charge` and the resources `charge://ORDER` at `/mcp`, to requests addressed to
/// `host`.
pub fn router(host: &str, till: impl Till) -> Router {
    let provider = Provider(Arc::new(till));
    let config = StreamableHttpServerConfig::default().with_allowed_hosts([host]);
    let sessions = Arc::new(LocalSessionManager::default());
    Router::new().route_service(
        "/mcp",
        StreamableHttpService::new(move || Ok(provider.clone()), sessions, config),
    )
}

/// Serves the same on standard input and output, until the input ends.
pub async fn serve_stdio(till: impl Till) -> Result<(), Box<dyn Error>> {
    let provider = Provider(Arc::new(till));
    let session = provider.serve(rmcp::transport::stdio()).await?;
    session.waiting().await?;
    Ok(())
}

#[derive(Clone)]
struct Provider(Arc<dyn Till>);

impl ServerHandler for Provider {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_tools()
                .enable_resources()
                .build(),
        )
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name != "charge" {
            return Err(ErrorData::invalid_params("no such tool", None));
        }
        let Some(order) = request
            .arguments
            .and_then(|arguments| arguments.get("order")?.as_u64())
        else {
            return Ok(CallToolResult::error(vec![ContentBlock::text("name an order")]).into());
        };
        self.0.charge(order);
        Ok(CallToolResult::structured(json!({ "order": order })).into())
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _context: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let order = request
            .uri
            .strip_prefix("charge://")
            .and_then(|order| order.parse().ok());
        let order = order.filter(|order| self.0.has_charged(*order));
        let order = order.ok_or_else(|| ErrorData::resource_not_found("no such charge", None))?;
        let receipt = ResourceContents::text(json!({ "order": order }).to_string(), request.uri);
        Ok(ReadResourceResult::new(vec![receipt]).into())
    }
}
