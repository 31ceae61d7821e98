//! Moves one connection's bytes, and lets its protocol read them on the way. The exchange and the
//! set-up requests are made of its steps, and every step keeps all four directions moving.

use std::future::poll_fn;
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::task::{Context, Poll};

use super::failure::{Broken, Interrupted};
use super::login::{LinkContext, Login, Peers};
use super::side::{Side, until_moved};
use super::{Awaits, Codec, Described, Queue, Refusal, Request};
use crate::{Close, Stream};

/// A side that streams is not read while this much waits to be written to the other.
const WINDOW: u64 = 128 << 10;
const READ: usize = 32 << 10;

/// What becomes of a reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reply {
    Streams,
    /// Held, except what the caller must see to go on: a challenge, or a request for rows.
    Held,
    /// The same, but the caller's rows are kept from the server, and the wait ends with them.
    HeldWithInput,
}

pub(super) struct Connection<'a, P> {
    pub codec: P,
    login: &'a mut dyn Login<P>,
    context: &'a LinkContext<'a>,
    caller: Side,
    server: Side,
    /// Read from the caller, and not yet sent.
    request: Queue,
    /// What the codec has for the server, and the login has not seen.
    outgoing: Queue,
    /// Read from the server, and not yet released.
    held: Queue,
    /// Has seen what the caller sent when the server asked for more.
    input: DefaultHasher,
    scratch: Vec<u8>,
    /// The visit of the last request, if the caller sent more without waiting for its reply.
    pub pipelined_visit: Option<usize>,
}

impl<'a, P: Codec> Connection<'a, P> {
    pub fn new(
        codec: P,
        login: &'a mut dyn Login<P>,
        context: &'a LinkContext<'a>,
        client: Box<dyn Stream>,
    ) -> Self {
        Connection {
            codec,
            login,
            context,
            caller: Side::new(Some(client)),
            server: Side::new(None),
            request: Queue::default(),
            outgoing: Queue::default(),
            held: Queue::default(),
            input: DefaultHasher::new(),
            scratch: vec![0; READ],
            pipelined_visit: None,
        }
    }

    /// Whether the caller has sent more than the request that was read.
    pub fn has_more(&self) -> bool {
        !self.caller.inbox.is_empty()
    }

    /// Ends once the caller has sent something, or has closed.
    pub async fn caller_spoke(&mut self) -> io::Result<()> {
        self.turn().await
    }

    /// Reads the next request, while whatever the server says unasked passes. `None` once either
    /// side has closed.
    pub async fn next_request(&mut self) -> Result<Option<Option<Described>>, Broken> {
        self.request.clear();
        self.input = DefaultHasher::new();
        loop {
            self.hear_server(|_| true)?;
            self.release()?;
            if self.server.ended {
                return Ok(None);
            }
            let bytes = self.caller.inbox.front();
            let (used, request) = self.codec.read_request(bytes).map_err(Broken::Caller)?;
            self.caller
                .inbox
                .move_some(used as u64, &mut self.request)?;
            match request {
                Request::Whole(point) => return Ok(Some(point)),
                Request::Declined(reply) => {
                    self.request.clear();
                    self.caller.outbox.push(reply)?;
                }
                Request::StartsTls(reply) => {
                    self.request.clear();
                    self.caller.write_all(reply).await?;
                    self.secure().await?;
                }
                Request::Partial if !self.caller.inbox.is_empty() => {}
                Request::Partial if self.caller.ended => return Ok(None),
                Request::Partial => self.turn().await?,
            }
        }
    }

    async fn secure(&mut self) -> Result<(), Broken> {
        match self.caller.secure(self.context.acceptor(P::ALPN)).await {
            Ok(()) | Err(Interrupted::Closed) => {}
            // A client that only prefers TLS now connects again without it.
            Err(Interrupted::Broken(Broken::Tls(error))) => {
                let conduct = format!("could not use TLS, which matters if it insists: {error}");
                self.context.gate.hint(&conduct);
            }
            Err(Interrupted::Broken(broken)) => return Err(broken),
        }
        Ok(())
    }

    pub async fn send(&mut self) -> Result<(), Broken> {
        self.connect().await;
        self.codec.send(&mut self.request, &mut self.outgoing)?;
        self.forward().await
    }

    /// Takes what the codec has for the server through the login.
    async fn forward(&mut self) -> Result<(), Broken> {
        let peers = Peers {
            caller: &mut self.caller,
            server: &mut self.server,
        };
        let adapted = self.login.adapt(&mut self.codec, &mut self.outgoing, peers);
        match adapted.await {
            Ok(()) => {}
            Err(Interrupted::Closed) => self.close_server(),
            Err(Interrupted::Broken(broken)) => return Err(broken),
        }
        Ok(self.outgoing.move_all(&mut self.server.outbox)?)
    }

    /// Sends what `Reply::HeldWithInput` kept.
    pub fn send_input(&mut self) -> Result<(), Broken> {
        Ok(self.request.move_all(&mut self.server.outbox)?)
    }

    /// Has the server fail the request, and lets the caller see that.
    pub async fn refuse(&mut self, why: Refusal) -> Result<(), Broken> {
        self.connect().await;
        for step in 0.. {
            let more = self
                .codec
                .refuse(why, step, &mut self.request, &mut self.outgoing)?;
            self.forward().await?;
            if !self.await_reply(Reply::Streams).await? || !more {
                break;
            }
        }
        self.hurry().await
    }

