//! Changes to files under the folders that a command is watched in.

use std::path::PathBuf;

use crate::message::{CallId, Change, Exit, FileOperation, Launch, Order, Verdict};
use crate::run::Listener;
use crate::{Daemon, supervisor_handle};

/// A system call that changes a file. The calling thread waits until this is dropped, and then goes
/// on.
pub struct FileCall {
    pub operation: FileOperation,
    /// An index into [`Launch::watch`].
    pub folder: usize,
    /// From that folder. It is empty for the folder itself.
    pub path: PathBuf,
    /// The real paths, under any watched folder, that the call may change. A rename can have two.
    pub targets: Vec<PathBuf>,
    /// The calling process.
    pub pid: u32,
    id: CallId,
    listener: Listener,
}

impl FileCall {
    pub(crate) fn new(id: CallId, pid: i32, change: Change, listener: Listener) -> FileCall {
        let Change {
            operation,
            folder,
            path,
            targets,
        } = change;
        let targets = targets.into_iter().map(PathBuf::from).collect();
        FileCall {
            operation,
            folder,
            path: path.into(),
            targets,
            pid: pid.cast_unsigned(),
            id,
            listener,
        }
    }

    /// Makes the call, and keeps the caller waiting. Returns false if the caller died before the
    /// call returned.
    pub async fn run(&self) -> bool {
        self.decide(Verdict::RunAndHold);
        self.until(|call| (call.returned || call.caller_gone).then_some(call.returned))
            .await
    }

    /// Unless it has been run, the call is not made, and fails with "no space left on device".
    pub fn fail(&self) {
        self.decide(Verdict::NoSpace);
    }

    /// Lets the caller go on now, making the call if it has not been run.
    pub fn release(&self) {
        self.decide(Verdict::GoOn);
    }

    /// Waits until the caller has died while it was held.
    pub async fn caller_gone(&self) {
        self.until(|call| call.caller_gone.then_some(())).await;
    }

    fn decide(&self, verdict: Verdict) {
        self.listener.handle.order(&Order::Decide(self.id, verdict));
    }

    async fn until<T>(&self, wanted: impl Fn(supervisor_handle::Call) -> Option<T>) -> T {
        self.listener
            .until(|state| wanted(state.call(self.id)))
            .await
    }
}

impl Drop for FileCall {
    fn drop(&mut self) {
        self.release();
        self.listener.handle.state().calls.remove(&self.id);
    }
}

/// Tries tracing on a small command. The error says why it does not work here, and what to do.
pub fn tracing_works() -> Result<(), String> {
    let argv = ["/bin/sh", "-c", "echo"].map(Into::into).into();
    let launch = Launch {
        argv,
        watch: vec!["/proc/self/nothing".into()],
        ..Launch::default()
    };
    let null = std::fs::File::options().write(true).open("/dev/null");
    match null
        .and_then(|null| Daemon::start(&launch, null))
        .map(|daemon| daemon.wait())
    {
        Ok(Ok(Some(Exit::Code(0)))) => Ok(()),
        Ok(Err(why)) => Err(why),
        Ok(Ok(_)) => Err("a traced program cannot write; tracing needs Linux 5.3 or later".into()),
        Err(error) => Err(format!(
            "{error}. In a container, allow it with --cap-add SYS_PTRACE; on a host, kernel.yama.ptrace_scope must be \
             0 or 1; and atmostonce must not itself be under a debugger or an emulator"
        )),
    }
}
