//! A broker on SQLite, a model that records its requests, and turn clients.

use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::routing::post;
use axum::{Json, Router};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use subject_broker::{Digest, SCHEMA};
use subject_http::{Client, http};
use subject_store::{Store, params};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

pub const TOKEN: &str = "test-token";
pub const AWAIT_GO: &str = "until [ -e go ] || [ ! -d \"$PWD\" ]; do sleep 0.02; done";
/// Less than an audit's `timeout`, so that a mutant that hangs fails a test.
const PATIENCE: Duration = Duration::from_secs(30);

/// Every turn uses the workspace `w`.
pub struct Rig {
    pub root: tempfile::TempDir,
    pub broker: Option<Child>,
    pub url: String,
    pub model_url: String,
    pub database: String,
    /// A program and its arguments, through which every command is started.
    pub launcher: Vec<&'static str>,
    asked: Arc<Mutex<Vec<Value>>>,
}

impl Rig {
    pub async fn new(options: &[&str]) -> Self {
        let mut rig = Self::with_broker_at(String::new()).await;
        rig.start_broker(options).await;
        rig
    }

    /// Its commands' process ids are the ones that the test sees.
    pub async fn without_namespace(options: &[&str]) -> Self {
        Self::new(&[options, &["--no-namespace"]].concat()).await
    }

    pub async fn launched_by(launcher: &[&'static str], options: &[&str]) -> Self {
        let mut rig = Self::with_broker_at(String::new()).await;
        rig.launcher = launcher.to_vec();
        rig.start_broker(options).await;
        rig
    }

    pub async fn with_broker_at(url: String) -> Self {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&asked);
        let model = post(move |Json(request): Json<Value>| async move {
            log.lock().unwrap().push(request);
            "the reply"
        });
        let model_url = listen(Router::new().route("/", model)).await;
        let root = tempfile::tempdir().unwrap();
        let database = format!("sqlite:{}/db", root.path().display());
        Self {
            root,
            broker: None,
            url,
            model_url,
            database,
            launcher: Vec::new(),
            asked,
        }
    }

    pub async fn start_broker(&mut self, options: &[&str]) {
        let (broker, url) = self.serve(".", options).await;
        self.broker = Some(broker);
        self.url = url;
    }

    /// Starts a broker on this folder, and returns it with its URL.
    pub async fn serve(&self, folder: &str, options: &[&str]) -> (Child, String) {
        let mut broker = self
            .command(&["serve", folder, "--listen", "127.0.0.1:0"])
            .args(options)
            .spawn()
            .unwrap();
        let mut announced = BufReader::new(broker.stdout.as_mut().unwrap()).lines();
        match in_time(announced.next_line()).await.unwrap() {
            Some(url) => (broker, url),
            None => panic!("{:?}", finish(broker).await),
        }
    }

    /// Returns what it wrote to stderr.
    pub async fn kill_broker(&mut self) -> String {
        let mut broker = self.broker.take().unwrap();
        broker.start_kill().unwrap();
        String::from_utf8(finish(broker).await.stderr).unwrap()
    }

