//! A TLS connection that behaves as a plain one does, so that each fault means the same on both.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsStream;

use crate::core::stream::Stream;

pub(super) struct Encrypted<S> {
    stream: TlsStream<S>,
    /// How much of the write under way has been encrypted, and has not all been sent.
    unsent: Option<usize>,
}

impl<S: Stream + 'static> Encrypted<S> {
    pub fn boxed(stream: impl Into<TlsStream<S>>) -> Box<dyn Stream> {
        Box::new(Encrypted {
            stream: stream.into(),
            unsent: None,
        })
    }
}

impl<S: Stream> Stream for Encrypted<S> {
    fn cork(&self) {
        self.stream.get_ref().0.cork();
    }

    fn reset_on_close(&self) {
        self.stream.get_ref().0.reset_on_close();
    }
}

impl<S: Stream> AsyncRead for Encrypted<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        match ready!(Pin::new(&mut self.stream).poll_read(context, buffer)) {
            // Many peers close without TLS's own goodbye.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            result => Poll::Ready(result),
        }
    }
}

impl<S: Stream> AsyncWrite for Encrypted<S> {
    /// Protocols never flush, so a write ends only once its bytes have left. After `Pending` it
    /// must be called with the same bytes again.
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let count = match self.unsent {
            Some(count) => count,
            None => ready!(Pin::new(&mut self.stream).poll_write(context, bytes))?,
        };
        self.unsent = Some(count);
        let flushed = ready!(Pin::new(&mut self.stream).poll_flush(context));
        self.unsent = None;
        Poll::Ready(flushed.map(|()| count.min(bytes.len())))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    /// With TLS's goodbye, since only then do all clients report what they do of a plain close.
    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
