//! Every check, with a real program that breaks it and a twin that does not.

use crate::project::*;

/// `keys` are the scenario's settings, as dotted keys.
#[track_caller]
fn wrong_and_fixed(check: &str, plan: &str, keys: &str) -> Ran {
    let kind = plan.split(' ').next().unwrap();
    let script = fixture("script/checks.sh");
    let run = |twin| {
        let job = format!("job.pay.command = ['sh', '{script}', '{check}', '{twin}']");
        explore(&format!("{job}\n{keys}\n{API}"), &["--faults", kind])
    };
    run("fixed").exits(0);
    let wrong = run("wrong");
    wrong.finds(check, plan);
    assert_eq!(wrong.scenario()["findings"][0]["confirmed"], true);
    wrong
}

#[test]
fn a_blind_retry_charges_twice() {
    wrong_and_fixed("at-most-once", "drop-reply at api POST /v1/charges #1", "");
}

#[test]
fn an_ignored_error_is_a_false_success() {
    wrong_and_fixed("no-false-success", "503 at api POST /v1/charges #1", "");
}

#[test]
fn a_lost_request_that_lands_late_makes_a_failure_false() {
    let plan = "late at api POST /v1/charges #1";
    wrong_and_fixed("no-false-failure", plan, "claims.failed_exit = [7]");
}

#[test]
fn a_reply_that_is_thrown_away_with_a_later_error_is_a_false_unknown() {
    let keys = "checks.no_false_unknown = true\n[[http.api.route]]\nrequest = 'GET /logout'";
    wrong_and_fixed("no-false-unknown", "503 at api GET /logout #1", keys);
}

#[test]
fn a_retry_from_a_spent_pipe_is_not_intact() {
    let route = "[[http.api.route]]\nrequest = 'PUT /report'";
    let plan = "drop-request at api PUT /report #1";
    wrong_and_fixed("intact", plan, route);
}

#[test]
fn a_helper_in_a_session_of_its_own_is_still_a_leak() {
    let plan = "503 at api POST /v1/charges #1";
    wrong_and_fixed("no-leaks", plan, "job.pay.grace = '100ms'").says("left \"sleep\" running");
}

#[test]
fn a_call_with_no_timeout_outruns_its_deadline() {
    let plan = "stall-reply at api POST /v1/charges #1";
    wrong_and_fixed("settles", plan, "stall = '1m'\njob.pay.deadline = '8s'");
}

#[test]
fn a_crash_tears_two_effects_apart() {
    let tables = "effects.command = 'cat \"$TRIAL_DIR/books\" || true'
        checks.atomic = [['debit', 'credit']]";
    let plan = "crash at script effect credit #1";
    wrong_and_fixed("atomic", plan, tables);
}

#[test]
fn going_on_after_an_error_breaks_the_order() {
    let tables = "[checks]\nbefore = [['admit', 'notify']]\nskip = ['no_false_success']";
    let plan = "drop-request at script effect admit #1";
    wrong_and_fixed("in-order", plan, tables);
}

#[test]
fn one_attempt_is_sometimes_none() {
    let plan = "drop-request at api POST /v1/charges #1";
    wrong_and_fixed("at-least-once", plan, "checks.at_least_once = true");
}

#[test]
fn retrying_through_an_outage_is_unbounded() {
    let plan = "outage at api POST /v1/charges #1";
    wrong_and_fixed(
        "bounded-retries",
        plan,
        "stall = '3s'\nchecks.max_attempts = 2",
    );
}

#[test]
fn a_secret_in_an_error_message_is_found_and_not_repeated() {
    let keys = "secrets = ['API_KEY']\njob.pay.env = { API_KEY = 'sk_live_123' }";
    let plan = "503 at api POST /v1/charges #1";
    wrong_and_fixed("no-secrets", plan, keys).lacks("sk_live_123");
}

#[test]
fn a_lock_that_is_left_behind_fails_the_users_own_check() {
    let tables = "[checks]\ncommand = '! [ -e \"$TRIAL_DIR/lock\" ]'";
    let plan = "503 at api POST /v1/charges #1";
    wrong_and_fixed("custom", plan, tables);
}

#[test]
fn no_part_of_a_secret_is_shown_where_output_is_cut_or_quoted() {
    let secret = format!("{}\n{}", "Zq".repeat(150), "qZ".repeat(151));
    let flood = r#"'''for _ in $(seq 99); do printf '%s.' "$KEY"; done; echo the end; false'''"#;
    let job = format!("[job.a]\ncommand = {flood}");
    let setup = "setup = 'echo \"$KEY\" the end; false'\n[job.a]\ncommand = 'true'".to_owned();
    let check = format!("[job.a]\ncommand = 'atmostonce effect a'\n[checks]\ncommand = {flood}");
    for (tables, code) in [(job, 2), (setup, 2), (check, 1)] {
        let project = Project::with("a.toml", format!("secrets = ['KEY']\n{tables}"));
        let ran = project.run_with_env("run a.toml", "KEY", &secret);
        let all = ran.exits(code).says("the end").text.clone()
            + &project.read("reports/latest/index.html");
        assert!(!all.contains("ZqZ") && !all.contains("qZq"), "{}", ran.text);
    }
}
