//! Every check, with a real program that breaks it and a twin that does not.

use crate::project::*;

#[track_caller]
fn wrong_and_fixed(check: &str, plan: &str, (top, job, tables): (&str, &str, &str)) -> Ran {
    let kind = plan.split(' ').next().unwrap();
    let script = fixture("script/checks.sh");
    let run = |twin| {
        let scenario = format!(
            "{top}\n[job.pay]\ncommand = ['sh', '{script}', '{check}', '{twin}']\n{job}\n{API}\n{tables}"
        );
        explore(&scenario, &["--faults", kind])
    };
    run("fixed").exits(0);
    let wrong = run("wrong");
    wrong.finds(check, plan);
    assert_eq!(wrong.scenario()["findings"][0]["confirmed"], true);
    wrong
}

const PLAIN: (&str, &str, &str) = ("", "", "");

#[test]
fn a_blind_retry_charges_twice() {
    wrong_and_fixed(
        "at-most-once",
        "drop-reply at api POST /v1/charges #1",
        PLAIN,
    );
}

#[test]
fn an_ignored_error_is_a_false_success() {
    wrong_and_fixed("no-false-success", "503 at api POST /v1/charges #1", PLAIN);
}

#[test]
fn a_lost_request_that_lands_late_makes_a_failure_false() {
    wrong_and_fixed(
        "no-false-failure",
        "late at api POST /v1/charges #1",
        ("", "", "[claims]\nfailed_exit = [7]"),
    );
}

#[test]
fn a_retry_from_a_spent_pipe_is_not_intact() {
    let route = "[[http.api.route]]\nrequest = 'PUT /report'";
    wrong_and_fixed(
        "intact",
        "drop-request at api PUT /report #1",
        ("", "", route),
    );
}

#[test]
fn a_helper_in_a_session_of_its_own_is_still_a_leak() {
    wrong_and_fixed(
        "no-leaks",
        "503 at api POST /v1/charges #1",
        ("", "grace = '100ms'", ""),
    )
    .says("left \"sleep\" running");
}

#[test]
fn a_call_with_no_timeout_outruns_its_deadline() {
    wrong_and_fixed(
        "settles",
        "stall-reply at api POST /v1/charges #1",
        ("stall = '1m'", "deadline = '8s'", ""),
    );
}

#[test]
fn a_crash_tears_two_effects_apart() {
    let tables = "[effects]\ncommand = 'cat \"$TRIAL_DIR/books\" || true'\n[checks]\natomic = [['debit', 'credit']]";
    wrong_and_fixed(
        "atomic",
        "crash at script effect credit #1",
        ("", "", tables),
    );
}

#[test]
fn going_on_after_an_error_breaks_the_order() {
    let tables = "[checks]\nbefore = [['admit', 'notify']]\nskip = ['no_false_success']";
    wrong_and_fixed(
        "in-order",
        "drop-request at script effect admit #1",
        ("", "", tables),
    );
}

#[test]
fn one_attempt_is_sometimes_none() {
    wrong_and_fixed(
        "at-least-once",
        "drop-request at api POST /v1/charges #1",
        ("", "", "[checks]\nat_least_once = true"),
    );
}

#[test]
fn retrying_through_an_outage_is_unbounded() {
    wrong_and_fixed(
        "bounded-retries",
        "outage at api POST /v1/charges #1",
        ("stall = '3s'", "", "[checks]\nmax_attempts = 2"),
    );
}

#[test]
fn a_secret_in_an_error_message_is_found_and_not_repeated() {
    let settings = (
        "secrets = ['API_KEY']",
        "env = { API_KEY = 'sk_live_123' }",
        "",
    );
    let ran = wrong_and_fixed("no-secrets", "503 at api POST /v1/charges #1", settings);
    assert!(!ran.text.contains("sk_live_123"));
}

#[test]
fn a_lock_that_is_left_behind_fails_the_users_own_check() {
    let tables = "[checks]\ncommand = '! [ -e \"$TRIAL_DIR/lock\" ]'";
    wrong_and_fixed("custom", "503 at api POST /v1/charges #1", ("", "", tables));
}

#[test]
fn no_part_of_a_secret_is_shown_where_output_is_cut_or_quoted() {
    let secret = format!("{}\n{}", "Zq".repeat(150), "qZ".repeat(151));
    let flood = r#"'''for _ in $(seq 99); do printf '%s.' "$KEY"; done; echo the end; false'''"#;
    for (tables, code) in [
        (format!("[job.a]\ncommand = {flood}"), 2),
        (
            "setup = 'echo \"$KEY\" the end; false'\n[job.a]\ncommand = 'true'".to_owned(),
            2,
        ),
        (
            format!("[job.a]\ncommand = 'atmostonce effect a'\n[checks]\ncommand = {flood}"),
            1,
        ),
    ] {
        let project = Project::new();
        project.write("a.toml", format!("secrets = ['KEY']\n{tables}"));
        let ran = project.finish(project.command(&["run", "a.toml"]).env("KEY", &secret));
        let all = ran.exits(code).says("the end").text.clone()
            + &project.read("reports/latest/index.html");
        assert!(!all.contains("ZqZ") && !all.contains("qZq"), "{}", ran.text);
    }
}
