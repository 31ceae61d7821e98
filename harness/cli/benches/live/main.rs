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
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    if let ["client", rest @ ..] = arguments.as_slice() {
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
    bench.growth_with_trials();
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
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    let seconds = |ticks: &str| ticks.parse::<f64>().unwrap() / 100.0;
    fields.skip(13).take(2).map(seconds).sum()
}

/// As many faults as asked for, none of which makes a trial wait.
fn statuses(count: usize) -> String {
    Vec::from_iter((400..400 + count).map(|status| status.to_string())).join(",")
}

impl Bench<'_> {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }

    fn explore(&self, client: &str, link: &str, options: &str) -> Cost {
        let mut words = vec![self.me.as_str(), "client"];
        words.extend(client.split(' '));
        self.explore_command(&words, link, options)
    }

    fn explore_command(&self, command: &[&str], link: &str, options: &str) -> Cost {
        let scenario =
            format!("[job.a]\ncommand = {command:?}\n[http.api]\nenv = 'API_URL'\n{link}");
        fs::write(self.folder.join("bench.toml"), scenario).unwrap();
        let started = Instant::now();
        let cpu_before = children_cpu_s();
        let mut peak_kib = 0.0;
        let mut harness = Command::new(env!("CARGO_BIN_EXE_atmostonce"))
            .args(["run", "bench.toml"])
            .args(shlex::split(options).unwrap())
            .current_dir(self.folder)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        while harness.try_wait().unwrap().is_none() {
            let status =
                fs::read_to_string(format!("/proc/{}/status", harness.id())).unwrap_or_default();
            let peak = status
                .split_once("VmHWM:")
                .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
            peak_kib = peak.unwrap_or(peak_kib);
            std::thread::sleep(Duration::from_millis(5));
        }
        let status = harness.wait().unwrap();
        assert!(status.success(), "{command:?} did not hold");
        Cost {
            wall_s: started.elapsed().as_secs_f64(),
            cpu_s: children_cpu_s() - cpu_before,
            peak_mib: peak_kib / 1024.0,
        }
    }

    /// The cost of each run, when so many `threads` run the command so many `times` each.
    fn bare(&self, command: &[&str], times: usize, threads: usize) -> Cost {
        let started = Instant::now();
        let cpu_before = children_cpu_s();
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
        let bare = self.bare(&[&self.me, "client", "posts", "1"], 200, 1);
        let bare_ms = bare.wall_s * 1000.0;
        for clock in ["real", "skip"] {
            let options = format!("--jobs 1 --clock {clock} --faults {}", statuses(198));
            let trial_ms = self.explore("posts 1", "", &options).wall_s * 1000.0 / 200.0;
            let more_ms = trial_ms - bare_ms;
            println!(
                "a trial, {clock} clock: {trial_ms:.2} ms; bare {bare_ms:.2} ms; \
                 {more_ms:.2} ms more"
            );
        }
    }

    fn against_a_relay(&self) {
        let reserved = Port::reserve().unwrap();
        let port = reserved.number();
        let server = self.server;
        let mut socat = Command::new("socat")
            .arg(format!(
                "TCP-LISTEN:{port},bind=127.0.0.1,reuseaddr,fork,nodelay"
            ))
            .arg(format!("TCP:127.0.0.1:{server},nodelay"))
            .spawn()
            .unwrap();
        (0..500).find(|_| {
            TcpStream::connect(("127.0.0.1", port))
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(10)))
                .is_ok()
        });

        let link = format!(
            "upstream = 'http://127.0.0.1:{server}'
             route = [{{ request = 'POST /once', effect = 'once' }}]"
        );
        // In the sandbox, the other two ways would get links too.
        let options = "--no-sandbox --fault 'drop-request at api POST /once #1'";
        let passed = self.explore(&format!("compare {server} {port}"), &link, options);
        print!("{}", self.read("compared"));
        let held = self.explore("upload", &link, "--fault 'late at api POST /once #1'");
        println!(
            "peak memory with 1 GiB bodies: {:.0} MiB passing, {:.0} MiB held by `late`",
            passed.peak_mib, held.peak_mib
        );
        socat.kill().and_then(|()| socat.wait()).unwrap();
    }

    fn use_of_the_cores(&self) {
        let program = "import os, urllib.request as u; u.urlopen(os.environ['API_URL'] + '/x', \
            b'order=42').read()";
        let command = ["python3", "-c", program];
        let cores = std::thread::available_parallelism().unwrap().get() as f64;
        // A virtual machine's speed drifts, so the bare runs come on both sides, and under the same
        // load.
        let bare_s = || self.bare(&command, 25, cores as usize).cpu_s;
        let before_s = bare_s();
        let run = self.explore_command(&command, "", &format!("--faults {}", statuses(198)));
        let ideal_s = f64::midpoint(before_s, bare_s()) * 200.0 / cores;
        let busy = 100.0 * run.cpu_s / run.wall_s / cores;
        let ratio = run.wall_s / ideal_s;
        println!(
            "200 trials of Python on {cores} cores: {busy:.0}% busy, \
             {ratio:.2} times trials x CPU time / cores"
        );
    }

    fn growth_with_points(&self) {
        let options = "--fault 'drop-request at api POST /x #1'";
        let few = self.explore("posts 3000", "", options);
        let many = self.explore("posts 30000", "", options);
        let time = many.wall_s / few.wall_s;
        let memory = many.peak_mib / few.peak_mib;
        println!(
            "30,000 points against 3,000: {time:.1} times the time, {memory:.1} times the memory"
        );
    }

    /// The whole run is 25 million requests, so two shards of it give what each further trial adds.
    /// Both fill the room that a run has for details.
    fn growth_with_trials(&self) {
        let routes = "route = [{ request = 'POST /x', effect = 'x {query.n}' }]";
        let [few, many] = [10, 5].map(|of| {
            let options = format!("--faults crash-after --shard 1/{of}");
            let peak_mib = self.explore("posts 5000", routes, &options).peak_mib;
            (f64::from(5000 / of), peak_mib)
        });
        let each_mib = (many.1 - few.1).max(0.0) / (many.0 - few.0);
        let whole_mib = many.1 + each_mib * (5000.0 - many.0);
        println!(
            "5,000 points, each with an effect: {:.0} MiB after {} trials, {:.0} MiB after {}; \
             {whole_mib:.0} MiB for all 5,000 at that rate",
            few.1, few.0, many.1, many.0
        );
    }

    fn skipped_waits(&self) {
        let faults = "drop-reply,503,stall-request,stall-reply,outage";
        let options = format!("--faults {faults} --allow '{}'", self.folder.display());
        let run = self.explore("patient", "", &options);
        let seconds = |line: &str| line.parse::<f64>().unwrap();
        let waits_s: f64 = self.read("waited").lines().map(seconds).sum();
        println!(
            "a 60 s timeout and a 30 s back-off: {waits_s:.0} s of waits in {:.2} s, \
             {:.0} times faster",
            run.wall_s,
            waits_s / run.wall_s
        );
    }
}
