//! A stream that can be looked into: what is read ahead is read again by whoever gets it next.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::stream::Stream;

pub struct Rewound {
    stream: Box<dyn Stream>,
    pub(crate) ahead: BytesMut,
}

impl Rewound {
    pub fn new(stream: Box<dyn Stream>, already_read: &[u8]) -> Rewound {
        Rewound {
            stream,
            ahead: already_read.into(),
        }
    }

    /// Reads further ahead. Returns false once the stream has ended, cleanly or not.
    pub(crate) async fn read_ahead(&mut self) -> bool {
        std::future::poll_fn(|context| self.poll_ahead(context)).await
    }

    /// Whether the end of the stream comes next, as far as can be told without waiting.
    pub(crate) async fn has_ended(&mut self) -> bool {
        let polled = std::future::poll_fn(|context| Poll::Ready(self.poll_ahead(context))).await;
        polled == Poll::Ready(false) && self.ahead.is_empty()
    }

    pub(crate) fn poll_ahead(&mut self, context: &mut Context) -> Poll<bool> {
        let mut room = [0; 4096];
        let mut read = ReadBuf::new(&mut room);
        let result = ready!(Pin::new(&mut self.stream).poll_read(context, &mut read));
        self.ahead.extend_from_slice(read.filled());
        Poll::Ready(result.is_ok() && !read.filled().is_empty())
    }
}

impl Stream for Rewound {
    fn cork(&self) {
        self.stream.cork();
    }

    fn reset_on_close(&self) {
        self.stream.reset_on_close();
    }
}

impl AsyncRead for Rewound {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.ahead.is_empty() {
            return Pin::new(&mut self.stream).poll_read(context, buffer);
        }
        let count = self.ahead.len().min(buffer.remaining());
        buffer.put_slice(&self.ahead[..count]);
        self.ahead.advance(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Rewound {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
