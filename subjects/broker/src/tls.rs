//! The server's side of TLS, for the service and the publisher.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_rustls::server::TlsStream;

use crate::Problem;

const HANDSHAKE_TIME: Duration = Duration::from_secs(30);

/// A certificate chain and its private key.
#[derive(Clone)]
pub struct Certificate(TlsAcceptor);

impl Certificate {
    /// Both files are PEM. The chain starts with the server's own certificate.
    pub fn load(chain: &Path, key: &Path) -> Result<Self, Problem> {
        let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
        let certificates = certificates
            .map_err(|error| Problem::Invalid(format!("cannot read {chain:?}: {error}")))?;
        let secret = PrivateKeyDer::from_pem_file(key);
        let secret = secret.map_err(|error| {
            Problem::Invalid(format!("cannot read a key from {key:?}: {error}"))
        })?;
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds with only a C compiler"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder
                    .with_no_client_auth()
                    .with_single_cert(certificates, secret)
            })
            .map_err(|error| {
                Problem::Invalid(format!(
                    "{chain:?} is no certificate for the key {key:?}: {error}"
                ))
            })?;
        Ok(Self(Arc::new(config).into()))
    }

    pub(crate) async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        tokio::time::timeout(HANDSHAKE_TIME, self.0.accept(stream)).await?
    }
}
