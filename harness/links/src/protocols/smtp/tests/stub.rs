//! A session with the stub: its commands, TLS, logins and faults.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;

use super::*;
use crate::core::bench::{AUTHORITY, HOST, run};
use crate::core::relay::testing::{cuts, seeded};
use crate::core::tls::tests::dial;

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn however_a_session_is_split_it_has_the_same_replies_points_and_effects(cuts in cuts()) {
        let session = format!(
            "{HELLO}AUTH LOGIN\r\nc2hvcA==\r\naHVudGVyMjI=\r\n{ENVELOPE}{RECEIPT}\
             mail from: <> SIZE=9\r\nRSET\r\nNOOP\r\n{ENVELOPE}..\r\n\n.\r\n.\rQUIT\r\n.\r\nQUIT\r\n"
        );
        let play = |cuts: Vec<usize>| run(async {
            let cuts = cuts;
            let bench = Bench::new("smtp", "{}", "");
            let mut client = bench.dial(25);
            client.say_in_pieces(session.as_bytes(), &cuts).await;
            (client.hear().await, bench.points(), bench.effects())
        });
        let (heard, points, effects) = play(cuts);
        prop_assert_eq!(
            statuses(&heard),
            "220 250 334 334 235 250 250 354 250 250 250 250 250 250 354 250 221 <closed>"
        );
        prop_assert_eq!(&points, "connect #1, MAIL #1, DATA #1, MAIL #2, MAIL #3, DATA #2, QUIT #1");
        prop_assert_eq!((heard, points, effects), play(vec![usize::MAX]));
    }
}

#[test]
fn each_fault_leaves_what_it_should() {
    for (plan, heard, effects) in [
        ("drop-request at link connect", "<closed>", 0),
        ("503 at link connect", "421 <closed>", 0),
        ("503 at link MAIL", "451 503 503", 0),
        ("drop-reply at link MAIL", "<closed>", 0),
        ("drop-request at link DATA", "250 250 354 <closed>", 0),
        ("drop-reply at link DATA", "250 250 354 <closed>", 1),
        (
            "cut-reply at link DATA",
            "250 250 354 250 2.0.0 OK: queued <closed>",
            1,
        ),
        ("drop-idle at link DATA", "250 250 354 250 <closed>", 1),
        ("stall-reply at link DATA", "250 250 354", 1),
        ("503 at link DATA", "250 250 354 451 221 <closed>", 0),
        ("452 at link DATA", "250 250 354 452 221 <closed>", 0),
        ("550 at link DATA", "250 250 354 550 221 <closed>", 0),
        ("503-after at link DATA", "250 250 354 451 221 <closed>", 1),
        ("duplicate at link DATA", "250 250 354 250 221 <closed>", 2),
        ("drop-reply at link QUIT", "250 250 354 250 <closed>", 1),
        ("503 at link QUIT", "250 250 354 250 421 <closed>", 1),
    ] {
        run(async {
            let bench = Bench::new("smtp", "{}", plan);
            let mut client = bench.dial(25);
            let rest = if plan.ends_with("MAIL") {
                String::new()
            } else {
                format!("{RECEIPT}QUIT\r\n")
            };
            let all = statuses(&client.ask(format!("{HELLO}{ENVELOPE}{rest}")).await);
            assert_eq!(all.trim_start_matches("220 250 "), heard, "{plan}");
            assert_eq!(bench.effects().len(), effects, "{plan}");
        });
    }
}

#[test]
fn what_is_no_point_fails_while_the_link_is_down() {
    run(async {
        let bench = Bench::new("smtp", "{}", "outage at link connect #2");
        let mut pooled = greeted(&bench).await;
        assert_eq!(bench.dial(25).hear().await, CLOSED);
        assert_eq!(pooled.ask("NOOP\r\n").await, CLOSED);
    });
}

