//! Starting, signalling and ending processes, and what is left when the harness itself ends.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use atmostonce_sandbox::{
    Daemon, Exit, Janitor, Launch, Output, OwnThread, Run, Signal, are_asleep,
};

use crate::{eventually, line, rest, sh};

tests![
    a_command_gets_its_variables_and_folder_and_no_input,
    merged_output_keeps_its_order,
    a_missing_program_is_not_found,
    the_given_path_finds_the_program,
    a_signal_reaches_the_whole_group,
    a_descendant_in_its_own_session_outlives_the_group_and_is_seen,
    dropping_a_run_kills_stopped_and_detached_descendants,
    only_a_descendant_can_be_killed,
    the_owner_of_a_connection_is_the_child_that_made_it,
    a_probe_tells_sleep_from_work,
    a_thread_of_the_harness_is_asleep_only_while_it_waits,
    a_daemon_logs_and_dies_whole,
    a_janitor_cleans_up_when_dropped,
    nothing_survives_sigkill_of_the_harness,
    nothing_survives_sigterm_to_the_harness_and_its_supervisors,
];

async fn start(script: &str) -> (Run, Output) {
    Run::start(&sh(script)).await.unwrap()
}

fn exists(pid: &str) -> bool {
    Path::new("/proc").join(pid.trim()).exists()
}

async fn a_command_gets_its_variables_and_folder_and_no_input() {
    let env = vec![("WORD".into(), "größe".into())];
    let launch = Launch {
        env,
        dir: "/usr".into(),
        ..sh("cat; echo $WORD $(pwd); echo oops >&2; exit 3")
    };
    let (run, mut output) = Run::start(&launch).await.unwrap();
    assert_eq!(rest(&mut output.stdout).await, "größe /usr\n");
    assert_eq!(rest(&mut output.stderr).await, "oops\n");
    run.gone().await;
    assert_eq!(run.exit(), Some(Exit::Code(3)));
}

async fn merged_output_keeps_its_order() {
    let launch = Launch {
        merge_output: true,
        ..sh("echo 1; echo 2 >&2; echo 3")
    };
    let (_run, mut output) = Run::start(&launch).await.unwrap();
    assert_eq!(rest(&mut output.stdout).await, "1\n2\n3\n");
    assert_eq!(rest(&mut output.stderr).await, "");
}

async fn a_missing_program_is_not_found() {
    let launch = Launch {
        argv: vec!["no-such-program".into()],
        ..Launch::default()
    };
    let error = Run::start(&launch).await.err().unwrap();
    assert_eq!(error.kind(), ErrorKind::NotFound);
}

async fn the_given_path_finds_the_program() {
    let dir = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/bin/sh", dir.path().join("only-here")).unwrap();
    let argv = ["only-here", "-c", "exit 7"].map(Into::into).into();
    let launch = Launch {
        argv,
        env: vec![("PATH".into(), dir.path().into())],
        ..Launch::default()
    };
    let (run, _) = Run::start(&launch).await.unwrap();
    assert_eq!(run.exited().await, Exit::Code(7));
}

async fn a_signal_reaches_the_whole_group() {
    let (run, mut output) = start("sleep 600 & echo ready; wait").await;
    line(&mut output).await;
    run.signal_group(Signal::Term);
    run.gone().await;
    assert_eq!(run.exited().await, Exit::Signal(15));
}

async fn a_descendant_in_its_own_session_outlives_the_group_and_is_seen() {
    let (run, _output) = start("setsid sleep 600 &").await;
    run.group_gone().await;
    eventually(|| matches!(&run.processes()[..], [only] if only.name == "sleep")).await;
    run.kill_all();
    run.gone().await;
    assert_eq!(run.processes(), []);
}

async fn dropping_a_run_kills_stopped_and_detached_descendants() {
    let (run, mut output) = start("setsid sh -c 'echo $PPID $$; kill -STOP $$' & wait").await;
    let pids = line(&mut output).await;
    drop(run);
    assert!(!pids.split(' ').any(exists));
}

async fn only_a_descendant_can_be_killed() {
    let (run, mut output) = start("sleep 600 & echo $!; wait $!; echo $?").await;
    let (other, _) = start("exec sleep 600").await;
    run.kill_one(other.processes()[0].pid);
    run.kill_one(line(&mut output).await.parse().unwrap());
    assert_eq!(line(&mut output).await, "137");
    other.signal_group(Signal::Term);
    assert_eq!(other.exited().await, Exit::Signal(15));
}

