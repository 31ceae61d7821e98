//! The client's side of a handshake, for a link whose server speaks TLS. The server is verified
//! against this machine's roots, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`.

use std::io;
use std::sync::{Arc, LazyLock};

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use super::crypto::provider;
use super::encrypted::Encrypted;
use crate::core::stream::Stream;

static ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// `host` is a name, or an address with no brackets.
pub async fn connect(server: Box<dyn Stream>, host: &str) -> io::Result<Box<dyn Stream>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let connector = TlsConnector::from(Arc::new(trusting(ROOTS.clone())?));
    let stream = connector.connect(name, server).await.map_err(|error| {
        io::Error::other(format!(
            "TLS with {host} failed ({error}); SSL_CERT_FILE can name a private authority"
        ))
    })?;
    Ok(Encrypted::boxed(stream))
}

pub(super) fn trusting(roots: Arc<RootCertStore>) -> io::Result<ClientConfig> {
    Ok(ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots)
        .with_no_client_auth())
}
