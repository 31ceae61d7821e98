use proptest::prelude::*;

use super::codec::Redis;
use super::scripts::Scripts;
use crate::core::relay::testing::{Bench, cuts, fuzz, seeded};
use crate::core::relay::{Awaits, Codec, Refusal, Unspoken};

fn redis() -> Redis {
    Redis::new(Scripts::default())
}

fn command(words: &str) -> Vec<u8> {
    let strings = words
        .split(' ')
        .map(|word| format!("${}\r\n{word}\r\n", word.len()));
    format!(
        "*{}\r\n{}",
        words.split(' ').count(),
        strings.collect::<String>()
    )
    .into_bytes()
}

/// Lines, apart by `|`. The attribute's own byte is written `@`.
fn lines(script: &str) -> Vec<u8> {
    script
        .split_terminator('|')
        .flat_map(|line| format!("{}\r\n", line.replace('@', "|")).into_bytes())
        .collect()
}

/// A command, its reply, and its point.
const CONVERSATION: [(&str, &str, &str); 21] = [
    ("ping", "+PONG", ""),
    ("get a\r\nb", "$-1", "GET"),
    ("MULTI", "+OK", "MULTI"),
    ("GET a", "+QUEUED", "GET"),
    ("incrby a 1", "+QUEUED", "INCRBY"),
    ("DEL b", "+QUEUED", "DEL"),
    ("EXEC", "*3|$4|\r\n\r\n|:1|*-1", "EXEC (INCRBY)"),
    ("EXEC", "-ERR EXEC without MULTI", "EXEC"),
    ("LRANGE a 0 -1", "*3|$7|message|$0||*0", "LRANGE"),
    (
        "SUBSCRIBE a b",
        "*3|$9|subscribe|$1|a|:1|*3|$9|subscribe|$1|b|:2",
        "SUBSCRIBE",
    ),
    (
        "PSUBSCRIBE c*",
        "*3|$7|message|$1|a|$1|x|*3|$10|psubscribe|$2|c*|:3",
        "PSUBSCRIBE",
    ),
    ("PING", "*4|$8|pmessage|$2|c*|$1|c|$1|x|*2|$4|pong|$0||", ""),
    (
        "UNSUBSCRIBE",
        "*3|$11|unsubscribe|$1|a|:2|*3|$11|unsubscribe|$1|b|:1",
        "UNSUBSCRIBE",
    ),
    ("RESET", "+RESET", ""),
    ("HELLO 3", "%2|+proto|:3|+modules|~0", ""),
    (
        "HGETALL h",
        ">2|$10|invalidate|*1|$1|h|@1|+ttl|,1.5|%2|#t|_|(12|=5|txt:a",
        "HGETALL",
    ),
    ("SUBSCRIBE a", ">3|$9|subscribe|$1|a|:1", "SUBSCRIBE"),
    (
        "LRANGE a 0 -1",
        ">3|$7|message|$1|a|$1|x|*1|$7|message",
        "LRANGE",
    ),
    ("CLIENT REPLY SKIP", "", ""),
    ("SET a 1", "", "SET"),
    ("EVAL x 0", "!3|ERR", "EVAL"),
];

