//! `[files.X]`: each change under a folder is an operation, and the calling thread waits while it
//! is carried.

use std::io;
use std::path::Path;
use std::rc::Rc;

use atmostonce_links::{
    Caller, Close, Exchange, Flow, Forgery, Gate, Operation, Peer, Ticket, carry,
};
use atmostonce_model::{Capabilities, Capability};
use atmostonce_sandbox::{FileCall, FileOperation};
use tokio::task::spawn_local;

use super::launcher::Launcher;
use super::process_run::ProcessRun;
use crate::names::{ID, Naming};

const CAPABILITIES: Capabilities =
    Capabilities::new(&[Capability::Disk, Capability::GeneratedNames]);

pub(super) async fn serve(launcher: Rc<Launcher>, run: Rc<ProcessRun>, caller: Caller) {
    while let Some(call) = run.run.next_file_call().await {
        take_call(&launcher, call, caller.clone());
    }
}

fn take_call(launcher: &Launcher, call: FileCall, mut caller: Caller) {
    let injector = &launcher.context.injector;
    let Some((link, written)) = launcher.scenario().folders.get(call.folder) else {
        return;
    };
    let Some(verb) = verb(call.operation) else {
        return injector.note(format!(
            "A program writes under [files.{link}] through `mmap`. Those writes are not points."
        ));
    };
    caller.peer = Peer::Pid(call.pid);
    let gate = Gate::new(injector, link, caller);
    let path = point_path(&launcher.place.config.naming, written, &call.path);
    let operation = Operation::new(&CAPABILITIES, format!("{verb} {path}"), true);
    // Nothing that a held call does can fail.
    spawn_local(async move { carry(&gate, operation, &mut FileExchange(call)).await });
}

fn point_path(naming: &Naming, written: &str, within: &Path) -> String {
    let top = Path::new(written).file_name();
    let mut path = match top.and_then(|name| name.to_str()) {
        Some("$TRIAL_DIR" | "${TRIAL_DIR}") => ID.to_owned(),
        name => name.unwrap_or(".").to_owned(),
    };
    for part in within {
        path = path + "/" + naming.of(&part.to_string_lossy());
    }
    path
}

/// `None` for what is no point.
fn verb(operation: FileOperation) -> Option<&'static str> {
    match operation {
        FileOperation::Create => Some("create"),
        FileOperation::Write => Some("write"),
        FileOperation::Rename => Some("rename"),
        FileOperation::Link => Some("link"),
        FileOperation::Sync => Some("sync"),
        FileOperation::Remove => Some("remove"),
        FileOperation::Map => None,
    }
}

struct FileExchange(FileCall);

impl Exchange for FileExchange {
    async fn pass(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        self.release(ticket).await
    }

    async fn deliver(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        self.0.run().await;
        Ok(())
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        self.0.release();
        Ok(())
    }

    async fn hung_up(&mut self) {
        self.0.caller_gone().await;
    }

    /// A caller outside the process group lives through a crash or a cancel, and its call is no
    /// business of theirs.
    async fn close(&mut self, _: Close) {
        self.0.release();
    }

    /// `io-error` is the only forgery that suits files.
    async fn forge(&mut self, _: Forgery, _: &Ticket<'_>) -> io::Result<Flow> {
        self.0.fail();
        Ok(Flow::Open)
    }
}
