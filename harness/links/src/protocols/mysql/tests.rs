use proptest::prelude::*;

use super::codec::Mysql;
use super::handshake::{Flags, LoginRequest, asks_for_tls};
use super::packet::{FULL, build};
use super::parameters::Parameters;
use super::password::{CACHING_SHA2, Challenge};
use crate::core::relay::testing::{Bench, cuts, fuzz, seeded};
use crate::core::relay::{Codec, Refusal};
use crate::protocols::sql::Catalog;

/// Protocol 4.1, with EOF packets and no query attributes.
const OLD: u32 = 1 | 1 << 9 | 1 << 15;
const NEW: u32 = OLD | 1 << 24 | 1 << 27;
const TLS: u32 = 1 << 11;
const COMPRESSION: u32 = 1 << 5 | 1 << 26;

const IN_TRANSACTION: u8 = 1;
const MORE: u8 = 8;
const CURSOR: u8 = 64;
const COLUMN: &[u8] = b"\x03def";

fn greeting(capabilities: u32) -> Vec<u8> {
    let bits = capabilities.to_le_bytes();
    let (low, high) = bits.split_at(2);
    let start = b"\x0a8.4.0\0id..scramble\0";
    [start, low, b"\xff\x02\0", high, &[0; 11], b"rest\0plugin\0"].concat()
}

fn response(capabilities: u32) -> Vec<u8> {
    [&capabilities.to_le_bytes()[..], &[0; 28], b"root\0\0"].concat()
}

fn reply(payloads: &[&[u8]]) -> Vec<u8> {
    payloads
        .iter()
        .zip(1..)
        .flat_map(|(payload, sequence)| build(sequence, &[payload]))
        .collect()
}

fn ok(status: u8) -> [u8; 9] {
    [0, 0xFC, 1, 1, 0, status, 0, 0, 0]
}

fn query(capabilities: u32, text: &str) -> Vec<u8> {
    let attributes: &[u8] = if capabilities == NEW { b"\0\x01" } else { b"" };
    build(0, &[b"\x03", attributes, text.as_bytes()])
}

/// Executes statement 7 with one parameter.
fn execute(capabilities: u32, with_types: bool, value: u8) -> Vec<u8> {
    let (count, types): (&[u8], &[u8]) = if capabilities == NEW {
        (&[1], &[1, 1, 0, 0])
    } else {
        (&[], &[1, 1, 0])
    };
    let start = b"\x17\x07\0\0\0\0\x01\0\0\0";
    let types = if with_types { types } else { &[0] };
    build(0, &[start, count, &[0], types, &[value]])
}

fn conversation(capabilities: u32) -> Vec<(Vec<u8>, Vec<u8>)> {
    let new = capabilities == NEW;
    let end = |status| {
        if new {
            vec![0xFE, 0, 0, status, 0, 0, 0]
        } else {
            vec![0xFE, 0, 0, status, 0]
        }
    };
    let eof = if new {
        Vec::new()
    } else {
        build(0, &[&end(0)])
    };
    let query = |text| query(capabilities, text);
    let prepared = reply(&[b"\0\x07\0\0\0\x01\0\x01\0\0\0\0", COLUMN]);
    vec![
        (query("SET AUTOCOMMIT = 0"), reply(&[&ok(0)])),
        (
            query("select a, b from orders; insert into payments values (1)"),
            [
                reply(&[&[2], COLUMN, COLUMN]),
                eof.clone(),
                reply(&[b"\0\xfb", b"\xfb\0", &end(MORE), &ok(IN_TRANSACTION)]),
            ]
            .concat(),
        ),
        (build(0, &[b"\x0e"]), reply(&[&ok(IN_TRANSACTION)])),
        (
            query("update orders set a = 1"),
            reply(&[b"\xff\x26\x04#23000duplicate"]),
        ),
        (query("COMMIT"), reply(&[&ok(0)])),
        (
            build(0, &[b"\x16call pay(?)"]),
            [prepared, eof.clone(), reply(&[COLUMN]), eof].concat(),
        ),
        (build(0, &[b"\x18\x07\0\0\0\0\0data"]), Vec::new()),
        (
            execute(capabilities, true, 1),
            reply(&[&[1], COLUMN, &end(CURSOR | IN_TRANSACTION)]),
        ),
        (
            build(0, &[b"\x1c\x07\0\0\0\x09\0\0\0"]),
            reply(&[b"\0\0\x01", &end(IN_TRANSACTION)]),
        ),
        (
            query("delete from jobs"),
            reply(&[b"\xff\xbd\x04#40001deadlock"]),
        ),
        (query("COMMIT"), reply(&[&ok(0)])),
    ]
}

