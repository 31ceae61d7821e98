//! The link in front of a server.

use proptest::prelude::*;

use super::*;
use crate::core::bench::{AUTHORITY, HOST, run};
use crate::core::relay::testing::{cuts, seeded};
use crate::core::tls::tests::dial;
use crate::{Rewound, tls};

const SERVICE: &str = r#"{ upstream = "server" }"#;
const OFFERS: &str = "250-sink\r\n250-STARTTLS\r\n250 AUTH PLAIN\r\n";

/// A client and its server, after a hello that had this answer, and what the client heard.
async fn connected(bench: &Bench, offers: &str) -> (End<DuplexStream>, End<DuplexStream>, String) {
    let mut client = bench.dial(25);
    let mut server = bench.accept().await;
    client.say(HELLO).await;
    assert_eq!(server.ask("220 sink\r\n").await, HELLO);
    server.say(offers).await;
    let heard = client.hear().await;
    (client, server, heard)
}

/// Has the server take an envelope.
async fn begin_message(client: &mut End<DuplexStream>, server: &mut End<DuplexStream>) {
    client.say(format!("{ENVELOPE}{RECEIPT}")).await;
    server.hear().await;
    server.ask("250 a\r\n").await;
    server.say("250 b\r\n").await;
}

proptest! {
    #![proptest_config(seeded(50))]

    #[test]
    fn however_replies_are_split_both_sides_get_the_others_bytes(cuts in cuts()) {
        run(async {
            let bench = Bench::new("smtp", SERVICE, "");
            let mut client = bench.dial(25);
            let mut server = bench.accept().await;
            let message = "Subject: a\r\n\r\n..\r\nb\nc\r\n.\r\n";
            let mut heard = String::new();
            for (command, reply) in [
                ("", "220-one\r\n220 two\r\n"),
                (HELLO, OFFERS),
                ("AUTH PLAIN\r\n", "334 \r\n"),
                ("AGEAYg==\r\n", "235 ok\r\n"),
                ("mail FROM:<a> BODY=8BITMIME\r\n", "250 a\r\n"),
                ("RCPT TO:<gone>\r\n", "550-no\r\n550 such\r\n"),
                ("RCPT TO:<b>\r\n", "251\r\n"),
            ] {
                client.say_in_pieces(command.as_bytes(), &cuts).await;
                heard += &server.hear().await;
                assert!(heard.ends_with(command));
                server.say_in_pieces(reply.as_bytes(), &cuts).await;
                assert_eq!(client.hear().await, reply);
            }
            assert_eq!(statuses(&client.ask("DATA\r\n").await), "354");
            client.say_in_pieces(message.as_bytes(), &cuts).await;
            assert_eq!(server.hear().await, "DATA\r\n");
            assert_eq!(server.ask("354 go\r\n").await, message);
            server.say("250 queued\r\n421 idle\r\n").await;
            assert_eq!(client.hear().await, "250 queued\r\n421 idle\r\n<closed>");
            assert_eq!(bench.effect_names(), ["DATA to b"]);
        });
    }
}

#[test]
fn a_message_that_the_server_refuses_is_no_effect_and_one_that_it_leaves_unanswered_is() {
    for (reply, heard, effects) in [("554 spam\r\n", "554", 0), ("", CLOSED, 1)] {
        run(async {
            let bench = Bench::new("smtp", SERVICE, "");
            let (mut client, mut server, _) = connected(&bench, OFFERS).await;
            begin_message(&mut client, &mut server).await;
            server.hear().await;
            assert_eq!(server.ask("354 go\r\n").await, RECEIPT);
            server.say(reply).await;
            drop(server);
            let all = statuses(&client.hear().await);
            assert!(all.starts_with(&format!("250 250 354 {heard}")), "{all}");
            assert_eq!(bench.effects().len(), effects);
        });
    }
}

#[test]
fn a_451_ends_the_servers_transaction_too() {
    run(async {
        let bench = Bench::new("smtp", SERVICE, "503 at link DATA");
        let (mut client, mut server, _) = connected(&bench, OFFERS).await;
        begin_message(&mut client, &mut server).await;
        assert_eq!(server.hear().await, "RSET\r\n");
        server.say("250 reset\r\n").await;
        assert_eq!(statuses(&client.hear().await), "250 250 354 451");
    });
}

#[test]
fn the_link_offers_tls_and_a_login_that_the_server_lacks_and_hides_chunking() {
    run(async {
        let bench = Bench::new("smtp", SERVICE, "");
        let offers = "250-sink\r\n250-SIZE 9\r\n250 CHUNKING\r\n";
        let (mut client, mut server, heard) = connected(&bench, offers).await;
        assert!(heard.contains("250-SIZE 9\r\n250-STARTTLS\r\n250 AUTH PLAIN"));
        assert!(!heard.contains("CHUNKING"));
        assert_eq!(
            statuses(&client.ask("AUTH PLAIN AGEAYg==\r\n").await),
            "235"
        );
        assert_eq!(server.hear().await, "");
    });
}

#[test]
fn a_client_inside_tls_has_the_link_start_tls_with_a_local_server_whatever_its_certificate() {
    run(async {
        let bench = Bench::new("smtp", SERVICE, "");
        let (mut client, mut server, _) = connected(&bench, OFFERS).await;
        client.ask("STARTTLS\r\n").await;
        let mut client = End(dial(client.0, &AUTHORITY, HOST, &[]).await.unwrap());
        client.say(HELLO).await;
        server.hear().await;
        assert_eq!(server.ask(OFFERS).await, "STARTTLS\r\n");
        server.say("220 go\r\n").await;
        let acceptor = tls::Acceptor {
            authority: &tls::Authority::new().unwrap(),
            gate: &crate::core::testing::gate("pay", ""),
            host: HOST,
            alpn: &[],
        };
        let secured = acceptor.accept(Rewound::new(Box::new(server.0), &[])).await;
        let mut server = End(secured.unwrap().unwrap().client);
        assert_eq!(server.hear().await, HELLO);
        server.say("250-sink\r\n250 AUTH LOGIN\r\n").await;
        assert_eq!(client.hear().await, "250-sink\r\n250 AUTH LOGIN\r\n");
    });
}

#[test]
fn nothing_that_was_sent_inside_tls_goes_to_another_machine_without_it() {
    run(async {
        let bench = Bench::new("smtp", r#"{ upstream = "smtp://relay.test" }"#, "");
        let (mut client, mut server, _) = connected(&bench, "250 relay\r\n").await;
        client.ask("STARTTLS\r\n").await;
        let mut client = End(dial(client.0, &AUTHORITY, HOST, &[]).await.unwrap());
        client.say(format!("{HELLO}AUTH PLAIN AGEAYg==\r\n")).await;
        server.hear().await;
        assert_eq!(server.ask("250-relay\r\n250 AUTH PLAIN\r\n").await, CLOSED);
        assert!(bench.errors().contains("does not offer STARTTLS"));
    });
}

#[test]
fn a_server_of_another_protocol_is_an_error() {
    run(async {
        let bench = Bench::new("smtp", SERVICE, "");
        let mut client = bench.dial(25);
        bench.accept().await.say("SSH-2.0-OpenSSH\r\n").await;
        assert_eq!(client.hear().await, CLOSED);
        assert!(bench.errors().contains("the server does not speak SMTP"));
    });
}
