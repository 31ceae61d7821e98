//! The publisher, and the store behind it.

use std::time::Duration;

use serde_json::{Value, json};
use subject_broker::{Call, Endpoint, Problem, Tcp, Turn, TurnClient};
use subject_http::Client;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::rig::{execution, in_time, request};
use crate::stand_in::{Publisher, StandIn, receipt};

const READ: [&str; 5] = ["read", "s", "t", "1", "stdout"];

#[tokio::test]
async fn a_raw_write_must_come_at_the_expected_offset() {
    let (mut broker, rig) = StandIn::start().await;
    let _turn = rig.start_shell("t", "true");
    let (_poll, publisher) = broker.until_poll().await;
    assert_eq!(publisher.write("stdout", 0, "abc").await.0, 200);
    for offset in [0, 1, 4, u64::MAX] {
        assert_eq!(
            publisher.write("stdout", offset, "abc").await,
            (409, json!({ "problem": "offset", "detail": 3 }))
        );
    }
    assert_eq!(publisher.write("stdout", 3, "def").await.0, 200);
    assert_eq!(publisher.seal(&receipt("abcdef")).await, 200);
    assert_eq!(publisher.write("stdout", 6, "late").await.0, 409);
    assert_eq!(rig.run(&READ).await.stdout, b"abcdef");
}

#[tokio::test]
async fn the_publisher_demands_its_token() {
    let (mut broker, rig) = StandIn::start().await;
    let _turn = rig.start_shell("t", "true");
    let (_poll, publisher) = broker.until_poll().await;
    let stranger = Publisher {
        token: crate::rig::TOKEN.into(),
        ..publisher
    };
    assert_eq!(
        (
            stranger.write("stdout", 0, "abc").await.0,
            stranger.seal(&receipt("")).await
        ),
        (401, 401)
    );
    assert_eq!(
        (rig.count("chunks").await, rig.count("seals").await),
        (0, 0)
    );
}

#[tokio::test]
async fn the_store_takes_only_known_kinds_and_true_digests() {
    let (mut broker, rig) = StandIn::start().await;
    let _turn = rig.start_shell("t", "true");
    let (_poll, publisher) = broker.until_poll().await;
    assert_eq!(publisher.write("stdin", 0, "abc").await.0, 400);
    let foreign = format!("{}/captures/{}/stdout/0", publisher.url, execution("other"));
    assert_eq!(
        request("PUT", &foreign, &publisher.token, "abc")
            .await
            .unwrap()
            .0,
        409
    );
    publisher.write("stdout", 0, "abc").await;
    for digest in ["abc".to_owned(), "G".repeat(64), "a".repeat(65)] {
        let mut malformed = receipt("abc");
        malformed["ending"]["stdout"]["sha256"] = digest.into();
        assert_eq!(publisher.seal(&malformed).await, 400);
    }
    assert_eq!(
        (
            publisher.seal(&receipt("abd")).await,
            publisher.seal(&receipt("abcd")).await
        ),
        (409, 409)
    );
    assert_eq!(
        (rig.count("chunks").await, rig.count("seals").await),
        (1, 0)
    );
}

#[tokio::test]
async fn a_read_needs_a_seal_stops_at_the_declared_length_and_checks_the_digest() {
    let (mut broker, rig) = StandIn::start().await;
    let _turn = rig.start_shell("t", "true");
    let (_poll, publisher) = broker.until_poll().await;
    publisher.write("stdout", 0, "abc").await;
    let unsealed = rig.run(&READ).await;
    assert_eq!(
        (unsealed.status.code(), unsealed.stdout.len()),
        (Some(2), 0)
    );
    publisher.seal(&receipt("abc")).await;
    rig.sql("UPDATE chunks SET bytes = CAST('abc and more' AS BLOB)")
        .await;
    let longer = rig.run(&READ).await;
    assert_eq!(
        (longer.status.code(), longer.stdout.as_slice()),
        (Some(0), &b"abc"[..])
    );
    rig.sql("UPDATE chunks SET bytes = CAST('abd' AS BLOB)")
        .await;
    assert_eq!(rig.run(&READ).await.status.code(), Some(2));
}

