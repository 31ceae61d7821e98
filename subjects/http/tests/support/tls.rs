//! A certificate authority for one test, and TLS in front of a plain server. The subjects' tests
//! include this file.

use std::{path::PathBuf, process::Command, sync::Arc};

use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

const MAX_CONNECTIONS: usize = 256;

/// It has signed `server.pem`, for the name `localhost` alone, whose key is `server.key`.
pub struct Authority(TempDir);

impl Authority {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for particulars in [
            "-subj /CN=authority -keyout authority.key -out authority.pem",
            "-subj /CN=localhost -keyout server.key -out server.pem -CA authority.pem -CAkey \
             authority.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost",
        ] {
            let mut openssl = Command::new("openssl");
            openssl.args(
                "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '),
            );
            let made = openssl
                .args(particulars.split(' '))
                .current_dir(&folder)
                .output()
                .expect("openssl runs");
            assert!(
                made.status.success(),
                "{}",
                String::from_utf8_lossy(&made.stderr)
            );
        }
        Self(folder)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// What a client must trust.
    pub fn certificate(&self) -> PathBuf {
        self.file("authority.pem")
    }

    /// A port on loopback that speaks TLS, and passes what it hears on to `plain_port`.
    pub fn front(&self, plain_port: u16) -> u16 {
        let certificate = CertificateDer::from_pem_file(self.file("server.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(self.file("server.key")).unwrap();
        #[allow(
            deprecated,
            reason = "it is the provider that the subjects are built with"
        )]
        let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap();
        let config = config
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)
            .unwrap();
        let acceptor = TlsAcceptor::from(Arc::new(config));

        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let serving = async move {
            let listener = TcpListener::from_std(listener).unwrap();
            for _ in 0..MAX_CONNECTIONS {
                let handshake = acceptor.accept(listener.accept().await.unwrap().0);
                tokio::spawn(async move {
                    let mut secure = handshake.await?;
                    let mut plain = TcpStream::connect(("127.0.0.1", plain_port)).await?;
                    tokio::io::copy_bidirectional(&mut secure, &mut plain).await
                });
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()
            .unwrap();
        std::thread::spawn(move || runtime.block_on(serving));
        port
    }
}
