//! What a supervisor, tracing, a view and the skipping clock cost, each beside the same work
//! without it. The figures are CPU time, of this process and all below it, which load changes far
//! less than it does real time.
//!
//! `cargo run --release -p atmostonce-sandbox --example costs [COMMAND...]`
//!
//! With a command, it measures only what a view adds to that.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use atmostonce_sandbox::{Access, Clock, Exit, Launch, Layout, Network, Run, Skip, View};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

const RUNS: usize = 201;
const VIEWS: usize = 21;
const WRITES: u32 = 2000;
const SLEEPS: u32 = 2000;

fn main() {
    atmostonce_sandbox::serve_if_supervisor();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        let given: Vec<String> = std::env::args().skip(1).collect();
        if !given.is_empty() {
            return viewing(&given.iter().map(String::as_str).collect::<Vec<_>>()).await;
        }
        starting().await;
        writing().await;
        capturing().await;
        jumping().await;
    });
}

fn command(argv: &[&str]) -> Launch {
    Launch {
        argv: argv.iter().map(Into::into).collect(),
        ..Launch::default()
    }
}

/// The fork server is a child that has not been waited for, so it is counted apart.
fn cpu_time() -> Duration {
    let usages =
        [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN].map(|who| getrusage(who).unwrap());
    let micros = usages.iter().map(|usage| {
        (usage.user_time() + usage.system_time())
            .num_microseconds()
            .unsigned_abs()
    });
    let children = std::fs::read_to_string("/proc/thread-self/children").unwrap();
    let clocks = children
        .split_whitespace()
        .map(|pid| clock_getcpuclockid(Pid::from_raw(pid.parse().unwrap())));
    Duration::from_micros(micros.sum())
        + clocks
            .map(|clock| Duration::from(clock.unwrap().now().unwrap()))
            .sum()
}

async fn time(work: impl Future<Output = ()>) -> Duration {
    let before = cpu_time();
    work.await;
    cpu_time().saturating_sub(before)
}

async fn kept(launch: &Launch) {
    let (run, _output) = Run::start(launch).await.unwrap();
    while run.next_file_call().await.is_some() {}
    assert_eq!(run.exit(), Some(Exit::Code(0)));
}

async fn starting() {
    let mut rounds = Vec::new();
    let plain = command(&["/bin/true"]);
    let traced = Launch {
        watch: vec!["/nothing".into()],
        ..plain.clone()
    };
    for _ in 0..RUNS {
        let clocked = async {
            let clock = Clock::new().unwrap();
            let mut launch = plain.clone();
            clock.prepare(&mut launch);
            kept(&launch).await;
        };
        let bare = async { assert!(Command::new("/bin/true").status().unwrap().success()) };
        rounds.push([
            time(bare).await,
            time(kept(&plain)).await,
            time(clocked).await,
            time(kept(&traced)).await,
        ]);
    }
    for (index, name) in [
        "bare",
        "under a supervisor",
        "on the skipping clock",
        "traced",
    ]
    .into_iter()
    .enumerate()
    {
        rounds.sort_by_key(|round| round[index]);
        println!(
            "/bin/true {name}: {:.2?} (median of {RUNS})",
            rounds[RUNS / 2][index]
        );
    }
}

/// In a branch of a view that is empty, and of one in which the working folder has changed.
async fn viewing(argv: &[&str]) {
    let dir = tempfile::tempdir().unwrap();
    let layout = Layout {
        private: vec!["/".into()],
        authority: Some(b"authority".into()),
        ..Layout::default()
    };
    let [empty, changed] =
        ["empty", "changed"].map(|name| View::new(&dir.path().join(name), &layout).unwrap());
    let mut change = command(&["touch", "changed"]);
    change.view = Some(changed.clone());
    kept(&change).await;
    let mut kinds = [
        ("no", None),
        ("an empty", Some(empty)),
        ("a changed", Some(changed)),
    ]
    .map(|(name, origin)| (name, origin, Vec::new()));
    for _ in 0..VIEWS {
        for (_, origin, times) in &mut kinds {
            let trial = async {
                let mut launch = command(argv);
                launch.view = origin
                    .as_ref()
                    .map(|it| it.branch(&dir.path().join("trial")).unwrap());
                let clock = Clock::new().unwrap();
                clock.prepare(&mut launch);
                kept(&launch).await;
                launch.view.into_iter().for_each(View::discard);
            };
            times.push(time(trial).await);
        }
    }
    for (name, _, mut times) in kinds {
        times.sort();
        let median = times[VIEWS / 2];
        println!("in {name} view: {median:.2?} (median of {VIEWS})");
    }
}

async fn capturing() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            assert!(client.read(&mut [0; 1024]).unwrap() > 0);
            client.write_all(b"HTTP/1.1 204 OK\r\n\r\n").unwrap();
        }
    });
    let plain = command(&["curl", "--noproxy", "*", &address.to_string()]);
    let mut rounds = Vec::new();
    for _ in 0..RUNS {
        let captured = async {
            let network = Network::new().unwrap();
            let mut launch = plain.clone();
            launch.network = Some(network.clone());
            tokio::select! {
                () = kept(&launch) => {}
                error = network.serve(|_, _| Access::Redirect(address)) => panic!("{error}"),
            }
        };
        rounds.push([time(kept(&plain)).await, time(captured).await]);
    }
    for (index, name) in ["under a supervisor", "captured"].into_iter().enumerate() {
        rounds.sort_by_key(|round| round[index]);
        let median = rounds[RUNS / 2][index];
        println!("curl {name}: {median:.2?} (median of {RUNS})");
    }
}

async fn writing() {
    let dir = tempfile::tempdir().unwrap();
    let count = format!("count={WRITES}");
    let dd = Launch {
        dir: dir.path().into(),
        ..command(&["dd", "if=/dev/zero", "of=file", "bs=1", &count])
    };
    for (name, watch) in [
        ("untraced", None),
        ("outside the folder", Some("other")),
        ("in the folder", Some(".")),
    ] {
        let launch = Launch {
            watch: watch.into_iter().map(Into::into).collect(),
            ..dd.clone()
        };
        println!(
            "a write {name}: {:.1?} (mean of {WRITES})",
            time(kept(&launch)).await / WRITES
        );
    }
}

async fn jumping() {
    let clock = Clock::new().unwrap();
    let mut launch = command(&[
        "perl",
        "-e",
        &format!("select(undef, undef, undef, 0.05) for 1..{SLEEPS}"),
    ]);
    clock.prepare(&mut launch);
    let before = cpu_time();
    let (run, _output) = Run::start(&launch).await.unwrap();
    let probes = [run.probe()];
    while run.exit().is_none() {
        if clock
            .look(&probes)
            .map(|quiet| clock.skip(&probes, quiet, None))
            != Some(Skip::Jumped)
        {
            std::thread::sleep(Duration::from_micros(20));
            tokio::task::yield_now().await;
        }
    }
    drop(run);
    println!(
        "a sleep of 50 ms: {:.1?} (mean of {SLEEPS})",
        (cpu_time() - before) / SLEEPS
    );
}
