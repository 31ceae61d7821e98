//! Jobs and services as real processes.

use serde_json::json;

use crate::project::*;

const CHARGE: &str = "curl -fsS -d order=42 $API_URL/v1/charges";

fn job(command: &str, keys: &str) -> String {
    format!("[job.pay]\ncommand = '''{command}'''\n{keys}\n{API}")
}

#[test]
fn recover_runs_after_a_crash_and_points_count_across_runs() {
    let ran =
        explore(&job(CHARGE, &format!("recover = '{CHARGE}'")), &["--depth", "3", "--faults", "crash,crash-after"]);
    let crashes =
        |last| (1..=last).map(|n| format!("crash at api POST /v1/charges #{n}")).collect::<Vec<_>>().join("; ");
    ran.finds("at-most-once", "crash-after at api POST /v1/charges #1");
    assert_eq!(ran.trial(&crashes(2))["claims"], json!({ "charge 42": "done" }));
    assert_eq!(ran.trial(&crashes(3))["effects"], json!({}), "three attempts in all");
}

#[test]
fn a_cancelled_call_goes_on_only_if_its_process_lives() {
    let effects = |command: &str| {
        let ran = explore(&job(command, ""), &["--faults", "cancel"]);
        ran.exits(0).trial("cancel at api POST /v1/charges #1")["effects"].clone()
    };
    assert_eq!(effects(CHARGE), json!({}));
    assert_eq!(effects(&format!("python3 {}; true", fixture("http/drain.py"))), json!({ "charge 42": 1 }));
}

#[test]
fn what_ignores_sigterm_after_the_first_process_has_ended_is_a_leak() {
    let command = format!(
        "(trap '' TERM; touch $TRIAL_DIR/deaf; exec sleep 600) & until [ -e $TRIAL_DIR/deaf ]; do :; done; {CHARGE}; kill -9 $!; wait"
    );
    explore(&job(&command, "grace = '300ms'"), &["--faults", "cancel"])
        .finds("no-leaks", "cancel at api POST /v1/charges #1");
}

#[test]
fn crash_one_kills_the_caller_and_spares_its_parent() {
    let ran = explore(
        &job(&format!("{CHARGE}; [ $? = 137 ] && atmostonce effect noticed; true"), ""),
        &["--faults", "crash-one"],
    );
    assert_eq!(ran.trial("crash-one at api POST /v1/charges #1")["effects"], json!({ "noticed": 1 }));
}

#[test]
fn a_second_copy_finds_a_check_before_an_act_and_waits_at_a_lock() {
    let unlocked = "[ -e $TRIAL_DIR/sent ] || { atmostonce effect mail && touch $TRIAL_DIR/sent; }";
    let overlap = |command: &str| explore(&job(command, "overlap = true"), &["--faults", "overlap"]);
    overlap(unlocked).finds("at-most-once", "overlap at script effect mail #1");
    overlap(&format!("exec 9>$TRIAL_DIR/lock; flock 9; {unlocked}")).exits(0).holds("overlap at script effect mail #1");
}

#[test]
fn a_job_waits_for_the_one_it_is_after_and_points_name_their_process() {
    let scenario = "[job.a]\nafter = 'b'\ncommand = 'atmostonce effect second'\n[job.b]\ncommand = 'sleep 0.1; atmostonce effect first'\n\
                    [checks]\nbefore = [['first', 'second']]";
    let ran = explore(scenario, &["--faults", "drop-reply"]);
    assert_eq!(ran.exits(0).scenario()["points"], json!(["a:script effect second #1", "b:script effect first #1"]));
}

#[test]
fn a_claim_stored_too_soon_is_seen_although_recovery_repairs_it() {
    let pay =
        format!("printf '\\357\\273\\277name\\tstate\\r\\n\\r\\ncharge 42\\tpaid\\r\\n' >$TRIAL_DIR/ledger; {CHARGE}");
    let claims = "[claims]\ncommand = 'cat $TRIAL_DIR/ledger'\nmap = { paid = 'done' }";
    let ran = explore(&(job(&pay, &format!("recover = '{CHARGE}'")) + claims), &["--faults", "crash"]);
    ran.finds("no-false-success", "crash at api POST /v1/charges #1").says("The state \"state\" is not in");
    assert_eq!(ran.trial("crash at api POST /v1/charges #1")["effects"], json!({ "charge 42": 1 }));
}

#[test]
fn a_script_can_state_its_claims_and_does_nothing_outside_a_trial() {
    let says = |state| job(&format!("atmostonce effect mail || atmostonce claim mail {state}"), "");
    explore(&says("failed"), &[]).finds("no-false-failure", "drop-reply at script effect mail #1");
    explore(&says("unknown"), &[]).exits(0);
    assert_eq!(Project::new().run(&["effect", "mail"]).exits(0).text, "");
}

#[test]
fn setup_has_the_links_but_no_points_and_an_action_is_tried_before_each_point() {
    let scenario = format!(
        "setup = 'curl -fsS -d order=1 $API_URL/v1/charges && touch $TRIAL_DIR/task'\n{}[action.vanish]\ncommand = 'rm $TRIAL_DIR/task'",
        job("atmostonce point start; [ -e $TRIAL_DIR/task ] && atmostonce effect handled; true", "")
    );
    let ran = explore(&scenario, &["--faults", "vanish"]);
    ran.finds("no-false-success", "vanish at script point start #1").holds("vanish at script effect handled #1");
    assert_eq!(ran.trial("")["effects"], json!({ "handled": 1 }));
}

#[test]
fn a_service_is_started_again_and_is_given_each_request_twice() {
    let run = |flag: &str| {
        let scenario = format!(
            "[service.shop]\ncommand = 'exec python3 {} {flag}'\n[http.hook]\nenv = 'HOOK_URL'\nupstream = 'shop'\nduplicate = true\n{}",
            fixture("http/shop.py"),
            job("curl -fsS -d order=42 $HOOK_URL/paid || curl -fsS -d order=42 $HOOK_URL/paid", "")
        );
        explore(&scenario, &["--faults", "duplicate,crash-after"])
    };
    let crash = "crash-after at shop:api POST /v1/charges #1";
    run("").finds("at-most-once", "duplicate at pay:hook POST /paid #1").finds("at-most-once", crash);
    assert_eq!(run("--keyed").exits(0).trial(crash)["claims"], json!({ "charge 42": "done" }));
}

#[test]
fn a_reset_is_a_reset() {
    let ran = explore(
        &job(&format!("{CHARGE} || atmostonce effect \"curl $?\"; exit 0"), ""),
        &["--faults", "reset,drop-reply"],
    );
    assert_eq!(ran.trial("reset at api POST /v1/charges #1")["effects"]["curl 56"], 1);
    assert_eq!(ran.trial("drop-reply at api POST /v1/charges #1")["effects"]["curl 52"], 1);
}
