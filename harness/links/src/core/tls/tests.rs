//! Handshakes and streams over in-memory pipes, with rustls as the client.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io;
use std::pin::Pin;
use std::process::Command;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use atmostonce_model::Capabilities;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use tokio::io::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, ReadBuf, duplex,
};
use tokio::join;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::authority::HASHED_NAME;
use super::upstream::trusting;
use super::{Acceptor, Authority, Secured, TlsError, trust};
use crate::core::testing::gate;
use crate::{Gate, Operation, Rewound, Stream};

const HOST: &str = "pay.example.test";

fn config(authority: &Authority, alpn: &[&str]) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add(authority.certificate().clone()).unwrap();
    let mut config = trusting(Arc::new(roots)).unwrap();
    config.alpn_protocols = alpn.iter().map(|name| name.as_bytes().to_vec()).collect();
    Arc::new(config)
}

/// The handshake of a client that trusts only this authority.
pub(crate) async fn dial(
    stream: DuplexStream,
    authority: &Authority,
    host: &str,
    alpn: &[&str],
) -> io::Result<TlsStream<DuplexStream>> {
    let name = ServerName::try_from(host.to_owned()).unwrap();
    let connector = TlsConnector::from(config(authority, alpn));
    connector.connect(name, stream).await
}

async fn accept(
    authority: &Authority,
    gate: &Gate,
    client: impl Stream + 'static,
) -> Result<Option<Secured>, TlsError> {
    let acceptor = Acceptor {
        authority,
        gate,
        host: "192.0.2.7",
        alpn: &["first", "second"],
    };
    acceptor.accept(Rewound::new(Box::new(client), &[])).await
}

/// What is made of a client that says hello and closes, having read the answer or not.
async fn hang_up(authority: &Authority, gate: &Gate, reads: bool) -> Result<bool, TlsError> {
    let (near, mut far) = duplex(8192);
    let name = ServerName::try_from(HOST).unwrap();
    let mut client = ClientConnection::new(config(authority, &[]), name).unwrap();
    let mut hello = Vec::new();
    client.write_tls(&mut hello).unwrap();
    let leave = async move {
        far.write_all(&hello).await.unwrap();
        if reads {
            far.read_u8().await.unwrap();
        }
    };
    let ((), accepted) = join!(biased; leave, accept(authority, gate, near));
    accepted.map(|secured| secured.is_some())
}

#[tokio::test]
async fn the_certificate_is_for_the_name_asked_for_or_else_the_address_dialled() {
    let authority = Authority::new().unwrap();
    let gate = gate("pay", "");
    let long = format!("{0}.{0}.test", "a_".repeat(20));
    for (host, asked) in [(HOST, true), (&long, true), ("192.0.2.7", false)] {
        let (near, far) = duplex(8192);
        let (client, accepted) = join!(
            dial(far, &authority, host, &["third", "second", "first"]),
            accept(&authority, &gate, near)
        );
        let client = client.unwrap();
        assert_eq!(client.get_ref().1.alpn_protocol(), Some(&b"first"[..]));
        let server_name = accepted.unwrap().unwrap().server_name;
        assert_eq!(server_name.as_deref(), asked.then_some(host));
    }
}

