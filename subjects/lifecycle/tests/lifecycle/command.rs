use std::process::Command;

#[test]
fn bad_usage_names_the_fix_and_does_not_repeat_a_password() {
    let agent = "http://127.0.0.1:0";
    let cases: [(&[&str], &str); 5] = [
        (&["--agent", "127.0.0.1"], "--agent: write a URL such as"),
        (&["--agent", "http://me:hunter2@127.0.0.1:0"], "no query, user or password"),
        (&["--agent", "https://127.0.0.1:0"], "TLS proxy"),
        (&["--agent", agent, "--plugin", agent], "write NAME=URL"),
        (&["--agent", agent, "--hook-timeout", "0s"], "such as 250ms"),
    ];
    for (arguments, advice) in cases {
        let output = Command::new(env!("CARGO_BIN_EXE_lifecycle")).arg("run-1").args(arguments).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{said}");
        assert!(said.contains(advice) && !said.contains("hunter2"), "{said}");
    }
}
