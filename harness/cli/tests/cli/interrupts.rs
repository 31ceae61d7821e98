//! However the harness ends, its programs end too.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::project::*;

/// Under a fault, the job starts a detached child, says where everything is, and waits for ever.
const HANGS: &str = r#"
clock = "real"
faults = ["drop-request"]
[job.a]
command = 'atmostonce effect a || { setsid sleep 600 & echo "/proc/$$ /proc/$! $TRIAL_DIR" >new; mv new alive; wait; }'
"#;

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn interrupt(signal: &str) -> (Project, Option<i32>) {
    let project = Project::new();
    let mut harness = project
        .write("a.toml", HANGS)
        .command(&["run", "a.toml"])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    eventually(|| project.path("alive").exists());
    let alive = project.read("alive");
    let places = || alive.trim().splitn(3, ' ').map(Path::new);
    assert!(places().all(Path::exists));

    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", harness.id())])
            .status()
            .unwrap()
            .success()
    );
    let code = harness.wait().unwrap().code();
    eventually(|| !places().any(Path::exists));
    (project, code)
}

#[test]
fn ctrl_c_and_sigterm_leave_a_partial_report_and_nothing_else() {
    for signal in ["INT", "TERM"] {
        let (project, code) = interrupt(signal);
        let report: serde_json::Value =
            serde_json::from_str(&project.read("reports/latest/report.json")).unwrap();
        let scenario = &report["scenarios"][0];
        assert_eq!(
            (code, &scenario["complete"], &scenario["stopped"]),
            (Some(3), &false.into(), &"interrupted".into())
        );
        assert_eq!(scenario["trials"][0]["verdict"], "held");
    }
}

#[test]
fn sigkill_leaves_no_program_and_no_folder() {
    let (project, code) = interrupt("KILL");
    assert_eq!(
        (
            code,
            fs::read_dir(project.path("reports/latest"))
                .unwrap()
                .count()
        ),
        (None, 0)
    );
}

#[test]
fn a_shared_folder_is_put_back_after_sigkill() {
    let scenario = "parallel = false\nsetup = 'true'\nclock = 'real'\n[files.disk]\npath = 'data'\n\
                    [job.a]\ncommand = ': >data/ledger; touch alive; sleep 600'";
    let project = Project::new();
    project
        .write("data/ledger", "precious")
        .write("a.toml", scenario);
    let mut harness = project
        .command(&["run", "a.toml"])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    eventually(|| project.path("alive").exists());
    assert_eq!(project.read("data/ledger"), "");
    project
        .run(&["run", "a.toml", "--out", "second"])
        .exits(2)
        .says("another run");

    harness.kill().unwrap();
    harness.wait().unwrap();
    eventually(|| project.read("data/ledger") == "precious");
}