/// As its login leaves it.
fn mysql(capabilities: u32) -> Mysql {
    let mut mysql = Mysql::new(Catalog::default());
    mysql.agreed = Flags(capabilities as usize);
    mysql
}

fn connected(capabilities: u32, cuts: Vec<usize>) -> Bench<Mysql> {
    let mut bench = Bench::new(mysql(capabilities), cuts);
    bench.exchange(&[], &reply(&[&ok(0)]));
    bench
}

fn streams(capabilities: u32) -> (Vec<u8>, Vec<u8>) {
    let (requests, replies): (Vec<_>, Vec<_>) = conversation(capabilities).into_iter().unzip();
    (
        requests.concat(),
        [reply(&[&ok(0)]), replies.concat()].concat(),
    )
}

fn old_or_new() -> impl Strategy<Value = u32> {
    prop_oneof![Just(OLD), Just(NEW)]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn however_a_conversation_is_split_it_has_the_same_points_and_no_byte_changes(
        capabilities in old_or_new(),
        cuts in cuts(),
    ) {
        let mut bench = connected(capabilities, cuts);
        for (request, reply) in conversation(capabilities) {
            bench.exchange(&request, &reply);
        }
        let names = "connect, INSERT payments, UPDATE orders, COMMIT (INSERT payments), CALL pay, \
            DELETE jobs, COMMIT";
        prop_assert_eq!(bench.names().join(", "), names);
        prop_assert_eq!((bench.to_server.drain(), bench.to_caller), streams(capabilities));
    }

    #[test]
    fn a_local_file_is_part_of_its_statement(cuts in cuts()) {
        let mut bench = connected(NEW, cuts);
        bench.request(&query(NEW, "load data local infile 'a' into table payments"));
        bench.reply(&reply(&[b"\xfba"]));
        bench.input(&reply(&[b"1\n", b"2\n", b""]));
        bench.reply(&reply(&[&ok(0)]));
        prop_assert_eq!(bench.names(), ["connect", "LOAD payments"]);
    }

    #[test]
    fn types_sent_with_an_aborted_execution_reach_the_server_with_the_next(
        capabilities in old_or_new(),
        cuts in cuts(),
    ) {
        let mut bench = connected(capabilities, cuts);
        let (prepare, prepared) = &conversation(capabilities)[5];
        bench.exchange(prepare, prepared);
        bench.to_caller.clear();
        bench.receive(&execute(capabilities, true, 1));
        let deadlock = reply(&[b"\xff\xbd\x04#40001deadlock"]);
        let replies = [reply(&[&ok(1)]), reply(&[&ok(0)]), Vec::new(), deadlock.clone()];
        for (step, expected) in ["\x1a", "ROLLBACK", "", "1213"].into_iter().enumerate() {
            let (sent, _) = bench.refuse(Refusal::Abort(0), step);
            prop_assert!(String::from_utf8_lossy(&sent).contains(expected));
            bench.reply(&replies[step]);
        }
        prop_assert_eq!(&bench.to_caller, &deadlock);

        for sent_with_types in [true, false] {
            bench.to_server.clear();
            bench.exchange(&execute(capabilities, false, 1), &reply(&[&ok(0)]));
            prop_assert_eq!(bench.to_server.drain(), execute(capabilities, sent_with_types, 1));
        }
        prop_assert_eq!(&bench.points[1], &bench.points[2]);
    }
}

#[test]
fn damaged_or_random_bytes_never_cause_a_panic_or_a_loop() {
    fuzz(|| mysql(OLD), vec![streams(OLD)]);
    fuzz(|| mysql(NEW), vec![streams(NEW)]);
}

