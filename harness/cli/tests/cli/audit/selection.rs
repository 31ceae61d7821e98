//! Names, shards, survivors, and what one audit remembers for the next.

use super::*;

#[test]
fn shards_merge_into_the_whole_and_a_missing_or_foreign_one_is_refused() {
    let project = shop(&format!("{NO_RETRY}{LOGGED}"));
    audit(&project, &["--shard", "1/2", "--out", "a"]).exits(0);
    audit(&project, &["--shard", "2/2", "--out", "b"]).exits(1);
    let merge = |folders: &[&str]| project.run(&[&["merge"], folders].concat());
    merge(&["b", "a"]).exits(1).says("1 caught, 1 survived");
    assert_eq!(each(&project, "name"), ["no retry", "it is logged"]);
    let replay = format!("reports/latest/{}", each(&project, "replay")[0]);
    assert!(project.read(&replay).contains(PLAN));

    merge(&["a"]).exits(2).says("missing: shard 2/2");
    merge(&["a", "a", "b"]).exits(2).says("repeated");
    let foreign = ["--shard", "2/2", "--out", "c", "--only", "retry"];
    audit(&project, &foreign).exits(0);
    merge(&["a", "c"]).exits(2).says("different guards");
}

#[test]
fn survivors_and_only_choose_guards_and_forget_none() {
    let project = shop(&format!("{NO_RETRY}{LOGGED}"));
    let refused = |args: &[&str], why| _ = audit(&project, args).exits(2).says(why);
    refused(&["--survivors"], "no earlier audit");
    refused(&["--only", "no retyr"], "did you mean `no retry`?");
    audit(&project, &["--only", "logged"]).exits(1);
    audit(&project, &["--only", "retry"]).exits(0);
    assert_eq!(each(&project, "name"), ["no retry"]);
    audit(&project, &["--survivors"]).exits(1);
    assert_eq!(each(&project, "name"), ["it is logged"]);
}

#[test]
fn the_plan_that_caught_a_guard_is_tried_first_while_its_scenario_is_the_same() {
    let project = shop(&NO_RETRY.replace("'exit 1'", "'|| exit 1'").replace(
        "'atmostonce effect charge'",
        "'|| atmostonce effect charge; echo >>\"$RUNS\"'",
    ));
    // As likely to go wrong as the charge, so they are tried before it.
    let others = "for n in a b c; do atmostonce effect $n || code=2; done";
    project.write(
        "shop/pay.sh",
        format!("{others}\n{SCRIPT}exit ${{code:-0}}"),
    );
    let changed_runs = |code| {
        let outside = Project::with("runs", "");
        let runs = outside.path("runs");
        audit_with(&project, &["--jobs", "1"], "RUNS", runs.to_str().unwrap()).exits(code);
        outside.read("runs").len()
    };
    let first = changed_runs(0);
    assert!(changed_runs(0) < first);
    project.write("shop/pay.toml", SCENARIO.replace(", 'drop-reply'", ""));
    changed_runs(1);
}
