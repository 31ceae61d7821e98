//! Programs of several languages on the skipping clock, and what stops it.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use atmostonce_sandbox::{Clock, Exit, Launch, Run, Skip};

use crate::{python, rest, sh};

tests![
    every_wait_of_c_is_skipped,
    every_wait_of_a_static_program_is_skipped,
    every_wait_of_a_program_built_for_musl_is_skipped,
    every_clock_moves_but_those_of_cpu_time,
    a_program_of_another_user_is_skipped_without_its_vdso,
    a_cleared_environment_is_skipped_and_keeps_what_it_was_given,
    static_and_dynamic_programs_start_each_other_and_inherit_an_alarm,
    a_program_under_the_address_sanitizer_is_skipped,
    the_tracer_skips_a_sleep_a_poll_and_a_timerfd_that_go_round_the_shim,
    python_threads_and_asyncio_are_skipped,
    node_is_skipped,
    java_is_skipped_without_stopping_for_its_housekeeping,
    rust_and_tokio_are_skipped,
    processes_of_a_shell_share_one_clock,
    time_stands_while_a_thread_works,
    time_stands_while_a_program_and_its_tracer_take_turns,
    a_loop_that_counts_its_sleeps_keeps_its_pace,
    a_wait_that_a_jump_shortened_ends_though_the_trial_stays_busy,
    files_age_on_the_trials_clock,
    a_stopped_process_does_not_hold_time_back,
    a_traced_program_is_skipped,
    times_and_an_inherited_socket_limit_are_on_the_trials_clock,
    with_no_tracer_what_the_shim_misses_stops_the_clock_and_is_named,
    a_socket_with_a_time_limit_behind_a_stream_stops_the_clock,
];

struct Outcome {
    printed: String,
    skipped: u64,
    jumps: usize,
    /// If set, the run was ended there.
    unreachable: Option<String>,
}

async fn drive(launch: Launch) -> Outcome {
    let clock = Clock::new().unwrap();
    let dir = tempfile::tempdir().unwrap();
    let mut launch = Launch {
        dir: dir.path().into(),
        merge_output: true,
        ..launch
    };
    clock.prepare(&mut launch);
    let (run, mut output) = Run::start(&launch).await.unwrap();
    let probes = [run.probe()];
    let mut jumps = 0;
    let mut unreachable = None;
    while run.exit().is_none() && unreachable.is_none() {
        let quiet = clock.look(&probes);
        match quiet.map(|quiet| clock.skip(&probes, quiet, None)) {
            Some(Skip::Jumped) => jumps += 1,
            Some(Skip::Unreachable(reason)) => unreachable = Some(reason),
            _ => tokio::time::sleep(Duration::from_millis(1)).await,
        }
    }
    let exit = run.exit();
    drop(run);
    let printed = rest(&mut output.stdout).await;
    assert!(
        exit == Some(Exit::Code(0)) || unreachable.is_some(),
        "{exit:?}: {printed}"
    );
    Outcome {
        printed,
        skipped: clock.skipped().as_secs(),
        jumps,
        unreachable,
    }
}

/// The program prints how many seconds it took by its own clock. Real time counts too, and the
/// machine may be slow.
async fn takes(seconds: u64, launch: Launch) -> Outcome {
    let outcome = drive(launch).await;
    assert_eq!(outcome.unreachable, None);
    let took: f64 = outcome.printed.trim().parse().expect(&outcome.printed);
    assert!((seconds..seconds + 100).contains(&(took as u64)), "{took}");
    outcome
}

fn c_program(flags: &str, source: &str) -> Launch {
    c_program_in(&format!("cc {flags}"), source, "./a.out")
}

/// The script finds the program in `a.out`.
fn c_program_in(compiler: &str, source: &str, script: &str) -> Launch {
    let flags = "-w -std=gnu17 -Wno-implicit-function-declaration -pthread";
    let script = format!("printf %s \"$SOURCE\" | {compiler} {flags} -xc - && {script}");
    Launch {
        env: vec![("SOURCE".into(), source.into())],
        ..sh(&script)
    }
}

/// A folder to watch is the least reason to have a tracer.
fn traced(launch: Launch) -> Launch {
    Launch {
        watch: vec!["out".into()],
        ..launch
    }
}

/// The program checks its own waits.
async fn skips(seconds: u64, launch: Launch) {
    let outcome = drive(launch).await;
    assert_eq!(outcome.unreachable, None);
    assert!(outcome.skipped >= seconds, "{}", outcome.skipped);
}

const WAITS: &str = include_str!("waits.c");
const TIMES: &str = include_str!("times.c");

async fn every_wait_of_c_is_skipped() {
    skips(23_000, c_program("", WAITS)).await;
    skips(23_000, traced(c_program("", WAITS))).await;
}

async fn every_wait_of_a_static_program_is_skipped() {
    skips(23_000, traced(c_program("-static", WAITS))).await;
}

async fn every_wait_of_a_program_built_for_musl_is_skipped() {
    skips(23_000, traced(c_program_in("musl-gcc", WAITS, "./a.out"))).await;
}

