//! `[files.X]`: each change under a folder is an operation, and the calling thread waits while it is carried.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use atmostonce_links::{Caller, Close, Exchange, Flow, Forgery, Operation, Peer, Ticket, carry};
use atmostonce_model::Medium;
use atmostonce_os::{FileCall, FileOperation};
use tokio::task::spawn_local;

use super::Trial;
use super::running::Running;
use crate::names::ID;

impl Trial {
    /// The folders to watch for this caller, in the scenario's order.
    pub(super) fn watched_folders(&self, caller: &Caller) -> Vec<PathBuf> {
        let folders = self.rig.scenario.folders.iter().filter(|_| caller.process.is_some());
        folders.map(|(_, path)| self.folder(path)).collect()
    }

    fn folder(&self, written: &str) -> PathBuf {
        let dir = self.dir.to_string_lossy();
        written.replace("${TRIAL_DIR}", "$TRIAL_DIR").replace("$TRIAL_DIR", &dir).into()
    }

    pub(super) async fn serve_files(self: Rc<Self>, running: Rc<Running>, caller: Caller) {
        while let Some(call) = running.run.next_file_call().await {
            let (link, folder) = &self.rig.scenario.folders[call.folder];
            let gate = self.conductor.gate(link, Caller { peer: Peer::Pid(call.pid), ..caller.clone() });
            let name = format!("{} {}", verb(call.operation), self.point_path(&self.folder(folder), &call.path));
            // Nothing that a held call does can fail.
            spawn_local(async move { carry(&gate, Operation::new(Medium::Files, name, true), &mut Held(call)).await });
        }
    }

    fn point_path(&self, folder: &Path, within: &Path) -> String {
        let top = if folder == self.dir {
            ID.into()
        } else {
            folder.file_name().map_or(".".into(), |name| name.to_string_lossy())
        };
        let parts = within.iter().map(|part| self.rig.naming.of(&part.to_string_lossy()).to_owned());
        [top.into_owned()].into_iter().chain(parts).collect::<Vec<_>>().join("/")
    }
}

fn verb(operation: FileOperation) -> &'static str {
    match operation {
        FileOperation::Create => "create",
        FileOperation::Write => "write",
        FileOperation::Rename => "rename",
        FileOperation::Link => "link",
        FileOperation::Sync => "sync",
        FileOperation::Remove => "remove",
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

    /// A caller outside the process group lives through a crash or a cancel, and its call is no business of theirs.
    async fn close(&mut self, _: Close) {
        self.0.release();
    }

    /// `io-error` is the only forgery that suits files.
    async fn forge(&mut self, _: Forgery, _: &Ticket<'_>) -> io::Result<Flow> {
        self.0.fail();
        Ok(Flow::Open)
    }
}
