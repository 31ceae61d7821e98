//! The server's side of a handshake, and what it means when a client does not finish one. A program
//! that shrugs off a rejected certificate would otherwise pass with its calls untested.

use std::io;
use std::sync::Arc;

use atmostonce_model::{Event, FaultKind, fingerprint};
use rustls::AlertDescription;
use rustls::server::ClientHello;
use tokio_rustls::LazyConfigAcceptor;

use super::authority::Authority;
use super::encrypted::Encrypted;
use crate::core::gate::Gate;
use crate::core::rewound::Rewound;
use crate::core::stream::Stream;

const OWN_ROOTS: &str = "Its trusted roots are compiled in, pinned or in a file of its own; \
                         have it trust the file that $SSL_CERT_FILE names";

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("a client of {host} rejected the link's certificate ({alert}). {OWN_ROOTS}")]
    Rejected { host: String, alert: String },
    #[error(
        "a client of {host} hung up on seeing the link's certificate, which is how some reject it. \
         {OWN_ROOTS}"
    )]
    HungUp { host: String },
    #[error("a client of {host} insists on `{offered}` over TLS, and the link speaks `{spoken}`")]
    OtherProtocol {
        host: String,
        offered: String,
        spoken: String,
    },
    #[error(
        "the TLS handshake with a client of {host} failed: {cause}. Links speak TLS 1.2 and 1.3, \
         with an ECDSA certificate"
    )]
    Failed { host: String, cause: io::Error },
}

pub struct Acceptor<'a> {
    pub authority: &'a Authority,
    pub gate: &'a Gate,
    /// The certificate is for this name or address, unless the client asks for another.
    pub host: &'a str,
    /// The protocols that may follow, best first. With none, the client's offer is ignored.
    pub alpn: &'a [&'a str],
}

pub struct Secured {
    pub client: Box<dyn Stream>,
    /// The host that the client asked for.
    pub server_name: Option<String>,
    /// The two sides named the protocol that follows.
    pub has_agreed: bool,
}

impl Acceptor<'_> {
    /// `None` if the client left for a reason that has nothing to do with the link.
    pub async fn accept(&self, client: Rewound) -> Result<Option<Secured>, TlsError> {
        let mut start = match LazyConfigAcceptor::new(Default::default(), client).await {
            Ok(start) => start,
            Err(error) if tls_cause(&error).is_none() => return Ok(None),
            Err(cause) => return Err(failure(self.host, cause)),
        };
        if start.io.has_ended().await {
            return Ok(None);
        }
        let hello = start.client_hello();
        let server_name = hello.server_name().map(str::to_owned);
        let host = server_name.as_deref().unwrap_or(self.host);
        let identity = self.identify(host, &hello);
        let config = self.authority.server(host);
        let mut config = config.map_err(|cause| failure(host, cause))?;
        config.alpn_protocols = Vec::from_iter(self.agree(host, &hello)?);
        let has_agreed = !config.alpn_protocols.is_empty();

        match start.into_stream(Arc::new(config)).await {
            Ok(stream) => {
                self.authority.believers().insert(identity);
                Ok(Some(Secured {
                    client: Encrypted::boxed(stream),
                    server_name,
                    has_agreed,
                }))
            }
            Err(cause) if !is_departure(&cause) => Err(failure(host, cause)),
            Err(_) if self.authority.believers().contains(&identity) => Ok(None),
            Err(_) if self.may_have_been_stopped() => Ok(None),
            Err(_) => Err(TlsError::HungUp { host: host.into() }),
        }
    }

    fn agree(&self, host: &str, hello: &ClientHello) -> Result<Option<Vec<u8>>, TlsError> {
        let offered = hello.alpn().into_iter().flatten();
        let offered: Vec<_> = offered.map(String::from_utf8_lossy).collect();
        if offered.is_empty() || self.alpn.is_empty() {
            return Ok(None);
        }
        let mut spoken = self.alpn.iter();
        match spoken.find(|name| offered.iter().any(|offer| offer == *name)) {
            Some(name) => Ok(Some(name.as_bytes().to_vec())),
            None => Err(TlsError::OtherProtocol {
                host: host.into(),
                offered: self.gate.printable(&offered.join("` or `")),
                spoken: self.alpn.join("` or `"),
            }),
        }
    }

    /// The list of ciphers tells the TLS libraries of one job apart.
    fn identify(&self, host: &str, hello: &ClientHello) -> u64 {
        let process = self.gate.caller.process.as_deref().unwrap_or_default();
        let ciphers = hello.cipher_suites().iter();
        let ciphers: Vec<u8> = ciphers.flat_map(|cipher| cipher.to_array()).collect();
        fingerprint(&[process.as_bytes(), host.as_bytes(), &ciphers])
    }

    /// Whether a fault of this trial has ended or held up a process.
    fn may_have_been_stopped(&self) -> bool {
        use FaultKind::{Action, Cancel, CancelAfter, Crash, CrashAfter, CrashOne, Pause};
        let events = self.gate.injector.events();
        let mut fired = events.iter().flat_map(|event| match event {
            Event::Reached(visit) => &visit.fired[..],
            _ => &[],
        });
        fired.any(|fault| {
            matches!(
                fault.kind,
                Crash | CrashAfter | CrashOne | Cancel | CancelAfter | Pause | Action(_)
            )
        })
    }
}

pub(super) fn tls_cause(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

/// Whether the client left and gave no reason.
fn is_departure(error: &io::Error) -> bool {
    use AlertDescription::{CloseNotify, UserCanceled};
    matches!(
        tls_cause(error),
        None | Some(rustls::Error::AlertReceived(CloseNotify | UserCanceled))
    )
}

fn failure(host: &str, cause: io::Error) -> TlsError {
    use AlertDescription::*;
    let host = host.to_owned();
    match tls_cause(&cause) {
        Some(rustls::Error::AlertReceived(
            alert @ (UnknownCA
            | BadCertificate
            | CertificateUnknown
            | CertificateExpired
            | UnsupportedCertificate
            | DecryptError
            | HandshakeFailure),
        )) => TlsError::Rejected {
            host,
            alert: format!("{alert:?}"),
        },
        _ => TlsError::Failed { host, cause },
    }
}
