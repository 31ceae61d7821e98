//! What counts as caught, and what does not.

use atmostonce_sim::{Exit, Host, Sim, Stub};
use serde_json::json;

use super::*;

#[test]
fn a_caught_guard_has_its_check_its_plan_and_a_replay_that_needs_the_change() {
    let project = shop(NO_RETRY);
    let ran = audit(&project, &[]);
    ran.exits(0)
        .says("Caught  no retry")
        .says(PLAN)
        .says("1 caught");
    let guard = &guards(&project)[0];
    assert_eq!(guard["verdict"], "caught");
    assert_eq!(guard["check"], "at-most-once");
    assert_eq!(guard["caught_by"], "exploration");
    assert_eq!(guard["faults"], json!([PLAN]));
    assert_eq!(guard["change"]["line"], 3);

    let replay = format!("reports/latest/{}", guard["replay"].as_str().unwrap());
    project.run(&["replay", &replay]).exits(0);
    project.write("shop/pay.sh", RETRIES);
    project.run(&["replay", &replay]).exits(1);
}

#[test]
fn a_survivor_names_the_scenarios_that_missed_it_and_outranks_an_invalid_guard() {
    let project = shop(&format!("{}{LOGGED}", NO_RETRY.replace("exit 1", "gone")));
    audit(&project, &[])
        .exits(1)
        .says("- echo charging")
        .says("Missed by pay.toml")
        .says("does not occur");
    assert_eq!(each(&project, "verdict"), ["invalid", "survived"]);
    assert_eq!(guards(&project)[1]["missed_by"], json!(["pay.toml"]));
}

#[test]
fn a_change_that_breaks_the_baseline_or_the_build_is_invalid() {
    let broken = NO_RETRY
        .replace("'exit 1'", "'set -e'")
        .replace("'atmostonce effect charge'", "'exit 1'");
    let unbuildable = format!("{}build = 'sh -n pay.sh'", LOGGED.replace("''", "'if'"));
    let project = shop(&(broken + &unbuildable));
    audit(&project, &[]).exits(2).says("it does not build");
    assert_eq!(each(&project, "verdict"), ["invalid", "invalid"]);
}

#[test]
fn nothing_is_caught_if_the_unchanged_copy_fails() {
    let project = shop(&(tested("tested", "pay.sh", ["set -e", ""], "false") + LOGGED));
    project.write("shop/pay.sh", RETRIES);
    audit(&project, &[])
        .exits(2)
        .says("the unchanged copy does not hold")
        .says("at-most-once");
    assert_eq!(each(&project, "verdict"), ["invalid", "invalid"]);
}

#[test]
fn a_pinned_case_gets_the_credit_only_where_exploration_is_not_enough() {
    let gives_up = LOGGED.replace("'echo charging'", "'atmostonce claim charge unknown'");
    let gives_up = gives_up.replace("''", "'atmostonce claim charge done'");
    let project = shop(&format!("{NO_RETRY}{gives_up}"));
    let scenario = SCENARIO.replace("'drop-request', ", "");
    let case = format!("name = 'lost'\nfaults = [{PLAN:?}]\nclaims = {{ charge = 'unknown' }}\n");
    project.write("shop/pay.toml", format!("{scenario}[[case]]\n{case}"));
    let script = "atmostonce effect charge || { atmostonce claim charge unknown; exit 1; }\n";
    project.write("shop/pay.sh", script);
    audit(&project, &[]).exits(0);
    assert_eq!(each(&project, "caught_by"), ["exploration", "case"]);
}

#[test]
fn an_accepted_finding_and_a_stale_accept_catch_nothing() {
    let mends = NO_RETRY
        .replace("'exit 1'", "'|| atmostonce effect charge'")
        .replace("'atmostonce effect charge'", "''");
    let project = shop(&format!("{mends}{LOGGED}"));
    project.write("shop/pay.sh", RETRIES);
    let accept = "[[accept]]\ncheck = 'at-most-once'\nreason = 'known'\n";
    project.write("shop/pay.toml", format!("{SCENARIO}{accept}"));
    audit(&project, &[]).exits(1);
    assert_eq!(each(&project, "verdict"), ["survived", "survived"]);
}

#[test]
fn a_test_catches_by_failing_but_not_by_a_syntax_error_and_python_sees_every_change() {
    let test = "python3 -c 'import limit; assert limit.TRIES == 1'";
    // Each change keeps the file's size, which with its time is all that Python's cache goes by.
    let changes = [
        ("more", ["= 1", "= 2"]),
        ("other", ["= 5", "= 6"]),
        ("unreadable", ["= 1", "= ("]),
    ];
    let guards = changes.map(|(name, change)| tested(name, "limit.py", change, test));
    let project = shop(&guards.concat());
    project.write("shop/limit.py", "TRIES = 1\nWAIT = 5\n");
    audit(&project, &[]).exits(1);
    assert_eq!(each(&project, "verdict"), ["caught", "survived", "invalid"]);
    assert_eq!(each(&project, "caught_by"), ["test", "", ""]);
}

