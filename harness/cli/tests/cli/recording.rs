//! `init` and `record`: a scenario from one run of a command.

use crate::project::Project;
use crate::sandbox::{CHARGE, LOST, beside_a_server};

#[test]
fn init_writes_a_table_for_each_host_and_the_file_finds_what_the_command_does() {
    let project = Project::with(
        "pay.sh",
        format!("{CHARGE} https://pay.example.test/v1/charges"),
    );
    project.run_offline("init -- sh pay.sh").exits(0);
    let text = project.read("scenarios/pay.toml");
    for line in [
        r#"[http."pay.example.test"]"#,
        r#"# request = "POST /v1/charges""#,
    ] {
        assert!(text.contains(line), "{text}");
    }
    project
        .run_offline("run --faults drop-reply")
        .finds("at-most-once", LOST)
        .lacks("Automatic links");
}

#[test]
fn record_sends_each_request_once_keeps_no_credential_and_is_played_back() {
    let key = "sk_live_made_up_for_a_test";
    let call = format!(r#"{CHARGE} -H "Authorization: Bearer {key}" localhost:4566/v1/charges"#);
    // The database is found only after the real request, and must not cost a second one.
    let job = format!("{call} | grep real_1 && redis-cli -h cache.test ping");
    let project = Project::with("pay.sh", job);
    let record = || beside_a_server(&project, "atmostonce record saved/pay.toml -- sh pay.sh");
    record().exits(0);
    assert_eq!(project.read("seen"), "POST /v1/charges\n");
    assert!(!project.read("saved/pay.har").contains(key));

    let lost = "drop-reply at localhost-4566 POST /v1/charges #1";
    project
        .run_offline(&format!("run saved --fault '{lost}'"))
        .finds("at-most-once", lost);

    record().exits(2).says("exists already");
    assert_eq!(project.read("seen"), "POST /v1/charges\n");
}

#[test]
fn record_needs_leave_to_reach_another_machine() {
    let project = Project::new();
    project
        .run_offline("record pay.toml -- curl -fsS -d x https://pay.example.test/")
        .exits(2)
        .says("--allow-remote");
    assert!(!project.path("pay.toml").exists());
}

#[test]
fn record_trusts_a_self_signed_server_only_if_told_to_and_says_why_not() {
    let project = Project::new();
    let script = r#"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
            -subj /CN=localhost -keyout key.pem -out own.pem 2>/dev/null
        openssl s_server -accept 4443 -cert own.pem -key key.pem -www >log & trap "kill $!" EXIT
        until grep -q ACCEPT log; do sleep 0.02; done
        atmostonce record no.toml -- curl -fsS https://localhost:4443/ || :
        SSL_CERT_FILE=own.pem atmostonce record yes.toml -- curl -fsS https://localhost:4443/"#;
    project
        .offline_script(script)
        .exits(0)
        .says("SSL_CERT_FILE can name a private authority");
    assert!(!project.path("no.har").exists());
    assert!(project.read("yes.har").contains("s_server"));
}
