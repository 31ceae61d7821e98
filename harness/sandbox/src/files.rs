//! Changes to files under the folders that a command is watched in, as the harness sees them. The
//! tracer's file points hold each one until it is decided on here.

use std::path::PathBuf;

use crate::message::{CallId, Change, FileOperation, Order, Verdict};
use crate::subscription::Subscription;
use crate::supervisor_handle::CallState;

/// A system call that changes a file. The calling thread waits until this is dropped, and then goes
/// on.
pub struct FileCall {
    pub operation: FileOperation,
    /// An index into [`crate::Launch::watch`].
    pub folder: usize,
    /// From that folder. It is empty for the folder itself.
    pub path: PathBuf,
    /// The calling process.
    pub pid: u32,
    id: CallId,
    news: Subscription,
}

impl FileCall {
    pub(crate) fn new(id: CallId, pid: i32, change: Change, news: Subscription) -> FileCall {
        let Change {
            operation,
            folder,
            path,
        } = change;
        FileCall {
            operation,
            folder,
            path: path.into(),
            pid: pid.cast_unsigned(),
            id,
            news,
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
        self.news.handle.order(&Order::Decide(self.id, verdict));
    }

    async fn until<T>(&self, wanted: impl Fn(CallState) -> Option<T>) -> T {
        self.news.until(|state| wanted(state.call(self.id))).await
    }
}

impl Drop for FileCall {
    fn drop(&mut self) {
        self.release();
        self.news.handle.state().calls.remove(&self.id);
    }
}
