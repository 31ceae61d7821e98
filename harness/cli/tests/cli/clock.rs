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
fn a_brief_program_out_of_reach_puts_the_scenario_on_the_real_clock() {
    let scenario = scenario(&format!("env -i true; {CURL}"));
    let reason = "`true` is started without LD_PRELOAD";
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
fn a_program_out_of_reach_under_a_fault_puts_that_trial_on_the_real_clock() {
    let scenario = scenario(&format!("{CURL} || env -i {CURL}"));
    let plan = "--fault '503 at api POST /refunds #1; stall-request at api POST /refunds #2'";
    explore(&scenario, plan)
        .exits(0)
        .says("Some trials ran on the real clock, because `curl`");
    explore(&scenario, &format!("{plan} --clock skip"))
        .exits(2)
        .says("time cannot be skipped");
}

#[test]
fn a_server_outside_the_trial_puts_the_scenario_on_the_real_clock() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let port = address.port();
    let direct = scenario(&format!("bash -c ': < /dev/tcp/127.0.0.1/{port}'; {CURL}"));
    explore(&direct, &format!("--faults 503 --allow {address}"))
        .exits(0)
        .says(&format!("connects to localhost:{port}"));
    let linked =
        scenario(CURL) + &format!("[http.bank]\nenv = 'BANK_URL'\nupstream = 'http://{address}'");
    explore(&linked, "--faults 503")
        .exits(0)
        .says("`bank` has a clock of its own");
}

#[test]
fn a_baseline_that_fails_only_on_the_skipping_clock_is_run_on_the_real_one() {
    let scenario = scenario(&format!("[ -z \"$LD_PRELOAD\" ] && {CURL}"));
    let project = Project::with("pay.toml", scenario);
    let mut command = project.command("run pay.toml --faults 503");
    let ran = project.finish(command.env_remove("LD_PRELOAD"));
    ran.exits(0)
        .says("the baseline failed on the skipping clock");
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