#[test]
fn a_payload_goes_on_after_a_full_packet() {
    let mut bench = connected(OLD, vec![1 << 20]);
    let full = |sequence, start: &[u8]| build(sequence, &[start, &vec![b'x'; FULL - start.len()]]);
    let request = [full(0, b"\x03insert into blobs values ('"), build(1, &[])].concat();
    let eof = build(0, &[b"\xfe\0\0\0\0"]);
    // The row begins as an EOF packet does, and its second packet as an error does.
    let row = [full(0, b"\xfe"), build(0, &[b"\xff"])].concat();
    bench.exchange(
        &request,
        &[reply(&[&[1], COLUMN]), eof.clone(), row, eof].concat(),
    );
    assert_eq!(bench.names(), ["connect", "INSERT blobs"]);
}

#[test]
fn executions_are_repeats_only_with_the_same_parameters_whether_or_not_their_types_are_sent() {
    let mut bench = connected(NEW, Vec::new());
    let (prepare, prepared) = &conversation(NEW)[5];
    bench.exchange(prepare, prepared);
    for (with_types, value) in [(true, 1), (false, 2), (false, 1)] {
        bench.exchange(&execute(NEW, with_types, value), &reply(&[&ok(0)]));
    }
    bench.exchange(&build(0, &[b"\x18\x07\0\0\0\0\0sent ahead"]), &[]);
    bench.exchange(&execute(NEW, false, 1), &reply(&[&ok(0)]));
    assert_eq!(bench.repeats(), [3]);
}

#[test]
fn a_querys_attributes_are_not_taken_for_its_text() {
    let mut bench = connected(NEW, Vec::new());
    let attributes = b"\x03\x03\x01\x04\x01\xfe\0\x01a\x08\0\x01b\xfe\0\x01c\x04drop12345678";
    bench.exchange(
        &build(0, &[attributes, b"delete from jobs"]),
        &reply(&[&ok(0)]),
    );
    assert_eq!(bench.names(), ["connect", "DELETE jobs"]);
}

#[test]
fn the_greeting_offers_tls_and_a_client_that_insists_on_compression_is_rejected() {
    let mut offer = greeting(NEW | COMPRESSION);
    let (offered, challenge) = Flags::offer(&mut offer).unwrap();
    assert_eq!(offer, greeting(NEW | TLS));
    assert_eq!(challenge.plugin, b"plugin");
    assert!(offered.accepted_by(&response(NEW | TLS)).is_ok());
    assert!(offered.accepted_by(&response(NEW | COMPRESSION)).is_err());
}

#[test]
fn a_response_reaches_the_server_without_tls_and_one_that_is_cut_short_causes_no_panic() {
    let whole = response(NEW | TLS);
    assert_eq!(
        LoginRequest::of_response(&whole).unwrap().payload(),
        response(NEW)
    );
    for length in 0..whole.len() {
        assert!(LoginRequest::of_response(&whole[..length]).is_none());
        assert_eq!(
            Flags::offer(&mut greeting(NEW)[..length]).is_ok(),
            length >= 27
        );
    }
}

