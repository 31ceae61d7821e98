//! Measures how fast the broker stores output, in how much memory, and how fast a cancellation
//! frees a workspace.
//!
//! `storage BROKER_BINARY DATABASE_URL...`, with empty databases. `scripts/bench-broker` sets that
//! up.

use std::error::Error;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use subject_broker::Digest;
use subject_http::{Bytes, Client, http};
use subject_store::{Schema, Store, params};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MIB: usize = 1 << 20;
const SIZE_MIB: usize = 300;
const ROUNDS: usize = 3;
const CANCELS: usize = 20;
const TOKEN: &str = "benchmark";
const PLAIN: Schema = Schema {
    name: "plain",
    steps: &["CREATE TABLE plain (id BIGINT PRIMARY KEY, bytes {blob})"],
};

struct Bench<'a> {
    binary: &'a Path,
    root: &'a Path,
    database: &'a str,
    broker: String,
    model: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (binary, databases) = arguments
        .split_first()
        .ok_or("usage: storage BROKER_BINARY DATABASE_URL...")?;
    // Random bytes, so that no database can compress them.
    let mut bytes = vec![0; SIZE_MIB * MIB];
    getrandom::fill(&mut bytes).map_err(|error| error.to_string())?;
    println!(
        "| Database | Plain, MiB/s | Broker, MiB/s | Ratio | Broker, MiB | Worker, MiB | Cancel: \
         median, worst |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut met = true;
    for database in databases {
        met &= measure(&std::path::absolute(binary)?, database, &bytes).await?;
    }
    met.then_some(())
        .ok_or_else(|| "a target was missed: a ratio of 0.5, 64 MiB or 200 ms".into())
}

async fn measure(binary: &Path, database: &str, bytes: &[u8]) -> Result<bool> {
    let root = tempfile::tempdir()?;
    std::fs::write(root.path().join("input"), bytes)?;
    std::fs::File::open(root.path().join("input"))?.sync_all()?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let model = format!("http://{}", listener.local_addr()?);
    tokio::spawn(subject_broker::serve(
        listener,
        axum::Router::new().fallback(|_: Bytes| async {}),
    ));
    let mut bench = Bench {
        binary,
        root: root.path(),
        database,
        broker: String::new(),
        model,
    };
    let mut service = bench
        .command(&["serve", ".", "--listen", "127.0.0.1:0"])
        .stdout(Stdio::piped())
        .spawn()?;
    let mut announced = BufReader::new(service.stdout.take().ok_or("no pipe")?).lines();
    bench.broker = announced
        .next_line()
        .await?
        .ok_or("the broker did not start")?;

    let mut plain = Vec::new();
    let mut brokered = Vec::new();
    let mut worker = 0_f64;
    let mut cancels = Vec::new();
    for round in 0..ROUNDS {
        plain.push(insert_plainly(database, round, bytes).await?);
        brokered.push(bench.store(round, bytes).await?);
        worker = worker.max(peak_mib(&root.path().join("workspaces/w/worker-status"))?);
    }
    let broker = peak_mib(Path::new(&format!(
        "/proc/{}/status",
        service.id().ok_or("the broker has died")?
    )))?;
    for round in 0..CANCELS {
        cancels.push(bench.cancel(round).await?);
    }
    let [plain, brokered] =
        [plain, brokered].map(|mut times| SIZE_MIB as f64 / median(&mut times).as_secs_f64());
    let name = database.split(':').next().unwrap_or_default();
    let ratio = brokered / plain;
    let usual = median(&mut cancels).as_millis();
    let worst = cancels[CANCELS - 1].as_millis();
    println!(
        "| {name} | {plain:.0} | {brokered:.0} | {ratio:.2} | {broker:.0} | {worker:.0} | {usual} \
         ms, {worst} ms |"
    );
    Ok(ratio >= 0.5 && broker.max(worker) < 64.0 && worst < 200)
}

/// The same bytes through the same driver, from memory, a MiB to a row and a row to a commit.
async fn insert_plainly(database: &str, round: usize, bytes: &[u8]) -> Result<Duration> {
    let store = Store::open(database, &PLAIN).await?;
    let began = Instant::now();
    for (id, chunk) in (i64::try_from(round * SIZE_MIB)?..).zip(bytes.chunks(MIB)) {
        let row = params![id, chunk];
        store
            .transaction("plain", |tx| async move {
                tx.execute("INSERT INTO plain VALUES (?, ?)", row).await
            })
            .await?;
    }
    Ok(began.elapsed())
}

impl Bench<'_> {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.binary);
        command
            .args(arguments)
            .current_dir(self.root)
            .kill_on_drop(true)
            .env("BROKER_TOKEN", TOKEN);
        command.envs([
            ("DATABASE_URL", self.database),
            ("BROKER_URL", &self.broker),
            ("MODEL_URL", &self.model),
        ]);
        command
    }

    /// Times a whole turn, from the start of its process to its exit.
    async fn store(&self, round: usize, bytes: &[u8]) -> Result<Duration> {
        let turn = format!("store-{round}");
        let began = Instant::now();
        let shell = "cat ../../input; cat /proc/$PPID/status >worker-status";
        let finished = self
            .command(&["turn", "w", &turn, "-c", shell])
            .status()
            .await?
            .success();
        let took = began.elapsed();
        let intact = finished
            && self
                .command(&["read", "w", &turn, "1", "stdout"])
                .output()
                .await?
                .stdout
                == bytes;
        intact
            .then_some(took)
            .ok_or_else(|| "the output did not read back".into())
    }

    /// Times from asking for the cancellation to seeing that the lease has gone.
    async fn cancel(&self, round: usize) -> Result<Duration> {
        let turn = format!("cancel-{round}");
        let shell = format!("setsid sleep 60 & sleep 60 & touch {turn}; wait");
        let mut client = self.command(&["turn", "w", &turn, "-c", &shell]).spawn()?;
        until(async || Ok(self.root.join("workspaces/w").join(&turn).exists())).await?;
        let began = Instant::now();
        self.ask(
            "POST",
            &format!("/executions/{}/cancel", Digest::of(format!("w/{turn}/1"))),
        )
        .await?;
        until(async || Ok(self.ask("GET", "/workspaces/w").await? == "null")).await?;
        let took = began.elapsed();
        client
            .wait()
            .await?
            .success()
            .then_some(took)
            .ok_or_else(|| "the cancelled turn failed".into())
    }

    async fn ask(&self, method: &str, path: &str) -> Result<Bytes> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.broker));
        let request = request
            .header("authorization", format!("Bearer {TOKEN}"))
            .body(Bytes::new())?;
        Ok(Client::tcp().send(request, MIB).await?.into_body())
    }
}

async fn until(mut event: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    for _ in 0..30_000 {
        if event().await? {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Err("the broker did not get there in time".into())
}

fn peak_mib(status: &Path) -> Result<f64> {
    let status = std::fs::read_to_string(status)?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(kib.ok_or("no peak memory in the status")?.parse::<f64>()? / 1024.0)
}

fn median(times: &mut [Duration]) -> Duration {
    times.sort();
    times[times.len() / 2]
}
