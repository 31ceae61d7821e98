//! However the harness ends, its programs end too.

use std::fs;
use std::path::Path;
use std::process::{Child, Stdio};

use crate::project::*;
use crate::servers::{signal, wait_until};

/// Under a fault, the job starts a detached child, says where everything is, and waits for ever.
const HANGS: &str = r#"
clock = "real"
faults = ["drop-request"]
[job.a]
command = '''atmostonce effect a || {
    setsid sleep 600 & echo "/proc/$$ /proc/$! $TRIAL_DIR" >new; mv new alive; wait; }'''
"#;

/// Starts a run of `a.toml`, and waits until its job has made the file `alive`.
fn start(project: &Project) -> Child {
    let mut command = project.command_writing_here("run a.toml");
    let harness = command.stdout(Stdio::null()).spawn().unwrap();
    wait_until("the job ran", || project.path("alive").exists());
    harness
}

fn interrupt(name: &str) -> (Project, Option<i32>) {
    let project = Project::with("a.toml", HANGS);
    let harness = start(&project);
    let alive = project.read("alive");
    let places = || alive.trim().splitn(3, ' ').map(Path::new);
    assert!(places().all(Path::exists));

    let code = signal(harness, name);
    wait_until("nothing was left", || !places().any(Path::exists));
    (project, code)
}

#[test]
fn ctrl_c_and_sigterm_leave_a_partial_report_and_nothing_else() {
    for signal in ["INT", "TERM"] {
        let (project, code) = interrupt(signal);
        let report = project.json("reports/latest/report.json");
        let scenario = &report["scenarios"][0];
        assert_eq!(code, Some(3));
        assert_eq!(scenario["complete"], false);
        assert_eq!(scenario["stopped"], "interrupted");
        assert_eq!(scenario["trials"][0]["verdict"], "held");
    }
}

#[test]
fn sigkill_leaves_no_program_and_no_folder() {
    let (project, code) = interrupt("KILL");
    assert_eq!(code, None);
    let reports = fs::read_dir(project.path("reports/latest")).unwrap();
    assert_eq!(reports.count(), 0);
}
