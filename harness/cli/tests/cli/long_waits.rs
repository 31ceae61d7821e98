//! Stalls that must outlast a timeout, and hangs, on both clocks.

use crate::project::{API, explore, fixture, inject};

const STALL: &str = "stall-reply at api POST /v1/charges #1";
const DROP: &str = "drop-reply at api POST /v1/charges #1";
const CURL: &str = "curl -fsS -d order=7 $API_URL/v1/charges";

fn job(command: &str) -> String {
    format!("[job.pay]\ncommand = '''{command}'''\n{API}")
}

/// Sends the charge again only once its own timeout has fired.
fn retries_after(seconds: u32) -> String {
    format!("{CURL} --max-time {seconds}; [ $? != 28 ] || {CURL}")
}

fn patient(how: &str) -> String {
    let program = fixture("clock/programs/patient.py");
    job(&format!("python3 '{program}' {how}"))
}

#[test]
fn on_the_real_clock_a_stall_waits_for_the_callers_timeout() {
    let options = ["--clock", "real", "--fault", STALL];
    explore(&job(&retries_after(4)), &options).finds("at-most-once", STALL);
}

#[test]
fn on_the_real_clock_a_stall_waits_for_a_timeout_that_only_the_kernel_knows_of() {
    let options = ["--clock", "real", "--fault", STALL];
    explore(&patient("socket-timeout"), &options).finds("at-most-once", STALL);
}

#[test]
fn a_stall_that_ends_before_the_callers_timeout_is_untried() {
    let options = ["--clock", "real", "--stall", "200ms", "--fault", STALL];
    let ran = explore(&job(&retries_after(30)), &options);
    ran.exits(3).says("the caller had yet to time out");
    assert_eq!(ran.trial(STALL)["verdict"], "untried");
}

#[test]
fn a_caller_with_no_timer_at_all_is_not_waited_for() {
    let options = ["--clock", "real", "--stall", "200ms", "--fault", STALL];
    explore(&patient("no-timeout"), &options)
        .exits(0)
        .holds(STALL);
}

#[test]
fn a_program_that_spins_through_a_stall_still_meets_its_timeout() {
    let spins = format!("while :; do :; done & {}; kill $!; wait", retries_after(1));
    inject(&job(&spins), STALL).finds("at-most-once", STALL);
}

#[test]
fn a_timeout_that_is_counted_in_short_sleeps_fires_within_a_stall() {
    inject(&patient("counts-as-it-waits"), STALL).finds("at-most-once", STALL);
}

#[test]
fn a_job_that_waits_for_ever_hangs_with_no_deadline_set() {
    for how in ["blocks", "polls"] {
        inject(&patient(how), DROP)
            .finds("settles", DROP)
            .says("still waiting 1h later");
    }
}

#[test]
fn a_long_back_off_is_no_hang_and_nor_is_what_the_baseline_takes() {
    let backs_off = job(&format!("{CURL} || {{ sleep 3500; exit 1; }}"));
    inject(&backs_off, DROP).exits(0).holds(DROP);
    let slow = job(&format!("{CURL}; status=$?; sleep 2h; exit $status"));
    inject(&slow, DROP).exits(0).holds(DROP);
    let counts = "python3 -Sc 'import time; [time.sleep(0.05) for _ in range(11000)]'";
    let counts = job(&format!("{CURL}; status=$?; {counts}; exit $status"));
    inject(&counts, DROP).exits(0).holds(DROP);
}
