//! What all the connections of one link share during a trial.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use serde_json::Value;

use super::config::Config;
use super::document::Document;
use super::faulted_writes::FaultedWrites;
use super::reply::Reply;
use crate::Gate;
use crate::core::json_rpc;
use crate::core::routing::Provider;

#[derive(Default)]
pub(super) struct LinkState {
    pub config: Config,
    pub provider: RefCell<Provider<Reply>>,
    pub faulted_writes: RefCell<FaultedWrites>,
    pub read_only_tools: RefCell<HashSet<String>>,
    /// The operations for which a route has been suggested.
    pub suggested: RefCell<HashSet<String>>,
    /// The contents of the calls that a mock accepted while a fault was upon them.
    pub accepted_under_fault: RefCell<HashSet<u64>>,
    /// The upstream has refused HTTP/1.1.
    pub needs_http2: Cell<bool>,
}

impl LinkState {
    /// Learns the credentials and the read-only tools in a reply of the server's, or the stub's.
    pub fn learn_from(&self, reply: &Value, gate: &Gate) {
        Document::Json(reply).tell_credentials(gate);
        let tools = json_rpc::messages(reply)
            .iter()
            .flat_map(json_rpc::read_only_tools);
        self.read_only_tools
            .borrow_mut()
            .extend(tools.map(str::to_owned));
    }
}
