//! The live world's costs, each as a ratio or a difference measured in the same run. Needs `socat`
//! and `python3`.
//!
//! This executable is also the client under test: see [`peers`].

mod peers;

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use atmostonce_sandbox::Port;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let ["client", rest @ ..] = arguments
        .iter()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .as_slice()
    {
        return peers::client(rest);
    }
    let folder = tempfile::tempdir().unwrap();
    let bench = Bench {
        folder: folder.path(),
        server: peers::serve(),
        me: std::env::current_exe().unwrap().display().to_string(),
    };
    bench.cost_of_a_trial();
    bench.against_a_relay();
    bench.use_of_the_cores();
    bench.growth_with_points();
    bench.skipped_waits();
}

struct Bench<'a> {
    folder: &'a Path,
    /// The port of a plain HTTP server.
    server: u16,
    me: String,
}

struct Cost {
    wall_s: f64,
    cpu_s: f64,
    peak_mib: f64,
}

/// The CPU time of all the processes that this one has waited for.
fn children_cpu_s() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    stat.rsplit_once(") ")
        .unwrap()
        .1
        .split(' ')
        .skip(13)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
        .sum()
}

/// As many faults as asked for, none of which makes a trial wait.
fn statuses(count: usize) -> String {
    (400..)
        .take(count)
        .map(|status: u16| status.to_string())
        .collect::<Vec<_>>()
        .join(",")
}

impl Bench<'_> {
    fn explore(&self, client: &str, link: &str, options: &[&str]) -> Cost {
        let words: Vec<&str> = [self.me.as_str(), "client"]
            .into_iter()
            .chain(client.split(' '))
            .collect();
        self.explore_command(&words, link, options)
    }

    fn explore_command(&self, command: &[&str], link: &str, options: &[&str]) -> Cost {
        let scenario =
            format!("[job.a]\ncommand = {command:?}\n[http.api]\nenv = 'API_URL'\n{link}");
        fs::write(self.folder.join("bench.toml"), scenario).unwrap();
        let (started, cpu_before, mut peak_kib) = (Instant::now(), children_cpu_s(), 0.0);
        let mut harness = Command::new(env!("CARGO_BIN_EXE_atmostonce"));
        harness
            .args(["run", "bench.toml"])
            .args(options)
            .current_dir(self.folder)
            .stdout(Stdio::null());
        let mut harness = harness.spawn().unwrap();
        while harness.try_wait().unwrap().is_none() {
            let status =
                fs::read_to_string(format!("/proc/{}/status", harness.id())).unwrap_or_default();
            let peak = status
                .split_once("VmHWM:")
                .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
            peak_kib = peak.unwrap_or(peak_kib);
            std::thread::sleep(Duration::from_millis(5));
        }
        assert!(
            harness.wait().unwrap().success(),
            "{command:?} did not hold"
        );
        Cost {
            wall_s: started.elapsed().as_secs_f64(),
            cpu_s: children_cpu_s() - cpu_before,
            peak_mib: peak_kib / 1024.0,
        }
    }

    /// The cost of each run, when so many `threads` run the command so many `times` each.
    fn bare(&self, command: &[&str], times: usize, threads: usize) -> Cost {
        let (started, cpu_before) = (Instant::now(), children_cpu_s());
        let url = format!("http://127.0.0.1:{}", self.server);
        let run = || {
            Command::new(command[0])
                .args(&command[1..])
                .env("API_URL", &url)
                .status()
                .unwrap()
        };
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| (0..times).for_each(|_| assert!(run().success())));
            }
        });
        let each = |total: f64| total / (times * threads) as f64;
        Cost {
            wall_s: each(started.elapsed().as_secs_f64()),
            cpu_s: each(children_cpu_s() - cpu_before),
            peak_mib: 0.0,
        }
    }

    fn cost_of_a_trial(&self) {
        let bare_ms = self
            .bare(&[&self.me, "client", "posts", "1"], 200, 1)
            .wall_s
            * 1000.0;
        for clock in ["real", "skip"] {
            let run = self.explore(
                "posts 1",
                "",
                &["--jobs", "1", "--clock", clock, "--faults", &statuses(198)],
            );
            let trial_ms = run.wall_s * 1000.0 / 200.0;
            println!(
                "a trial, {clock} clock: {trial_ms:.2} ms; bare {bare_ms:.2} ms; {:.2} ms more",
                trial_ms - bare_ms
            );
        }
    }

    fn against_a_relay(&self) {
        let port = Port::reserve().unwrap();
        let listen = format!(
            "TCP-LISTEN:{},bind=127.0.0.1,reuseaddr,fork,nodelay",
            port.number()
        );
        let mut socat = Command::new("socat")
            .args([listen, format!("TCP:127.0.0.1:{},nodelay", self.server)])
            .spawn()
            .unwrap();
        (0..500).find(|_| {
            TcpStream::connect(("127.0.0.1", port.number()))
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(10)))
                .is_ok()
        });

        let link = format!(
            "upstream = 'http://127.0.0.1:{}'\n[[http.api.route]]\nrequest = 'POST /once'\neffect = 'once'",
            self.server
        );
        let passed = self.explore(
            &format!("compare {} {}", self.server, port.number()),
            &link,
            &["--depth", "0"],
        );
        print!(
            "{}",
            fs::read_to_string(self.folder.join("compared")).unwrap()
        );
        let held = self.explore("upload", &link, &["--fault", "late at api POST /once #1"]);
        println!(
            "peak memory with 1 GiB bodies: {:.0} MiB passing, {:.0} MiB held by `late`",
            passed.peak_mib, held.peak_mib
        );
        socat.kill().and_then(|()| socat.wait()).unwrap();
    }

    fn use_of_the_cores(&self) {
        let program = "import os, urllib.request as u; u.urlopen(os.environ['API_URL'] + '/x', b'order=42').read()";
        let command = ["python3", "-c", program];
        let cores = std::thread::available_parallelism().unwrap().get() as f64;
        // A virtual machine's speed drifts, so the bare runs come on both sides, and under the same
        // load.
        let bare_s = || self.bare(&command, 25, cores as usize).cpu_s;
        let (before_s, run) = (
            bare_s(),
            self.explore_command(&command, "", &["--faults", &statuses(198)]),
        );
        let ideal_s = f64::midpoint(before_s, bare_s()) * 200.0 / cores;
        let (busy, ratio) = (100.0 * run.cpu_s / run.wall_s / cores, run.wall_s / ideal_s);
        println!(
            "200 trials of Python on {cores} cores: {busy:.0}% busy, {ratio:.2} times trials x CPU time / cores"
        );
    }

    fn growth_with_points(&self) {
        let [few, many] =
            ["posts 3000", "posts 30000"].map(|client| self.explore(client, "", &["--depth", "0"]));
        let (time, memory) = (many.wall_s / few.wall_s, many.peak_mib / few.peak_mib);
        println!(
            "30,000 points against 3,000: {time:.1} times the time, {memory:.1} times the memory"
        );
    }

    fn skipped_waits(&self) {
        let run = self.explore(
            "patient",
            "",
            &[
                "--faults",
                "drop-reply,503,stall-request,stall-reply,outage",
            ],
        );
        let waits_s: f64 = fs::read_to_string(self.folder.join("waited"))
            .unwrap()
            .lines()
            .map(|line| line.parse::<f64>().unwrap())
            .sum();
        println!(
            "a 60 s timeout and a 30 s back-off: {waits_s:.0} s of waits in {:.2} s, {:.0} times faster",
            run.wall_s,
            waits_s / run.wall_s
        );
    }
}
