//! An MCP server as a child process: one line of JSON for each message.

use std::{
    process::Stdio,
    sync::{Arc, OnceLock},
    time::Duration,
};

use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::Mutex,
    time::timeout,
};

use super::exact::Call;
use crate::{
    Category, Program,
    plain::{MAX_RESPONSE_BYTES, without_bom},
};

/// How long a server has to end by itself once its input is closed.
const GRACE: Duration = Duration::from_secs(1);

/// When it is dropped while it runs, it is killed together with its process group.
pub(super) struct Process {
    child: Child,
    /// Why its output was given up on. rmcp only learns that it has ended.
    failure: Arc<OnceLock<Category>>,
}

pub(super) struct Pipes {
    call: Arc<Call>,
    input: Arc<Mutex<Option<ChildStdin>>>,
    output: BufReader<ChildStdout>,
    /// rmcp may drop `receive` in the middle of a line.
    line: Vec<u8>,
    failure: Arc<OnceLock<Category>>,
}

pub(super) fn start(program: &Program, call: Arc<Call>) -> Result<(Process, Pipes), Category> {
    let log = program
        .log
        .as_ref()
        .map(|file| file.try_clone())
        .transpose()
        .map_err(|_| Category::Unreachable)?;
    let mut command = Command::new(&program.name);
    command
        .args(&program.arguments)
        .env_clear()
        .envs(program.variables.iter().cloned());
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(log.map_or_else(Stdio::null, Stdio::from));
    // In a group of its own, its children can be ended with it, and a Ctrl-C does not cut its
    // answer short.
    let mut child = command
        .process_group(0)
        .spawn()
        .map_err(|_| Category::Unreachable)?;
    let input = Arc::new(Mutex::new(child.stdin.take()));
    let output = BufReader::new(child.stdout.take().ok_or(Category::Lost)?);
    let failure = Arc::<OnceLock<_>>::default();
    Ok((
        Process {
            child,
            failure: failure.clone(),
        },
        Pipes {
            call,
            input,
            output,
            line: Vec::new(),
            failure,
        },
    ))
}

impl Process {
    pub(super) fn failure(&self) -> Option<Category> {
        self.failure.get().copied()
    }

    /// Call it once the input is closed. It has no bound of its own.
    pub(super) async fn end(mut self) -> Result<(), Category> {
        if timeout(GRACE, self.child.wait()).await.is_err() {
            self.signal(Signal::TERM);
        }
        self.child
            .wait()
            .await
            .map(drop)
            .map_err(|_| Category::Lost)
    }

    /// A child that has been waited for has no id, so a number that was given to another process is
    /// never signalled.
    fn signal(&self, signal: Signal) {
        if let Some(group) = self
            .child
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
        {
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

impl rmcp::transport::Transport<RoleClient> for Pipes {
    type Error = Category;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Category>> + Send + 'static {
        let line = self.call.encode(&message);
        let input = self.input.clone();
        async move {
            let line = line? + "\n";
            let mut input = input.lock().await;
            input
                .as_mut()
                .ok_or(Category::Lost)?
                .write_all(line.as_bytes())
                .await
                .map_err(|_| Category::Lost)
        }
    }

    /// Lines that are no message, such as a banner, are passed over.
    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let room = MAX_RESPONSE_BYTES + 1 - self.line.len();
            (&mut self.output)
                .take(room as u64)
                .read_until(b'\n', &mut self.line)
                .await
                .ok()?;
            if self.line.len() > MAX_RESPONSE_BYTES {
                self.failure.get_or_init(|| Category::TooLarge);
                return None;
            }
            let line = Some(std::mem::take(&mut self.line)).filter(|line| !line.is_empty())?;
            if let Ok(text) = str::from_utf8(without_bom(&line))
                && let Ok(message) = serde_json::from_str(&self.call.decode(text))
            {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Category> {
        self.input.lock().await.take();
        Ok(())
    }
}
