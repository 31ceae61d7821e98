//! Connections to `https://` URLs.

use std::{error::Error, io, iter::successors};

use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;

/// Trusts the system's certificates, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`. `None` if
/// there is not one.
pub(crate) fn connector(mut tcp: HttpConnector) -> Option<HttpsConnector<HttpConnector>> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds with only a C compiler"
    )]
    let provider = rustls::crypto::ring::default_provider();
    tcp.enforce_http(false);
    let trusting = HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(provider)
        .ok()?;
    Some(trusting.https_only().enable_http1().wrap_connector(tcp))
}

pub(crate) fn refused_handshake(error: &(dyn Error + 'static)) -> bool {
    successors(Some(error), |error| cause(*error)).any(|error| error.is::<rustls::Error>())
}

/// The `source` of an I/O error skips the error that it wraps.
fn cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => Some(wrapper.get_ref()?),
        None => error.source(),
    }
}
