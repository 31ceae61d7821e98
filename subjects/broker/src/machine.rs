//! What the broker needs from the place where commands run.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Arguments, Digest, Ending, Name, Stream};

/// Everything that a worker needs to run one command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub workspace: Name,
    pub arguments: Arguments,
    /// The most bytes of stdout and stderr together.
    pub quota: u64,
    /// How long the pipes may stay open after the shell has exited.
    pub drain: Duration,
}

/// Runs commands, and keeps their output and endings until told to discard them, also while no
/// broker runs.
pub trait Machine: Send + Sync + 'static {
    /// Milliseconds on a clock that outlasts the broker.
    fn now(&self) -> i64;

    /// Tells this machine from the others whose brokers share a database. Each broker keeps to its
    /// own executions.
    fn root_id(&self) -> &str;

    /// The executions that have room here. The broker discards those of them that nobody will ask
    /// for.
    fn reserved(&self) -> impl Future<Output = io::Result<Vec<Digest>>> + Send;

    /// Makes room for an execution. From here on, [`wait`](Self::wait) can prove that it never
    /// began.
    fn reserve(&self, id: &Digest, workspace: &Name)
    -> impl Future<Output = io::Result<()>> + Send;

    /// Starts a worker. The broker calls this at most once for an id.
    fn launch(&self, id: &Digest, order: &Order) -> impl Future<Output = io::Result<()>> + Send;

    /// Returns once no worker is left for this id. The broker never launches it afterwards.
    fn wait(&self, id: &Digest) -> impl Future<Output = io::Result<Ending>> + Send;

    /// Asks the worker, if there is one, to end its command.
    fn cancel(&self, id: &Digest) -> impl Future<Output = io::Result<()>> + Send;

    /// Ends a worker that did not end by itself.
    fn kill(&self, id: &Digest) -> impl Future<Output = io::Result<()>> + Send;

    /// The ids of the processes that may belong to this execution.
    fn survivors(
        &self,
        id: &Digest,
        workspace: &Name,
    ) -> impl Future<Output = io::Result<Vec<i32>>> + Send;

    /// Exactly `size` bytes of output from `offset` on, or `None` if there are not that many.
    fn read(
        &self,
        id: &Digest,
        stream: Stream,
        offset: u64,
        size: usize,
    ) -> impl Future<Output = io::Result<Option<Vec<u8>>>> + Send;

    fn discard(&self, id: &Digest) -> impl Future<Output = io::Result<()>> + Send;
}