fn streams() -> (Vec<u8>, Vec<u8>) {
    (
        CONVERSATION
            .iter()
            .flat_map(|turn| command(turn.0))
            .collect(),
        CONVERSATION.iter().flat_map(|turn| lines(turn.1)).collect(),
    )
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn however_a_conversation_is_split_it_has_the_same_points_and_no_byte_changes(cuts in cuts()) {
        let mut bench = Bench::new(redis(), cuts);
        for (request, reply, _) in CONVERSATION {
            bench.exchange(&command(request), &lines(reply));
        }
        let mut names = CONVERSATION.map(|turn| turn.2).to_vec();
        names.retain(|name| !name.is_empty());
        prop_assert_eq!(bench.names(), names);
        let (caller, server) = streams();
        prop_assert_eq!((bench.to_server.drain(), &bench.to_caller), (caller.clone(), &server));

        let mut unsplit = Bench::new(redis(), Vec::new());
        unsplit.endure(&caller, &server, false).unwrap();
        prop_assert_eq!(bench.points, unsplit.points);
    }

    #[test]
    fn inline_commands_are_points_and_empty_ones_get_no_reply(cuts in cuts()) {
        let mut bench = Bench::new(redis(), cuts);
        bench.exchange(b"\r\n", b"");
        bench.exchange(b"*0\r\n", b"");
        bench.exchange(b"incr  a\n", b":1\r\n");
        prop_assert_eq!(bench.names(), ["INCR"]);
    }

    #[test]
    fn a_refused_script_is_reworded_only_if_it_tried_to_write(cuts in cuts()) {
        let mut bench = Bench::new(redis(), cuts);
        let push = ">2|$10|invalidate|_|";
        let wrote = "-ERR Write commands are not allowed from read-only scripts. script: x";
        let refused = "-READONLY You can't write against a read only replica.";
        let unknown = "-NOSCRIPT No such";
        for (reply, seen) in [("*1|:1", "*1|:1"), (unknown, unknown), (wrote, refused)] {
            bench.receive(&command("evalsha x 0"));
            prop_assert_eq!(bench.refuse(Refusal::ReadOnly, 0), (command("EVALSHA_RO x 0"), false));
            bench.reply(&lines(&format!("{push}{reply}")));
            bench.push(&lines(push));
            let expected = lines(&format!("{push}{seen}|{push}"));
            prop_assert_eq!(std::mem::take(&mut bench.to_caller), expected);
        }
    }
}

#[test]
fn damaged_or_random_bytes_never_cause_a_panic_or_a_loop() {
    fuzz(redis, vec![streams()]);
}

#[test]
fn a_command_is_a_write_unless_it_is_known_not_to_be() {
    let mut bench = Bench::new(redis(), Vec::new());
    for name in [
        "GET",
        "CONFIG",
        "MULTI",
        "EXEC",
        "BLPOP",
        "EVAL",
        "MY.MODULE",
    ] {
        bench.exchange(&command(name), b"+OK\r\n");
    }
    let writes: Vec<_> = bench
        .points
        .iter()
        .filter(|point| point.write)
        .map(|point| &point.name)
        .collect();
    assert_eq!(writes, ["BLPOP", "EVAL", "MY.MODULE"]);
}

#[test]
fn commands_are_repeats_only_with_the_same_script_arguments_and_database() {
    let long = "x".repeat(crate::core::relay::HEAD);
    let [long_a, long_b] = ["a", "b"].map(|end| format!("SET k {long}{end}"));
    let mut bench = Bench::new(redis(), Vec::new());
    for words in [
        "EVALSHA a1 0 get",
        "EVALSHA a2 0 get",
        "EVALSHA a1 0 ack",
        &long_a,
        &long_b,
        "GET 1",
        "GET 2",
    ] {
        bench.exchange(&command(words), b"+OK\r\n");
    }
    for words in ["GET 2", "SELECT 1", "GET 2"] {
        bench.exchange(&command(words), b"+OK\r\n");
    }
    assert_eq!(bench.repeats(), [7]);
}

#[test]
fn a_script_that_holds_several_commands_is_named_for_the_one_that_its_first_argument_picks() {
    let mut bench = Bench::new(redis(), Vec::new());
    let load = "SCRIPT LOAD if(c=='fetch')then\nelseif(c==\t\"ack\")then\nend";
    for words in [
        load,
        "EVALSHA a1 1 key ack 7",
        "EVALSHA a1 1 ack token",
        "EVAL return(s=='paid') 0 paid",
    ] {
        bench.exchange(&command(words), b"+OK\r\n");
    }
    assert_eq!(bench.names(), ["SCRIPT", "EVALSHA ack", "EVALSHA", "EVAL"]);
}

#[test]
fn enormous_counts_are_only_counted() {
    let mut bench = Bench::new(redis(), Vec::new());
    bench.request(&command("GET a"));
    bench.reply(&lines(
        "%9223372036854775807|%9223372036854775807|$9223372036854775807|x",
    ));
    assert_eq!(bench.codec.awaits(), Awaits::Server);
}