    /// A server that cannot be reached is one that has closed.
    async fn connect(&mut self) {
        if !self.server.is_open() && !self.server.ended {
            match self.context.backend.connect().await {
                Ok(stream) => self.server.open(stream),
                Err(_) => self.close_server(),
            }
        }
    }

    /// Waits for the whole reply to what was sent. False if the connection ended first.
    pub async fn await_reply(&mut self, reply: Reply) -> Result<bool, Broken> {
        loop {
            self.hear_server(|protocol| protocol.awaits() != Awaits::Nobody)?;
            let asked = self.codec.awaits() == Awaits::Caller;
            if asked || reply == Reply::Streams {
                self.release()?;
            }
            self.hear_caller(reply)?;
            match self.codec.awaits() {
                Awaits::Nobody if self.server.outbox.is_empty() => return Ok(true),
                Awaits::Server if asked && reply == Reply::HeldWithInput => return Ok(false),
                _ if self.server.ended => return Ok(false),
                // Without a link, the server would have failed to write too.
                _ if self.caller.deaf && reply == Reply::Streams => {
                    self.close_server();
                    return Ok(false);
                }
                _ => self.turn().await?,
            }
        }
    }

    fn hear_server(&mut self, wanted: impl Fn(&P) -> bool) -> Result<(), Broken> {
        let mut shown = Vec::new();
        while !self.server.inbox.is_empty() && wanted(&self.codec) {
            let used = self
                .codec
                .read_reply(self.server.inbox.front(), &mut shown)
                .map_err(Broken::Server)?;
            self.server.inbox.consume(used)?;
        }
        Ok(self.held.push(&shown)?)
    }

    fn hear_caller(&mut self, reply: Reply) -> Result<(), Broken> {
        while !self.caller.inbox.is_empty() && self.codec.awaits() == Awaits::Caller {
            let used = self
                .codec
                .read_input(self.caller.inbox.front())
                .map_err(Broken::Caller)?;
            self.input.write(&self.caller.inbox.front()[..used]);
            let to = if reply == Reply::HeldWithInput {
                &mut self.request
            } else {
                &mut self.server.outbox
            };
            self.caller.inbox.move_some(used as u64, to)?;
        }
        Ok(())
    }

    /// A hash of the rows that the caller has sent for this request.
    pub fn input(&self) -> u64 {
        self.input.finish()
    }

    pub fn release(&mut self) -> Result<(), Broken> {
        Ok(self.held.move_all(&mut self.caller.outbox)?)
    }

    /// Writes to the caller what can be written without waiting.
    pub async fn hurry(&mut self) -> Result<(), Broken> {
        Ok(poll_fn(|cx| Poll::Ready(self.caller.try_write(cx).map(drop))).await?)
    }

    /// Waits until some bytes have moved, or a side has closed. Nothing is lost if it is dropped.
    async fn turn(&mut self) -> io::Result<()> {
        until_moved(|cx| self.try_turn(cx)).await
    }

    fn try_turn(&mut self, cx: &mut Context) -> io::Result<bool> {
        let mut moved = self.server.try_write(cx)? | self.caller.try_write(cx)?;
        if self.server.inbox.is_empty() && self.caller.outbox.len() < WINDOW {
            moved |= self.server.try_read(cx, &mut self.scratch)?;
        }
        // The caller is read ahead: that shows a hang-up, and it may read nothing until it has
        // written everything.
        let awaits = self.codec.awaits();
        if awaits != Awaits::Caller
            || self.server.outbox.len() < WINDOW
            || !self.caller.outbox.is_empty()
        {
            moved |= self.caller.try_read(cx, &mut self.scratch)?;
        }
        if !moved && self.server_should_see_hang_up(awaits) {
            moved = self.server.try_finish(cx);
        }
        Ok(moved)
    }

    /// The server learns that the caller has gone when it would without a link: after all that the
    /// caller had sent.
    fn server_should_see_hang_up(&self, awaits: Awaits) -> bool {
        let last = self.caller.inbox.is_empty() || self.codec.blocks();
        match awaits {
            Awaits::Nobody => false,
            Awaits::Caller => self.caller.ended,
            // If the link has closed the caller's side, the request is late, and the server knows
            // nothing of it.
            Awaits::Server => self.caller.ended && self.caller.is_open() && last,
        }
    }

    pub async fn hung_up(&mut self) {
        while !self.caller.ended && self.turn().await.is_ok() {}
    }

    /// Ends once the caller has closed, or has sent more than it had.
    pub async fn moved_on(&mut self) {
        let known = self.caller.inbox.len();
        while !self.caller.ended && self.caller.inbox.len() == known && self.turn().await.is_ok() {}
    }

    pub fn cork(&self) {
        self.caller.cork();
    }

    pub fn say_farewell(&mut self, error: &str) {
        _ = self.caller.outbox.push(&self.codec.farewell(error));
    }

    pub fn close_server(&mut self) {
        self.server.take();
    }

    /// Closes after the replies to earlier requests.
    pub async fn close_caller(&mut self, how: Close) {
        while !self.caller.outbox.is_empty() && self.turn().await.is_ok() {}
        if how == Close::Clean {
            // Closing with bytes unread would be a reset.
            _ = poll_fn(|cx| Poll::Ready(self.caller.try_read(cx, &mut self.scratch))).await;
            poll_fn(|cx| Poll::Ready(self.caller.try_finish(cx))).await;
        }
        if let Some(stream) = self.caller.take().filter(|_| how == Close::Reset) {
            stream.reset_on_close();
        }
    }
}
