use std::fs;

use atmostonce_sandbox::{
    Exit, FileCall, FileOperation, Launch, Output, Run, Signal, tracing_works,
};
use tempfile::TempDir;

use crate::{eventually, line, python, rest, sh};

tests![
    tracing_works_here,
    a_shell_and_its_children_are_seen_by_any_path,
    every_way_to_change_a_file_is_seen,
    a_static_program_is_seen,
    a_failed_call_says_no_space_and_changes_nothing,
    a_call_can_be_held_before_and_after,
    a_killed_caller_never_makes_its_call,
    sigterm_ends_a_held_caller_before_its_call,
    sigterm_ends_a_held_caller_after_its_call,
    a_caller_that_handles_sigterm_makes_its_call_once,
    a_traced_program_stops_and_continues,
    hundreds_of_threads_can_be_held_at_once,
    a_missing_program_is_not_found_under_tracing,
    a_32_bit_call_is_unreadable,
    a_bad_pointer_is_the_programs_own_error,
];

/// Runs in a new folder, with `out` in it watched.
async fn start(launch: Launch) -> (Run, Output, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("out")).unwrap();
    let launch = Launch {
        dir: dir.path().into(),
        watch: vec!["out".into()],
        merge_output: true,
        ..launch
    };
    let (run, output) = Run::start(&launch).await.unwrap();
    (run, output, dir)
}

async fn changes(launch: Launch) -> String {
    let (run, mut output, _dir) = start(launch).await;
    let mut seen = Vec::new();
    while let Some(call) = run.next_file_call().await {
        seen.push(format!("{:?} {}", call.operation, call.path.display()).to_lowercase());
    }
    assert_eq!(
        run.exit(),
        Some(Exit::Code(0)),
        "{}",
        rest(&mut output.stdout).await
    );
    seen.join(", ")
}

async fn first_write(run: &Run) -> FileCall {
    loop {
        let call = run.next_file_call().await.unwrap();
        if call.operation == FileOperation::Write {
            return call;
        }
    }
}

fn content(dir: &TempDir) -> String {
    fs::read_to_string(dir.path().join("out/a")).unwrap()
}

async fn tracing_works_here() {
    assert_eq!(tracing_works(), Ok(()));
}

async fn a_shell_and_its_children_are_seen_by_any_path() {
    let script = "set -e; echo > outside; echo > out-too; ln -s out alias; ln -s out/c dangling
        echo 1 > alias/a; cat out/a; mkdir out/sub; cd out/sub; ln ../a 'ü b'; rm \"$PWD/ü b\"; cd ../..
        : > dangling; mv outside out/in; mv out/a gone; rmdir out/sub/";
    let expected = "create a, write a, create sub, link sub/ü b, remove sub/ü b, create c, rename in, rename a, remove sub";
    assert_eq!(changes(sh(script)).await, expected);
}

async fn every_way_to_change_a_file_is_seen() {
    let code = "import os
out = os.open('out', os.O_RDONLY); source = os.open('source', os.O_CREAT | os.O_RDWR); os.pwrite(source, b'xy', 0)
a = os.dup(os.open('a', os.O_CREAT | os.O_WRONLY, dir_fd=out))
os.writev(a, [b'x']); os.pwrite(a, b'x', 0); os.sendfile(a, source, 0, 1); os.copy_file_range(source, a, 1)
os.ftruncate(a, 1); os.truncate('out/a', 0); os.fdatasync(a)
os.rename('a', 'b', src_dir_fd=out, dst_dir_fd=out); os.fsync(out); os.symlink('b', 'c', dir_fd=out)
os.close(os.open('out/c', os.O_WRONLY | os.O_TRUNC)); os.unlink('c', dir_fd=out); os.remove('out/b'); os.write(a, b'x')
t = os.open('out', os.O_TMPFILE | os.O_WRONLY); os.write(t, b'x'); os.link(f'/proc/self/fd/{t}', 'd', dst_dir_fd=out)";
    let expected = "create a, write a, write a, write a, write a, write a, write a, sync a, rename b, sync , link c, \
                    create b, remove c, remove b, write b, create {id}, write {id}, link d";
    assert_eq!(changes(python(code)).await, expected);
}

async fn a_static_program_is_seen() {
    let script = r#"echo 'int creat(const char *, int); int main() { return creat("out/a", 0600) < 0; }' > s.c
        cc -static s.c && ./a.out"#;
    assert_eq!(changes(sh(script)).await, "create a");
}

