//! The skipping clock, and when it is not used. No test measures time: one that waited in real time
//! would time out.

use crate::project::{API, Project, explore, explore_fixture, fixture, inject};

const STALL: &str = "stall-reply at api POST /refunds #1";
const CURL: &str = "curl -fsS -d order=7 $API_URL/refunds";

fn scenario(command: &str) -> String {
    format!("[http.api]\nenv = 'API_URL'\n[job.refund]\ncommand = '''{command}'''\n")
}

#[test]
fn a_retry_after_a_quarter_of_an_hour_is_found() {
    let ran = explore_fixture("clock/refund.toml", "--faults stall-reply,stall-request");
    ran.finds("at-most-once", STALL)
        .holds("stall-request at api POST /refunds #1")
        .lacks("real clock")
        .lacks("Nobody hung up");
    explore_fixture("clock/refund-fixed.toml", &["--fault", STALL])
        .exits(0)
        .holds(STALL);
}

#[test]
fn a_deadline_is_on_the_trials_clock() {
    let with_limit =
        |seconds| scenario(&format!("{CURL} --max-time {seconds}")) + "deadline = '2m'";
    inject(&with_limit(150), STALL).finds("settles", STALL);
    inject(&with_limit(40), STALL).exits(0).holds(STALL);
}

#[test]
fn time_does_not_jump_while_a_request_is_on_its_way() {
    let split = format!("python3 '{}' ", fixture("clock/programs/split.py"));
    let large =
        "head -c 30000000 /dev/zero | curl -fsS --max-time 60 --data-binary @- $API_URL/refunds";
    for command in [split.as_str(), large] {
        let ran = explore(&scenario(command), "--clock skip --faults crash");
        ran.exits(0).holds("");
    }
}

#[test]
fn a_go_program_times_out_on_the_skipping_clock_with_cgo_and_without() {
    let source = fixture("clock/programs/patient.go");
    for cgo in [0, 1] {
        let project = Project::with("pay.toml", scenario("./patient"));
        let build = format!("CGO_ENABLED={cgo} go build '{source}'");
        project.finish(&mut project.shell(&build)).exits(0);
        let ran = project.run(&["run", "pay.toml", "--fault", STALL]);
        ran.finds("at-most-once", STALL).lacks("real clock");
    }
}

#[test]
fn a_program_with_a_cleared_environment_times_out_on_the_skipping_clock() {
    let scenario = scenario(&format!("env -i {CURL} --max-time 600 || {CURL}"));
    let ran = inject(&scenario, STALL);
    ran.finds("at-most-once", STALL).lacks("real clock");
}

#[test]
fn a_program_in_a_pid_namespace_times_out_on_the_skipping_clock() {
    let apart = "unshare --map-current-user --pid --fork";
    let scenario = scenario(&format!("{apart} {CURL} --max-time 600 || {CURL}"));
    let ran = inject(&scenario, STALL);
    ran.finds("at-most-once", STALL).lacks("real clock");
}

/// The shim cannot wake a program that has its own use for SIGURG.
const UNSKIPPABLE: &str = "perl -e '$SIG{URG} = sub {}; sleep 100'";

#[test]
fn a_wait_that_cannot_be_skipped_puts_the_scenario_on_the_real_clock() {
    let scenario = scenario(&format!(
        "[ -z \"$ATMOSTONCE_CLOCK\" ] || {UNSKIPPABLE}; {CURL}"
    ));
    let reason = "`perl` waits in a way that the clock cannot shorten";
    explore(&scenario, "--faults 503")
        .exits(0)
        .says("Trials ran on the real clock")
        .says(reason);
    explore(&scenario, "--clock skip")
        .exits(2)
        .says("time cannot be skipped")
        .says(reason);
}

#[test]
fn such_a_wait_under_a_fault_puts_only_that_trial_on_the_real_clock() {
    let back_off = format!("[ -z \"$ATMOSTONCE_CLOCK\" ] || {UNSKIPPABLE}");
    let scenario = scenario(&format!("{CURL} || {{ {back_off}; {CURL}; }}"));
    inject(&scenario, "503 at api POST /refunds #1")
        .exits(0)
        .says("Some trials ran on the real clock, because `perl`");
}

#[test]
fn with_no_sandbox_time_is_skipped_only_when_asked() {
    explore(&scenario(CURL), "--no-sandbox --faults 503")
        .exits(0)
        .says("Trials ran on the real clock, because --no-sandbox");
    let sleepy = scenario(&format!("sleep 1000; {CURL}"));
    explore(&sleepy, "--no-sandbox --faults 503 --clock skip")
        .exits(0)
        .says("Time was skipped, though --no-sandbox");
}

#[test]
fn a_server_outside_the_trial_puts_the_scenario_on_the_real_clock() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let port = address.port();
    let direct = scenario(&format!("bash -c ': < /dev/tcp/127.0.0.1/{port}'; {CURL}"));
    explore(&direct, &format!("--faults 503 --allow {address}"))
        .exits(0)
        .says(&format!("localhost:{port}, in `allow`, has a clock"));
    let project = Project::with("pay.toml", scenario(CURL));
    let folder = project.path("").display().to_string();
    let ran = project.run(&["run", "pay.toml", "--faults", "503", "--allow", &folder]);
    ran.exits(0).lacks("real clock");
    let linked =
        scenario(CURL) + &format!("[http.bank]\nenv = 'BANK_URL'\nupstream = 'http://{address}'");
    explore(&linked, "--faults 503")
        .exits(0)
        .says("`bank` has a clock of its own");
}

#[test]
fn the_exit_of_a_java_program_outlasts_neither_its_deadline_nor_its_grace() {
    let program = fixture("clock/Lingering.java");
    let job = format!(
        "[job.pay]\ncommand = \"java '{program}'; exit $?\"\ndeadline = '2m'\ngrace = '1m'\n"
    );
    let ran = explore(&(job + API), "--clock skip --faults cancel");
    ran.exits(0).holds("cancel at api POST /v1/charges #1");
}
