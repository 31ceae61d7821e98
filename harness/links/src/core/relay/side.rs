//! One end of a relayed connection: a stream, with a queue for each direction.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::ReadBuf;

use super::Queue;
use crate::Stream;

pub(super) struct Side<S> {
    stream: Option<S>,
    pub inbox: Queue,
    pub outbox: Queue,
    /// Nothing more will be added to the inbox.
    pub ended: bool,
    /// Nothing more can be written, so what is put in the outbox is dropped.
    pub deaf: bool,
}

impl<S: Stream> Side<S> {
    pub fn new(stream: Option<S>) -> Self {
        Side {
            stream,
            inbox: Queue::default(),
            outbox: Queue::default(),
            ended: false,
            deaf: false,
        }
    }

    pub fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    pub fn open(&mut self, stream: S) {
        self.stream = Some(stream);
    }

    pub fn cork(&self) {
        self.stream.iter().for_each(Stream::cork);
    }

    /// Gives up the stream, and whatever was on its way.
    pub fn take(&mut self) -> Option<S> {
        self.inbox.clear();
        self.outbox.clear();
        self.ended = true;
        self.deaf = true;
        self.stream.take()
    }

    /// Reads if it can, and says whether anything changed. An error is the queue's; the stream's
    /// only ends it.
    pub fn try_read(&mut self, cx: &mut Context, scratch: &mut [u8]) -> io::Result<bool> {
        let Some(stream) = self.stream.as_mut().filter(|_| !self.ended) else {
            return Ok(false);
        };
        let mut buffer = ReadBuf::new(scratch);
        match Pin::new(stream).poll_read(cx, &mut buffer) {
            Poll::Pending => return Ok(false),
            Poll::Ready(Ok(())) if !buffer.filled().is_empty() => {
                self.inbox.push(buffer.filled())?
            }
            Poll::Ready(_) => self.ended = true,
        }
        Ok(true)
    }

    /// Like `try_read`, for writing.
    pub fn try_write(&mut self, cx: &mut Context) -> io::Result<bool> {
        if self.outbox.is_empty() {
            return Ok(false);
        }
        let written = match &mut self.stream {
            Some(stream) if !self.deaf => Pin::new(stream).poll_write(cx, self.outbox.front()),
            _ => Poll::Ready(Ok(0)),
        };
        match written {
            Poll::Pending => return Ok(false),
            Poll::Ready(Ok(0) | Err(_)) => {
                self.deaf = true;
                self.outbox.clear();
            }
            Poll::Ready(Ok(count)) => self.outbox.consume(count)?,
        }
        Ok(true)
    }

    /// Tells the peer that nothing more is coming, once the outbox is empty. It can still be heard.
    pub fn try_finish(&mut self, cx: &mut Context) -> bool {
        let Some(stream) = self
            .stream
            .as_mut()
            .filter(|_| !self.deaf && self.outbox.is_empty())
        else {
            return false;
        };
        self.deaf = Pin::new(stream).poll_shutdown(cx).is_ready();
        self.deaf
    }
}
