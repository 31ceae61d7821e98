//! What the front makes of each kind of client, over in-memory pipes and on a paused clock.

use std::time::Duration;

use atmostonce_model::Event;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::join;
use tokio::time::sleep;

use super::{Expected, Found, Front, FrontError, Proxy};
use crate::core::testing::gate;
use crate::core::tls::tests::dial;
use crate::protocols::registry;
use crate::tls::Authority;
use crate::{Dialled, Gate, Stream};

const HOST: &str = "pay.example.test";
const GET: &[u8] = b"GET / HTTP/1.1\r\n\r\n";
const STARTUP: &[u8] = b"\0\0\0\x10\0\x03\0\0user\0a\0\0";
const PING: &[u8] = b"*1\r\n$4\r\nPING\r\n";

struct Bench {
    authority: Authority,
    gate: Gate,
    port: u16,
    declared: Option<&'static str>,
}

impl Bench {
    fn on(port: u16) -> Bench {
        Bench {
            authority: Authority::new().unwrap(),
            gate: gate("pay", ""),
            port,
            declared: None,
        }
    }

    fn declaring(table: &'static str) -> Bench {
        Bench {
            declared: Some(table),
            ..Bench::on(1)
        }
    }

    async fn open(&self, client: Box<dyn Stream>) -> Result<Found, FrontError> {
        let registry = registry();
        let declared = self.declared.and_then(|table| registry.named(table));
        let front = Front {
            gate: &self.gate,
            authority: &self.authority,
            dialled: &Dialled::new(HOST, self.port),
            expected: match declared {
                Some(protocol) => Expected::Declared(protocol.about()),
                None => Expected::Any(&registry),
            },
        };
        front.open(client).await
    }

    /// The protocol and all that its handler would read, or what else was found.
    async fn meet(&self, client: impl AsyncFnOnce(DuplexStream)) -> (&'static str, Vec<u8>) {
        let (near, far) = duplex(4096);
        let link = async {
            let mut read = Vec::new();
            let found = match self.open(Box::new(near)).await {
                Ok(Found::Client {
                    about, mut client, ..
                }) => {
                    client.read_to_end(&mut read).await.unwrap();
                    about.table
                }
                Ok(Found::Nothing) => "nothing",
                Ok(Found::Proxy(_)) => "proxy",
                Err(FrontError::Unknown { .. }) => "unknown",
                Err(FrontError::Silent { .. }) => "silent",
                Err(FrontError::Tls(error)) => panic!("{error}"),
            };
            (found, read)
        };
        join!(link, client(far)).0
    }

    /// The proxy that a client finds, and the client's end. `opening` is its first message.
    async fn proxy(&self, opening: &[u8], then: &[u8]) -> (Proxy, DuplexStream) {
        let (near, mut far) = duplex(4096);
        let speak = async {
            far.write_all(opening).await.unwrap();
            sleep(Duration::from_millis(1)).await;
            far.write_all(then).await.unwrap();
        };
        match join!(self.open(Box::new(near)), speak).0 {
            Ok(Found::Proxy(proxy)) => (proxy, far),
            _ => panic!("{opening:?} is not taken for a proxy's client"),
        }
    }
}

