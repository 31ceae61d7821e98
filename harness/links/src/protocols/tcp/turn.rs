//! One turn of the client's, as the faults see it. Its reply is whatever the server says next.

use std::io;
use std::time::Duration;

use atmostonce_model::FaultKind;
use tokio::io::AsyncWriteExt;

use super::pipe::{Passing, Pipe};
use crate::core::relay::Queue;
use crate::{Close, Exchange, Flow, Forgery, Gate, Ticket};

/// A peer that has slept for this long has said what it had to say.
pub(super) const PAUSE: Duration = Duration::from_millis(5);

/// A late turn is waited for longer, since its client gets no chance to finish it.
const LATE_PAUSE: Duration = Duration::from_millis(200);

/// How long a reply is waited for where the turn may as well have none.
const BRIEF_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Turn<'a> {
    pipe: &'a mut Pipe,
    gate: &'a Gate,
    bytes: Queue,
    /// The client closed its side with this turn. It may still be listening.
    is_last: bool,
    /// It may get no answer, so what the client says next is another turn.
    is_heartbeat: bool,
    is_corked: bool,
    pub is_answered: bool,
}

impl<'a> Turn<'a> {
    /// All that the client has said. What the server said before is no reply to it.
    pub fn take(pipe: &'a mut Pipe, gate: &'a Gate, is_heartbeat: bool) -> io::Result<Turn<'a>> {
        pipe.server.inbox.move_all(&mut pipe.client.outbox)?;
        Ok(Turn {
            bytes: std::mem::take(&mut pipe.client.inbox),
            is_last: pipe.client.ended,
            is_heartbeat,
            is_corked: false,
            is_answered: false,
            pipe,
            gate,
        })
    }

    /// Sends the turn, and whatever the client adds to it, until the server speaks or `patience` is
    /// over.
    async fn send(&mut self, patience: Duration, ticket: &Ticket<'_>) -> io::Result<()> {
        self.bytes.move_all(&mut self.pipe.server.outbox)?;
        let injector = &self.gate.injector;
        let lifts = injector.lasting.lifts();
        let (passing, is_over): (_, fn(&Pipe) -> bool) = match self.is_heartbeat {
            true => (Passing::Neither, is_heartbeat_over),
            false => (Passing::Client, Pipe::server_has_spoken),
        };
        tokio::select! {
            biased;
            result = self.pipe.until(passing, is_over) => result?,
            () = injector.until(|| injector.lasting.lifts() != lifts), if ticket.is_faulted() => {}
            () = injector.control.sleep(patience) => {}
        }
        self.is_answered = !self.pipe.server.inbox.is_empty();
        let answer = match (self.is_answered, self.pipe.server.ended) {
            (true, _) => "answered",
            (false, true) => "closed",
            (false, false) => "no answer",
        };
        ticket.answer(answer, true);
        Ok(())
    }

    async fn hand_over(&mut self, count: u64) -> io::Result<()> {
        let Pipe { client, server, .. } = &mut *self.pipe;
        self.is_answered |= count > 0;
        server.inbox.move_some(count, &mut client.outbox)?;
        let is_flushed = |pipe: &Pipe| pipe.client.outbox.is_empty();
        self.pipe.until(Passing::Neither, is_flushed).await
    }

    async fn wait(&mut self, done: impl Fn(&Pipe) -> bool) {
        // If bytes cannot be held, the next step fails too, and says so.
        let _ = self.pipe.until(Passing::Neither, done).await;
    }

    /// Until its request has had a reply, a client that has closed its side is likely listening.
    fn has_hung_up(&self) -> impl Fn(&Pipe) -> bool + use<> {
        let listens = self.is_last && self.is_answered;
        move |pipe| pipe.client.ended && !listens
    }
}

fn is_heartbeat_over(pipe: &Pipe) -> bool {
    pipe.server_has_spoken() || (pipe.server.outbox.is_empty() && !pipe.client.inbox.is_empty())
}

impl Exchange for Turn<'_> {
    async fn pass(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        if !self.is_corked {
            return self.send(BRIEF_WAIT, ticket).await;
        }
        self.deliver(ticket).await?;
        self.pipe.client.cork();
        self.release(ticket).await
    }

    async fn retain(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        if ticket.kind == Some(FaultKind::Late) && !self.is_heartbeat {
            let pipe = &mut *self.pipe;
            pipe.gather(|pipe| &pipe.client, Passing::Neither, LATE_PAUSE, self.gate)
                .await?;
            pipe.client.inbox.move_all(&mut self.bytes)?;
        }
        Ok(())
    }

    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        use FaultKind::{CancelAfter, CrashAfter, DropIdle};
        // A client that expects no reply goes on, and these would come too late to strike it.
        let patience = match ticket.kind {
            Some(CrashAfter | CancelAfter | DropIdle) => BRIEF_WAIT,
            _ => self.gate.injector.control.stall(),
        };
        self.send(patience, ticket).await?;
        let pipe = &mut *self.pipe;
        pipe.gather(|pipe| &pipe.server, Passing::Neither, PAUSE, self.gate)
            .await
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        self.hand_over(self.pipe.server.inbox.len()).await
    }

    async fn hung_up(&mut self) {
        self.wait(self.has_hung_up()).await;
    }

    async fn moved_on(&mut self) {
        let has_hung_up = self.has_hung_up();
        let before = self.pipe.client.inbox.len();
        self.wait(|pipe| has_hung_up(pipe) || pipe.client.inbox.len() > before)
            .await;
    }

    async fn close(&mut self, how: Close) {
        self.pipe.has_left.set(true);
        match (self.pipe.client.take(), how) {
            (None, _) => {}
            (Some(client), Close::Reset) => client.reset_on_close(),
            // A client that is gone needs no goodbye.
            (Some(mut client), Close::Clean) => _ = client.shutdown().await,
        }
    }

    fn cork(&mut self) {
        self.is_corked = true;
    }

    async fn forge(&mut self, forgery: Forgery, _: &Ticket<'_>) -> io::Result<Flow> {
        if forgery != Forgery::Cut {
            return Err(io::ErrorKind::Unsupported.into());
        }
        self.hand_over(self.pipe.server.inbox.len() / 2).await?;
        Ok(Flow::Closed)
    }
}