#[test]
fn a_failure_that_does_not_repeat_is_no_catch() {
    let test = "grep -q charging pay.sh || ! mkdir failed-once";
    let retries_once = "{ mkdir \"$ONCE\" && atmostonce effect charge; }";
    let scenario = NO_RETRY.replace("atmostonce effect charge", retries_once);
    let project = shop(&(logged(test) + &scenario));
    project.write("shop/pay.toml", SCENARIO.replace("'drop-request', ", ""));
    let outside = Project::new();
    audit_with(
        &project,
        &[],
        "ONCE",
        outside.path("retried").to_str().unwrap(),
    )
    .exits(3);
    assert_eq!(each(&project, "verdict"), ["inconclusive"; 2]);
    for message in each(&project, "message") {
        assert!(message.contains("not when it was run again"), "{message}");
    }
}

/// The guard's test is a simulation of this very program, whose result file is the evidence.
#[test]
fn a_simulation_catches_with_its_finding_but_not_by_proving_nothing() {
    if let Ok(role) = std::env::var("ROLE") {
        let stub = Stub::new().effect("POST /charges", "charge");
        let tries: usize = role.parse().unwrap();
        let job = move |host: Host| async move {
            for _ in 0..tries {
                if host.http_client("api").post("/charges", "").await.is_ok() {
                    return Exit::done();
                }
            }
            Exit::unknown("not charged")
        };
        let sim = Sim::new("pay").stub("api", stub).job("job", job);
        return sim.faults(&["drop-reply"]).check();
    }
    let test = format!(
        "ROLE=$(cat tries) '{}' --exact {}",
        std::env::current_exe().unwrap().display(),
        std::thread::current().name().unwrap()
    );
    let guards = ["2", "0"].map(|tries| tested(tries, "tries", ["1", tries], &test));
    let project = shop(&guards.concat());
    audit(project.write("shop/tries", "1"), &[])
        .exits(2)
        .says("with drop-reply at api POST /charges #1")
        .says("the simulation proves nothing");
    assert_eq!(each(&project, "check"), ["at-most-once", ""]);
    assert_eq!(each(&project, "caught_by"), ["exploration", ""]);
}

#[test]
fn a_test_that_hangs_is_a_timeout() {
    let guard = tested("ends", "t.sh", ["true", "sleep 600"], "sh t.sh");
    let project = shop(&format!("timeout = '3s'\n{guard}"));
    project.write("shop/t.sh", "true\n");
    audit(&project, &[]).exits(3).says("did not end within 3s");
    assert_eq!(each(&project, "verdict"), ["timeout"]);
}

#[test]
fn an_audit_that_runs_out_of_budget_is_inconclusive() {
    let project = shop(&format!("build = 'sleep 600'\n{NO_RETRY}"));
    audit(&project, &["--budget", "3s"]).exits(3);
    assert_eq!(each(&project, "verdict"), ["inconclusive"]);
}

#[test]
fn what_one_guard_built_is_not_left_for_the_next() {
    let built = format!("{NO_RETRY}build = 'cp pay.sh bin/pay && chmod +x bin/pay'\n");
    let unbuilt = LOGGED
        .replace("pay.sh", "notes")
        .replace("echo charging", "note");
    let project = shop(&format!("path = ['bin']\n{built}{unbuilt}"));
    project
        .write("shop/pay.toml", SCENARIO.replace("sh pay.sh", "pay"))
        .write("shop/bin/.keep", "")
        .write("shop/notes", "note");
    audit(&project, &[]).exits(1);
    assert_eq!(each(&project, "verdict"), ["caught", "survived"]);
}

#[test]
fn a_scenario_that_outlasts_the_guards_timeout_is_a_timeout() {
    let project = shop(&(LOGGED.replace("''", "'sleep 0.6'") + "timeout = '500ms'\n"));
    let ran = audit(&project, &["--clock", "real"]);
    ran.exits(3).says("did not end within 500ms");
    assert_eq!(each(&project, "verdict"), ["timeout"]);
}

#[test]
fn a_test_does_not_catch_a_change_that_breaks_the_baseline() {
    let project = shop(&(LOGGED.replace("''", "'exit 1'") + "test = 'grep charging pay.sh'\n"));
    audit(&project, &[]).exits(2);
    assert_eq!(each(&project, "verdict"), ["invalid"]);
}