/// Through the library, since a process that exits would close its listener anyway.
#[tokio::test]
async fn the_listener_and_its_connections_close_however_the_turn_ends() {
    for ending in ["admitted", "blocked", "dropped"] {
        let (mut broker, rig) = StandIn::start().await;
        let endpoint = Endpoint::new(&rig.url, None).unwrap();
        let store = rig.store().await;
        let http = Client::tcp();
        let patience = Duration::ZERO;
        let listen = Tcp {
            address: ([127, 0, 0, 1], 0).into(),
            url: None,
        };
        let client = TurnClient {
            store,
            http,
            broker: endpoint.clone(),
            model: endpoint,
            listen,
            patience,
        };
        let call = Call {
            id: "1".parse().unwrap(),
            arguments: json!({ "command": "true" }),
        };
        let [session, id, workspace] = ["s", "t", "w"].map(|name| name.parse().unwrap());
        let turn = Turn {
            session,
            id,
            workspace,
            calls: vec![call],
        };
        let running = tokio::spawn(async move {
            client
                .run(&turn, tokio::sync::watch::channel(false).1)
                .await
        });

        let (poll, publisher) = broker.until_poll().await;
        let mut open = TcpStream::connect(publisher.url.trim_start_matches("http://"))
            .await
            .unwrap();
        assert_eq!(publisher.seal(&receipt("")).await, 200);
        match ending {
            "admitted" => {
                poll.answer(json!({ "sealed": receipt("") }));
                broker.expect("acknowledge").await.answer(Value::Null);
                assert_eq!(in_time(running).await.unwrap(), Err(Problem::ModelUnknown));
            }
            "blocked" => {
                poll.answer(json!({ "sealed": receipt("other") }));
                assert!(in_time(running).await.unwrap().is_err());
            }
            _ => {
                running.abort();
                assert!(in_time(running).await.is_err());
            }
        }
        let _ = open
            .write_all(b"GET / HTTP/1.1\r\nhost: publisher\r\n\r\n")
            .await;
        assert_eq!(
            in_time(open.read(&mut [0; 16])).await.unwrap_or(0),
            0,
            "{ending}"
        );
        // Another test may have the port by now, but not the token.
        let url = format!("{}/captures/{}/seal", publisher.url, execution("t"));
        let late = request("POST", &url, &publisher.token, receipt("").to_string()).await;
        assert!(!matches!(late, Ok((200, _))), "{ending}");
    }
}

#[tokio::test]
async fn a_later_client_seals_what_an_earlier_one_stored_and_only_the_same_seal_can_be_repeated() {
    let (mut broker, rig) = StandIn::start().await;
    let _earlier = rig.start_shell("t", "true");
    let (_held, publisher) = broker.until_poll().await;
    publisher.write("stdout", 0, "abc").await;
    let _later = rig.start_shell("t", "true");
    let (_poll, publisher) = broker.until_poll().await;
    publisher.write("stdout", 3, "def").await;
    for (stdout, status) in [("abcdef", 200), ("abcdef", 200), ("abc", 409)] {
        assert_eq!(publisher.seal(&receipt(stdout)).await, status, "{stdout}");
    }
    let printed = rig.run(&READ[..4]).await.stdout;
    assert_eq!(
        serde_json::from_slice::<Value>(&printed).unwrap(),
        receipt("abcdef")
    );
}

#[tokio::test]
async fn each_poll_tells_the_broker_how_far_the_last_one_got() {
    let (mut broker, rig) = StandIn::start().await;
    let _turn = rig.start_shell("t", "true");
    let (mut poll, _) = broker.until_poll().await;
    for published in [json!([3, 0]), json!([3, 0]), json!([3, 5])] {
        poll.answer(json!({ "pending": { "published": published } }));
        poll = broker.expect("poll").await;
        assert_eq!(poll.body["published"], published);
    }
}
