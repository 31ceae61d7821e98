//! Follows one connection from turn to turn.

use std::io;

use atmostonce_model::FaultKind;

use super::CAPABILITIES;
use super::heartbeat::is_heartbeat;
use super::naming::{HEARTBEAT, Numbers};
use super::pipe::{Passing, Pipe};
use super::turn::{PAUSE, Turn};
use crate::core::relay::outage;
use crate::{Flow, Gate, Operation, carry, fingerprint};

pub(super) struct Connection<'a> {
    pub pipe: Pipe,
    pub gate: &'a Gate,
    pub numbers: &'a Numbers,
    /// That of its turns, once it has had one that is no heartbeat.
    pub name: Option<String>,
}

impl Connection<'_> {
    pub async fn run(mut self) -> io::Result<()> {
        if self.gate.caller.process.is_none() {
            return self.pipe.until(Passing::Both, Pipe::is_over).await;
        }
        while self.await_turn().await? == Flow::Open {
            let (flow, is_over) = self.carry_turn().await?;
            if flow == Flow::Closed || (!is_over && self.finish_turn().await? == Flow::Closed) {
                break;
            }
        }
        Ok(())
    }

    /// Passes on what the server says, asked or not, until the client speaks.
    async fn await_turn(&mut self) -> io::Result<Flow> {
        let gate = self.gate;
        let has_spoken = |pipe: &Pipe| !pipe.client.inbox.is_empty();
        let is_cut_off = |pipe: &Pipe| !pipe.server.inbox.is_empty() && outage(gate).is_some();
        let done = |pipe: &Pipe| has_spoken(pipe) || is_cut_off(pipe) || pipe.is_over();
        self.pipe.until(Passing::Server, done).await?;
        Ok(match has_spoken(&self.pipe) {
            true => Flow::Open,
            false => Flow::Closed,
        })
    }

    /// Also says whether the turn is over: the server has spoken since, or need not.
    async fn carry_turn(&mut self) -> io::Result<(Flow, bool)> {
        let gate = self.gate;
        if let Some(process) = gate.watched() {
            // A job may end with its last turn still here.
            let _under_way = gate.injector.begin(process);
            let pipe = &mut self.pipe;
            pipe.gather(|pipe| &pipe.client, Passing::Server, PAUSE, gate)
                .await?;
        }
        let is_heartbeat = is_heartbeat(self.pipe.client.inbox.front());
        let operation = self.operation(is_heartbeat);
        let mut turn = Turn::take(&mut self.pipe, gate, is_heartbeat)?;
        let flow = carry(gate, operation, &mut turn).await?;
        Ok((flow, turn.is_answered || is_heartbeat))
    }

    fn operation(&mut self, is_heartbeat: bool) -> Operation {
        let bytes = &self.pipe.client.inbox;
        let name = match is_heartbeat {
            true => HEARTBEAT,
            false => self
                .name
                .get_or_insert_with(|| self.numbers.take(&self.gate.caller, &self.pipe.has_left)),
        };
        let mut operation = Operation::new(&CAPABILITIES, name.to_owned(), !is_heartbeat);
        // Nothing is known of how a reply is framed.
        operation.declines = &[FaultKind::GarbleReply];
        if !is_heartbeat {
            operation.content = fingerprint(&[bytes.front(), &bytes.len().to_le_bytes()]);
            operation.shape = operation.content;
        }
        operation
    }

    /// What the client says before the server has spoken belongs to the same turn.
    async fn finish_turn(&mut self) -> io::Result<Flow> {
        let gate = self.gate;
        let is_cut_off = |pipe: &Pipe| !pipe.client.inbox.is_empty() && outage(gate).is_some();
        let done = |pipe: &Pipe| pipe.server_has_spoken() || is_cut_off(pipe) || pipe.is_over();
        self.pipe.until(Passing::Client, done).await?;
        if !self.pipe.server.inbox.is_empty() {
            return Ok(Flow::Open);
        }
        let done = |pipe: &Pipe| is_cut_off(pipe) || pipe.is_over();
        self.pipe.until(Passing::Both, done).await?;
        Ok(Flow::Closed)
    }
}
