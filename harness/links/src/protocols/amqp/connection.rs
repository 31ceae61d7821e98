//! What the link knows of an open connection, which it learns from the commands that pass.

use std::collections::HashMap;
use std::io;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::connection::{AMQPMethod, UpdateSecretOk};

use super::channel::Channel;
use super::command::Command;
use super::state::LinkState;
use super::wire::Wire;
use crate::core::relay::{LinkContext, outage};
use crate::{Caller, Flow, Gate};

pub(super) struct Connection<'a> {
    pub link: &'a LinkState,
    pub wire: &'a Wire,
    pub context: &'a LinkContext<'a>,
    /// The code with which either side has closed the connection.
    pub closed_with: Option<u16>,
    channels: HashMap<u16, Channel<'a>>,
}

impl<'a> Connection<'a> {
    pub fn new(link: &'a LinkState, wire: &'a Wire, context: &'a LinkContext<'a>) -> Self {
        Connection {
            link,
            wire,
            context,
            closed_with: None,
            channels: HashMap::new(),
        }
    }

    pub fn channel(&mut self, number: u16) -> &mut Channel<'a> {
        self.channels.entry(number).or_default()
    }

    /// Passes on a command of the client's that is no point.
    pub fn pass_to_broker(&mut self, command: Command) -> io::Result<Flow> {
        if self.is_down() {
            return Ok(Flow::Closed);
        }
        // The broker knows only the trial's account, whose password stays as it is.
        if let Some(AMQPClass::Connection(AMQPMethod::UpdateSecret(update))) = &command.method {
            self.context.overhear_password(update.new_secret.as_bytes());
            let done = AMQPClass::Connection(AMQPMethod::UpdateSecretOk(UpdateSecretOk {}));
            self.wire.client().send(Command::of(0, done)?)?;
            return Ok(Flow::Open);
        }
        if let Some(AMQPClass::Connection(AMQPMethod::Close(close))) = &command.method {
            self.closed_with = Some(close.reply_code);
        }
        if let Some(method) = &command.method {
            self.link.learn_topology(method);
            self.channel(command.channel).client_said(method);
        }
        self.wire.broker().send(command).map(|()| Flow::Open)
    }

    /// Learns from a command of the broker's that is about to go to the client.
    pub fn broker_said(&mut self, command: &Command) {
        match &command.method {
            Some(AMQPClass::Connection(AMQPMethod::Close(close))) => {
                self.closed_with = Some(close.reply_code);
            }
            Some(method) => {
                self.link.learn_topology(method);
                self.channel(command.channel).broker_said(method);
            }
            None => {}
        }
    }

    /// Whether the client is in an outage, in which what is no point fails too.
    pub fn is_down(&self) -> bool {
        outage(&self.context.gate).is_some()
    }

    /// The gate for an operation. One that is no point goes through a gate with no caller.
    pub fn gate(&self, is_point: bool) -> Gate {
        let gate = &self.context.gate;
        match is_point {
            true => gate.clone(),
            false => Gate::new(gate.injector(), gate.link(), Caller::default()),
        }
    }
}
