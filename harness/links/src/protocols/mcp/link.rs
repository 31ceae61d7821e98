//! What all the servers of one link share during a trial, however often the client starts one.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io;

use serde_json::Value;

use super::call::Pattern;
use super::reply::Reply;
use super::session;
use crate::core::{digest, json_rpc};
use crate::program::{Child, ProgramHandler};
use crate::routing::{Provider, Route};
use crate::{Counted, Gate};

#[derive(Debug, Clone, Default)]
pub(super) struct Config {
    pub routes: Vec<Route<Pattern, Reply>>,
    pub harmless: Vec<Pattern>,
}

pub(super) struct Link {
    pub config: Config,
    /// With no routes, calls of tools are effects.
    pub counts_tools: bool,
    pub provider: RefCell<Provider<Reply>>,
    pub read_only_tools: RefCell<HashSet<String>>,
}

impl Link {
    pub fn new(config: Config, counted: Counted) -> Link {
        Link {
            config,
            counts_tools: counted != Counted::Declared,
            provider: RefCell::default(),
            read_only_tools: RefCell::default(),
        }
    }

    /// Learns the credentials and the read-only tools in a reply.
    pub fn learn_from(&self, reply: &Value, gate: &Gate) {
        digest::tell_credentials(reply, gate);
        let tools = json_rpc::read_only_tools(reply).map(str::to_owned);
        self.read_only_tools.borrow_mut().extend(tools);
    }
}

impl ProgramHandler for Link {
    async fn serve(&self, gate: &Gate, child: &Child<'_>) -> io::Result<()> {
        let arguments = format!("\0{}", child.invocation.arguments.join("\0"));
        gate.injector.redactor().learn_from_command(&arguments);
        session::serve(self, gate, child).await
    }
}
