//! The relay between in-memory pipes, on a paused clock: a test that could make no progress times
//! out at once.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::Event;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::time::timeout;

use super::LinkContext;
use crate::core::testing::begin;
use crate::protocols::sql::Directory;
use crate::protocols::{postgres, redis};
use crate::tls::Authority;
use crate::{Backend, Caller, Gate, Injector, LocalFuture, Rows, Stream};

const PIPE: usize = 4096;
const INCR: &[u8] = b"INCR a\r\n";

struct Once(RefCell<Option<DuplexStream>>);

impl Backend for Once {
    fn connect(&self) -> LocalFuture<'_, io::Result<Box<dyn Stream>>> {
        let stream = self.0.take().map(|it| Box::new(it) as Box<dyn Stream>);
        Box::pin(async { stream.ok_or(io::ErrorKind::ConnectionRefused.into()) })
    }

    fn query(&self, _: &str) -> LocalFuture<'_, Result<Rows, String>> {
        Box::pin(async { Ok(Rows::new()) })
    }

    fn url(&self) -> Option<url::Url> {
        None
    }
}

fn trial(plan: &str) -> Rc<Injector> {
    begin(plan).0
}

/// Runs `peers`, which play the caller and the server, until they and the link are done. The link
/// `db` is Postgres.
async fn connect(
    trial: &Rc<Injector>,
    link: &str,
    peers: impl AsyncFnOnce(DuplexStream, DuplexStream),
) {
    let (caller, client) = duplex(PIPE);
    let (upstream, server) = duplex(PIPE);
    let gate = Gate::new(
        trial,
        link,
        Caller {
            process: Some("job".to_owned()),
            ..Caller::default()
        },
    );
    let client = Box::new(client);
    let serve = async move {
        let context = LinkContext {
            gate,
            backend: &Once(RefCell::new(Some(upstream))),
            authority: &Authority::new().unwrap(),
            host: "db.test",
        };
        if link == "db" {
            let directory = Directory { own_server: None };
            postgres::serve(context, client, Default::default(), directory).await
        } else {
            redis::serve(context, client, Default::default(), Default::default()).await
        }
    };
    timeout(Duration::from_secs(3600), async {
        tokio::join!(serve, peers(caller, server))
    })
    .await
    .expect("a deadlock");
}

async fn expect(stream: &mut DuplexStream, wanted: &[u8]) {
    let mut bytes = vec![0; wanted.len()];
    stream.read_exact(&mut bytes).await.unwrap();
    assert!(bytes == wanted, "{}", bytes.escape_ascii());
}

async fn rest(stream: &mut DuplexStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).await.unwrap();
    text
}

/// Writes `chunk` until that blocks, or 1000 times. Returns how many bytes went.
async fn flood(stream: &mut DuplexStream, chunk: &[u8]) -> usize {
    for count in 0..1000 {
        if timeout(Duration::from_secs(1), stream.write_all(chunk))
            .await
            .is_err()
        {
            return count * chunk.len();
        }
    }
    1000 * chunk.len()
}

