//! The three steps that every kind of request goes through: open, dispatch and close.

use std::time::Duration;

use subject_http::Client;

use crate::{Category, Diagnostic, Request, Stage, mcp, plain, record::Answer, request::Action};

const CLEANUP_TIMEOUT: Duration = Duration::from_secs(2);

/// It lives outside the future that uses it, so that it can still be closed after that future has
/// been cut off.
pub(crate) struct Session<'a> {
    client: &'a Client,
    request: &'a Request,
    mcp: Option<mcp::Session>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(client: &'a Client, request: &'a Request) -> Self {
        Self {
            client,
            request,
            mcp: None,
        }
    }

    /// How far [`exchange`](Self::exchange) has come.
    pub(crate) fn stage(&self) -> Stage {
        match (&self.request.action, &self.mcp) {
            (Action::Mcp(..), None) => Stage::Open,
            _ => Stage::Dispatch,
        }
    }

    pub(crate) async fn exchange(&mut self) -> Result<Answer, Category> {
        match &self.request.action {
            Action::Http {
                endpoint,
                method,
                body,
            } => plain::exchange(self.client, endpoint, method.clone(), body.clone()).await,
            Action::Mcp(server, action) => {
                let opening = mcp::Session::open(
                    self.client,
                    server,
                    action.clone(),
                    self.request.request_id.clone(),
                );
                Box::pin(self.mcp.insert(Box::pin(opening).await?).dispatch()).await
            }
        }
    }

    /// What went wrong, if anything did.
    pub(crate) async fn close(&mut self) -> Option<Diagnostic> {
        let closed = tokio::time::timeout(CLEANUP_TIMEOUT, self.mcp.take()?.close()).await;
        closed
            .unwrap_or(Err(Category::Timeout))
            .err()
            .map(|category| Stage::Cleanup.failed(category))
    }
}
