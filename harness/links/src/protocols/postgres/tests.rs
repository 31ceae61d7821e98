use atmostonce_model::Answer;
use proptest::prelude::*;

use super::codec::Postgres;
use super::message::build;
use crate::core::relay::testing::{Bench, cuts, fuzz, seeded};
use crate::core::relay::{Awaits, Codec, HEAD, Refusal, Request};
use crate::protocols::sql::Catalog;

const TLS_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";
const GSS_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x30";
const STARTUP: &[u8] = b"\0\0\0\x10\0\x03\0\0user\0a\0\0";

/// Messages written as their tag and body, apart by `|`.
fn messages(script: &str) -> Vec<u8> {
    script
        .split_terminator('|')
        .flat_map(|message| build(message.as_bytes()[0], &[&message.as_bytes()[1..]]))
        .collect()
}

fn postgres() -> Postgres {
    Postgres::new(Catalog::default())
}

fn connected(cuts: Vec<usize>) -> Bench<Postgres> {
    let mut bench = Bench::new(postgres(), cuts);
    bench.exchange(STARTUP, &messages("R\0\0\0\0|ZI"));
    bench.to_caller.clear();
    bench.to_server.clear();
    bench.points.clear();
    bench
}

/// Requests and their replies. An empty reply is none.
const CONVERSATION: [(&str, &str); 14] = [
    ("QSET a = 1\0", "CSET\0|ZI"),
    (
        "Qselect * from orders; select 1\0",
        "Tx|Dx|CSELECT 1\0|Nx|Tx|Dx|CSELECT 1\0|ZI",
    ),
    (
        "Ppay\0insert into payments values ($1)\0\0\0|DSpay\0|H",
        "1|tx|n",
    ),
    (
        "P\0BEGIN\0\0\0|B\0\0|E\0|B\0pay\0one|DP\0|E\0|S",
        "1|2|CBEGIN\0|2|n|CINSERT 0 1\0|ZT",
    ),
    ("Bc\0pay\0two|Ec\0|H", "2|Dx|s"),
    ("CPc\0|S", "3|ZT"),
    ("QCOMMIT\0", "CCOMMIT\0|Ajobs\0|ZI"),
    ("B\0pay\0three|E\0|H", "2|CINSERT 0 1\0"),
    ("H", ""),
    ("CPc\0|S", "3|ZI"),
    ("B\0pay\0four|E\0|B\0pay\0five|E\0|H", "2|EC23505\0\0"),
    ("B\0pay\0six|E\0|H", ""),
    ("CPc\0|S", "ZI"),
    ("F\0\0\0\x01", "Vx|ZI"),
];