#[tokio::test]
async fn a_client_with_other_roots_or_another_protocol_is_an_error_that_names_the_host() {
    let authority = Authority::new().unwrap();
    let other = Authority::new().unwrap();
    let gate = gate("pay", "");
    for (trusted, alpn, cause) in [
        (&other, "first", "rejected the link's certificate"),
        (&authority, "h2", "insists on `h2`"),
    ] {
        let (near, far) = duplex(8192);
        let alpn = [alpn];
        let (client, accepted) = join!(
            dial(far, trusted, HOST, &alpn),
            accept(&authority, &gate, near)
        );
        assert!(client.is_err());
        let error = accepted.err().unwrap().to_string();
        assert!(error.contains(HOST) && error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn hanging_up_on_the_certificate_is_a_rejection_unless_something_else_explains_it() {
    const POINT: Capabilities = Capabilities::new(&[]);
    let authority = Authority::new().unwrap();
    let unfaulted = gate("pay", "");
    let error = hang_up(&authority, &unfaulted, true).await.unwrap_err();
    assert!(matches!(&error, TlsError::HungUp { host } if host == HOST));
    assert!(error.to_string().contains("certificate"));

    assert!(!hang_up(&authority, &unfaulted, false).await.unwrap());

    for (fault, excuses) in [("crash", true), ("drop-reply", false)] {
        let faulted = gate("pay", &format!("{fault} at pay send #1"));
        let operation = Operation::new(&POINT, "send".into(), true);
        faulted.arrive(&operation).await;
        assert_eq!(hang_up(&authority, &faulted, true).await.is_ok(), excuses);
    }

    let (near, far) = duplex(8192);
    let _trusted_once = join!(
        dial(far, &authority, HOST, &[]),
        accept(&authority, &unfaulted, near)
    );
    assert!(!hang_up(&authority, &unfaulted, true).await.unwrap());
}

/// A pipe that writes down what is asked of its socket.
struct Watched(DuplexStream, Rc<RefCell<Vec<&'static str>>>);

impl Stream for Watched {
    fn cork(&self) {
        self.1.borrow_mut().push("cork");
    }

    fn reset_on_close(&self) {
        self.1.borrow_mut().push("reset");
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.1.borrow_mut().push("write");
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}

#[tokio::test(start_paused = true)]
async fn an_encrypted_stream_needs_no_flush_and_closes_as_a_plain_one_does() {
    let authority = Authority::new().unwrap();
    let gate = gate("pay", "");
    let (near, far) = duplex(2048);
    let asked = Rc::default();
    let (client, accepted) = join!(
        dial(far, &authority, HOST, &[]),
        accept(&authority, &gate, Watched(near, Rc::clone(&asked)))
    );
    let mut client = client.unwrap();
    let mut link = accepted.unwrap().unwrap().client;

    let sent: Vec<u8> = (0..100_000_u32).map(|number| number as u8).collect();
    let mut heard = vec![0; sent.len()];
    let both = async { join!(link.write_all(&sent), client.read_exact(&mut heard)) };
    let in_time = tokio::time::timeout(std::time::Duration::from_secs(1), both).await;
    assert!(matches!(in_time, Ok((Ok(()), Ok(_)))));
    assert!(heard == sent);
    assert_eq!(client.get_ref().1.tls13_tickets_received(), 0);

    asked.take();
    link.cork();
    link.reset_on_close();
    assert_eq!(asked.take(), ["cork", "reset"]);

    link.shutdown().await.unwrap();
    assert_eq!(client.read(&mut heard).await.unwrap(), 0);
    drop(client);
    assert_eq!(link.read(&mut heard).await.unwrap(), 0);
}

#[test]
fn each_variable_keeps_the_roots_that_it_had_and_no_file_has_a_key() {
    let authority = Authority::new().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let theirs = |name: &str| folder.path().join(name);
    std::fs::write(theirs("usual.pem"), "usual roots").unwrap();
    std::fs::write(theirs("aws.pem"), "other roots").unwrap();
    let inherited = |name: &str| match name {
        "SSL_CERT_FILE" => Some(theirs("usual.pem").into()),
        "AWS_CA_BUNDLE" => Some(theirs("aws.pem").into()),
        "SSL_CERT_DIR" => Some(OsString::from("/theirs")),
        _ => None,
    };
    let variables = trust::variables(&authority, &theirs("ours"), inherited).unwrap();
    let value = |name: &str| {
        let found = variables.iter().find(|(other, _)| other == name);
        found.map(|(_, value)| value.clone())
    };
    let pem = authority.pem();
    for (name, before) in [
        ("SSL_CERT_FILE", "usual roots\n"),
        ("REQUESTS_CA_BUNDLE", "usual roots\n"),
        ("AWS_CA_BUNDLE", "other roots\n"),
        ("NODE_EXTRA_CA_CERTS", ""),
    ] {
        let roots = std::fs::read_to_string(value(name).unwrap()).unwrap();
        assert_eq!(roots, format!("{before}{pem}"), "{name}");
    }
    assert_eq!(value("PIP_CERT"), None);
    assert!(!pem.contains("KEY"));

    let folders: Vec<_> = std::env::split_paths(&value("SSL_CERT_DIR").unwrap()).collect();
    assert_eq!(folders[0].to_str(), Some("/theirs"));
    let mut openssl = Command::new("openssl");
    openssl.args(["x509", "-noout", "-hash", "-in"]);
    let hash = openssl.arg(folders[1].join(HASHED_NAME)).output().unwrap();
    let hash = String::from_utf8(hash.stdout).unwrap();
    assert_eq!(format!("{}.0", hash.trim()), HASHED_NAME);
}

#[tokio::test]
async fn a_client_that_leaves_in_the_middle_of_its_hello_is_no_error() {
    let (near, mut far) = duplex(64);
    far.write_all(b"\x16\x03\x01").await.unwrap();
    drop(far);
    let accepted = accept(&Authority::new().unwrap(), &gate("pay", ""), near).await;
    assert!(matches!(accepted, Ok(None)));
}
