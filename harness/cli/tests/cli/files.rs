//! Changes to files as points.

use serde_json::json;

use crate::project::{Project, Ran, explore, explore_fixture, fixture, timeless};

fn scenario(top: &str, job: &str) -> String {
    format!(
        "{top}\nsetup = 'mkdir \"$TRIAL_DIR/out\"'\n[files.disk]\npath = '${{TRIAL_DIR}}/out/'\n[job.work]\n{job}\n"
    )
}

#[test]
fn a_file_written_in_place_is_left_empty_by_a_crash_a_cancel_or_a_full_disk() {
    let ran = explore_fixture("files/report.toml", &[]);
    for fault in ["crash", "cancel", "io-error"] {
        ran.finds(
            "no-false-success",
            &format!("{fault} at disk write site/report #1"),
        );
    }
    ran.holds("crash at disk create site/report #1")
        .holds("crash-after at disk write site/report #1");
}

#[test]
fn a_renamed_file_holds_and_its_random_name_is_in_no_point() {
    let [first, second] =
        ["1", "4"].map(|jobs| explore_fixture("files/report-fixed.toml", &["--jobs", jobs]));
    let points = [
        "create site/{id} #1",
        "create site/{id} #2",
        "write site/{id} #1",
        "rename site/report #1",
    ];
    assert_eq!(
        first.exits(0).scenario()["points"],
        json!(points.map(|point| format!("disk {point}")))
    );
    assert_eq!(timeless(&first.report), timeless(&second.report));
}

#[test]
fn a_second_copy_runs_while_a_claim_is_held() {
    let plan = "overlap at disk create queue/claimed #1";
    explore_fixture("files/claim.toml", &[]).finds("at-most-once", plan);
    explore_fixture("files/claim-fixed.toml", &[])
        .exits(0)
        .holds(plan);
}

#[test]
fn an_action_runs_before_a_held_call_and_is_no_point_itself() {
    let job = r#"command = 'cd "$TRIAL_DIR/out"; : > task; atmostonce effect work; rm task || atmostonce effect work'
        [action.vanish]
        command = 'rm -f "$TRIAL_DIR/out/task"'"#;
    let ran = explore(&scenario("faults = ['vanish']", job), &[]);
    ran.finds("at-most-once", "vanish at disk remove out/task #1")
        .holds("vanish at disk create out/task #1");
}

#[test]
fn a_temporary_name_that_only_recovery_makes_is_a_point_at_depth_two() {
    let job = r#"command = 'atmostonce effect work'
        recover = 'mktemp -p "$TRIAL_DIR/out"'"#;
    let ran = explore(
        &scenario("faults = ['crash-after']", job),
        &["--depth", "2"],
    );
    ran.holds("crash-after at script effect work #1; crash-after at disk create out/{id} #1");
}

#[test]
fn a_folder_in_which_nothing_changes_is_pointed_out() {
    let ran = explore(
        &scenario("faults = ['crash']", "command = 'atmostonce effect work'"),
        &[],
    );
    ran.exits(0).says("Nothing changed under [files.disk]");
}

const LEDGER: &str = "b\na\n";

/// Runs a job that sorts a ledger in place, in a project whose `data/ledger` must come through
/// unchanged.
fn tidy(top: &str, watched: &str, ledger: &str) -> Ran {
    let job =
        format!(r#"lines=$(sort "{ledger}"); echo "$lines" >"{ledger}"; atmostonce effect tidied"#);
    let project = Project::with(".git/HEAD", "");
    project.write("data/ledger", LEDGER);
    project.write(
        "a.toml",
        format!("{top}\n[files.disk]\npath = '{watched}'\n[job.tidy]\ncommand = '{job}'"),
    );
    let ran = project.run(&["run", "a.toml", "--faults", "crash"]);
    assert_eq!(project.read("data/ledger"), LEDGER, "{}", ran.text);
    ran
}

#[test]
fn a_folder_of_the_users_has_points_and_is_never_changed() {
    tidy("", "data", "data/ledger")
        .exits(0)
        .holds("crash at disk write data/ledger #1");
}

#[test]
fn a_link_out_of_the_trial_is_never_written_through() {
    for setup in [
        r#"ln -s "$PWD/data" $TRIAL_DIR/out"#,
        r#"mkdir $TRIAL_DIR/out; ln -s "$PWD/data/ledger" $TRIAL_DIR/out"#,
        "cp -al data $TRIAL_DIR/out",
    ] {
        tidy(
            &format!("setup = '{setup}'"),
            "$TRIAL_DIR/out",
            "$TRIAL_DIR/out/ledger",
        )
        .exits(0);
    }
}

#[test]
fn no_kind_of_change_reaches_the_users_folder_even_with_no_sandbox() {
    let project = Project::new();
    let job = "cd data; echo >>sub/a; mv sub moved; mkdir sub; mv ledger sub/a; rm -r moved; ln -sf x link; \
               rmdir empty; atmostonce effect done";
    project
        .write("data/ledger", LEDGER)
        .write("data/sub/a", "a")
        .write("data/sub/b", "b");
    project.write(
        "a.toml",
        format!("[files.disk]\npath = 'data'\n[job.a]\ncommand = '{job}'"),
    );
    project
        .finish(&mut project.shell("cd data; mkdir empty; ln -s ledger link; chmod 640 sub/b"))
        .exits(0);
    let list =
        "find data -printf '%p %y %m %l\\n' -type f -printf '%p %T@\\n' -exec md5sum {} + | sort";
    let before = project.finish(&mut project.shell(list)).text;
    project
        .run(&["run", "a.toml", "--faults", "crash-after", "--no-sandbox"])
        .exits(0)
        .holds("crash-after at disk remove data/empty #1");
    assert_eq!(project.finish(&mut project.shell(list)).text, before);
}

#[test]
fn writes_through_mmap_are_pointed_out() {
    let code = "import mmap, sys; f = open(sys.argv[1], 'r+b'); mmap.mmap(f.fileno(), 1)[0] = 33";
    let job = format!(
        "command = '''echo >$TRIAL_DIR/out/a; python3 -c \"{code}\" $TRIAL_DIR/out/a; atmostonce effect a'''"
    );
    explore(&scenario("faults = ['drop-reply']", &job), &[])
        .exits(0)
        .says("through `mmap`");
}

/// Runs the report's scenario with the harness under a filter that refuses `process_vm_readv`, and
/// perhaps more.
fn report_under_filter(flags: &str) -> Ran {
    let build = format!(
        "cc {flags} -o refuse '{}'",
        fixture("files/programs/refuse.c")
    );
    let run = format!(
        "./refuse atmostonce run '{}' --faults crash",
        fixture("files/report.toml")
    );
    let project = Project::new();
    project.finish(&mut project.shell(&format!("{build} && {run}")))
}

#[test]
fn points_are_the_same_where_process_vm_readv_is_refused() {
    let ran = report_under_filter("");
    ran.finds("no-false-success", "crash at disk write site/report #1")
        .holds("crash at disk create site/report #1");
}

#[test]
fn a_tracer_that_cannot_read_a_program_is_an_error() {
    report_under_filter("-DALSO_PEEKS")
        .exits(2)
        .says("hidden from its tracer");
}
