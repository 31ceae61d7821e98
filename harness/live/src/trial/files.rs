//! `[files.X]`: each change under a folder is an operation, and the calling thread waits while it
//! is carried.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use atmostonce_links::{
    Caller, Close, Exchange, Flow, Forgery, Gate, Operation, Peer, Ticket, carry,
};
use atmostonce_sandbox::{FileCall, FileOperation};
use tokio::task::spawn_local;

use super::Trial;
use super::running::Running;
use crate::names::ID;
use atmostonce_model::{Capabilities, Capability};
use atmostonce_scenario::Scenario;

const CAPABILITIES: Capabilities =
    Capabilities::new(&[Capability::Disk, Capability::GeneratedNames]);

/// The path of a `[files.X]` in one trial.
pub(super) fn folder(scenario: &Scenario, trial_dir: &Path, written: &str) -> PathBuf {
    let expanded = written
        .replace("${TRIAL_DIR}", "$TRIAL_DIR")
        .replace("$TRIAL_DIR", &trial_dir.to_string_lossy());
    let path = scenario.dir.join(expanded);
    std::path::absolute(&path).unwrap_or(path)
}

impl Trial {
    /// The folders to watch for this caller.
    pub(super) fn watched_folders(&self, caller: &Caller) -> Vec<PathBuf> {
        if caller.process.is_some() {
            self.user_files.watched()
        } else {
            Vec::new()
        }
    }

    pub(super) async fn serve_files(self: Rc<Self>, running: Rc<Running>, caller: Caller) {
        let serve = async {
            while let Some(call) = running.run.next_file_call().await {
                self.take_call(call, &caller);
            }
        };
        tokio::select! {
            biased;
            why = running.run.unreadable_call() => {
                self.record_failure(Err(format!("changes to files cannot be watched, because {why}")));
            }
            () = serve => {}
        }
    }

    fn take_call(&self, call: FileCall, caller: &Caller) {
        let admit = |target: &PathBuf| self.user_files.admit(call.operation, call.folder, target);
        if let Err(why) = call.targets.iter().try_for_each(admit) {
            self.record_failure(Err(why));
            return call.fail();
        }
        let scenario = &self.rig.scenario;
        let Some((link, written)) = scenario.folders.get(call.folder) else {
            return;
        };
        let Some(verb) = verb(call.operation) else {
            let note = format!(
                "A program writes under [files.{link}] through `mmap`. Those writes are not points."
            );
            return self.injector.note(note);
        };
        let gate = Gate::new(
            &self.injector,
            link,
            Caller {
                peer: Peer::Pid(call.pid),
                ..caller.clone()
            },
        );
        let name = format!("{verb} {}", self.point_path(written, &call.path));
        // Nothing that a held call does can fail.
        spawn_local(async move {
            carry(
                &gate,
                Operation::new(&CAPABILITIES, name, true),
                &mut Held(call),
            )
            .await
        });
    }

    fn point_path(&self, written: &str, within: &Path) -> String {
        let top = match Path::new(written)
            .file_name()
            .and_then(|name| name.to_str())
        {
            Some("$TRIAL_DIR" | "${TRIAL_DIR}") => ID,
            name => name.unwrap_or("."),
        };
        let parts = within
            .iter()
            .map(|part| self.rig.naming.of(&part.to_string_lossy()).to_owned());
        [top.to_owned()]
            .into_iter()
            .chain(parts)
            .collect::<Vec<_>>()
            .join("/")
    }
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

struct Held(FileCall);

impl Exchange for Held {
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