fn streams() -> (Vec<u8>, Vec<u8>) {
    let mut caller = STARTUP.to_vec();
    let mut server = messages("R\0\0\0\0|ZI");
    for (request, reply) in CONVERSATION {
        caller.extend(messages(request));
        server.extend(messages(reply));
    }
    (caller, server)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn however_a_conversation_is_split_it_has_the_same_points_and_no_byte_changes(cuts in cuts()) {
        let mut bench = Bench::new(postgres(), cuts);
        bench.exchange(STARTUP, &messages("R\0\0\0\0|ZI"));
        for (request, reply) in CONVERSATION {
            bench.exchange(&messages(request), &messages(reply));
        }
        let names = "connect, SELECT orders, INSERT payments, INSERT payments, \
            COMMIT (INSERT payments), INSERT payments, COMMIT (INSERT payments), \
            INSERT payments, FUNCTION";
        prop_assert_eq!(bench.names().join(", "), names);
        let (caller, server) = streams();
        prop_assert_eq!((bench.to_server.drain(), &bench.to_caller), (caller.clone(), &server));

        let mut unsplit = Bench::new(postgres(), Vec::new());
        unsplit.endure(&caller, &server, false).unwrap();
        prop_assert_eq!(bench.points, unsplit.points);
    }

    #[test]
    fn tls_is_accepted_gss_is_declined_and_each_turn_of_scram_is_awaited(cuts in cuts()) {
        let mut bench = Bench::new(postgres(), cuts);
        prop_assert_eq!(bench.receive(TLS_REQUEST), Request::StartsTls(b"S"));
        prop_assert_eq!(bench.receive(GSS_REQUEST), Request::Declined(b"N"));
        bench.request(STARTUP);
        for challenge in ["R\0\0\0\x0aSCRAM-SHA-256\0\0", "R\0\0\0\x0br=x"] {
            bench.reply(&messages(challenge));
            bench.input(&messages("px"));
        }
        bench.reply(&messages("R\0\0\0\x0cv=x|R\0\0\0\0|Sa\0b\0|Kxxxxxxxx|ZI"));
        prop_assert_eq!(bench.codec.awaits(), Awaits::Nobody);
        prop_assert_eq!(bench.to_server.drain(), [STARTUP, &messages("px|px")].concat());
    }

    #[test]
    fn a_copy_is_one_point_that_ends_after_its_rows(cuts in cuts()) {
        let mut bench = connected(cuts);
        let forms = [
            ("Qcopy a from stdin\0", "Gx", "d1|S|d2|c"),
            ("P\0copy b from stdin\0|B\0\0|E\0|S", "1|2|Gx", "d1|c|S"),
        ];
        for (request, reply, rows) in forms {
            bench.request(&messages(request));
            bench.reply(&messages(reply));
            bench.input(&messages(rows));
            bench.reply(&messages("CCOPY 2\0|ZI"));
        }
        bench.exchange(&messages("Qcopy c from stdin\0"), &messages("Gx|EC22P02\0\0|ZI"));
        bench.exchange(&messages("dlate"), &[]);
        bench.exchange(&messages("c"), &[]);
        prop_assert_eq!(bench.names(), ["COPY a", "COPY b", "COPY c"]);
    }

    #[test]
    fn an_abort_runs_what_comes_before_its_statement_and_hides_only_the_links_own_replies(
        cuts in cuts(),
    ) {
        let mut bench = connected(cuts);
        let before = messages("P\0BEGIN\0|B\0\0|E\0|Ps\0delete from a\0|B\0s\0");
        let after = messages("E\0|S");
        bench.receive(&[&before[..], &after].concat());
        let (sent, more) = bench.refuse(Refusal::Abort(0), 0);
        let ours = sent.strip_prefix(&before[..]).unwrap().strip_suffix(&after[..]).unwrap();
        prop_assert!(!more && ours.escape_ascii().to_string().contains("40001"));
        bench.reply(&messages("1|2|CBEGIN\0|1|2|3|3|Ajobs\0|1|2|EC40001\0\0|ZE"));
        prop_assert_eq!(&bench.to_caller, &messages("1|2|CBEGIN\0|1|2|Ajobs\0|EC40001\0\0|ZE"));
        let Answer { text, success } = bench.codec.answer();
        prop_assert_eq!((&*text, success), ("error 40001", false));

        bench.exchange(&messages("QCOMMIT\0"), &messages("CROLLBACK\0|ZI"));
        prop_assert!(bench.points.iter().map(|point| point.abortable).eq([true, false]));
    }
}

#[test]
fn damaged_or_random_bytes_never_cause_a_panic_or_a_loop() {
    fuzz(postgres, vec![streams()]);
}

#[test]
fn parameters_change_the_content_and_a_statements_name_does_not() {
    let mut bench = connected(Vec::new());
    for (name, value) in [("a", "1"), ("b", "1"), ("c", "2")] {
        let request = format!("P{name}\0delete from t where id = $1\0|B\0{name}\0{value}|E\0|S");
        bench.exchange(&messages(&request), &messages("1|2|CDELETE 1\0|ZI"));
    }
    let [a, b, c] = &bench.points[..] else {
        panic!("{:?}", bench.points)
    };
    assert!(a == b && a.shape == c.shape && a.values.words != c.values.words);
}

#[test]
fn statements_that_differ_only_past_what_is_read_of_them_are_not_repeats() {
    let mut bench = connected(Vec::new());
    for end in ["a", "b", "a"] {
        let request = format!("Qinsert into blobs values ('{}{end}')\0", "x".repeat(HEAD));
        bench.exchange(&messages(&request), &messages("CINSERT 0 1\0|ZI"));
    }
    assert_eq!(bench.repeats(), [2]);
}

#[test]
fn binary_parameters_that_differ_only_in_the_current_time_are_repeats() {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64 - 946_684_800_000_000;
    let mut bench = connected(Vec::new());
    for value in [now, now + 1000, 1, 2] {
        let one_binary = b"\0\0\0\x01\0\x01\0\x01\0\0\0\x08";
        let mut request = messages("P\0delete from t where at < $1\0");
        request.extend(build(b'B', &[one_binary, &value.to_be_bytes(), b"\0\0"]));
        request.extend(messages("E\0|S"));
        bench.exchange(&request, &messages("1|2|CDELETE 0\0|ZI"));
    }
    assert_eq!(bench.repeats(), [1]);
}

