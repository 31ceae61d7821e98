//! A silent client on an unusual port, which may be waiting for a greeting. It is offered one, and
//! only its answer shows the protocol. A client of any other would have ended the run anyway.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use crate::core::recognition::{Greeting, Match};
use crate::core::rewound::Rewound;
use crate::core::stream::Stream;

/// Less than the 5 s after which the hastiest clients give up on a greeting.
pub(super) const GREETING_DUE: Duration = Duration::from_secs(4);

/// Whether the client answers this greeting as its protocol would. No byte is used up.
pub(super) async fn is_answered(greeting: &Greeting, client: &mut Rewound) -> bool {
    if client.write_all(greeting.line.as_bytes()).await.is_err() {
        return false;
    }
    while client.read_ahead().await {
        match (greeting.is_answer)(&client.ahead) {
            Match::Perhaps => {}
            confidence => return confidence == Match::Yes,
        }
    }
    false
}

/// A client that has had its greeting, so the first line that its handler writes is dropped.
pub(super) struct Greeted {
    client: Rewound,
    is_past_greeting: bool,
}

impl Greeted {
    pub fn boxed(client: Rewound) -> Box<dyn Stream> {
        Box::new(Greeted {
            client,
            is_past_greeting: false,
        })
    }
}

impl Stream for Greeted {
    fn cork(&self) {
        self.client.cork();
    }

    fn reset_on_close(&self) {
        self.client.reset_on_close();
    }
}

impl AsyncRead for Greeted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.client).poll_read(context, buffer)
    }
}

impl AsyncWrite for Greeted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.is_past_greeting {
            return Pin::new(&mut self.client).poll_write(context, bytes);
        }
        let end = memchr::memchr(b'\n', bytes);
        self.is_past_greeting = end.is_some();
        Poll::Ready(Ok(end.map_or(bytes.len(), |end| end + 1)))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.client).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.client).poll_shutdown(context)
    }
}
