use std::{
    io::Write,
    process::{Command, Output},
};

use serde_json::{Value, json};

use crate::{
    peer::{Peer, listen, read_request},
    tls::Authority,
};

/// The command is killed if it does not end, so that a missing bound fails a test and does not hang
/// it.
fn command(arguments: &[&str]) -> Command {
    let bound = [
        "--signal=KILL",
        "30",
        env!("CARGO_BIN_EXE_lifecycle"),
        "run-1",
    ];
    let mut command = Command::new("timeout");
    command.args(bound).args(arguments);
    command
}

fn lifecycle(arguments: &[&str]) -> Output {
    command(arguments).output().unwrap()
}

/// The exit code and the report.
fn run(agent: &str, options: &[&str]) -> (i32, Value) {
    let output = lifecycle(&[&["--agent", agent], options].concat());
    (
        output.status.code().expect("it never ended"),
        serde_json::from_slice(&output.stdout).unwrap(),
    )
}

fn agent() -> Peer {
    Peer::answering(&[("/attempts", 200, "draft")])
}

#[test]
fn bad_usage_names_the_fix_and_does_not_repeat_a_password() {
    let agent = "http://127.0.0.1:0";
    let cases: [(&[&str], &str); 4] = [
        (&["--agent", "127.0.0.1"], "--agent: write a URL such as"),
        (
            &["--agent", "http://me:hunter2@127.0.0.1:0"],
            "no query, user or password",
        ),
        (&["--agent", agent, "--plugin", agent], "write NAME=URL"),
        (&["--agent", agent, "--hook-timeout", "0s"], "such as 250ms"),
    ];
    for (arguments, advice) in cases {
        let output = lifecycle(arguments);
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{said}");
        assert!(said.contains(advice) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_plugin_s_instruction_reaches_the_agent_and_its_values_reach_later_hooks() {
    let again = r#"{"set": {"seen": "yes"}, "retry": {"instruction": "cite"}}"#;
    let agent = agent();
    let critic = Peer::answering(&[("/finalize", 200, again)]);
    let report = json!({"format": 1, "ending": "exhausted", "output": "draft", "attempts": 2, "problems": []});
    assert_eq!(
        run(
            &agent.url,
            &[
                "--plugin",
                &format!("critic={}", critic.url),
                "--hook-timeout",
                "1m"
            ]
        ),
        (0, report)
    );

    let attempt = |number, instruction| json!({"run": "run-1", "attempt": number, "instruction": instruction});
    assert_eq!(
        agent.asked("/attempts"),
        [attempt(1, None), attempt(2, Some("cite"))]
    );
    let ended = json!({"run": "run-1", "ending": "exhausted", "output": "draft", "context": {"seen": "yes"}});
    assert_eq!(
        (critic.asked("/ended"), critic.asked("/cleanup")),
        (vec![ended], vec![json!({"run": "run-1"})])
    );
}

#[test]
fn a_hook_that_answers_with_an_error_or_with_nonsense_is_a_problem_and_the_run_goes_on() {
    let plugin = Peer::answering(&[
        ("/finalize", 500, "{}"),
        ("/ended", 200, "nonsense"),
        ("/cleanup", 200, ""),
    ]);
    let (code, report) = run(
        &agent().url,
        &[
            "--plugin",
            &format!("a={}", plugin.url),
            "--hook-timeout",
            "1m",
        ],
    );
    let problems =
        ["finalize", "ended"].map(|hook| json!({"name": "a", "hook": hook, "fault": "failed"}));
    assert_eq!(
        (code, &report["ending"], &report["problems"]),
        (0, &json!("finished"), &json!(problems))
    );
}

#[test]
fn an_output_has_up_to_1_mib_and_a_longer_one_or_an_error_leaves_the_run_unknown() {
    for (status, size, expected) in [
        (200, 1 << 20, 0),
        (200, (1 << 20) + 1, 3),
        (500, 1, 3),
        (404, 1, 3),
    ] {
        let agent = Peer::answering(&[("/attempts", status, &"x".repeat(size))]);
        assert_eq!(
            (run(&agent.url, &[]).0, agent.asked("/attempts").len()),
            (expected, 1),
            "{status}, {size} bytes"
        );
    }
}

#[test]
fn a_silent_agent_and_silent_hooks_are_cut_off_at_the_timeouts_that_are_given() {
    let (_listener, silent) = listen();
    let began = std::time::Instant::now();
    let options = [
        "--attempt-timeout",
        "10ms",
        "--hook-timeout",
        "10ms",
        "--plugin",
        &format!("a={silent}"),
    ];
    let (code, report) = run(&silent, &options);
    let problems =
        ["ended", "cleanup"].map(|hook| json!({"name": "a", "hook": hook, "fault": "timed-out"}));
    assert_eq!(
        (code, &report["ending"], &report["problems"]),
        (3, &json!("unknown"), &json!(problems))
    );
    assert!(
        began.elapsed() < 2 * subject_lifecycle::Limits::default().hook,
        "both hooks had the default timeout"
    );
}

#[test]
fn an_output_reaches_the_hooks_and_the_report_exactly() {
    let output = "{\"z\": 20000000000000000001,\r\n\"a\": [1e400, \"\0\u{feff}\"]} ";
    let agent = Peer::answering(&[("/attempts", 200, output)]);
    let plugin = Peer::answering(&[]);
    let (_, report) = run(
        &agent.url,
        &[
            "--plugin",
            &format!("a={}", plugin.url),
            "--hook-timeout",
            "1m",
        ],
    );
    assert_eq!(
        [&report["output"], &plugin.asked("/ended")[0]["output"]],
        [output; 2]
    );
}

#[test]
fn an_attempt_whose_connection_is_refused_is_known_not_to_have_been_sent() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let report = json!({"format": 1, "ending": "unreachable", "attempts": 0, "problems": []});
    assert_eq!(
        run(&format!("http://{}", closed.local_addr().unwrap()), &[]),
        (1, report)
    );
}

#[test]
fn a_run_whose_second_attempt_is_not_sent_keeps_the_output_of_its_first() {
    let (listener, agent) = listen();
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        drop(listener);
        read_request(&socket);
        socket
            .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\ndraft")
            .unwrap();
    });
    let critic = Peer::answering(&[("/finalize", 200, r#"{"retry": {"instruction": "cite"}}"#)]);
    let report = json!({"format": 1, "ending": "unreachable", "output": "draft", "attempts": 1, "problems": []});
    assert_eq!(
        run(
            &agent,
            &[
                "--plugin",
                &format!("a={}", critic.url),
                "--hook-timeout",
                "1m"
            ]
        ),
        (0, report)
    );
}

#[test]
fn an_agent_is_reached_over_tls_only_if_it_is_trusted() {
    let agent = agent();
    let authority = Authority::new();
    let url = format!(
        "https://localhost:{}",
        authority.front(agent.url.rsplit(':').next().unwrap().parse().unwrap())
    );
    for (trusted, code, attempts) in [(&Authority::new(), 1, 0), (&authority, 0, 1)] {
        let mut command = command(&["--agent", &url]);
        let output = command
            .env("SSL_CERT_FILE", trusted.certificate())
            .env_remove("SSL_CERT_DIR")
            .output()
            .unwrap();
        assert_eq!(
            (output.status.code(), agent.asked("/attempts").len()),
            (Some(code), attempts)
        );
    }
}
