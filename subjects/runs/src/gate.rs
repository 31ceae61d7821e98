//! The gate: a fresh source check, then one call to the provider.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
};
use tokio::time::timeout;

use crate::{
    Access, Clock, Endpoint, Key, Remote,
    protocol::MAX_BODY,
    seal::{Call, Decision, SIGNATURE_HEADER, Verdict},
};

pub(crate) const PROVIDER_TIMEOUT: Duration = Duration::from_secs(120);
/// Leaves room for JSON escaping and the turn's effects in the write that stores the answer.
const MAX_ANSWER: usize = MAX_BODY / 8;

/// The model provider. Each turn's context is posted to `url` as JSON.
pub struct Provider {
    pub http: subject_http::Client,
    pub url: Endpoint,
    pub authorization: Option<HeaderValue>,
}

/// Stands between workers and the provider. It keeps no state, so any number can run.
pub struct Gate {
    pub store: Remote,
    pub provider: Provider,
    pub key: Key,
    pub clock: Clock,
}

impl Gate {
    /// Serves `POST /turns`.
    pub fn into_router(self) -> Router {
        Router::new()
            .route("/turns", post(turn))
            .layer(DefaultBodyLimit::max(MAX_BODY))
            .with_state(Arc::new(self))
    }

    async fn decide(&self, call: Call) -> Verdict {
        match self
            .store
            .access(&call.attempt.run, call.attempt.generation)
            .await
        {
            Err(_) => Verdict::StorageFailure,
            Ok(Access::Revoked) => Verdict::Revoked,
            Ok(Access::Fenced) => Verdict::Fenced,
            Ok(Access::Allowed) if self.clock.until(call.deadline_ms).is_none() => Verdict::Expired,
            Ok(Access::Allowed) => self.forward(call.context).await,
        }
    }

    async fn forward(&self, context: String) -> Verdict {
        let Provider {
            http,
            url,
            authorization,
        } = &self.provider;
        let Ok(mut request) = url.request(Method::POST, "", context.into()) else {
            return Verdict::ProviderUnreachable;
        };
        request.headers_mut().extend(
            authorization
                .clone()
                .map(|value| (header::AUTHORIZATION, value)),
        );
        match timeout(PROVIDER_TIMEOUT, http.send(request, MAX_ANSWER)).await {
            Ok(Ok(reply)) => match String::from_utf8(reply.body().to_vec()) {
                Ok(body) => Verdict::Forwarded {
                    status: reply.status().as_u16(),
                    body,
                },
                Err(_) => Verdict::ProviderSilent,
            },
            Ok(Err(error)) if error.is_unsent() => Verdict::ProviderUnreachable,
            _ => Verdict::ProviderSilent,
        }
    }
}

async fn turn(State(gate): State<Arc<Gate>>, headers: HeaderMap, body: Bytes) -> Response {
    let Some(call) = gate.key.open::<Call>(&headers, &body) else {
        return (
            StatusCode::UNAUTHORIZED,
            "the call is not signed with this gate's key",
        )
            .into_response();
    };
    let attempt = call.attempt.clone();
    let verdict = gate.decide(call).await;
    // The status is for logs and dashboards. Anyone on the path can write one, so workers read only
    // the signed body.
    let status = match verdict {
        Verdict::Forwarded { .. } => StatusCode::OK,
        Verdict::StorageFailure => StatusCode::SERVICE_UNAVAILABLE,
        Verdict::Revoked | Verdict::Fenced | Verdict::Expired => StatusCode::FORBIDDEN,
        Verdict::ProviderUnreachable | Verdict::ProviderSilent => StatusCode::BAD_GATEWAY,
    };
    let (body, signature) = gate.key.seal(&Decision { attempt, verdict });
    (
        status,
        [
            (SIGNATURE_HEADER, signature.as_str()),
            ("content-type", "application/json"),
        ],
        body,
    )
        .into_response()
}