/// The front may close at any byte.
async fn trickle(stream: &mut DuplexStream, bytes: &[u8]) {
    for byte in bytes {
        let _ = stream.write_u8(*byte).await;
        sleep(Duration::from_millis(1)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_protocol_is_known_by_its_first_bytes_however_they_are_cut_and_loses_none() {
    let bench = Bench::on(4000);
    for (bytes, table) in [
        (GET, "http"),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "http"),
        (STARTUP, "postgres"),
        (b"\0\0\0\x08\x04\xd2\x16\x2f", "postgres"),
        (PING, "redis"),
        (b"PING\r\n", "redis"),
    ] {
        let cut = bench.meet(async |mut far| trickle(&mut far, bytes).await);
        assert_eq!(cut.await, (table, bytes.to_vec()));
        let secured = bench.meet(async |far| {
            let mut far = dial(far, &bench.authority, HOST, &[]).await.unwrap();
            far.write_all(bytes).await.unwrap();
            far.shutdown().await.unwrap();
        });
        assert_eq!(secured.await, (table, bytes.to_vec()));
    }
}

#[tokio::test(start_paused = true)]
async fn other_bytes_are_unknown_unless_the_link_declares_its_protocol() {
    for bytes in [
        &b"PRI * HTTP/3.0\r\n\r\nSM\r\n\r\n"[..],
        b"get key\r\n",
        b"HELLO",
        // A length, as MongoDB's and Kafka's clients send it.
        b"\x05\x01\0\0\x01\0\0\0",
        b"\x04\x01\0\0\x01\0\0\0",
        b"\0\0\0\x20\0\x03\0\x01\0\0\0\x01",
    ] {
        let say = async |mut far: DuplexStream| {
            far.write_all(bytes).await.unwrap();
            sleep(Duration::from_secs(60)).await;
        };
        assert_eq!(Bench::on(443).meet(say).await.0, "unknown", "{bytes:?}");
        let declared = Bench::declaring("http").meet(say).await;
        assert_eq!(declared, ("http", bytes.to_vec()));
    }
}

#[tokio::test(start_paused = true)]
async fn silence_is_judged_by_the_port_and_by_its_length() {
    for (port, seconds, then, found) in [
        (4000, 0, &b""[..], "nothing"),
        (4000, 2, b"", "silent"),
        (4000, 3, GET, "http"),
        (4000, 5, GET, "silent"),
        (587, 0, b"", "smtp"),
        (443, 3600, b"", "nothing"),
        (6379, 3600, PING, "redis"),
        (3306, 0, b"", "mysql"),
    ] {
        let client = async |mut far| {
            sleep(Duration::from_secs(seconds)).await;
            trickle(&mut far, then).await;
        };
        let bench = Bench::on(port);
        assert_eq!(bench.meet(client).await.0, found, "{port} {seconds}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_client_on_an_unusual_port_is_known_by_its_answer_to_a_greeting() {
    // The last is how a MySQL client starts its login.
    for (answer, found) in [
        (&b"ehlo shop\r\n"[..], "smtp"),
        (b"HELO shop\r\n", "smtp"),
        (b"", "silent"),
        (b"\x20\0\0\x01\x8d\xae", "silent"),
    ] {
        let client = async |mut far: DuplexStream| {
            let mut status = [0; 4];
            far.read_exact(&mut status).await.unwrap();
            assert_eq!(&status, b"220 ");
            trickle(&mut far, answer).await;
        };
        let (table, read) = Bench::on(4000).meet(client).await;
        assert_eq!(table, found);
        assert!(table == "silent" || read == answer);
    }
}

#[tokio::test(start_paused = true)]
async fn a_declared_link_notes_a_silent_client_and_waits_only_if_pools_do_that() {
    for (table, bytes, found) in [("http", GET, "http"), ("postgres", STARTUP, "nothing")] {
        let bench = Bench::declaring(table);
        let client = async |mut far| {
            sleep(Duration::from_secs(11)).await;
            trickle(&mut far, bytes).await;
        };
        assert_eq!(bench.meet(client).await.0, found);
        let events = bench.gate.injector.events();
        assert!(matches!(&events[..], [Event::Note(note)] if note.contains("said nothing")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tunnel_leads_to_the_host_that_the_client_named() {
    const GRANTED_4: &[u8] = b"\0\x5a\0\0\0\0\0\0";
    let bench = Bench::on(3128);
    let ipv6 = [&b"\x05\x01\0\x04"[..], &[0; 15], b"\x01\0\x50"].concat();
    type Bytes<'a> = &'a [u8];
    let cases: [(Bytes, Bytes, &str, Bytes); 6] = [
        (
            b"CONNECT Pay.test:443 HTTP/1.1\r\n",
            b"\r\n",
            "pay.test:443",
            b"HTTP/1.1 200 OK\r\n\r\n",
        ),
        (
            b"CONNECT [::1]:8443 HTTP/1.0\r\n\r\n",
            b"",
            "[::1]:8443",
            b"HTTP/1.1 200 OK\r\n\r\n",
        ),
        (
            b"\x04\x01\0\x50\xc0\0\x02\x07me\0",
            b"",
            "192.0.2.7:80",
            GRANTED_4,
        ),
        (
            b"\x04\x01\0\x50\0\0\0\x01\0pay.test\0",
            b"",
            "pay.test:80",
            GRANTED_4,
        ),
        (
            b"\x05\x02\0\x02",
            &ipv6,
            "[::1]:80",
            b"\x05\0\x05\0\0\x01\0\0\0\0\0\0",
        ),
        (
            b"\x05\x01\x02",
            b"\x01\x02me\x02pw\x05\x01\0\x03\x08pay.test\x01\xbb",
            "pay.test:443",
            b"\x05\x02\x01\0\x05\0\0\x01\0\0\0\0\0\0",
        ),
    ];
    for (opening, then, named, answer) in cases {
        let (mut proxy, mut far) = bench.proxy(opening, &[then, b"!"].concat()).await;
        let (dialled, mut client) = proxy.next().await.unwrap();
        assert_eq!(dialled.to_string(), named);
        assert_eq!(client.read_u8().await.unwrap(), b'!');
        drop(client);
        assert!(proxy.next().await.is_none());
        let mut heard = Vec::new();
        far.read_to_end(&mut heard).await.unwrap();
        assert_eq!(heard, answer);
    }
}

#[tokio::test(start_paused = true)]
async fn each_request_to_a_proxy_goes_to_its_own_host_as_it_would_have_with_no_proxy() {
    // Its body would be a request for another host, if it were not a body.
    let counted = "Content-Length: 28\r\n\r\nGET http://c.test HTTP/1.1\n\n";
    let chunked = "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nSum: 1\r\n\r\n";
    let requests = [
        ("a.test:80", "http://a.test/1", "/1", counted),
        ("a.test:80", "http://a.test:80?q", "/?q", chunked),
        ("b.test:443", "https://me@b.test/2", "/2", chunked),
        ("a.test:80", "http://a.test", "/", "\r\n"),
    ];
    let (near, mut far) = duplex(4096);
    let client = async move {
        for (_, target, _, rest) in requests {
            let request =
                format!("POST {target} HTTP/1.1\r\nProxy-Connection: keep-alive\r\n{rest}");
            trickle(&mut far, request.as_bytes()).await;
            assert_eq!(far.read_u8().await.unwrap(), b'!');
        }
    };
    let link = async {
        let Ok(Found::Proxy(mut proxy)) = Bench::declaring("http").open(Box::new(near)).await
        else {
            panic!("it is not taken for a proxy's client");
        };
        for to_one_host in requests.chunk_by(|one, next| one.0 == next.0) {
            let (dialled, mut stream) = proxy.next().await.unwrap();
            for (host, _, target, rest) in to_one_host {
                let direct = format!("POST {target} HTTP/1.1\r\n{rest}");
                let mut read = vec![0; direct.len()];
                stream.read_exact(&mut read).await.unwrap();
                assert_eq!(dialled.to_string(), *host);
                assert_eq!(String::from_utf8(read).unwrap(), direct);
                stream.write_u8(b'!').await.unwrap();
            }
            assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
            stream.shutdown().await.unwrap();
        }
        assert!(proxy.next().await.is_none());
    };
    join!(client, link);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_leaves_halfway_through_asking_for_a_tunnel_asked_for_nothing() {
    let half = async |mut far| trickle(&mut far, b"CONNECT pay.test:443 HTTP/1.1\r\n").await;
    assert_eq!(Bench::on(3128).meet(half).await.0, "nothing");
}

#[tokio::test(start_paused = true)]
async fn bytes_that_start_no_protocol_are_unknown_without_a_wait_for_more() {
    let (near, mut far) = duplex(4096);
    far.write_all(b"\x7f\x7f\x7f\x7f").await.unwrap();
    let began = tokio::time::Instant::now();
    let found = Bench::on(4000).open(Box::new(near)).await;
    assert!(matches!(found, Err(FrontError::Unknown { .. })));
    assert_eq!(began.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_was_greeted_does_not_hear_its_handlers_greeting_too() {
    let (near, mut far) = duplex(4096);
    let mut greeted = super::Greeted::boxed(crate::Rewound::new(Box::new(near), &[]));
    greeted.write_all(b"220 ").await.unwrap();
    greeted.write_all(b"again\r\n250 ok\r\n").await.unwrap();
    drop(greeted);
    let mut heard = String::new();
    far.read_to_string(&mut heard).await.unwrap();
    assert_eq!(heard, "250 ok\r\n");
}
