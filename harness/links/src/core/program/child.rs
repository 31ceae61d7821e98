//! One start of a program, as its protocol steers it through the go-between.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;

use tokio::io::{AsyncWriteExt, BufReader, WriteHalf};
use tokio::sync::{Mutex, oneshot, watch};

use super::message::{self, Channel, Ended, Ending, Invocation, Order, Wiring};
use crate::Stream;

/// A connection of the go-between's, after its greeting.
pub(crate) type Pipe = BufReader<Box<dyn Stream>>;

/// The channels that have been ordered and have yet to arrive, by their go-betweens' ids.
pub(super) type Expected = RefCell<HashMap<(u32, Channel), oneshot::Sender<Pipe>>>;

/// What the go-between has said so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Life {
    pub ended: Option<Ended>,
    /// It has ended itself, or has been killed.
    pub is_gone: bool,
}

pub(crate) struct Child<'a> {
    pub invocation: Invocation,
    pub(super) orders: Mutex<WriteHalf<Pipe>>,
    pub(super) life: watch::Sender<Life>,
    pub(super) expected: &'a Expected,
}

impl Child<'_> {
    pub async fn run(&self, wiring: Wiring) {
        self.order(&Order::Run(wiring)).await;
    }

    /// It fails only if the go-between is gone.
    pub async fn open(&self, channel: Channel) -> io::Result<Pipe> {
        let key = (self.invocation.pid, channel);
        let (sender, arrival) = oneshot::channel();
        self.expected.borrow_mut().insert(key, sender);
        self.order(&Order::Open(channel)).await;
        let pipe = tokio::select! {
            biased;
            pipe = arrival => pipe.ok(),
            _ = self.until(|life| life.is_gone) => None,
        };
        self.expected.borrow_mut().remove(&key);
        pipe.ok_or(io::ErrorKind::BrokenPipe.into())
    }

    /// Close [`Channel::ToCaller`] first, if it is open.
    pub async fn end(&self, ending: Ending) {
        self.order(&Order::End(ending)).await;
    }

    /// Waits for the real program. `None` if it was killed with its go-between.
    pub async fn ended(&self) -> Option<Ended> {
        let life = self.until(|life| life.is_gone || life.ended.is_some());
        life.await.ended
    }

    /// Ends once the caller has killed the program, or has told it to stop.
    pub async fn stopped(&self) {
        self.until(|life| life.is_gone || life.ended.is_some_and(|end| end.was_signalled))
            .await;
    }

    pub fn is_gone(&self) -> bool {
        self.life.borrow().is_gone
    }

    async fn until(&self, condition: impl FnMut(&Life) -> bool) -> Life {
        let mut life = self.life.subscribe();
        let reached = life.wait_for(condition).await;
        reached.map(|life| *life).unwrap_or_default()
    }

    /// A write fails only if the go-between is gone, which `life` then says.
    async fn order(&self, order: &Order) {
        let line = message::encode(order);
        let _ = self.orders.lock().await.write_all(&line).await;
    }
}