#[test]
fn other_protocols_are_rejected_by_their_first_line() {
    assert!(redis().read_request(b"\x16").is_err());
    for start in [&b"GET / HTTP/1.1\r\n"[..], b"\0", &[b'x'; 70_000]] {
        assert!(matches!(redis().read_request(start), Err(Unspoken(_))));
    }
}

#[test]
fn a_plain_read_leaves_nothing_and_a_queued_command_only_its_place_in_the_queue() {
    use atmostonce_model::Footprint::*;
    let mut bench = Bench::new(redis(), Vec::new());
    for (request, reply, footprint) in [
        ("GET a", "$-1", Nothing),
        ("SCRIPT FLUSH", "+OK", Lasting),
        ("XREAD BLOCK 1 STREAMS a $", "*-1", Lasting),
        ("MULTI", "+OK", Queued),
        ("INCR a", "+QUEUED", Queued),
        ("EXEC", "*1|:1", Lasting),
        ("MULTI", "-NOPERM no", Queued),
        ("INCR a", ":2", Lasting),
    ] {
        bench.exchange(&command(request), &lines(reply));
        let described = bench.points.last().unwrap();
        assert_eq!(described.footprint, footprint, "{request}");
    }
}

#[test]
fn a_reply_that_is_nothing_is_told_from_one_that_holds_nothing() {
    let mut bench = Bench::new(redis(), Vec::new());
    for (reply, answer) in [
        ("$-1", "nil"),
        ("*1|$-1", "ok"),
        ("_", "nil"),
        (":-1", "ok"),
    ] {
        bench.exchange(&command("SET a 1 NX"), &lines(reply));
        assert_eq!(bench.codec.answer().text, answer, "{reply}");
    }
}

#[test]
fn a_replica_runs_reads_and_discards_a_transaction_only_if_that_writes() {
    for (before, last, is_run) in [
        (&[][..], "GET a", true),
        (&[], "FUNCTION LIST", true),
        (&[], "SET list 1", false),
        (&["MULTI", "GET a"], "EXEC", true),
        (&["MULTI", "INCR a"], "EXEC", false),
    ] {
        let mut bench = Bench::new(redis(), Vec::new());
        before
            .iter()
            .for_each(|words| bench.exchange(&command(words), b"+OK\r\n"));
        bench.receive(&command(last));
        let (sent, _) = bench.refuse(Refusal::ReadOnly, 0);
        assert_eq!(sent == command(last), is_run, "{before:?} {last}");
    }
}

#[test]
fn a_poll_has_found_nothing_only_if_its_reply_is_nil_or_an_empty_list() {
    let mut bench = Bench::new(redis(), Vec::new());
    for (reply, is_nothing) in [
        ("*0", true),
        ("$-1", true),
        ("*1|:1", false),
        (":0", false),
        ("+1", false),
    ] {
        bench.exchange(&command("EVAL x 0"), &lines(reply));
        assert_eq!(bench.codec.found_nothing(), is_nothing, "{reply}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_login_becomes_the_trials_own_unless_the_trial_has_made_its_user() {
    let bench = crate::core::bench::Bench::new("redis", "{}", "");
    let mut client = bench.dial(6379);
    client.say(command("HELLO 2 AUTH app word")).await;
    let mut server = bench.accept().await;
    let mut answers = async |words: &str| {
        assert_eq!(server.hear().await.as_bytes(), command(words), "{words}");
        server.say("+OK\r\n").await;
    };
    for words in [
        "AUTH own own-password",
        "SELECT own",
        "HELLO 2 AUTH own own-password",
    ] {
        answers(words).await;
    }
    for (said, heard) in [
        ("ACL GETUSER app", "ACL GETUSER app"),
        ("AUTH app word", "AUTH own own-password"),
        ("ACL SETUSER app", "ACL SETUSER app"),
        ("AUTH app word", "AUTH app word"),
    ] {
        client.say(command(said)).await;
        answers(heard).await;
    }
}
