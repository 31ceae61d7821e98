//! Changes to files as points.

use serde_json::json;

use crate::project::{explore, explore_fixture, timeless};

fn scenario(top: &str, job: &str) -> String {
    format!(
        "{top}\nsetup = 'mkdir \"$TRIAL_DIR/out\"'\n[files.disk]\npath = '${{TRIAL_DIR}}/out/'\n[job.work]\n{job}\n"
    )
}

#[test]
fn a_file_written_in_place_is_left_empty_by_a_crash_a_cancel_or_a_full_disk() {
    let ran = explore_fixture("files/report.toml", &[]);
    for fault in ["crash", "cancel", "io-error"] {
        ran.finds("no-false-success", &format!("{fault} at disk write site/report #1"));
    }
    ran.holds("crash at disk create site/report #1").holds("crash-after at disk write site/report #1");
}

#[test]
fn a_renamed_file_holds_and_its_random_name_is_in_no_point() {
    let [first, second] = ["1", "4"].map(|jobs| explore_fixture("files/report-fixed.toml", &["--jobs", jobs]));
    let points = ["create site/{id} #1", "create site/{id} #2", "write site/{id} #1", "rename site/report #1"];
    assert_eq!(first.exits(0).scenario()["points"], json!(points.map(|point| format!("disk {point}"))));
    assert_eq!(timeless(&first.report), timeless(&second.report));
}

#[test]
fn a_second_copy_runs_while_a_claim_is_held() {
    let plan = "overlap at disk create queue/claimed #1";
    explore_fixture("files/claim.toml", &[]).finds("at-most-once", plan);
    explore_fixture("files/claim-fixed.toml", &[]).exits(0).holds(plan);
}

#[test]
fn an_action_runs_before_a_held_call_and_is_no_point_itself() {
    let job = r#"command = 'cd "$TRIAL_DIR/out"; : > task; atmostonce effect work; rm task || atmostonce effect work'
        [action.vanish]
        command = 'rm -f "$TRIAL_DIR/out/task"'"#;
    let ran = explore(&scenario("faults = ['vanish']", job), &[]);
    ran.finds("at-most-once", "vanish at disk remove out/task #1").holds("vanish at disk create out/task #1");
}

#[test]
fn a_temporary_name_that_only_recovery_makes_is_a_point_at_depth_two() {
    let job = r#"command = 'atmostonce effect work'
        recover = 'mktemp -p "$TRIAL_DIR/out"'"#;
    let ran = explore(&scenario("faults = ['crash-after']", job), &["--depth", "2"]);
    ran.holds("crash-after at script effect work #1; crash-after at disk create out/{id} #1");
}

#[test]
fn a_folder_in_which_nothing_changes_is_pointed_out() {
    let ran = explore(&scenario("faults = ['crash']", "command = 'atmostonce effect work'"), &[]);
    ran.exits(0).says("Nothing changed under [files.disk]");
}
