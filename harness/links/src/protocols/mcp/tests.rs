use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::task::LocalSet;
use tokio::time::timeout;

use super::lines::{Lines, Unspoken};
use crate::core::bench::Bench;
use crate::core::relay::testing::{cuts, seeded};
use crate::program::message::Channel::{self, FromCaller, FromProgram, ToCaller, ToProgram};
use crate::program::message::{Ending, Status};
use crate::program::testing::{GoBetween, keys};

struct Pipes<'a>(GoBetween<'a>);

impl Pipes<'_> {
    async fn write(&mut self, channel: Channel, line: impl ToString) {
        let line = line.to_string() + "\n";
        let end = self.0.channels.get_mut(&channel).unwrap();
        end.write_all(line.as_bytes()).await.unwrap();
    }

    /// `None` if nothing comes, and an empty line if the pipe has closed.
    async fn read(&mut self, channel: Channel) -> Option<String> {
        let mut line = String::new();
        let end = self.0.channels.get_mut(&channel).unwrap();
        let read = timeout(Duration::from_secs(1), end.read_line(&mut line));
        read.await.ok()?.unwrap();
        Some(line.trim_end_matches('\n').to_owned())
    }

    async fn reaches_server(&mut self, line: impl ToString) {
        self.write(FromCaller, line.to_string()).await;
        assert_eq!(self.read(ToProgram).await, Some(line.to_string()));
    }

    async fn reaches_client(&mut self, line: impl ToString) {
        self.write(FromProgram, line.to_string()).await;
        assert_eq!(self.read(ToCaller).await, Some(line.to_string()));
    }
}

/// Runs the talk with one server, and gives the points and the effects.
async fn talk(
    lines: &str,
    plan: &str,
    talk: impl AsyncFnOnce(&mut Pipes),
) -> (String, Vec<String>) {
    let bench = Bench::new("mcp", &keys("till", lines), plan);
    talk_on(&bench, talk).await
}

async fn talk_on(bench: &Bench, talk: impl AsyncFnOnce(&mut Pipes)) -> (String, Vec<String>) {
    let session = async {
        let mut pipes = Pipes(GoBetween::start(bench, "").await);
        while pipes.0.channels.len() < 4 {
            pipes.0.order().await;
        }
        talk(&mut pipes).await;
        (bench.points(), bench.effect_names())
    };
    LocalSet::new().run_until(session).await
}

fn call(id: u32, tool: &str) -> Value {
    let params = json!({ "name": tool, "arguments": { "order": 42 } });
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params })
}

