//! The two ends of one connection. [`Wire::pump`] runs beside all else and moves the bytes, so
//! neither peer is deadlocked, whatever the link is waiting for.

use std::cell::{RefCell, RefMut};
use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};

use super::command::{Command, Decoder};
use crate::core::relay::{Queue, Side};
use crate::{Close, Stream};

/// With this much waiting to be read or written, the sender is held up.
const BACKLOG: u64 = 512 << 10;

pub(super) struct Wire {
    client: RefCell<End>,
    broker: RefCell<End>,
}

pub(super) struct End {
    pub side: Side,
    decoder: Decoder,
    /// Commands that were passed over in the search for a later one.
    deferred: Queue,
    deferred_decoder: Decoder,
}

/// Whose command is next.
pub(super) enum Turn {
    Client(Command),
    Broker(Command),
    /// One side has closed, and all that it sent has had its turn.
    Over,
}

impl End {
    fn new(stream: Option<Box<dyn Stream>>) -> End {
        End {
            side: Side::new(stream),
            decoder: Decoder::default(),
            deferred: Queue::default(),
            deferred_decoder: Decoder::default(),
        }
    }

    fn next(&mut self) -> io::Result<Option<Command>> {
        match self.deferred_decoder.next(&mut self.deferred)? {
            None => self.next_unseen(),
            deferred => Ok(deferred),
        }
    }

    /// The next command that has not been deferred.
    pub fn next_unseen(&mut self) -> io::Result<Option<Command>> {
        self.decoder.next(&mut self.side.inbox)
    }

    pub fn defer(&mut self, command: Command) -> io::Result<()> {
        command.move_to(&mut self.deferred)
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// Defers all that has come, and says whether any of it was more than a heartbeat.
    fn defer_all(&mut self) -> io::Result<bool> {
        let mut spoke = false;
        while let Some(command) = self.next_unseen()? {
            spoke |= !command.is_heartbeat();
            self.defer(command)?;
        }
        Ok(spoke)
    }

    pub fn send(&mut self, command: Command) -> io::Result<()> {
        command.move_to(&mut self.side.outbox)
    }

    fn is_over(&self) -> bool {
        self.side.ended && self.side.inbox.is_empty() && !self.has_deferred()
    }

    fn pump(&mut self, cx: &mut Context, scratch: &mut [u8]) -> io::Result<bool> {
        let wrote = self.side.try_write(cx)?;
        let read = self.side.inbox.len() < BACKLOG && self.side.try_read(cx, scratch)?;
        Ok(wrote || read)
    }
}

impl Wire {
    pub fn new(client: Box<dyn Stream>) -> Wire {
        Wire {
            client: RefCell::new(End::new(Some(client))),
            broker: RefCell::new(End::new(None)),
        }
    }

    pub fn client(&self) -> RefMut<'_, End> {
        self.client.borrow_mut()
    }

    pub fn broker(&self) -> RefMut<'_, End> {
        self.broker.borrow_mut()
    }

    /// Ends only if there is no room for what it reads. Poll it in the same task as all that waits
    /// on this wire, and after that.
    pub async fn pump(&self) -> io::Error {
        let mut scratch = vec![0; 64 << 10];
        poll_fn(|cx| {
            for end in [&self.client, &self.broker] {
                match end.borrow_mut().pump(cx, &mut scratch) {
                    Ok(true) => cx.waker().wake_by_ref(),
                    Ok(false) => {}
                    Err(error) => return Poll::Ready(error),
                }
            }
            Poll::Pending
        })
        .await
    }

    /// Looks again each time that the pump has moved something.
    pub async fn until<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        poll_fn(|_| look().map_or(Poll::Pending, Poll::Ready)).await
    }

    /// With `client_first`, the client has the turn if both have something to say.
    pub async fn next_turn(&self, client_first: bool) -> io::Result<Turn> {
        let look = || {
            for is_client in [client_first, !client_first] {
                let (mut from, to, turn): (_, _, fn(Command) -> Turn) = match is_client {
                    true => (self.client(), self.broker(), Turn::Client),
                    false => (self.broker(), self.client(), Turn::Broker),
                };
                if to.side.outbox.len() < BACKLOG
                    && let Some(command) = from.next()?
                {
                    return Ok(Some(turn(command)));
                }
            }
            Ok((self.client().is_over() || self.broker().is_over()).then_some(Turn::Over))
        };
        self.until(|| look().transpose()).await
    }

    /// The broker's next command that has not been deferred, or `None` if it has closed.
    pub async fn hear_broker(&self) -> io::Result<Option<Command>> {
        let look = || {
            let mut broker = self.broker();
            match broker.next_unseen() {
                Ok(None) if !broker.side.ended => None,
                heard => Some(heard),
            }
        };
        self.until(look).await
    }

    pub async fn client_hung_up(&self) {
        self.until_client(|_| false).await;
    }

    /// What a client has sent by now, it sent without waiting.
    pub async fn client_moved_on(&self) {
        if self.client().defer_all().is_ok() {
            self.until_client(|spoke| spoke).await;
        }
    }

    /// A client that cannot be read any further is as good as gone.
    async fn until_client(&self, is_enough: fn(bool) -> bool) {
        let look = || {
            let mut client = self.client();
            (client.defer_all().map_or(true, is_enough) || client.side.ended).then_some(())
        };
        self.until(look).await;
    }

    pub async fn close_client(&self, how: Close) {
        self.until(|| {
            // A client may write all that it has before it reads.
            let side = &mut self.client().side;
            side.inbox.clear();
            side.outbox.is_empty().then_some(())
        })
        .await;
        if how == Close::Clean {
            poll_fn(|cx| {
                let side = &mut self.client().side;
                // Closing with bytes unread would be a reset.
                _ = side.try_read(cx, &mut [0; 16 << 10]);
                Poll::Ready(side.try_finish(cx))
            })
            .await;
        }
        let stream = self.client().side.take();
        if let Some(stream) = stream.filter(|_| how == Close::Reset) {
            stream.reset_on_close();
        }
    }

    pub async fn flush_to_broker(&self) {
        let is_flushed = || self.broker().side.outbox.is_empty().then_some(());
        self.until(is_flushed).await;
    }
}

/// The steps of an [`Exchange`](crate::Exchange) that are the same for every operation, for a type
/// with a method `wire`.
macro_rules! steps_on_the_wire {
    () => {
        async fn hung_up(&mut self) {
            self.wire().client_hung_up().await;
        }

        async fn moved_on(&mut self) {
            self.wire().client_moved_on().await;
        }

        async fn close(&mut self, how: $crate::Close) {
            self.wire().close_client(how).await;
        }

        fn cork(&mut self) {
            self.wire().client().side.cork();
        }
    };
}

pub(super) use steps_on_the_wire;
