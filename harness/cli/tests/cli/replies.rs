//! Replies and recordings, as a scenario file gives them.

use crate::project::{Project, explore};

const LINK: &str = "[http.api]\nenv = 'API_URL'\n";

#[test]
fn a_job_that_fails_on_an_empty_reply_is_shown_a_route_that_mends_it() {
    let job = "job.pay.command = 'curl -fs -d order=42 $API_URL/orders/42/pay | grep -q id'";
    let failed = explore(&format!("{job}\n{LINK}"), &[]);
    failed.exits(2).says("A stub answered `{}`");
    let start = failed.text.find("[[http.api.route]]").unwrap();
    let route: Vec<&str> = failed.text[start..].lines().take(4).collect();
    let mended = format!("{job}\n{LINK}{}", route.join("\n"));
    explore(&mended, &["--faults", "503"])
        .exits(0)
        .holds("503 at api POST /orders/{id}/pay #1");
}

#[test]
fn replies_and_events_are_read_from_the_file() {
    let scenario = r#"
        job.ask.command = 'sh ask.sh'
        [http.api]
        env = 'API_URL'
        [[http.api.route]]
        request = 'POST /chat'
        effect = 'ask {body.q}'
        replies = [
          { text = 'to {body.q}' },
          { events = [{ event = 'a', id = 1, data = { n = 1 } }, { data = 2, b = 3 }, '[DONE]'] },
        ]"#;
    let script = r#"
        ask() {
            curl -fs --retry 1 --retry-all-errors -H "Idempotency-Key: $1" -d q=$1 $API_URL/chat
        }
        [ "$(ask one)" = 'to one' ] || exit 1
        [ "$(ask two | tr '\n' '|')" = \
          'event: a|id: 1|data: {"n":1}||data: {"b":3,"data":2}||data: [DONE]||' ]"#;
    Project::new()
        .write("chat.toml", scenario)
        .write("ask.sh", script)
        .run(&["run", "chat.toml", "--faults", "drop-reply"])
        .exits(0)
        .holds("drop-reply at api POST /chat #1")
        .holds("drop-reply at api POST /chat #2");
}

#[test]
fn a_retry_against_a_recording_is_a_duplicate() {
    let job = "job.pay.command = 'curl -fs --retry 1 -d order=42 $API_URL/charges | grep -q ch_7'";
    let recording = r#"{"log": {"entries": [{
        "request": {"method": "POST", "url": "https://pay.example.test/charges"},
        "response": {"status": 201, "content": {"text": "ch_7"}}}]}}"#;
    Project::new()
        .write("pay.toml", format!("{job}\n{LINK}recording = 'pay.har'"))
        .write("pay.har", recording)
        .run(&["run", "pay.toml", "--faults", "503-after"])
        .finds("at-most-once", "503-after at api POST /charges #1");
}

#[test]
fn keys_that_contradict_each_other_or_say_nothing_are_refused() {
    let route = |keys| format!("route = [{{ request = 'GET /', {keys} }}]");
    for (keys, why) in [
        (route("reply = {}, replies = [{}]"), "`reply` or `replies`"),
        (route("replies = []"), "list a reply"),
        (route("reply = { text = '', events = [] }"), "one body"),
        (
            route("reply.events = [{ event = \"a\\nb\", data = 1 }]"),
            "one line",
        ),
        ("recording = 'a.har'".into(), "there is no file a.har"),
        (
            "recording = 'a.har'\nupstream = 'http://localhost'".into(),
            "take one of them out",
        ),
    ] {
        explore(&format!("job.a.command = 'true'\n{LINK}{keys}"), &[])
            .exits(2)
            .says(why);
    }
}