#[test]
fn only_the_start_of_a_response_with_the_flag_asks_for_tls() {
    assert!(asks_for_tls(&response(NEW | TLS)[..32]));
    assert!(!asks_for_tls(&response(NEW | TLS)) && !asks_for_tls(&response(NEW)[..32]));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn any_login_and_any_database_become_the_trials_own() {
    const NAMING: u32 = NEW | 1 << 3 | 1 << 19;
    let login = |sequence, name: &[u8], proof: &[u8]| {
        let counted = [&[proof.len() as u8], proof].concat();
        let start = &response(NAMING)[..32];
        build(
            sequence,
            &[start, name, &counted, name, CACHING_SHA2, b"\0"],
        )
    };
    let offer = [
        greeting(NAMING).strip_suffix(b"plugin\0").unwrap(),
        CACHING_SHA2,
    ]
    .concat();
    let own_proof = Challenge::new(CACHING_SHA2, b"scramblerest").scramble(b"own-password");
    let is_cached = [build(2, &[&[1, 3]]), build(3, &[&ok(0)])].concat();
    for (proof, verdict) in [(&b"proof"[..], is_cached), (b"", build(2, &[&ok(0)]))] {
        let bench = crate::core::bench::Bench::new("mysql", "{}", "");
        let (mut client, mut server) = (bench.dial(3306), bench.accept().await);
        server.say(build(0, &[&offer])).await;
        client.hear_bytes().await;
        client.say(login(1, b"shop\0", proof)).await;
        assert_eq!(
            server.hear_bytes().await.0,
            login(1, b"own\0", own_proof.as_ref().unwrap())
        );
        server.say(build(2, &[&ok(0)])).await;
        assert_eq!(client.hear_bytes().await.0, verdict);
        client.say(build(0, &[b"\x02other"])).await;
        assert_eq!(server.hear_bytes().await.0, build(0, &[b"\x02own"]));
    }
}

#[test]
fn only_a_call_that_comes_as_text_can_be_aborted_inside_its_procedure() {
    const AUTOCOMMIT: u8 = 2;
    let mut bench = connected(OLD, Vec::new());
    let done = reply(&[&ok(AUTOCOMMIT)]);
    let procedure = "create procedure p() begin delete from a; delete from b; end";
    bench.exchange(&query(OLD, procedure), &done);
    bench.exchange(&query(OLD, "call p()"), &done);
    bench.exchange(
        &build(0, &[b"\x16call p()"]),
        &reply(&[b"\0\x07\0\0\0\0\0\0\0\0\0\0"]),
    );
    bench.exchange(&build(0, &[b"\x17\x07\0\0\0\0\x01\0\0\0"]), &done);
    let is_inside = |at: usize| bench.points[at].later_aborts.concat().contains("DELETE b");
    assert_eq!([2, 3].map(is_inside), [true, false]);
}

#[test]
fn a_write_that_a_read_only_transaction_refuses_is_shown_as_a_replicas_refusal() {
    let shown = |said: &[u8]| {
        let mut bench = connected(OLD, vec![1]);
        bench.exchange(&query(OLD, "set autocommit = 1"), &reply(&[&ok(2)]));
        bench.receive(&query(OLD, "select unknown()"));
        bench.to_caller.clear();
        for (step, said) in [&ok(2)[..], said].into_iter().enumerate() {
            bench.refuse(Refusal::ReadOnly, step);
            bench.reply(&reply(&[said]));
        }
        bench.to_caller
    };
    assert!(shown(b"\xff\0\x07#25006read only")[3..].starts_with(b"\x01\xff\x0a\x05"));
    assert_eq!(shown(&ok(2)), reply(&[&ok(2)]));
}

#[test]
fn an_executions_parameters_have_their_kinds_and_one_with_none_has_no_parameters() {
    let payload = b"\x17\x07\0\0\0\0\x01\0\0\0\0\x01\x08\0\xfe\0";
    let agreed = Flags(OLD as usize);
    let parameters = Parameters::of_execute(payload, 2, agreed).unwrap();
    assert_eq!(parameters.kinds(agreed), [8, 0xFE]);
    assert!(Parameters::of_execute(payload, 0, agreed).is_none());
}

#[test]
fn a_query_has_found_something_only_if_a_row_came() {
    let mut bench = connected(NEW, Vec::new());
    let end = b"\xfe\0\0\0\0\0\0";
    bench.exchange(
        &query(NEW, "select a from jobs"),
        &reply(&[&[1], COLUMN, end]),
    );
    assert!(bench.codec.found_nothing());
    bench.exchange(
        &query(NEW, "select a from jobs"),
        &reply(&[&[1], COLUMN, b"\x01a", end]),
    );
    assert!(!bench.codec.found_nothing());
}

#[test]
fn an_execution_may_bring_attributes_although_its_statement_has_no_parameters() {
    let payload = b"\x17\x07\0\0\0\x08\x01\0\0\0\x01\0\x01\x08\0\x01a";
    let agreed = Flags(NEW as usize);
    assert_eq!(
        Parameters::of_execute(payload, 0, agreed)
            .unwrap()
            .kinds(agreed),
        [8]
    );
}

#[test]
fn a_backslash_is_no_escape_once_the_server_says_so() {
    let mut bench = connected(OLD, Vec::new());
    let no_escapes = reply(&[&[0, 0, 0, 2, 2, 0, 0]]);
    for _ in 0..2 {
        bench.exchange(&query(OLD, r"select 'a\'; delete from t"), &no_escapes);
    }
    assert_eq!(bench.names(), ["connect", "DELETE t"]);
}
