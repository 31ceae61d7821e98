//! The secret that the store service can demand of its clients.

use axum::{
    Router,
    extract::Request,
    http::{HeaderValue, StatusCode, header::AUTHORIZATION},
    middleware::map_request,
};
use sha2::{Digest, Sha256};

const SHORTEST_TOKEN: usize = 16;

/// A bearer token.
#[derive(Clone)]
pub struct Token(pub(crate) HeaderValue);

/// Text that cannot be a [`Token`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "the store's token is one line of at least {SHORTEST_TOKEN} bytes; make one with `openssl \
     rand -hex 32`"
)]
pub struct InvalidToken;

impl Token {
    pub fn new(secret: &str) -> Result<Self, InvalidToken> {
        let header = HeaderValue::try_from(format!("Bearer {secret}")).ok();
        let mut header = header
            .filter(|_| secret.len() >= SHORTEST_TOKEN)
            .ok_or(InvalidToken)?;
        header.set_sensitive(true);
        Ok(Self(header))
    }

    /// `routes`, answering 401 to a request without this token. `/health` stays open.
    pub fn guard(&self, routes: Router) -> Router {
        // The time that it takes to compare digests says nothing of the token.
        let expected = Sha256::digest(&self.0);
        routes.layer(map_request(move |request: Request| async move {
            let given = request.headers().get(AUTHORIZATION).map(Sha256::digest);
            let admitted = given == Some(expected) || request.uri().path() == "/health";
            if admitted {
                Ok(request)
            } else {
                Err(StatusCode::UNAUTHORIZED)
            }
        }))
    }
}
