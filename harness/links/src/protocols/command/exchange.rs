//! One run of a command on its way through a point: the steps that [`carry`](crate::carry) asks
//! for. The reply is what it prints and how it exits, and a closed connection is a failure.

use std::cell::RefCell;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::pattern::Pattern;
use super::reply::{self, Reply};
use crate::program::message::{Channel, Ended, Ending, Status, Wiring};
use crate::program::{Child, Pipe};
use crate::routing::{Contents, Provider, Responder, Routed};
use crate::{Close, Exchange, Ticket};

/// A program that has printed something, and then rests for this long with its input open, may be
/// waiting for its caller to answer.
const CONVERSING: Duration = Duration::from_secs(1);

/// What is kept of a reply that is to be lost, in case it turns out to be such a prompt.
const LONGEST_PROMPT: usize = 1024 * 1024;

pub(super) struct Run<'a> {
    pub child: &'a Child<'a>,
    pub provider: &'a RefCell<Provider<Reply>>,
    pub routed: Routed<'a, Pattern, Reply>,
    pub contents: Contents,
    pub responder: Responder,
    pub held: Option<Ending>,
}

impl Run<'_> {
    fn answer_as_stub(&self, ticket: &Ticket) -> Ending {
        let mut provider = self.provider.borrow_mut();
        reply::ending(provider.answer(&self.routed, self.contents.clone(), ticket))
    }

    /// `None` if it was killed with its go-between.
    async fn run(&self, ticket: &Ticket<'_>) -> Option<Ending> {
        let ended = if ticket.needs_reply() {
            self.child.run(Wiring::Direct).await;
            self.child.ended().await
        } else {
            self.run_muted(ticket).await
        };
        let status = ended.map(|ended| ended.status);
        // One that was killed may well have acted.
        if !matches!(status, Some(Status::Code(1..))) {
            let contents = Contents {
                inferred: None,
                ..self.contents.clone()
            };
            (self.provider.borrow_mut()).accepted(&self.routed, contents, ticket);
        }
        status.map(Ending::of)
    }

    async fn run_muted(&self, ticket: &Ticket<'_>) -> Option<Ended> {
        self.child.run(Wiring::Muted).await;
        let withhold = async {
            let _ = self.withhold_output(ticket).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            ended = self.child.ended() => ended,
            never = withhold => never,
        }
    }

    /// To withhold a prompt would have both sides wait for ever. Such a program loses only its
    /// exit.
    async fn withhold_output(&self, ticket: &Ticket<'_>) -> io::Result<()> {
        let mut output = self.child.open(Channel::FromProgram).await?;
        let mut kept = Vec::new();
        let mut block = vec![0; 64 * 1024];
        loop {
            let may_converse =
                self.child.invocation.has_live_input && (1..=LONGEST_PROMPT).contains(&kept.len());
            let read = tokio::select! {
                biased;
                read = output.read(&mut block) => read?,
                () = ticket.gate.injector.control.rest(CONVERSING), if may_converse => {
                    return self.let_through(&kept, output).await;
                }
            };
            if read == 0 {
                return Ok(());
            } else if kept.len() <= LONGEST_PROMPT {
                kept.extend(&block[..read]);
            }
        }
    }

    async fn let_through(&self, kept: &[u8], mut rest: Pipe) -> io::Result<()> {
        let mut caller = self.child.open(Channel::ToCaller).await?;
        caller.write_all(kept).await?;
        tokio::io::copy_buf(&mut rest, &mut caller).await.map(drop)
    }
}

impl Exchange for Run<'_> {
    async fn pass(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        // The signal of a `cancel` ends a command before it acts, whatever becomes of its caller.
        if ticket.is_faulted() && self.child.is_gone() {
            ticket.answer("not run", false);
            return Ok(());
        }
        self.deliver(ticket).await?;
        self.release(ticket).await
    }

    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        self.held = match self.responder {
            Responder::Upstream if self.child.is_gone() => None,
            Responder::Upstream => self.run(ticket).await,
            Responder::Stub | Responder::Recording => Some(self.answer_as_stub(ticket)),
        };
        match self.held.as_ref().map(|ending| ending.status) {
            Some(Status::Code(code)) => ticket.answer(format!("exit {code}"), code == 0),
            Some(Status::Signal(signal)) => ticket.answer(format!("signal {signal}"), false),
            None => ticket.answer("killed", false),
        }
        Ok(())
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        if let Some(ending) = self.held.take() {
            self.child.end(ending).await;
        }
        Ok(())
    }

    async fn hung_up(&mut self) {
        self.child.stopped().await;
    }

    async fn close(&mut self, _: Close) {
        self.child.end(Ending::injected()).await;
    }
}
