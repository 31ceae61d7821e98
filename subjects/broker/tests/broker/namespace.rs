//! Commands in a PID namespace, and a broker that may not make one.

use std::fs::{self, File};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::{Rig, expect_exit, signal};

/// A user with no privileges, whoever runs the tests.
pub const UNPRIVILEGED: [&str; 3] = ["unshare", "--map-user=1000", "--map-group=1000"];
/// The limit is that of a new user namespace, and ends with it.
const FORBIDDEN: [&str; 6] = [
    "unshare",
    "--map-root-user",
    "sh",
    "-c",
    "echo 0 >/proc/sys/user/max_pid_namespaces && exec \"$@\"",
    "sh",
];
/// Starts a process that sheds the broker's mark, its session and its pipes, and holds a lock for
/// as long as it lives.
const FUGITIVE: &str = "setsid bash -c 'ulimit -S -x 9; exec 9>lock; flock 9; echo $$ >ready; cd \
    /; exec sleep 100' >/dev/null 2>&1 & until [ -s ready ]; do sleep 0.02; done";

async fn assert_freed(rig: &Rig) {
    assert!(
        File::open(rig.root.path().join("workspaces/w/lock"))
            .unwrap()
            .try_lock()
            .is_ok()
    );
    assert_eq!(rig.lease().await, Value::Null);
}

#[tokio::test]
async fn a_dead_workers_descendants_are_proved_gone_and_its_workspace_is_freed() {
    for launcher in [&[][..], &UNPRIVILEGED] {
        let rig = Rig::launched_by(launcher, &[]).await;
        let turn = rig.start_shell("t", &format!("{FUGITIVE}; sleep 100"));
        rig.pid("ready").await;
        signal(rig.worker("t"), Signal::KILL);
        assert_eq!(rig.result_of(turn).await["status"], "unknown");
        assert_freed(&rig).await;
        assert_eq!(rig.shell("next", "true").await["status"], "exited");
    }
}

#[tokio::test]
async fn the_next_broker_has_the_same_proof() {
    let mut rig = Rig::new(&[]).await;
    let command = rig
        .finish_unwatched(&format!("{FUGITIVE}; kill -KILL $PPID; sleep 100"))
        .await;
    rig.start_broker(&[]).await;
    assert_eq!(rig.shell("t", &command).await["status"], "unknown");
    assert_freed(&rig).await;
}

#[tokio::test]
async fn a_namespace_that_cannot_be_looked_for_proves_nothing() {
    let mut rig = Rig::new(&[]).await;
    let command = rig.finish_unwatched("kill -KILL $PPID").await;
    rig.script("sed -i 's/pid:/another:/' spool/*/namespace")
        .await;
    rig.start_broker(&[]).await;
    assert_eq!(rig.shell("t", &command).await["status"], "unknown");
    assert_eq!(rig.lease().await["state"], "blocked");
}

/// The lease after a worker's death, if its namespace's first process is on record as having this
/// id, and as having started so many ticks before the process that has it now.
async fn lease_if_init_was(pid: u32, ticks_before: u64) -> Value {
    let mut rig = Rig::new(&[]).await;
    let command = rig.finish_unwatched("kill -KILL $PPID").await;
    let file = rig.spool("t").join("namespace");
    let mut record: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let started: u64 = stat.split(' ').nth(21).unwrap().parse().unwrap();
    record[1]["pid"] = pid.to_string().into();
    record[1]["start_time"] = (started - ticks_before).to_string().into();
    fs::write(file, record.to_string()).unwrap();
    rig.start_broker(&[]).await;
    assert_eq!(rig.shell("t", &command).await["status"], "unknown");
    rig.lease().await
}

#[tokio::test]
async fn a_namespace_whose_first_process_does_not_end_keeps_the_workspace_blocked() {
    // This test's own process stands in for one that is stuck in the kernel.
    let lease = lease_if_init_was(std::process::id(), 0).await;
    assert_eq!(lease["state"], "blocked");
}

