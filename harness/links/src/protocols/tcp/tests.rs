//! The link between in-memory pipes.

use std::time::Duration;

use proptest::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::join;
use tokio::time::sleep;

use super::heartbeat::is_heartbeat;
use crate::core::bench::{AUTHORITY, Bench, CLOSED, End, HOST, read, run};
use crate::core::relay::testing::{cuts, seeded};
use crate::core::tls::tests::dial;

type Peer = End<DuplexStream>;

fn link(plan: &str) -> Bench {
    Bench::new("tcp", r#"{ upstream = "server" }"#, plan)
}

async fn connect(bench: &Bench) -> (Peer, Peer) {
    (bench.dial(1883), bench.accept().await)
}

async fn exchange((client, server): &mut (Peer, Peer), request: &str) {
    client.say(request).await;
    assert_eq!(server.hear().await, request);
    server.say("ok").await;
    assert_eq!(client.hear().await, "ok");
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn however_turns_are_split_or_delayed_they_have_the_same_points_and_no_byte_changes(
        turns in prop::collection::vec(prop::collection::vec(0x80_u8..0xC0, 1..60), 1..4),
        greets in any::<bool>(),
        pause_ms in 0_u64..3000,
        cuts in cuts(),
    ) {
        run(async {
            let bench = link("");
            let (mut client, mut server) = connect(&bench).await;
            if greets {
                server.say_in_pieces(b"hello", &cuts).await;
                assert_eq!(client.hear().await, "hello");
            }
            for turn in &turns {
                let (start, rest) = turn.split_at(turn.len() / 2);
                client.say_in_pieces(start, &cuts).await;
                sleep(Duration::from_millis(pause_ms)).await;
                client.say_in_pieces(rest, &cuts).await;
                assert_eq!(server.hear_bytes().await, (turn.clone(), false));
                server.say_in_pieces(turn, &cuts).await;
                assert_eq!(client.hear_bytes().await, (turn.clone(), false));
            }
            let points = (1..=turns.len()).map(|number| format!("send #{number}"));
            assert_eq!(bench.points(), Vec::from_iter(points).join(", "));
        });
    }
}

#[test]
fn each_fault_leaves_what_it_should() {
    for (kind, server_hears, client_hears) in [
        ("drop-request", CLOSED, CLOSED),
        ("stall-request", "", ""),
        ("late", "", CLOSED),
        ("drop-reply", "pay", CLOSED),
        ("stall-reply", "pay", ""),
        ("slow-reply", "pay", ""),
        ("cut-reply", "pay", "pa<closed>"),
        ("drop-idle", "pay", "paid<closed>"),
        ("crash-after", "pay", CLOSED),
    ] {
        run(async {
            let bench = link(&format!("{kind} at link send #2"));
            let mut ends = connect(&bench).await;
            exchange(&mut ends, "login").await;
            let (client, server) = &mut ends;
            client.say("pay").await;
            if server_hears == "pay" {
                server.0.read_exact(&mut [0; 3]).await.unwrap();
                server.say_in_pieces(b"paid", &[1]).await;
            } else {
                assert_eq!(server.hear().await, server_hears, "{kind}");
            }
            assert_eq!(client.hear().await, client_hears, "{kind}");
        });
    }
}

#[test]
fn a_late_turn_lands_whole_after_its_client_has_gone() {
    run(async {
        let bench = link("late at link send #1");
        let (mut client, mut server) = connect(&bench).await;
        client.say("pay ").await;
        sleep(Duration::from_millis(100)).await;
        assert_eq!(client.ask("42").await, CLOSED);
        bench.injector.land_late_requests().await;
        assert_eq!(server.hear().await, "pay 42<closed>");
    });
}

#[test]
fn a_slow_reply_comes_once_the_client_has_sent_its_next_turn() {
    run(async {
        let bench = link("slow-reply at link send #1");
        let (mut client, mut server) = connect(&bench).await;
        client.say("one").await;
        server.hear().await;
        server.say("first").await;
        assert_eq!(client.hear().await, "");
        assert_eq!(client.ask("two").await, "first");
        assert_eq!(server.hear().await, "two");
        assert_eq!(bench.points(), "send #1, send #2");
    });
}

#[test]
fn an_outage_closes_new_connections_and_those_that_the_server_speaks_on() {
    run(async {
        let bench = link("outage at link send #1");
        let (mut subscriber, mut broker) = connect(&bench).await;
        let (mut client, _server) = connect(&bench).await;
        assert_eq!(client.ask("pay").await, CLOSED);
        assert_eq!(bench.dial(1883).hear().await, CLOSED);
        broker.say("news").await;
        assert_eq!(subscriber.hear().await, CLOSED);
    });
}

#[test]
fn either_peer_may_close_its_side_and_go_on_listening() {
    run(async {
        let bench = link("");
        let (mut client, mut server) = connect(&bench).await;
        client.say("all").await;
        client.0.shutdown().await.unwrap();
        assert_eq!(server.hear().await, "all<closed>");
        server.say("late answer").await;
        drop(server);
        assert_eq!(client.hear().await, "late answer<closed>");

        let (mut client, mut server) = connect(&bench).await;
        server.say("go on").await;
        server.0.shutdown().await.unwrap();
        assert_eq!(client.hear().await, "go on<closed>");
        for part in ["a", "b"] {
            client.say(part).await;
            assert_eq!(server.hear().await, part);
        }
        assert_eq!(bench.points(), "send #1, send #2");
    });
}

#[test]
fn other_connections_and_heartbeats_do_not_shift_a_connections_points() {
    for beats in 0..3 {
        run(async {
            let bench = link("");
            let mut pinger = connect(&bench).await;
            let mut main = connect(&bench).await;
            let mut poller = connect(&bench).await;
            for request in ["login", "pay"] {
                for _ in 0..beats {
                    exchange(&mut pinger, "PING\n").await;
                    exchange(&mut main, "PING\n").await;
                }
                exchange(&mut main, request).await;
                for _ in 0..=beats {
                    exchange(&mut poller, "any news?").await;
                }
            }
            drop(main);
            exchange(&mut connect(&bench).await, "pay").await;
            let points = bench.points();
            let own = points.split(", ").filter(|it| it.starts_with("send #"));
            assert!(own.eq(["send #1", "send #2", "send #3"]), "{points}");
            assert!(points.contains("send on connection 2 #2"));
        });
    }
}

#[test]
fn the_turn_after_an_unanswered_heartbeat_has_its_own_point() {
    for pause_ms in [100, 5000] {
        run(async {
            let bench = link("drop-request at link send #1");
            let (mut client, mut server) = connect(&bench).await;
            client.say("\n").await;
            sleep(Duration::from_millis(pause_ms)).await;
            assert_eq!(client.ask("pay").await, CLOSED);
            assert_eq!(server.hear().await, "\n<closed>");
            assert_eq!(bench.points(), "send heartbeat #1, send #1");
        });
    }
}

#[test]
fn only_a_turn_that_says_nothing_else_is_a_heartbeat() {
    let mongodb = |command: &str| {
        let mut message = [&[0; 12][..], &2013_u32.to_le_bytes(), &[0; 9], &[0x10]].concat();
        message.extend(command.bytes().chain([0, 1, 0, 0, 0, 0]));
        message[0] = message.len() as u8;
        message
    };
    let kafka = |key: u8| vec![0, 0, 0, 11, 0, key, 0, 4, 0, 0, 0, 7, 0, 1, b'a'];
    for (turn, expected) in [
        (b"PING 17\r\n".to_vec(), true),
        (br#"{"type": "keep-alive", "ts": 1.5}"#.to_vec(), true),
        (vec![0xC0, 0], true),
        (mongodb("hello"), true),
        (kafka(12), true),
        (b"PING\r\nCHARGE 42\r\n".to_vec(), false),
        (b"shipping".to_vec(), false),
        (b"42".to_vec(), false),
        (mongodb("insert"), false),
        (kafka(0), false),
    ] {
        assert_eq!(is_heartbeat(&turn), expected, "{}", turn.escape_ascii());
    }
}

#[test]
fn an_upload_that_is_echoed_as_it_comes_is_one_turn() {
    let sent: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(12_000);
    run(async {
        let bench = link("");
        let (client, server) = connect(&bench).await;
        let (mut from_client, mut to_client) = tokio::io::split(server.0);
        let (mut from_server, mut to_server) = tokio::io::split(client.0);
        let mut echoed = vec![0; sent.len()];
        let client = async {
            join!(
                to_server.write_all(&sent),
                from_server.read_exact(&mut echoed)
            )
        };
        tokio::select! {
            _ = tokio::io::copy(&mut from_client, &mut to_client) => panic!("the link closed"),
            _ = client => assert!(echoed == sent),
        }
        assert_eq!(bench.points(), "send #1");
    });
}

#[test]
fn a_clients_tls_ends_at_the_link_unless_it_is_to_pass_or_would_leave_in_plain_text() {
    for (keys, ends_here) in [
        (r#"upstream = "server""#, true),
        (r#"upstream = "server", passthrough = true"#, false),
        (r#"upstream = "tcp://broker.test:8883""#, false),
    ] {
        run(async {
            let bench = Bench::new("tcp", &format!("{{ {keys} }}"), "");
            let (client, mut server) = connect(&bench).await;
            let client = async {
                let mut secured = End(dial(client.0, &AUTHORITY, HOST, &[]).await.unwrap());
                secured.say("pay").await;
                std::future::pending().await
            };
            let heard = tokio::select! { heard = server.hear() => heard, never = client => never };
            assert!(heard.starts_with(if ends_here { "pay" } else { "\x16\x03" }));
        });
    }
}

#[test]
fn a_wrong_table_says_what_to_write() {
    for (keys, why) in [
        ("", "needs the key `upstream`"),
        (r#"upstream = "tcp://localhost""#, "tcp://HOST:PORT"),
        (r#"upstream = "server", harmless = ["PUBLISH"]"#, "`send`"),
    ] {
        let flaw = read("tcp", &format!("{{ {keys} }}")).err().unwrap();
        assert!(flaw.message.contains(why), "{}", flaw.message);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn only_a_late_request_waits_for_what_its_client_may_add() {
    let closed_after = async |kind: &str| {
        let bench = link(&format!("{kind} at link send #1"));
        let (mut client, _server) = connect(&bench).await;
        let began = tokio::time::Instant::now();
        client.say("pay").await;
        client.0.read_to_end(&mut Vec::new()).await.unwrap();
        began.elapsed()
    };
    assert!(closed_after("drop-request").await < closed_after("late").await);
}