#[test]
fn a_flush_that_is_sent_together_with_a_sync_does_not_end_the_unit() {
    let mut bench = connected(Vec::new());
    bench.exchange(&messages("P\0delete from t\0|B\0\0|H"), &messages("1|2"));
    bench.exchange(&messages("E\0|H|S"), &messages("CDELETE 1\0|ZI"));
    assert_eq!(bench.names(), ["DELETE t"]);
}

#[test]
fn a_huge_statement_is_named_from_its_start() {
    let mut bench = connected(vec![60_000]);
    let request = messages(&format!(
        "Qinsert into blobs values ('{}')\0",
        "x".repeat(8 * HEAD)
    ));
    bench.exchange(&request, &messages("CINSERT 0 1\0|ZI"));
    assert_eq!(bench.names(), ["INSERT blobs"]);
    assert!(bench.to_server.drain() == request);
}

#[test]
fn a_cancel_request_passes_and_is_not_a_point() {
    let mut bench = Bench::new(postgres(), Vec::new());
    let cancel = b"\0\0\0\x10\x04\xd2\x16\x2epid.key.";
    bench.request(cancel);
    assert_eq!(bench.to_server.drain(), cancel);
    assert_eq!(bench.points, []);
}

#[test]
fn other_protocols_are_rejected_at_their_first_byte() {
    for start in [b"G", b"*", b"\x16"] {
        assert!(postgres().read_request(start).is_err());
    }
}

#[test]
fn a_replica_lets_the_commit_of_a_failed_transaction_roll_it_back() {
    for (status, is_passed) in [("ZT", false), ("ZE", true)] {
        let mut bench = connected(Vec::new());
        bench.exchange(
            &messages("Qbegin; delete from a\0"),
            &messages("CBEGIN\0|CDELETE 1\0|ZT"),
        );
        bench.exchange(&messages("Qselect * from b\0"), &messages(status));
        let commit = messages("Qcommit\0");
        bench.receive(&commit);
        assert_eq!(bench.refuse(Refusal::ReadOnly, 0).0 == commit, is_passed);
    }
}

#[test]
fn an_abort_before_a_flush_waits_for_the_replies_to_the_links_own_statement() {
    let mut bench = connected(Vec::new());
    bench.receive(&messages("P\0delete from a\0|B\0\0|E\0|H"));
    bench.refuse(Refusal::Abort(0), 0);
    bench.reply(&messages("1|2|3|3|1|2|EC40001\0\0"));
    assert_eq!(bench.to_caller, messages("1|2|EC40001\0\0"));
}

#[test]
fn a_goodbye_passes_at_once_and_is_no_point() {
    assert_eq!(
        connected(Vec::new()).receive(&messages("X")),
        Request::Whole(None)
    );
}

#[test]
fn a_procedure_is_replaced_in_a_block_that_cannot_fail() {
    let text = super::refusal::replacing("pay() AS $$ x $$");
    assert!(text.contains("CREATE OR REPLACE PROCEDURE pay() AS $$ x $$"));
    assert!(text.contains("EXCEPTION WHEN OTHERS THEN NULL"));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_user_or_a_database_that_is_not_there_becomes_the_trials_own() {
    let startup = |pairs: &str| {
        let body = format!("\0\x03\0\0{}\0\0", pairs.replace(' ', "\0"));
        [&(body.len() as u32 + 4).to_be_bytes(), body.as_bytes()].concat()
    };
    for asked in [
        "a b user own database shop",
        "a b user shop database own",
        "a b user shop",
    ] {
        let bench = crate::core::bench::Bench::new("postgres", "{}", "");
        let mut client = bench.dial(5432);
        client.say(startup(asked)).await;
        let heard = bench.accept().await.hear_bytes().await.0;
        assert_eq!(heard, startup("a b database own user own"), "{asked}");
    }
}

#[test]
fn a_startup_parameter_is_found_by_its_name_and_a_missing_one_is_empty() {
    let parameters = super::startup::Parameters::of(STARTUP).unwrap();
    assert_eq!(
        ["user", "database"].map(|name| parameters.get(name)),
        [&b"a"[..], b""]
    );
}