async fn a_failed_call_says_no_space_and_changes_nothing() {
    let (run, mut output, dir) = start(sh("LC_ALL=C env echo x > out/a")).await;
    first_write(&run).await.fail();
    assert!(rest(&mut output.stdout).await.contains("No space left"));
    assert_eq!(content(&dir), "");
}

async fn a_call_can_be_held_before_and_after() {
    let (run, _output, dir) = start(sh("echo x > out/a")).await;
    let call = first_write(&run).await;
    assert_eq!(
        (content(&dir).as_str(), call.pid),
        ("", run.processes()[0].pid)
    );
    assert!(call.run().await);
    assert_eq!((content(&dir).as_str(), run.processes().len()), ("x\n", 1));
    drop(call);
    assert_eq!(run.exited().await, Exit::Code(0));
}

async fn a_killed_caller_never_makes_its_call() {
    let (run, _output, dir) = start(sh("echo x > out/a")).await;
    let call = first_write(&run).await;
    run.signal_group(Signal::Kill);
    assert!(!call.run().await);
    assert_eq!(content(&dir), "");
}

async fn sigterm_ends_a_held_caller_before_its_call() {
    let threaded = "import threading as t; t.Thread(target=lambda: open('out/a', 'wb', 0).write(b'x')).start()";
    for launch in [sh("echo x > out/a"), python(threaded)] {
        let (run, _output, dir) = start(launch).await;
        let call = first_write(&run).await;
        run.signal_group(Signal::Term);
        assert!(!call.run().await);
        assert_eq!(
            (run.exited().await, content(&dir).as_str()),
            (Exit::Signal(15), "")
        );
    }
}

async fn sigterm_ends_a_held_caller_after_its_call() {
    let (run, _output, dir) = start(sh("echo x > out/a; echo y >> out/a")).await;
    let call = first_write(&run).await;
    call.run().await;
    run.signal_group(Signal::Term);
    call.caller_gone().await;
    assert_eq!(
        (run.exited().await, content(&dir).as_str()),
        (Exit::Signal(15), "x\n")
    );
}

async fn a_caller_that_handles_sigterm_makes_its_call_once() {
    let (run, mut output, dir) = start(sh("trap 'echo handled' TERM; echo x > out/a; true")).await;
    let call = first_write(&run).await;
    run.signal_group(Signal::Term);
    assert!(call.run().await);
    drop(call);
    assert!(run.next_file_call().await.is_none());
    assert_eq!(
        (line(&mut output).await.as_str(), content(&dir).as_str()),
        ("handled", "x\n")
    );
}

async fn a_traced_program_stops_and_continues() {
    let (run, _output, dir) = start(sh("echo x > out/a; : > woke")).await;
    let call = first_write(&run).await;
    run.signal_group(Signal::Stop);
    drop(call);
    eventually(|| content(&dir) == "x\n").await;
    let probes = [run.probe()];
    eventually(|| atmostonce_sandbox::are_asleep(&probes)).await;
    assert!(!dir.path().join("woke").exists());
    run.signal_group(Signal::Continue);
    assert_eq!(run.exited().await, Exit::Code(0));
}

async fn hundreds_of_threads_can_be_held_at_once() {
    let code = "import os, threading as t
for n in range(700): t.Thread(target=lambda n=n: (os.mkdir(f'out/{n}'), os.rmdir(f'out/{n}'))).start()";
    let (run, _output, _dir) = start(python(code)).await;
    for operation in [FileOperation::Create, FileOperation::Remove] {
        let mut calls = Vec::new();
        while calls.len() < 700 {
            calls.push(run.next_file_call().await.unwrap());
        }
        assert!(calls.iter().all(|call| call.operation == operation));
    }
    assert_eq!(run.exited().await, Exit::Code(0));
}

async fn a_missing_program_is_not_found_under_tracing() {
    let launch = Launch {
        argv: vec!["no-such-program".into()],
        watch: vec!["/tmp".into()],
        ..Launch::default()
    };
    assert_eq!(
        Run::start(&launch).await.err().unwrap().kind(),
        std::io::ErrorKind::NotFound
    );
}

async fn a_32_bit_call_is_unreadable() {
    let (run, _output, _dir) = start(python(
        "import ctypes; ctypes.CDLL(None).syscall(0x4000_0027)",
    ))
    .await;
    assert!(run.unreadable_call().await.contains("32-bit"));
}

async fn a_bad_pointer_is_the_programs_own_error() {
    let code = "import ctypes; assert ctypes.CDLL(None).unlink(8) == -1; open('out/a', 'w')";
    assert_eq!(changes(python(code)).await, "create a");
}