#[test]
fn commands_out_of_order_or_badly_written_are_refused_and_the_session_goes_on() {
    run(async {
        let bench = Bench::new("smtp", "{}", "");
        let mut client = greeted(&bench).await;
        for (command, status) in [
            ("RCPT TO:<a@b.test>", "503"),
            ("DATA", "503"),
            ("MAIL shop", "501"),
            ("MAIL FROM:<a@a.test>", "250"),
            ("MAIL FROM:<a@a.test>", "503"),
            ("RCPT TO:<>", "501"),
            ("DATA", "554"),
            ("TURN", "500"),
            ("AUTH GSSAPI", "504"),
            ("AUTH PLAIN !", "501"),
            (r#"RCPT TO:<@relay.test:"a>b"@b.test> NOTIFY=NEVER"#, "250"),
        ] {
            let heard = client.ask(format!("{command}\r\n")).await;
            assert_eq!(statuses(&heard), status, "{command}");
        }
        client.ask(format!("DATA\r\n{RECEIPT}")).await;
        assert_eq!(bench.effect_names(), [r#"DATA to "a>b"@b.test"#]);
    });
}

#[test]
fn what_the_link_does_not_speak_is_an_error_that_says_why() {
    let endless = "NOOP".repeat(16 * 1024);
    for (said, why) in [
        ("GET / HTTP/1.1\r\n", "does not speak SMTP"),
        ("\x16\x03\x01", "began with TLS"),
        ("EHLO a\r\nBDAT 1 LAST\r\n", "BDAT"),
        (&endless, "more than 64 KiB"),
    ] {
        run(async {
            let bench = Bench::new("smtp", "{}", "");
            assert!(bench.dial(25).ask(said).await.ends_with(CLOSED));
            assert!(bench.errors().contains(why), "{}", bench.errors());
        });
    }
}

#[test]
fn starttls_forgets_all_that_was_said_before_it() {
    run(async {
        let bench = Bench::new("smtp", "{}", "");
        let mut client = greeted(&bench).await;
        let heard = client.ask("MAIL FROM:<a>\r\nSTARTTLS\r\nQUIT\r\n").await;
        assert_eq!(statuses(&heard), "250 220");
        let mut client = End(dial(client.0, &AUTHORITY, HOST, &[]).await.unwrap());
        assert_eq!(statuses(&client.ask(ENVELOPE).await), "503 503 503");
        assert!(!client.ask(HELLO).await.contains("STARTTLS"));
        let heard = client.ask(format!("{ENVELOPE}{RECEIPT}")).await;
        assert_eq!(statuses(&heard), "250 250 354 250");
    });
}

#[test]
fn a_client_may_begin_with_tls_on_465_and_on_an_unusual_port() {
    for port in [465, 4000] {
        run(async {
            let bench = Bench::new("smtp", "{}", "");
            let secured = dial(bench.dial(port).0, &AUTHORITY, HOST, &[]).await;
            let heard = End(secured.unwrap()).ask(HELLO).await;
            assert_eq!(statuses(&heard), "220 250");
            assert!(!heard.contains("STARTTLS"));
        });
    }
}

#[test]
fn any_login_is_taken_and_its_secret_is_hidden_as_it_was_sent_and_decoded() {
    const DIGEST: &str = "b913a602c7eda7a495b4e6e7334d3890";
    let bearer = "user=a@a.test\x01auth=Bearer from-settings\x01\x01";
    for (mechanism, responses, secret) in [
        ("PLAIN ", &["\0shop\0from-settings"][..], "from-settings"),
        ("PLAIN\r\n", &["\0shop\0from-settings"], "from-settings"),
        ("LOGIN\r\n", &["shop", "from-settings"], "from-settings"),
        ("login ", &["shop", "from-settings"], "from-settings"),
        ("CRAM-MD5\r\n", &[&format!("shop {DIGEST}")], DIGEST),
        ("XOAUTH2 ", &[bearer], "from-settings"),
    ] {
        run(async {
            let bench = Bench::new("smtp", "{}", "");
            let lines = Vec::from_iter(responses.iter().map(|it| STANDARD.encode(it)));
            let login = format!("AUTH {mechanism}{}\r\n", lines.join("\r\n"));
            let heard = greeted(&bench).await.ask(login).await;
            assert!(statuses(&heard).ends_with("235"), "{mechanism} {heard}");
            let log = format!("shop, {secret}, {}", lines[lines.len() - 1]);
            let shown = bench.injector.redactor().text(&log);
            assert_eq!(shown, "shop, [redacted], [redacted]", "{mechanism}");
        });
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn nothing_is_left_on_a_server_before_a_message_has_come() {
    use atmostonce_model::Footprint::{Lasting, Nothing};
    let bench = Bench::new("smtp", "{}", "");
    greeted(&bench)
        .await
        .ask(format!("{ENVELOPE}{RECEIPT}QUIT\r\n"))
        .await;
    let footprints = bench.visits().into_iter().map(|visit| visit.footprint);
    assert_eq!(
        Vec::from_iter(footprints),
        [Nothing, Nothing, Lasting, Lasting]
    );
}
