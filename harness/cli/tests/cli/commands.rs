//! What `run`, `replay`, `points`, `init` and `merge` print and write.

use std::fs;

use insta::assert_snapshot;
use serde_json::Value;

use crate::project::*;

const RETRY: &str = "pay() { curl -fsS -d order=42 $API_URL/v1/charges; }\npay || pay\n";
const FAILS_AT_ONCE: &str = "[job.a]\ncommand = 'atmostonce effect a'\n[checks]\ncommand = 'false'";
const REPLAY: &str = "reports/latest/replays/charge-1.json";
const ONE_LINE: &str = "--http API_URL -- sh charge.sh";

fn retrying() -> Project {
    Project::with("charge.sh", RETRY)
}

fn run(project: &Project, options: &str) -> Ran {
    project.run(&format!("run --stall 10m {options} {ONE_LINE}"))
}

fn without_times(test: impl FnOnce()) {
    let filters = vec![
        (r" in \d+\.\d s", " in 0.0 s"),
        (r#"time="[\d.]+""#, r#"time="0""#),
        (r"curl: \(.*", "curl: ..."),
    ];
    insta::with_settings!({ filters => filters }, { test() });
}

#[test]
fn a_finding_says_what_happened_why_it_is_wrong_and_how_to_replay_it() {
    let project = retrying();
    let ran = run(&project, "");
    let replay = project.read(REPLAY);
    let replayed = retrying()
        .write("kept.json", &replay)
        .run("replay kept.json");
    without_times(|| {
        assert_snapshot!("run", ran.exits(1).text);
        assert_snapshot!("replay_file", replay);
        assert_snapshot!("replay", replayed.exits(1).text);
    });
    project.write("charge.sh", "curl -fsS -d order=42 $API_URL/v1/charges");
    project
        .run(&["replay", REPLAY])
        .exits(0)
        .says("every check held");
}

#[test]
fn the_stored_reports_have_their_promised_shape() {
    let project = retrying();
    let ran = run(&project, "--faults 503,503-after");
    without_times(|| {
        assert_snapshot!("report", format!("{:#}", timeless(&ran.report)));
        assert_snapshot!("junit", project.read("reports/latest/junit.xml"));
    });
}

#[test]
fn the_report_is_the_same_at_any_number_of_jobs_and_from_four_shards() {
    let project = retrying();
    let options = "--depth 2 --faults drop-request,drop-reply,late,crash,cancel";
    let report = |more: &str| timeless(&run(&project, &format!("{options} {more}")).report);
    let whole = report("--jobs 1");
    assert_eq!(report("--jobs 8"), whole);

    for shard in ["1", "2", "3", "4"] {
        report(&format!("--shard {shard}/4 --out {shard}"));
    }
    fs::remove_dir_all(project.path("reports")).unwrap();
    let merged = project.run("merge 3 1 4 2");
    assert_eq!(timeless(&merged.exits(1).report), whole);
    project.refuses("merge 1 2 4", "missing: shard 3/4");
    project.refuses("merge 1 2 2 3 4", "shard 2/4 is repeated");
    project.refuses("merge reports/latest", "is not a shard");
    run(&project, "--shard 3/4 --out 3 --faults 503");
    project.refuses("merge 1 2 3 4", "different scenarios or options");
}

#[test]
fn a_shard_that_pruned_is_not_merged_with_one_that_did_not() {
    let project = retrying();
    run(&project, "--faults 503 --shard 1/2 --out 1 --no-prune").exits(0);
    run(&project, "--faults 503 --shard 2/2 --out 2").exits(0);
    project.refuses("merge 1 2", "different scenarios or options");
}

#[test]
fn a_random_run_shrinks_what_fails() {
    let project = retrying();
    let options = "--random 20 --seed 3 --depth 2 --faults drop-request,drop-reply";
    let ran = run(&project, options);
    ran.finds("at-most-once", "drop-reply at api POST /v1/charges #1")
        .says("20 plans sampled at depth 2, with --seed 3");
}

#[test]
fn a_pinned_fault_runs_alone_and_is_inconclusive_if_it_never_fires() {
    let project = retrying();
    let first = "--fault 'drop_request at api post /v1/charges'";
    let ran = run(
        &project,
        &format!("{first} --fault '429 at api POST /v1/charges #2'"),
    );
    assert_eq!(ran.exits(0).trials().len(), 2);
    run(&project, "--fault 'crash at api POST /v1/charge #1'")
        .exits(3)
        .says("The baseline has `api POST /v1/charges #1`");
    run(&project, "--fault 'abort at api POST /v1/charges #1'")
        .exits(2)
        .says("`abort` does not apply");
}

#[test]
fn a_plan_can_be_pasted_as_it_is_printed_even_with_a_semicolon_in_a_point() {
    let plan = "drop-request at script point a; b #1; crash at script effect c #1";
    let job = "[job.a]\ncommand = 'atmostonce point \"a; b\"; atmostonce effect c'";
    let ran = inject(job, plan);
    let first = &ran.exits(0).trials()[1]["faults"][0];
    assert_eq!(first, "drop-request at script point a; b #1");
}

#[test]
fn a_pinned_fault_is_not_said_to_be_tried_when_the_baseline_already_fails() {
    inject(FAILS_AT_ONCE, "crash at script effect a")
        .exits(1)
        .says("No fault was tried");
}

#[test]
fn a_name_of_any_length_fits_in_a_timeline() {
    let name = "a".repeat(70_000);
    let job = format!("[job.{name}]\ncommand = 'atmostonce effect a || true'");
    explore(&job, "--faults drop-request").exits(1);
}

#[test]
fn a_spent_budget_is_inconclusive() {
    let job = "[job.a]\ncommand = 'atmostonce effect a || while :; do :; done'";
    let ran = explore(job, "--budget 2s");
    ran.exits(3).says("budget ran out");
    assert_eq!(ran.scenario()["complete"], false);
}

#[test]
fn cases_and_accepts_decide_the_exit_code_and_a_failed_case_replays() {
    let project = retrying();
    let with = |tables: &str| {
        let job = "faults = ['503-after']\n[job.pay]\ncommand = 'sh charge.sh'";
        project.write("pay.toml", format!("{job}\n{API}{tables}"));
        project.run("run pay.toml")
    };
    let accept = "[[accept]]\ncheck = 'at-most-once'\nreason = 'refunded nightly'\n";
    with(accept).exits(0).says("Reason: refunded nightly");
    let stale = "[[accept]]\ncheck = 'intact'\nreason = 'old'";
    with(&format!("{accept}{stale}"))
        .exits(1)
        .says("remove it: intact (old)");
    let case = "[[case]]
        name = 'lost'
        faults = ['503 at api POST /v1/charges']
        effects = { 'charge 42' = 0 }";
    with(&format!("{accept}{case}"))
        .exits(1)
        .says("case \"lost\" did not match: \"charge 42\" happened 1 time, not 0");
    project
        .run("replay reports/latest/replays/pay-2.json")
        .exits(1)
        .says("case \"lost\" did not match");
}

#[test]
fn init_writes_the_scenario_that_the_flags_stand_for() {
    let project = retrying();
    let init = format!("init --rerun {ONE_LINE}");
    project.run(&init).exits(0);
    assert_snapshot!("init", project.read("scenarios/charge.toml"));
    let points = project.run("points scenarios/charge.toml");
    assert_snapshot!("points", points.exits(0).text);
    let from_file = project.run("run --faults crash-after").report;
    let from_flags = run(&project, "--rerun --faults crash-after");
    assert_eq!(timeless(&from_file), timeless(&from_flags.exits(1).report));
    project.refuses(&init, "exists already");
    project.refuses("init charge.sh/a.toml", "cannot make the folder charge.sh");
}

#[test]
fn points_counts_the_trials_that_run_makes_with_the_same_options() {
    let project = Project::with(
        "sound.toml",
        "faults = ['drop-request', 'drop-reply', 'crash']\n[job.a]\n\
         command = 'atmostonce effect a'",
    );
    project.write("failing.toml", FAILS_AT_ONCE);
    for options in [
        "sound.toml --shard 1/3",
        "sound.toml --random 1",
        "sound.toml --fault 'crash at script effect a'",
        "failing.toml",
    ] {
        let trials = project.run(&format!("run {options}")).trials().len();
        let points = project.run(&format!("points {options}"));
        points.exits(0).says(&format!("would make {trials} trial"));
    }
    let pointless = project.run("points sound.toml --faults abort");
    pointless
        .exits(2)
        .says("Point  script effect a #1")
        .says("none of the chosen faults applies");
}

#[test]
fn out_keeps_every_file_that_the_harness_did_not_write() {
    let project = retrying();
    run(&project, "--faults 503-after").exits(1);
    let replay = project.read(REPLAY);
    project.write("reports/latest/replays/kept.json", &replay);
    project.write("reports/latest/notes.txt", "mine");
    run(&project, "--faults 503").exits(0);
    assert!(!project.path(REPLAY).exists());
    assert_eq!(project.read("reports/latest/replays/kept.json"), replay);
    assert_eq!(project.read("reports/latest/notes.txt"), "mine");

    for (folder, file, text) in [
        ("data", "report.json", "{}"),
        ("site", "index.html", r#"<a href="atmostonce">"#),
    ] {
        project.write(&format!("{folder}/{file}"), text);
        run(&project, &format!("--out {folder}"))
            .exits(2)
            .says("was not written by atmostonce");
        assert_eq!(project.read(&format!("{folder}/{file}")), text);
    }
}

#[test]
fn a_finding_outranks_a_report_that_cannot_be_written() {
    let project = retrying();
    project.write(REPLAY, "mine");
    run(&project, "--faults 503-after")
        .exits(1)
        .says("was not written by atmostonce");

    let spoil = "echo mine >out/junit.xml; atmostonce effect a";
    let command = format!("run --out out --faults crash -- sh -c '{spoil}'");
    let mut command = project.command_writing_here(&command);
    project.finish(&mut command).exits(2).says("2 held");
}

#[test]
fn credentials_reach_no_report() {
    let project = Project::new();
    let pay = "pay() { curl -vfsS -H 'Authorization: Bearer tok_12345' \
               -b sid=cookie_$((400+56)) -d order=42 $API_URL/v1/charges; }; \
               echo postgres://me:hunter2@db/x cookie_$((400+56)); pay || pay";
    let mut command = project.command("run --faults 503-after --http API_URL -- sh -c");
    let ran = project.finish(command.arg(pay));
    let replayed = project.run("replay reports/latest/replays/sh-1.json");
    let mut everything = ran.exits(1).text.clone() + &replayed.exits(1).says("[redacted]").text;
    for name in "report.json details.json junit.xml index.html replays/sh-1.json".split(' ') {
        everything += &project.read(&format!("reports/latest/{name}"));
    }
    for secret in ["tok_12345", "cookie_456", "hunter2"] {
        assert!(!everything.contains(secret), "{secret}");
    }
}

#[test]
fn a_replay_from_a_later_release_or_of_something_else_is_refused() {
    let project = Project::with("new.json", r#"{"format": 99}"#);
    project.refuses("replay new.json", "upgrade atmostonce");
    project.write("other.json", "<html>");
    project.refuses("replay other.json", "is not a replay file");
}

#[test]
fn the_published_schema_and_completions_come_from_the_code() {
    let project = Project::new();
    let printed: Value = serde_json::from_str(&project.run("schema").exits(0).text).unwrap();
    let published = project.json(&fixture("../docs/scenario.schema.json"));
    let fix = "run: atmostonce schema > docs/scenario.schema.json";
    assert_eq!(printed, published, "{fix}");
    project.run("completions bash").exits(0).says("--fail-fast");
}