async fn the_owner_of_a_connection_is_the_child_that_made_it() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let port = address.port();
    let script = format!("bash -c 'echo $$; read < /dev/tcp/127.0.0.1/{port}'; true");
    let (run, mut output) = start(&script).await;
    let (_connection, client) = listener.accept().await.unwrap();
    let owner = run.owner_of(client);
    assert_eq!(owner, Some(line(&mut output).await.parse().unwrap()));
    assert_eq!(run.owner_of(address), None);
}

async fn a_probe_tells_sleep_from_work() {
    let (run, mut output) = start("kill -STOP $$; echo working; while :; do :; done").await;
    let probes = [run.probe()];
    let stat = format!("/proc/{}/stat", run.processes()[0].pid);
    eventually(|| fs::read_to_string(&stat).unwrap().contains(") T ")).await;
    eventually(|| are_asleep(&probes)).await;
    run.signal_group(Signal::Continue);
    line(&mut output).await;
    assert!(!are_asleep(&probes));
    drop(run);
    assert!(are_asleep(&probes));
}

async fn a_thread_of_the_harness_is_asleep_only_while_it_waits() {
    let thread = OwnThread::current();
    assert!(!thread.is_asleep());
    std::thread::spawn(move || while !thread.is_asleep() {})
        .join()
        .unwrap();
}

async fn a_daemon_logs_and_dies_whole() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let launch = sh("setsid sleep 600 & echo $! >&2; wait");
    let daemon = Daemon::start(&launch, log.reopen().unwrap()).unwrap();
    eventually(|| fs::read_to_string(&log).unwrap().ends_with('\n')).await;
    assert_eq!(daemon.exit(), None);
    daemon.kill();
    assert_eq!(daemon.exit(), Some(Exit::Signal(9)));
    assert!(!exists(&fs::read_to_string(&log).unwrap()));
}

async fn a_janitor_cleans_up_when_dropped() {
    let dir = tempfile::tempdir().unwrap();
    let scratch = dir.path().join("scratch");
    let mark = dir.path().join("mark");
    fs::create_dir_all(scratch.join("locked/inner")).unwrap();
    fs::set_permissions(scratch.join("locked"), fs::Permissions::from_mode(0o500)).unwrap();
    let command = ["touch".into(), mark.clone().into()];
    let janitor = Janitor::start(std::slice::from_ref(&scratch), &command).unwrap();
    assert!(scratch.exists() && !mark.exists());
    drop(janitor);
    assert!(!scratch.exists() && mark.exists());
}

const HARNESS_DIR: &str = "ACT_AS_HARNESS_IN";

pub fn act_as_harness_if_asked() {
    let Some(dir) = std::env::var_os(HARNESS_DIR).map(PathBuf::from) else {
        return;
    };
    let _janitor = Janitor::start(std::slice::from_ref(&dir), &[]).unwrap();
    let log = File::create(dir.join("pids")).unwrap();
    let launch = sh("trap '' TERM HUP; setsid sleep 600 & echo $$ $!; wait");
    let _daemon = Daemon::start(&launch, log).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(600));
}

async fn nothing_survives_sigkill_of_the_harness() {
    nothing_survives("kill -KILL $0").await;
}

async fn nothing_survives_sigterm_to_the_harness_and_its_supervisors() {
    nothing_survives("kill -TERM $(cat /proc/$0/task/*/children) $0").await;
}

/// `ending` is a script that gets the harness's id.
async fn nothing_survives(ending: &str) {
    let dir = tempfile::tempdir().unwrap();
    let mut harness = Command::new(std::env::current_exe().unwrap())
        .env(HARNESS_DIR, dir.path())
        .spawn()
        .unwrap();
    let read_pids = || fs::read_to_string(dir.path().join("pids")).unwrap_or_default();
    eventually(|| read_pids().ends_with('\n')).await;
    let pids = read_pids();
    assert!(pids.split(' ').all(exists));
    let id = harness.id().to_string();
    let ended = Command::new("sh").args(["-c", ending, &id]).status();
    assert!(ended.unwrap().success());
    harness.wait().unwrap();
    eventually(|| !pids.split(' ').any(exists) && !dir.path().exists()).await;
}