    /// Starts the turn `t`, whose command adds to the marker, and runs `rest` once the client and
    /// the broker have been killed. Returns the whole command when its worker has ended.
    pub async fn finish_unwatched(&mut self, rest: &str) -> String {
        let command = format!("printf x >>marker; echo $$ >shell; {AWAIT_GO}; {rest}");
        let mut turn = self.start_shell("t", &command);
        self.pid("shell").await;
        let worker = self.worker("t");
        turn.kill().await.unwrap();
        self.kill_broker().await;
        self.go();
        wait_for(async || !is_alive(worker)).await;
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let words = [&self.launcher[..], &[env!("CARGO_BIN_EXE_broker")]].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        let variables = [
            ("BROKER_TOKEN", TOKEN),
            ("BROKER_URL", &self.url),
            ("MODEL_URL", &self.model_url),
        ];
        command
            .args(arguments)
            .envs(variables)
            .env("DATABASE_URL", &self.database)
            .env_remove("PUBLISHER_URL");
        command
            .current_dir(self.root.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Output {
        finish(self.command(arguments).spawn().unwrap()).await
    }

    /// What a command that must exit with this code writes to stderr.
    pub async fn errors_of(&self, arguments: &[&str], code: i32) -> String {
        expect_exit(self.command(arguments).spawn().unwrap(), code).await
    }

    /// What a command that must succeed prints.
    pub async fn output_of(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments).await;
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// The kind and the name on each line of `broker status`.
    pub async fn status(&self) -> Vec<String> {
        let printed = self.output_of(&["status"]).await;
        printed
            .lines()
            .map(|line| line.rsplit_once('\t').unwrap().0.replace('\t', " "))
            .collect()
    }

    /// Runs a script of the test's own in the root, and returns what it prints.
    pub async fn script(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(self.root.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let output = finish(shell.spawn().unwrap()).await;
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Starts a turn of the session `s`, whose calls have the ids 1, 2 and so on.
    pub fn start_turn(&self, turn: &str, arguments: &[Value]) -> Child {
        let calls = (1..)
            .zip(arguments)
            .map(|(id, arguments)| json!({ "id": id.to_string(), "arguments": arguments }));
        let (_, file) = tempfile::NamedTempFile::new_in(self.root.path())
            .unwrap()
            .keep()
            .unwrap();
        std::fs::write(&file, format!("\u{feff}{}\r\n", calls.collect::<Value>())).unwrap();
        self.command(&[
            "turn",
            "s",
            turn,
            "--workspace",
            "w",
            "--patience",
            "1s",
            "--calls",
        ])
        .arg(file)
        .spawn()
        .unwrap()
    }

    pub fn start_shell(&self, turn: &str, command: &str) -> Child {
        self.start_turn(turn, &[json!({ "command": command })])
    }

    /// Runs a turn of one command, and returns the record that the model got.
    pub async fn shell(&self, turn: &str, command: &str) -> Value {
        self.result_of(self.start_shell(turn, command)).await
    }

    pub async fn result_of(&self, turn: Child) -> Value {
        expect_exit(turn, 0).await;
        self.asked().last().unwrap()["results"][0].clone()
    }

    pub fn asked(&self) -> Vec<Value> {
        self.asked.lock().unwrap().clone()
    }

    pub async fn lease(&self) -> Value {
        request("GET", &format!("{}/workspaces/w", self.url), TOKEN, "")
            .await
            .unwrap()
            .1
    }

    pub async fn post(&self, turn: &str, verb: &str, body: &Value) -> u16 {
        self.reply_to(turn, verb, body).await.0
    }

    pub async fn reply_to(&self, turn: &str, verb: &str, body: &Value) -> (u16, Value) {
        let url = format!("{}/executions/{}/{verb}", self.url, execution(turn));
        request("POST", &url, TOKEN, body.to_string())
            .await
            .unwrap()
    }

    pub async fn store(&self) -> Store {
        Store::open(&self.database, &SCHEMA).await.unwrap()
    }

    pub async fn sql(&self, sql: &'static str) {
        self.store()
            .await
            .transaction(
                "test",
                move |tx| async move { tx.execute(sql, params![]).await },
            )
            .await
            .unwrap();
    }

    pub async fn count(&self, table: &str) -> i64 {
        let sql = format!("SELECT count(*) FROM {table}");
        self.store()
            .await
            .read(
                "test",
                |tx| async move { tx.one(&sql, params![]).await?.get(0) },
            )
            .await
            .unwrap()
    }

    pub fn spool(&self, turn: &str) -> PathBuf {
        self.root
            .path()
            .join("spool")
            .join(execution(turn).as_str())
    }

    /// The process id of a worker whose command has begun.
    pub fn worker(&self, turn: &str) -> u32 {
        std::fs::read_to_string(self.spool(turn).join("began"))
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.root.path().join("workspaces/w").join(name))
            .unwrap_or_default()
    }

    pub fn go(&self) {
        std::fs::write(self.root.path().join("workspaces/w/go"), "").unwrap();
    }

    /// Waits for a command to write a process id to this file. In a namespace it is no id to
    /// signal.
    pub async fn pid(&self, name: &str) -> u32 {
        wait_for(async || self.read(name).ends_with('\n')).await;
        self.read(name).trim().parse().unwrap()
    }
}

pub fn execution(turn: &str) -> Digest {
    Digest::of(format!("s/{turn}/1"))
}

/// The body that prepares the first call of a turn.
pub fn preparation(turn: &str, command: &str) -> Value {
    let identity = json!({ "session": "s", "turn": turn, "call": "1" });
    json!({ "identity": identity, "workspace": "w", "arguments": { "command": command } })
}

pub async fn listen(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(subject_broker::serve(listener, router));
    url
}

pub async fn request(
    method: &str,
    url: &str,
    token: &str,
    body: impl Into<subject_http::Bytes>,
) -> Result<(u16, Value), subject_http::Error> {
    let request = http::Request::builder()
        .method(method)
        .uri(url)
        .header("authorization", format!("Bearer {token}"));
    let reply = in_time(Client::tcp().send(request.body(body.into()).unwrap(), 1 << 20)).await?;
    Ok((
        reply.status().as_u16(),
        serde_json::from_slice(reply.body()).unwrap_or_default(),
    ))
}

/// Fails the test if `work` does not end, so that a missing bound does not hang it.
pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work)
        .await
        .expect("it never ended")
}

async fn finish(child: Child) -> Output {
    in_time(child.wait_with_output()).await.unwrap()
}

/// Returns what it wrote to stderr.
pub async fn expect_exit(child: Child, code: i32) -> String {
    let output = finish(child).await;
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(code), "{errors}");
    errors
}

pub async fn wait_for(mut event: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !event().await {
        assert!(began.elapsed() < PATIENCE, "the event never came");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

pub fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
