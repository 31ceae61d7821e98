//! What a protocol says of one operation and of who sent it, in terms that all protocols share.

use std::net::SocketAddr;
use std::time::Duration;

use atmostonce_model::{Capabilities, FaultKind, Footprint};

/// Who is on the other end of a connection.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Caller {
    /// The job or service. `None` for set-up, actions and observers, which have no points and see
    /// no faults.
    pub process: Option<String>,
    /// It is the second copy of a job, under `overlap`.
    pub copy: bool,
    pub peer: Peer,
}

/// What the world needs to find the very process that made a call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Peer {
    #[default]
    Unknown,
    Socket(SocketAddr),
    Pid(u32),
}

/// One operation, as a protocol describes it. The fields are those of
/// [`Visit`](atmostonce_model::Visit).
#[derive(Debug, Clone)]
pub struct Operation {
    pub name: String,
    pub capabilities: &'static Capabilities,
    pub write: bool,
    pub footprint: Footprint,
    pub declines: &'static [FaultKind],
    pub shape: u64,
    pub values: Vec<u64>,
    pub content: u64,
    pub key: Option<u64>,
    /// How long its server has been asked to wait for something to happen, before it answers.
    pub blocks_for: Duration,
}

impl Operation {
    /// An operation that has nothing to it but its name.
    pub fn new(capabilities: &'static Capabilities, name: String, write: bool) -> Operation {
        let content = crate::fingerprint(&[name.as_bytes()]);
        Operation {
            name,
            capabilities,
            write,
            footprint: Footprint::Lasting,
            declines: &[],
            shape: content,
            values: Vec::new(),
            content,
            key: None,
            blocks_for: Duration::ZERO,
        }
    }
}