#[tokio::test]
async fn a_namespace_has_ended_if_its_first_process_is_a_zombie_or_another_has_its_id() {
    let mut zombie = std::process::Command::new("true").spawn().unwrap();
    assert_eq!(lease_if_init_was(zombie.id(), 0).await, Value::Null);
    zombie.wait().unwrap();
    assert_eq!(lease_if_init_was(std::process::id(), 1).await, Value::Null);
}

#[tokio::test]
async fn a_stopped_workers_namespace_ends_once_it_is_overdue() {
    let rig = Rig::new(&["--drain", "10ms", "--slack", "10ms"]).await;
    let call = json!({ "command": "kill -STOP $PPID", "timeout_ms": 3000 });
    assert_eq!(
        rig.result_of(rig.start_turn("t", &[call])).await["status"],
        "unknown"
    );
    assert_eq!(rig.lease().await, Value::Null);
}

#[tokio::test]
async fn sigterm_to_the_worker_cancels_the_command_in_its_namespace() {
    let rig = Rig::new(&[]).await;
    let turn = rig.start_shell("t", &format!("{FUGITIVE}; sleep 100"));
    rig.pid("ready").await;
    signal(rig.worker("t"), Signal::TERM);
    assert_eq!(rig.result_of(turn).await["text"], "[cancelled]");
    assert_freed(&rig).await;
}

#[tokio::test]
async fn a_user_without_privileges_gains_none_and_keeps_its_ids() {
    let rig = Rig::launched_by(&UNPRIVILEGED, &[]).await;
    let result = rig
        .shell(
            "t",
            "id -u; id -g; echo $PPID; grep -c '^Cap[IPEA].*:.0*$' /proc/self/status",
        )
        .await;
    assert_eq!(
        result["text"],
        "[exit code 0]\n[stdout]\n1000\n1000\n2\n4\n"
    );
}

#[tokio::test]
async fn a_broker_that_may_make_no_namespace_says_so_and_a_dead_worker_blocks() {
    let mut rig = Rig::launched_by(&FORBIDDEN, &[]).await;
    assert_eq!(rig.shell("fine", "true").await["status"], "exited");
    assert_eq!(
        rig.shell("t", "kill -KILL $PPID").await["status"],
        "unknown"
    );
    expect_exit(rig.start_shell("next", "true"), 3).await;
    let errors = rig.kill_broker().await;
    assert!(
        errors.contains("commands get no PID namespace (No space left"),
        "{errors}"
    );
}

#[tokio::test]
async fn a_broker_that_has_its_namespaces_or_wants_none_warns_of_nothing() {
    for (launcher, options) in [(&[][..], &[][..]), (&FORBIDDEN, &["--no-namespace"])] {
        let mut rig = Rig::launched_by(launcher, options).await;
        rig.shell("t", "true").await;
        assert_eq!(rig.kill_broker().await, "");
    }
}

#[tokio::test]
async fn a_broker_that_may_not_mount_proc_says_so_and_runs_commands_all_the_same() {
    let mut launcher = FORBIDDEN;
    launcher[4] = "echo 0 >/proc/sys/user/max_mnt_namespaces && exec \"$@\"";
    let mut rig = Rig::launched_by(&launcher, &[]).await;
    assert_eq!(rig.shell("t", "true").await["status"], "exited");
    assert!(rig.kill_broker().await.contains("no PID namespace"));
}

#[tokio::test]
async fn a_command_that_is_refused_its_namespace_does_not_start_and_says_why() {
    let rig = Rig::launched_by(&FORBIDDEN[..2], &[]).await;
    rig.shell("forbid", "echo 0 >/proc/sys/user/max_pid_namespaces")
        .await;
    let result = rig.shell("t", "true").await;
    assert_eq!(result["status"], "not-started");
    let text = result["text"].as_str().unwrap();
    assert!(text.contains("it got no PID namespace"), "{text}");
}