async fn every_clock_moves_but_those_of_cpu_time() {
    for compiler in ["cc", "cc -static", "musl-gcc -static"] {
        skips(1900, traced(c_program_in(compiler, TIMES, "./a.out"))).await;
    }
}

/// Only root can become another user. For anyone else the program stays theirs, with its vDSO.
async fn a_program_of_another_user_is_skipped_without_its_vdso() {
    let script = "if [ $(id -u) = 0 ]; then chmod 777 .; setpriv --reuid 65534 ./a.out
        else ./a.out; fi";
    skips(1900, traced(c_program_in("cc", TIMES, script))).await;
}

async fn a_cleared_environment_is_skipped_and_keeps_what_it_was_given() {
    let script = r#"env -i A=1 LD_PRELOAD=libm.so.6 B= /bin/sh -c '
        started=$(date +%s); env -i sleep 300; env -u LD_PRELOAD sleep 300
        [ "$A,${B-unset},${LD_PRELOAD%:*}" = 1,,libm.so.6 ] && echo $(($(date +%s) - started))'"#;
    takes(600, traced(sh(script))).await;
}

async fn static_and_dynamic_programs_start_each_other_and_inherit_an_alarm() {
    let source = r#"int main(int count, char **words) {
        if (count > 1) return system(words[1]) != 0;
        pause(); }"#;
    let script = r#"started=$(date +%s)
        ./a.out 'sleep 300; ./a.out "sleep 300; date +%s > date"' || exit
        [ $(($(date +%s) - $(cat date))) -lt 100 ] || exit
        { perl -e 'alarm 300; exec "./a.out"'; } 2> /dev/null
        echo $(($(date +%s) - started))"#;
    takes(900, traced(c_program_in("cc -static", source, script))).await;
}

async fn a_program_under_the_address_sanitizer_is_skipped() {
    let script = "ASAN_OPTIONS=detect_leaks=0 ./a.out";
    let launch = c_program_in(
        "cc -fsanitize=address",
        "int main() { sleep(1000); }",
        script,
    );
    skips(900, traced(launch)).await;
}

const RAW_SLEEP: &str = "#include <sys/syscall.h>
    int main() { long time[2] = {1000, 0}; return syscall(SYS_nanosleep, time, 0); }";
const RAW_POLL: &str = "#include <sys/syscall.h>
    int main() { long time[2] = {1000, 0}; return syscall(SYS_ppoll, 0, 0, time, 0, 0); }";
const RAW_TIMER: &str = "#include <sys/syscall.h>
    int main() { long time[4] = {0, 0, 1000, 0}; int fd = timerfd_create(1, 0);
        syscall(SYS_timerfd_settime, fd, 0, time, 0); sleep(500); return read(fd, time, 8) != 8; }";

async fn the_tracer_skips_a_sleep_a_poll_and_a_timerfd_that_go_round_the_shim() {
    for source in [RAW_SLEEP, RAW_POLL, RAW_TIMER] {
        skips(900, traced(c_program("", source))).await;
    }
}

async fn python_threads_and_asyncio_are_skipped() {
    let code = "import asyncio, socket, threading, time
started = time.time()
sleeper = threading.Thread(target=time.sleep, args=(600,)); sleeper.start()
sleeper.join(300); assert sleeper.is_alive(); sleeper.join()
asyncio.run(asyncio.sleep(300))
server = socket.create_server(('127.0.0.1', 0))
try: socket.create_connection(server.getsockname(), 300).recv(1)
except TimeoutError: print(time.time() - started)";
    takes(1200, python(code)).await;
}

async fn node_is_skipped() {
    let code = "const started = Date.now();
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300e3);
        setTimeout(() => console.log((Date.now() - started) / 1e3), 600e3)";
    let mut launch = sh("exec node -e \"$0\"");
    launch.argv.push(code.into());
    takes(900, launch).await;
}

async fn java_is_skipped_without_stopping_for_its_housekeeping() {
    let script = "echo 'class A { public static void main(String[] a) throws Exception {
        long started = System.nanoTime();
        Thread.sleep(300_000);
        var latch = new java.util.concurrent.CountDownLatch(1);
        latch.await(300, java.util.concurrent.TimeUnit.SECONDS);
        var server = new java.net.ServerSocket(0, 1, java.net.InetAddress.getLoopbackAddress());
        server.setSoTimeout(300_000); var timedOut = false;
        try { server.accept(); } catch (java.net.SocketTimeoutException e) { timedOut = true; }
        if (timedOut) System.out.println((System.nanoTime() - started) / 1e9);
    } }' > A.java && java -XX:TieredStopAtLevel=1 A.java";
    assert!(takes(900, sh(script)).await.jumps < 100);
}

const RUST_PROGRAM: &str = "ACT_AS_RUST_PROGRAM";