#[tokio::test(start_paused = true)]
async fn a_caller_may_write_a_whole_pipeline_before_it_reads() {
    let value = format!("$9000\r\n{}\r\n", "x".repeat(9000));
    let command = format!("*2\r\n$4\r\nECHO\r\n{value}");
    connect(&trial(""), "cache", async |mut caller, mut server| {
        let call = async {
            caller
                .write_all(command.repeat(300).as_bytes())
                .await
                .unwrap();
            expect(&mut caller, value.repeat(300).as_bytes()).await;
        };
        let answer = async {
            for _ in 0..300 {
                expect(&mut server, command.as_bytes()).await;
                server.write_all(value.as_bytes()).await.unwrap();
            }
        };
        tokio::join!(call, answer);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn rows_go_no_faster_than_their_reader_in_either_direction() {
    let row = |tag| [&[tag, 0, 0, 0x20, 4][..], &[b'x'; 0x2000]].concat();
    for (reply, outward) in [(&b"H\0\0\0\x04"[..], true), (b"G\0\0\0\x04", false)] {
        connect(&trial(""), "db", async |mut caller, mut server| {
            for (request, reply) in [
                (&b"\0\0\0\x09\0\x03\0\0\0"[..], &b"Z\0\0\0\x05I"[..]),
                (b"Q\0\0\0\x09copy\0", reply),
            ] {
                caller.write_all(request).await.unwrap();
                expect(&mut server, request).await;
                server.write_all(reply).await.unwrap();
                expect(&mut caller, reply).await;
            }
            let taken = flood(if outward { &mut server } else { &mut caller }, &row(b'd')).await;
            assert!((1..256 << 10).contains(&taken), "{taken}");
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_takes_neither_earlier_replies_nor_later_commands_with_it() {
    connect(
        &trial("drop-reply at cache INCR #2"),
        "cache",
        async |mut caller, mut server| {
            caller.write_all(&INCR.repeat(3)).await.unwrap();
            for reply in [b":1\r\n", b":2\r\n"] {
                expect(&mut server, INCR).await;
                server.write_all(reply).await.unwrap();
            }
            assert_eq!(rest(&mut caller).await, ":1\r\n");
            assert_eq!(rest(&mut server).await, "");
        },
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_server_sees_its_caller_vanish_even_behind_a_blocking_command() {
    connect(&trial(""), "cache", async |mut caller, mut server| {
        caller.write_all(b"BLPOP a 0\r\nQUIT\r\n").await.unwrap();
        drop(caller);
        assert_eq!(rest(&mut server).await, "BLPOP a 0\r\n");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_late_request_keeps_its_server_connection_after_the_callers_has_closed() {
    let trial = trial("late at cache INCR #1");
    connect(&trial, "cache", async |mut caller, mut server| {
        caller.write_all(INCR).await.unwrap();
        assert_eq!(rest(&mut caller).await, "");
        assert!(
            timeout(Duration::from_secs(1), server.read_u8())
                .await
                .is_err()
        );
        let answer = async {
            expect(&mut server, INCR).await;
            assert!(
                timeout(Duration::from_millis(1), server.read_u8())
                    .await
                    .is_err()
            );
            server.write_all(b":1\r\n").await.unwrap();
        };
        tokio::join!(trial.land_late_requests(), answer);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_greeting_on_a_new_connection_is_a_try_while_the_link_is_down() {
    let trial = trial("outage at cache INCR #1");
    for command in [INCR, b"PING\r\n"] {
        connect(&trial, "cache", async |mut caller, mut server| {
            caller.write_all(command).await.unwrap();
            assert_eq!(rest(&mut caller).await + &rest(&mut server).await, "");
        })
        .await;
    }
    assert!(matches!(
        trial.events()[..],
        [Event::Reached(_), Event::Refused { .. }]
    ));
}

#[tokio::test(start_paused = true)]
async fn a_goodbye_or_a_ping_on_an_older_connection_fails_and_is_not_a_try() {
    let trial = trial("outage at cache INCR #1");
    let fails = async |command: &[u8], mut caller: DuplexStream| {
        caller.write_all(command).await.unwrap();
        assert_eq!(rest(&mut caller).await, "");
    };
    connect(&trial, "cache", async |mut older, mut server| {
        older.write_all(b"PING\r\n").await.unwrap();
        expect(&mut server, b"PING\r\n").await;
        server.write_all(b"+PONG\r\n").await.unwrap();
        expect(&mut older, b"+PONG\r\n").await;
        for command in [INCR, b"QUIT\r\n"] {
            connect(&trial, "cache", async |caller, _| {
                fails(command, caller).await
            })
            .await;
        }
        fails(b"PING\r\n", older).await;
    })
    .await;
    assert!(matches!(trial.events()[..], [Event::Reached(_)]));
}

#[tokio::test(start_paused = true)]
async fn on_a_replica_only_a_script_that_is_refused_is_a_failed_try() {
    let trial = trial("read-only at cache EVAL #1");
    connect(&trial, "cache", async |mut caller, mut server| {
        for reply in [
            ":1\r\n",
            ":2\r\n",
            "-ERR not allowed from read-only scripts\r\n",
        ] {
            caller
                .write_all(b"*2\r\n$4\r\nEVAL\r\n$1\r\nx\r\n")
                .await
                .unwrap();
            expect(&mut server, b"*2\r\n$7\r\nEVAL_RO\r\n$1\r\nx\r\n").await;
            server.write_all(reply.as_bytes()).await.unwrap();
            expect(
                &mut caller,
                if reply.starts_with('-') {
                    b"-READONLY"
                } else {
                    reply.as_bytes()
                },
            )
            .await;
        }
    })
    .await;
    assert!(matches!(
        trial.events()[..],
        [Event::Reached(_), Event::Refused { .. }]
    ));
}

#[tokio::test(start_paused = true)]
async fn a_client_of_another_protocol_and_the_trial_are_both_told_why() {
    for (bytes, why) in [
        (&b"GET / HTTP/1.1\r\n"[..], "does not speak Redis"),
        (b"\x16\x03\x01", "no known type"),
    ] {
        let trial = trial("");
        connect(&trial, "cache", async |mut caller, _| {
            caller.write_all(bytes).await.unwrap();
            assert!(rest(&mut caller).await.contains(why));
        })
        .await;
        assert!(matches!(&trial.events()[..], [Event::Error(error)] if error.contains(why)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_waits_for_a_greeting_or_cannot_use_tls_is_noted() {
    for (bytes, hint) in [
        (&b""[..], "said nothing"),
        (
            b"\0\0\0\x08\x04\xd2\x16\x2fno handshake",
            "could not use TLS",
        ),
    ] {
        let trial = trial("");
        connect(&trial, "db", async |mut caller, _| {
            caller.write_all(bytes).await.unwrap();
            assert_eq!(
                caller.read_u8().await.ok(),
                (!bytes.is_empty()).then_some(b'S')
            );
        })
        .await;
        assert!(matches!(&trial.events()[..], [Event::Note(note)] if note.contains(hint)));
    }
}

#[tokio::test(start_paused = true)]
async fn two_copies_with_other_rows_are_no_repeats() {
    let values = async |row: u8| {
        let trial = trial("");
        connect(&trial, "db", async |mut caller, mut server| {
            let rows = [b"d\0\0\0\x05", &[row][..], b"c\0\0\0\x04"].concat();
            for (request, reply) in [
                (&b"\0\0\0\x09\0\x03\0\0\0"[..], &b"Z\0\0\0\x05I"[..]),
                (b"Q\0\0\0\x16copy t from stdin\0", b"G\0\0\0\x04"),
                (&rows, b"C\0\0\0\x0bCOPY 1\0Z\0\0\0\x05I"),
            ] {
                caller.write_all(request).await.unwrap();
                expect(&mut server, request).await;
                server.write_all(reply).await.unwrap();
                expect(&mut caller, reply).await;
            }
        })
        .await;
        let events = trial.events();
        events
            .iter()
            .rev()
            .find_map(Event::visit)
            .unwrap()
            .values
            .clone()
    };
    assert_eq!(values(b'a').await, values(b'a').await);
    assert_ne!(values(b'a').await, values(b'b').await);
}
