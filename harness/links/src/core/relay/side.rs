//! One end of a relayed connection: a stream, with a queue for each direction.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Queue;
use super::failure::{Broken, Interrupted};
use crate::tls::Acceptor;
use crate::{Rewound, Stream};

pub(crate) struct Side {
    stream: Option<Box<dyn Stream>>,
    pub inbox: Queue,
    pub outbox: Queue,
    /// Nothing more will be added to the inbox.
    pub ended: bool,
    /// Nothing more can be written, so what is put in the outbox is dropped.
    pub deaf: bool,
}

impl Side {
    pub fn new(stream: Option<Box<dyn Stream>>) -> Self {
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

    pub fn open(&mut self, stream: Box<dyn Stream>) {
        self.stream = Some(stream);
    }

    pub fn cork(&self) {
        self.stream.iter().for_each(Stream::cork);
    }

    /// Gives up the stream, and whatever was on its way.
    pub fn take(&mut self) -> Option<Box<dyn Stream>> {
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

/// The steps of a login, which are short, and in which only one peer speaks at a time.
impl Side {
    pub async fn read_array<const N: usize>(&mut self) -> Result<[u8; N], Interrupted> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(&self.read_exact(N).await?);
        Ok(bytes)
    }

    pub async fn read_exact(&mut self, count: usize) -> Result<Vec<u8>, Interrupted> {
        let mut bytes = Vec::new();
        while bytes.len() < count {
            if self.inbox.is_empty() && self.ended {
                return Err(Interrupted::Closed);
            } else if self.inbox.is_empty() {
                until_moved(|cx| self.try_read(cx, &mut [0; 4096])).await?;
            }
            let used = self.inbox.front().len().min(count - bytes.len());
            bytes.extend_from_slice(&self.inbox.front()[..used]);
            self.inbox.consume(used)?;
        }
        Ok(bytes)
    }

    /// Has these bytes read before all others.
    pub fn unread(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut later = std::mem::take(&mut self.inbox);
        self.inbox.push(bytes)?;
        later.move_all(&mut self.inbox)
    }

    pub async fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.outbox.push(bytes)?;
        while !self.outbox.is_empty() {
            until_moved(|cx| self.try_write(cx)).await?;
        }
        Ok(())
    }

    /// Goes on inside TLS, whose handshake may have begun in the inbox.
    pub async fn secure(&mut self, acceptor: Acceptor<'_>) -> Result<(), Interrupted> {
        let ahead = self.inbox.front().to_vec();
        let plain = self.take().ok_or(Interrupted::Closed)?;
        let secured = acceptor.accept(Rewound::new(plain, &ahead)).await;
        let secured = secured.map_err(Broken::Tls)?.ok_or(Interrupted::Closed)?;
        *self = Side::new(Some(secured.client));
        Ok(())
    }
}

/// Tries a step until it changes something.
pub(super) async fn until_moved(
    mut step: impl FnMut(&mut Context) -> io::Result<bool>,
) -> io::Result<()> {
    poll_fn(|cx| match step(cx) {
        Ok(false) => Poll::Pending,
        moved => Poll::Ready(moved.map(drop)),
    })
    .await
}