pub fn act_as_rust_program_if_asked() {
    if std::env::var_os(RUST_PROGRAM).is_none() {
        return;
    }
    let started = Instant::now();
    let wait = Duration::from_secs(300);
    std::thread::sleep(wait);
    let (_sender, receiver) = std::sync::mpsc::channel::<()>();
    receiver.recv_timeout(wait).unwrap_err();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
    client.set_read_timeout(Some(wait)).unwrap();
    let error = client.read(&mut [0]).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::WouldBlock);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::sleep(wait).await });
    println!("{}", started.elapsed().as_secs());
    std::process::exit(0);
}

async fn rust_and_tokio_are_skipped() {
    let mut launch = sh(&format!("{RUST_PROGRAM}=1 exec \"$0\""));
    launch.argv.push(std::env::current_exe().unwrap().into());
    takes(1200, launch).await;
}

async fn processes_of_a_shell_share_one_clock() {
    let script = "started=$(date +%s); sleep 300 & sleep 200; wait
        timeout 300 sleep infinity; [ $? = 124 ] || exit
        mkfifo never; bash -c 'read -t 300 <> never'; echo $(($(date +%s) - started))";
    takes(900, sh(script)).await;
}

async fn time_stands_while_a_program_and_its_tracer_take_turns() {
    let script = "started=$(date +%s); sleep 1000 &
        dd if=/dev/zero of=/dev/null bs=1 count=30000 status=none
        echo $(($(date +%s) - started))";
    takes(0, traced(sh(script))).await;
}

async fn time_stands_while_a_thread_works() {
    let code = "import hashlib, threading, time
started = time.time()
worker = threading.Thread(target=hashlib.pbkdf2_hmac, args=('sha256', b'a', b'b', 300_000))
worker.start(); worker.join(1000); print(time.time() - started)";
    assert_eq!(takes(0, python(code)).await.skipped, 0);
}

async fn a_loop_that_counts_its_sleeps_keeps_its_pace() {
    let code = "import time; started = time.time()
for _ in range(400): time.sleep(0.5)
print(time.time() - started)";
    takes(200, python(code)).await;
}

async fn a_wait_that_a_jump_shortened_ends_though_the_trial_stays_busy() {
    let code = "import threading, time
started = time.time()
sleeper = threading.Thread(target=time.sleep, args=(1000.2,)); sleeper.start()
time.sleep(1000)
while sleeper.is_alive(): pass
print(time.time() - started)";
    takes(1000, python(code)).await;
}

async fn files_age_on_the_trials_clock() {
    let script = "age() { echo $((($(date +%s) - $(stat -c %Y $1) + 500) / 1000)); }
        : > old; sleep 1000; : > new; touch -d \"@$(date +%s)\" set; age old; age new; age set
        sleep 1000; age old; age new; age set; find old new -mmin +25";
    assert_eq!(drive(sh(script)).await.printed, "1\n0\n0\n2\n1\n1\nold\n");
}

async fn a_stopped_process_does_not_hold_time_back() {
    let script =
        "started=$(date +%s); sleep 300 & sleep 1; kill -STOP $!; sleep 600; kill -CONT $!; wait
        echo $(($(date +%s) - started))";
    takes(600, sh(script)).await;
}

async fn a_traced_program_is_skipped() {
    let script = "started=$(date +%s); sleep 300 & timeout 600 sleep infinity
        echo $(($(date +%s) - started))";
    takes(600, traced(sh(script))).await;
}

async fn stops(launch: Launch, reason: &str) {
    let outcome = drive(launch).await;
    assert_eq!(outcome.unreachable.as_deref(), Some(reason));
    assert_eq!(outcome.skipped, 0);
}

async fn with_no_tracer_what_the_shim_misses_stops_the_clock_and_is_named() {
    let cleared = sh("env -i sleep 1000");
    stops(cleared, "`sleep` has not loaded the clock's library").await;
    let unlinked = c_program("-static", "int main() { alarm(1000); pause(); }");
    stops(unlinked, "`a.out` has not loaded the clock's library").await;
    let reason = "`a.out` waits in a way that the clock cannot shorten";
    stops(c_program("", RAW_SLEEP), reason).await;
    let reason = "`a.out` sets timers without the C library";
    stops(c_program("", RAW_TIMER), reason).await;
}

async fn a_socket_with_a_time_limit_behind_a_stream_stops_the_clock() {
    let source = r#"int main() { long limit[2] = {1};
        setsockopt(dup2(socket(1, 1, 0), 9), 1, 20, limit, 16); fdopen(9, "r"); sleep(1000); }"#;
    let reason = "a program waits for a socket with a time limit through a `FILE` stream";
    stops(c_program("", source), reason).await;
}

async fn times_and_an_inherited_socket_limit_are_on_the_trials_clock() {
    let code = "import os, socket, struct, subprocess
ours, theirs = socket.socketpair()
theirs.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack('ll', 1000, 0))
started = os.times().elapsed
subprocess.run(['head', '-c1'], stdin=theirs, stderr=subprocess.DEVNULL)
print(os.times().elapsed - started + 0.1)";
    takes(1000, python(code)).await;
}
