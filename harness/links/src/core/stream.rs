//! The byte streams on either side of a link.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};

pub trait Stream: AsyncRead + AsyncWrite + Unpin {
    /// Holds back what is written until the stream closes, so that the peer learns of both at once.
    fn cork(&self) {}

    /// Makes the coming close a reset.
    fn reset_on_close(&self) {}
}

impl Stream for DuplexStream {}

impl Stream for Box<dyn Stream> {
    fn cork(&self) {
        (**self).cork();
    }

    fn reset_on_close(&self) {
        (**self).reset_on_close();
    }
}

/// The server behind a link.
pub trait Upstream {
    type Stream: Stream;

    async fn connect(&self) -> io::Result<Self::Stream>;
}
