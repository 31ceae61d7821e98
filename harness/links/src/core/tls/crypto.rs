//! The cryptography behind both sides of a link.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds with only a C compiler"
)]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
