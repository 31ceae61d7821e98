//! The client's side of a handshake, for a link whose server speaks TLS. The server is verified
//! against this machine's roots, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`.

use std::io;
use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    AlertDescription, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio_rustls::TlsConnector;

use super::accept::tls_cause;
use super::crypto::provider;
use super::encrypted::Encrypted;
use crate::core::stream::Stream;

static ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

/// Also trusts a server that shows one of the roots itself. `openssl req -x509` makes such a
/// certificate, which other clients accept and rustls does not.
#[derive(Debug)]
struct Verifier(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if ROOTS.iter().any(|root| root == own) {
            return Ok(ServerCertVerified::assertion());
        }
        self.0.verify_server_cert(own, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, own, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, own, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}

static CONFIG: LazyLock<Result<ClientConfig, String>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(ROOTS.iter().cloned());
    let roots = Arc::new(roots);
    let usual = WebPkiServerVerifier::builder_with_provider(roots.clone(), provider()).build();
    let usual = usual.map_err(|error| format!("this machine's roots cannot be used: {error}"))?;
    let mut config = trusting(roots).map_err(|error| error.to_string())?;
    config
        .dangerous()
        .set_certificate_verifier(Arc::new(Verifier(usual)));
    Ok(config)
});

/// `host` is a name, or an address with no brackets. Fails with `InvalidData` only if the server
/// refuses all of `alpn`.
pub async fn connect(
    server: Box<dyn Stream>,
    host: &str,
    alpn: &[&str],
) -> io::Result<Box<dyn Stream>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let mut config = CONFIG.clone().map_err(io::Error::other)?;
    config.alpn_protocols = alpn.iter().map(|name| name.as_bytes().to_vec()).collect();
    let connector = TlsConnector::from(Arc::new(config));
    let stream =
        connector
            .connect(name, server)
            .await
            .map_err(|error| match tls_cause(&error) {
                Some(Error::AlertReceived(AlertDescription::NoApplicationProtocol)) => {
                    io::Error::new(
                        io::ErrorKind::InvalidData,
                        format!("{host} does not speak `{}`", alpn.join("` or `")),
                    )
                }
                _ => io::Error::other(format!(
                    "TLS with {host} failed ({error}); SSL_CERT_FILE can name a private authority"
                )),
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
