//! The `console` blocks of a page are run in order, in one folder, and print what it says they do.

use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use atmostonce_sandbox::Port;
use serde_json::json;
use wiremock::matchers::{any, path};
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::{Block, blocks};
use crate::project::{Project, fixture};

const LOOPBACK: &str = "127.0.0.1:";

#[test]
fn every_session_works_as_written() {
    let all = blocks("console");
    thread::scope(|scope| {
        for page in all.chunk_by(|one, other| one.page == other.page) {
            let named = thread::Builder::new().name(page[0].page.display().to_string());
            named.spawn_scoped(scope, || follow(page)).unwrap();
        }
    });
}

fn follow(page: &[Block]) {
    let session: String = page
        .iter()
        .flat_map(|block| ["\n", block.text.trim_end()])
        .collect();
    assert!(
        page.iter().all(|block| block.text.starts_with("$ ")),
        "a session starts with a command"
    );
    let project = Project::new();
    for block in ["python", "toml"].into_iter().flat_map(blocks) {
        if let Some(name) = block.file_name().filter(|_| block.page == page[0].page) {
            project.write(name, &block.text);
        }
    }
    let own_port = Port::reserve().unwrap();
    let stand_in = stand_in();
    let session = with_free_ports(
        &session.replace("\\\n", ""),
        own_port.number(),
        stand_in.address().port(),
    );
    // Some pages keep a database in the home folder.
    let home = tempfile::tempdir().unwrap();
    let mut exports = String::new();
    let mut servers = Vec::new();
    for step in session.split("\n$ ").skip(1) {
        let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
        let shell = |command: &str| {
            let mut shell = project.shell(&format!("{exports}{command}"));
            shell.env("HOME", home.path()).env_remove("XDG_STATE_HOME");
            // What installing the wheel would do.
            shell.env("PYTHONPATH", fixture("../python"));
            shell.env("PYTEST_PLUGINS", "atmostonce.plugin");
            shell
        };
        if let Some(server) = command.strip_suffix('&') {
            servers.push(Server(
                shell(&format!("exec {server}"))
                    .stdout(Stdio::null())
                    .spawn()
                    .unwrap(),
            ));
            wait_for(own_port.number());
            continue;
        }
        let ran = match session.contains(".example.test") {
            true => project.offline_script(command),
            false => project.finish(&mut shell(command)),
        };
        assert_ne!(
            ran.code, 127,
            "$ {command}\n{}The subjects come from `cargo build --workspace`.",
            ran.text
        );
        assert!(fits(expected, &ran.text), "$ {command}\n{}", ran.text);
        ran.exits(i32::from(expected.contains("FAIL")));
        if command.starts_with("export ") {
            exports += &format!("{command}\n");
        }
    }
}

/// Whether `text` has the parts of `pattern` that its `...` separate, in order.
fn fits(pattern: &str, mut text: &str) -> bool {
    pattern
        .split("...")
        .map(str::trim)
        .all(|part| text.split_once(part).map(|(_, rest)| text = rest).is_some())
}

/// The port that a command in the background names becomes `own`, and every other one `stand_in`.
fn with_free_ports(session: &str, own: u16, stand_in: u16) -> String {
    let mut parts = session.split(LOOPBACK);
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |done, part| {
        let (port, rest) = part.split_at(
            part.find(|c: char| !c.is_ascii_digit())
                .unwrap_or(part.len()),
        );
        let is_served = session
            .lines()
            .any(|line| line.ends_with('&') && line.contains(&format!("{LOOPBACK}{port}")));
        format!(
            "{done}{LOOPBACK}{}{rest}",
            if is_served { own } else { stand_in }
        )
    })
}

/// The model, the agent and the plugin that the subjects' pages take for granted. The plugin asks
/// for one retry.
fn stand_in() -> MockServer {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(async {
            let server = MockServer::start().await;
            let reply = |body| ResponseTemplate::new(200).set_body_json(body);
            let retry = reply(json!({ "retry": { "instruction": "cite your sources" } }));
            Mock::given(path("/finalize"))
                .respond_with(retry)
                .up_to_n_times(1)
                .mount(&server)
                .await;
            Mock::given(any())
                .respond_with(reply(json!({})))
                .mount(&server)
                .await;
            server
        })
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn wait_for(port: u16) {
    let started = Instant::now();
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        assert!(
            started.elapsed() < Duration::from_secs(60),
            "a command in the background must name its port"
        );
        thread::sleep(Duration::from_millis(10));
    }
}
