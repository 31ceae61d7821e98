//! Which effects a message has, and when two are the same.

use atmostonce_model::Counting;

use super::*;
use crate::core::bench::{read, run};

/// What is heard of each message, and the link afterwards.
fn send(keys: &str, messages: &[(&[&str], &str)]) -> (Vec<String>, Bench) {
    run(async {
        let bench = Bench::new("smtp", keys, "");
        let mut client = greeted(&bench).await;
        let mut heard = Vec::new();
        for (recipients, text) in messages {
            let each = recipients.iter().map(|to| format!("RCPT TO:<{to}>\r\n"));
            let envelope = format!("MAIL FROM:<a@a.test>\r\n{}", String::from_iter(each));
            heard.push(client.ask(format!("{envelope}DATA\r\n{text}")).await);
        }
        (heard, bench)
    })
}

fn contents(bench: &Bench) -> Vec<u64> {
    let content = |effect: atmostonce_model::Effect| match effect.counting {
        Counting::Assumed(assumption) => assumption.content,
        other => panic!("{other:?}"),
    };
    bench.effects().into_iter().map(content).collect()
}

/// As a library builds it on this try.
fn built(attempt: u32, subject: &str, attachment: &str) -> String {
    format!(
        "Content-Type: multipart/mixed;\r\n boundary=\"==o{attempt}==\"\r\nSubject: {subject}\r\n\
         Date: Wed, 30 Dec 2026 11:00:0{attempt} +0000\r\nMessage-ID: <{attempt}@shop>\r\n\r\n\
         --==o{attempt}==\r\nContent-Type: multipart/related; boundary=i{attempt}\r\n\r\n\
         --i{attempt}\r\nContent-Type: text/plain\r\n\r\nPaid.\r\n--i{attempt}--\r\n\
         --==o{attempt}==\r\nContent-Type: image/png\r\nContent-ID: <{attempt}>\r\n\r\n\
         {attachment}\r\n--==o{attempt}==--\r\n.\r\n"
    )
}

#[test]
fn a_mail_that_is_built_again_is_the_same_and_any_other_change_shows() {
    let large = "QUJD\r\n".repeat(200_000);
    let texts = [
        built(1, "Receipt", "AAAA"),
        built(2, "Receipt", "AAAA"),
        built(3, "Refund", "AAAA"),
        built(4, "Receipt", "--AAAA"),
        built(5, "Receipt", &format!("{large}AAAA")),
        built(6, "Receipt", &format!("{large}AAAA")),
        built(7, "Receipt", &format!("{large}AAAB")),
        "no headers\r\n.\r\n".to_owned(),
        "none at all\r\n.\r\n".to_owned(),
    ];
    let to: &[&str] = &["b@b.test"];
    let messages = Vec::from_iter(texts.iter().map(|text| (to, text.as_str())));
    let all = contents(&send("{}", &messages).1);
    let first_like = |content| all.iter().position(|other| other == content).unwrap();
    let firsts = Vec::from_iter(all.iter().map(first_like));
    assert_eq!(firsts, [0, 0, 2, 3, 4, 4, 6, 7, 8]);
}

#[test]
fn a_message_is_an_effect_for_each_recipient_that_is_not_harmless() {
    let all = ["a@b.test", "A@b.test", "in+8f3a92c1@b.test", "ops@x.test"];
    let messages = [
        (&all[..], RECEIPT),
        (&all[..1], RECEIPT),
        (&all[3..], RECEIPT),
    ];
    let (_, bench) = send(r#"{ harmless = ["DATA to *@x.test"] }"#, &messages);
    let names = ["a@b.test", "in+{id}@b.test", "a@b.test"].map(|to| format!("DATA to {to}"));
    assert_eq!(bench.effect_names(), names);
    assert_eq!(contents(&bench)[0], contents(&bench)[2]);
    let writes = bench.visits().into_iter().filter(|visit| visit.write);
    assert_eq!(writes.count(), 2);
}

#[test]
fn routes_name_effects_and_points_and_answer_or_refuse() {
    let keys = r#"{ route = [
        { request = "DATA to gone@*", reply = { status = 550 } },
        { request = "DATA to *@b.test", effect = "{header.subject}: {body}", point = "{body.to}", reply = { text = "took {body.subject}" } },
    ] }"#;
    let text = "Subject: =?utf-8?q?Re=C3=A7u?=\r\n 42\r\n\r\n..Paid\r\n.\r\n";
    let to = ["gone@b.test", "a@b.test", "b@b.test", "c@c.test"];
    let (heard, bench) = send(keys, &[(&to, text)]);
    assert_eq!(statuses(&heard[0]), "250 550 250 250 250 354 250");
    assert!(heard[0].ends_with("250 took Reçu 42\r\n"), "{heard:?}");
    assert_eq!(bench.effect_names(), ["Reçu 42: .Paid", "DATA to c@c.test"]);
    assert!(bench.points().ends_with("DATA a@b.test #1"));
}

#[test]
fn dedupe_drops_a_repeat_for_each_mailbox_by_itself() {
    let keys = r#"{ route = [{ request = "DATA", dedupe = "{header.Message-ID}" }] }"#;
    let [first, second] = [1, 2].map(|attempt| built(attempt, "Receipt", ""));
    let (_, bench) = send(
        keys,
        &[(&["a"], &first), (&["a", "b"], &first), (&["a"], &second)],
    );
    assert_eq!(
        bench.effect_names(),
        ["DATA to a", "DATA to b", "DATA to a"]
    );
}

#[test]
fn a_message_that_lacks_a_templates_field_is_refused_with_those_that_it_has() {
    let keys = r#"{ route = [{ request = "DATA", effect = "{header.X-Order}" }] }"#;
    let (heard, bench) = send(keys, &[(&["a"], RECEIPT)]);
    assert!(statuses(&heard[0]).ends_with("554") && bench.effects().is_empty());
    assert!(bench.errors().ends_with("headers are: subject"));
}

#[test]
fn a_wrong_table_says_what_to_write() {
    for (keys, why) in [
        (r#"harmless = ["MAIL"]"#, "DATA to *@example.com"),
        (r#"upstream = "http://localhost""#, "smtp://HOST:PORT"),
        (r#"upstream = "smtp://a:b@localhost""#, "with no more"),
        (r#"upstream = "serve""#, "`server`"),
        (
            r#"route = [{ request = "DATA", dedupe = true }]"#,
            "Message-ID",
        ),
        (
            r#"route = [{ request = "DATA", effect = "{path.id}" }]"#,
            "no path",
        ),
        (
            r#"route = [{ request = "DATA", reply = { status = 200 } }]"#,
            "250",
        ),
    ] {
        let flaw = read("smtp", &format!("{{ {keys} }}")).err().unwrap();
        assert!(flaw.message.contains(why), "{}", flaw.message);
    }
}