fn result(id: u32, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

#[tokio::test(start_paused = true)]
async fn all_passes_unchanged_and_only_accepted_calls_of_writing_tools_are_effects() {
    let (points, effects) = talk("", "", async |pipes| {
        pipes.reaches_client("Listening on stdio").await;
        (pipes.reaches_server(r#"{ "id":"a", "method":"tools/list" }"#)).await;
        let tools = json!([{ "name": "look", "annotations": { "readOnlyHint": true } }]);
        (pipes.reaches_client(json!({ "id": "a", "result": { "tools": tools } }))).await;
        for (id, tool) in [(1, "look"), (2, "charge"), (3, "refund"), (4, "ask")] {
            pipes.reaches_server(call(id, tool)).await;
        }
        // The server's own request has the id of a call that is open.
        (pipes.reaches_client(r#"{"id":2,"method":"roots/list"}"#)).await;
        pipes.reaches_server(result(2, json!({}))).await;
        (pipes.reaches_server(r#"{"method":"notifications/progress"}"#)).await;
        for (id, said) in [
            (3, json!({ "isError": true })),
            (4, json!({ "resultType": "input_required" })),
            (2, json!({})),
            (1, json!({})),
        ] {
            pipes.reaches_client(result(id, said)).await;
        }
        pipes.0.channels.remove(&FromCaller);
        assert_eq!(pipes.read(ToProgram).await.unwrap(), "");
        pipes.0.channels.remove(&FromProgram);
        pipes.0.report_exit(3, false).await;
        assert_eq!(pipes.0.ending().await, Ending::of(Status::Code(3)));
    })
    .await;
    assert_eq!(
        points.replace("tools/call ", ""),
        "tools/list #1, look #1, charge #1, refund #1, ask #1"
    );
    assert_eq!(effects, ["tools/call charge"]);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_reply_closes_both_pipes_and_counts_a_call_that_it_cuts_off() {
    let plan = "drop-reply at link tools/call charge #1";
    let (_, effects) = talk("", plan, async |pipes| {
        pipes.reaches_server(call(1, "charge")).await;
        pipes.reaches_server(call(2, "mail")).await;
        pipes.write(FromProgram, result(1, json!({}))).await;
        assert_eq!(pipes.read(ToCaller).await.unwrap(), "");
        assert_eq!(pipes.read(ToProgram).await.unwrap(), "");
        assert_eq!(pipes.0.ending().await, Ending::injected());
    })
    .await;
    assert_eq!(effects, ["tools/call charge", "tools/call mail"]);
}

#[tokio::test(start_paused = true)]
async fn other_calls_go_past_a_stall_and_a_cancellation_ends_it_with_the_pipes_open() {
    let plan = "stall-request at link tools/call charge #1";
    let (_, effects) = talk("", plan, async |pipes| {
        pipes.write(FromCaller, call(1, "charge")).await;
        pipes.reaches_server(call(2, "mail")).await;
        pipes.reaches_client(result(2, json!({}))).await;
        let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } });
        pipes.reaches_server(cancel).await;
        tokio::time::sleep(crate::core::testing::STALL * 2).await;
        pipes.reaches_server(call(3, "charge")).await;
        pipes.reaches_client(result(3, json!({}))).await;
    })
    .await;
    assert_eq!(effects, ["tools/call mail", "tools/call charge"]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_stops_its_server_ends_a_stall() {
    let plan = "stall-reply at link tools/call charge #1";
    talk("", plan, async |pipes| {
        pipes.reaches_server(call(1, "charge")).await;
        pipes.write(FromProgram, result(1, json!({}))).await;
        assert_eq!(pipes.read(ToCaller).await, None);
        pipes.0.report_exit(0, true).await;
        assert_eq!(pipes.read(ToCaller).await.unwrap(), "");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_reply_comes_once_the_client_has_asked_again() {
    let plan = "slow-reply at link tools/call charge #1";
    talk("", plan, async |pipes| {
        pipes.reaches_server(call(1, "charge")).await;
        let late = result(1, json!({})).to_string();
        pipes.write(FromProgram, &late).await;
        assert_eq!(pipes.read(ToCaller).await, None);
        pipes.reaches_server(call(2, "charge")).await;
        assert_eq!(pipes.read(ToCaller).await, Some(late));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_status_is_an_error_for_each_call_of_a_batch() {
    let plan = "503-after at link tools/call charge + tools/call mail #1";
    let (_, effects) = talk("", plan, async |pipes| {
        (pipes.reaches_server(json!([call(1, "charge"), call(2, "mail")]))).await;
        let replies = json!([result(2, json!({ "isError": true })), result(1, json!({}))]);
        pipes.write(FromProgram, replies).await;
        let heard: Value = pipes.read(ToCaller).await.unwrap().parse().unwrap();
        assert_eq!(heard[1]["id"], 2);
        assert_eq!(heard[0]["error"]["code"], -32603);
    })
    .await;
    assert_eq!(effects, ["tools/call charge"]);
}

#[tokio::test(start_paused = true)]
async fn a_route_with_a_reply_keeps_its_call_from_the_server() {
    let route = r#"
        [[route]]
        request = "tools/call charge"
        effect = "charge {body.params.arguments.order}"
        dedupe = "{body.params.arguments.order}"
        reply = { text = "paid {body.params.arguments.order}" }
    "#;
    let (_, effects) = talk(route, "", async |pipes| {
        for id in [1, 2] {
            pipes.write(FromCaller, call(id, "charge")).await;
            let heard: Value = pipes.read(ToCaller).await.unwrap().parse().unwrap();
            assert_eq!(heard["id"], id);
            assert_eq!(heard["result"]["content"][0]["text"], "paid 42");
        }
        assert_eq!(pipes.read(ToProgram).await, None);
    })
    .await;
    assert_eq!(effects, ["charge 42"]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_with_half_a_surrogate_pair_or_a_nan_meets_its_fault() {
    for value in [r#""\"\\\ud83d""#, "NaN", "[-Infinity]"] {
        let plan = "drop-reply at link tools/call charge #1";
        let (_, effects) = talk("", plan, async |pipes| {
            pipes.reaches_server(call(1, "charge")).await;
            let reply = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"a":{value}}}}}"#);
            pipes.write(FromProgram, reply).await;
            assert_eq!(pipes.read(ToCaller).await.unwrap(), "", "{value}");
        })
        .await;
        assert_eq!(effects, ["tools/call charge"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_cannot_be_read_is_an_error_and_a_log_that_quotes_one_is_not() {
    let bench = Bench::new("mcp", &keys("till", ""), "");
    talk_on(&bench, async |pipes| {
        pipes.reaches_server(call(1, "charge")).await;
        (pipes.reaches_client(r#"[debug] got {"jsonrpc":"2.0"}"#)).await;
        assert_eq!(bench.errors(), "");
        pipes.reaches_client(r#"{"jsonrpc":"2.0","id":1,"#).await;
        assert!(bench.errors().contains("which request it answers"));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_only_partly_for_the_server_is_an_error() {
    let route = "route = [{ request = 'tools/call charge', reply = { text = 'paid' } }]";
    let bench = Bench::new("mcp", &keys("till", route), "");
    talk_on(&bench, async |pipes| {
        let batch = json!([call(1, "charge"), call(2, "mail")]);
        pipes.write(FromCaller, batch).await;
        assert_eq!(pipes.read(ToProgram).await, None);
        assert!(bench.errors().contains("cannot be split"));
    })
    .await;
}

#[test]
fn headers_and_endless_lines_are_refused() {
    let mut lines = Lines::default();
    lines.push(b"Content-Length: 2\r\n\r\n{}");
    assert_eq!(lines.next_line(), Err(Unspoken::Headers));
    let mut lines = Lines::default();
    lines.push(&vec![b' '; 64 * 1024 * 1024 + 1]);
    assert_eq!(lines.next_line(), Err(Unspoken::TooLong));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn however_a_stream_is_split_it_has_the_same_lines(text in "[a{}é\r\n]{0,80}", cuts in cuts()) {
        let mut lines = Lines::default();
        let mut found = Vec::new();
        let mut rest = text.as_bytes();
        let mut cuts = cuts.iter().cycle();
        while !rest.is_empty() {
            lines.push(rest.split_off(..rest.len().min(*cuts.next().unwrap())).unwrap());
            found.extend(std::iter::from_fn(|| lines.next_line().unwrap()));
        }
        found.extend(lines.rest());
        prop_assert_eq!(found, Vec::from_iter(text.split_inclusive('\n')));
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeline_tells_a_tools_error_from_its_question() {
    let bench = Bench::new("mcp", &keys("till", ""), "");
    talk_on(&bench, async |pipes| {
        for (id, said) in [
            (1, json!({ "isError": true })),
            (2, json!({ "resultType": "input_required" })),
        ] {
            pipes.reaches_server(call(id, "charge")).await;
            pipes.reaches_client(result(id, said)).await;
        }
    })
    .await;
    let answers = bench
        .visits()
        .into_iter()
        .map(|visit| visit.answer.unwrap().text);
    assert_eq!(Vec::from_iter(answers), ["isError", "input required"]);
}

#[test]
fn a_message_may_have_64_mib_and_no_more() {
    let mut lines = Lines::default();
    lines.push(&vec![b'x'; 64 << 20]);
    assert_eq!(lines.next_line(), Ok(None));
    lines.push(b"\n");
    assert_eq!(lines.next_line(), Err(Unspoken::TooLong));
}
