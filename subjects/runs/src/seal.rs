//! What workers and the gate say to each other, signed with the key that they share.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::Sha256;

use crate::{Id, protocol::json};

const SHORTEST_KEY: usize = 16;
pub(crate) const SIGNATURE_HEADER: &str = "gate-signature";

/// The secret that workers and the gate share.
#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

/// A secret that could be guessed.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the gate's key needs at least {SHORTEST_KEY} bytes; make one with `openssl rand -hex 32`")]
pub struct ShortKey;

/// One sending of one turn. No two are equal, so an answer to one cannot pass for an answer to
/// another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub run: Id,
    pub generation: i64,
    pub turn: i64,
    pub number: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub attempt: Attempt,
    /// After this moment the gate does not forward.
    pub deadline_ms: i64,
    /// The body of the request to the provider.
    pub context: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub attempt: Attempt,
    pub verdict: Verdict,
}

/// What the gate did. All but the last two mean that the provider saw nothing.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    StorageFailure,
    Revoked,
    Fenced,
    Expired,
    ProviderUnreachable,
    ProviderSilent,
    Forwarded { status: u16, body: String },
}

impl Key {
    pub fn new(secret: &[u8]) -> Result<Self, ShortKey> {
        Hmac::new_from_slice(secret)
            .ok()
            .filter(|_| secret.len() >= SHORTEST_KEY)
            .map(Self)
            .ok_or(ShortKey)
    }

    /// The message's body and its signature.
    pub(crate) fn seal(&self, message: &impl Serialize) -> (Vec<u8>, String) {
        let body = json(message);
        let signature = hex::encode(self.0.clone().chain_update(&body).finalize().into_bytes());
        (body, signature)
    }

    pub(crate) fn open<T: DeserializeOwned>(
        &self,
        headers: &subject_http::http::HeaderMap,
        body: &[u8],
    ) -> Option<T> {
        let signature = hex::decode(headers.get(SIGNATURE_HEADER)?).ok()?;
        self.0
            .clone()
            .chain_update(body)
            .verify_slice(&signature)
            .ok()?;
        serde_json::from_slice(body).ok()
    }
}
