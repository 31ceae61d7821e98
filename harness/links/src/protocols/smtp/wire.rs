//! Lines from either peer, in bounded memory, and the same however the bytes arrive.

use std::io;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;

use crate::{Close, Rewound, Stream};

/// RFC 5321 allows 1,000 bytes, and RFC 4954 allows 12,288 in a login. Clients send more.
pub(super) const LONGEST_LINE: usize = 64 * 1024;

/// How far the link reads ahead, to learn that a client has left.
const MOST_AHEAD: usize = 1 << 20;

/// One peer. Once it is closed it reads as ended, and what is written to it is dropped.
pub(super) struct Wire(Option<Rewound>);

impl Wire {
    pub fn new(stream: Box<dyn Stream>) -> Wire {
        Wire(Some(Rewound::new(stream, &[])))
    }

    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    /// The next line with its end, or the next [`LONGEST_LINE`] bytes of it. `None` if the stream
    /// ends first. May be dropped at any moment.
    pub async fn line(&mut self) -> Option<Bytes> {
        let stream = self.0.as_mut()?;
        let mut searched = 0;
        loop {
            let window = &stream.ahead[..stream.ahead.len().min(LONGEST_LINE)];
            let length = match memchr::memchr(b'\n', &window[searched..]) {
                Some(at) => searched + at + 1,
                None if window.len() == LONGEST_LINE => LONGEST_LINE,
                None => {
                    searched = window.len();
                    stream.read_ahead().await.then_some(())?;
                    continue;
                }
            };
            return Some(stream.ahead.split_to(length).freeze());
        }
    }

    /// The next byte, which is not used up. May be dropped at any moment.
    pub async fn peek(&mut self) -> Option<u8> {
        let stream = self.0.as_mut()?;
        if stream.ahead.is_empty() {
            stream.read_ahead().await;
        }
        stream.ahead.first().copied()
    }

    /// Ends when more has come, and says so, or when the peer has closed its side.
    pub async fn hear_more(&mut self) -> bool {
        match &mut self.0 {
            None => false,
            Some(stream) if stream.ahead.len() >= MOST_AHEAD => std::future::pending().await,
            Some(stream) => stream.read_ahead().await,
        }
    }

    /// A peer that has gone is closed, which the next read shows.
    pub async fn write(&mut self, bytes: &[u8]) {
        if let Some(stream) = &mut self.0
            && stream.write_all(bytes).await.is_err()
        {
            self.0 = None;
        }
    }

    pub fn stream(&mut self) -> io::Result<&mut Rewound> {
        self.0.as_mut().ok_or(io::ErrorKind::NotConnected.into())
    }

    /// Gives up the stream for a handshake. What was sent ahead of it must not pass for something
    /// that was said inside TLS (RFC 3207, 4.2).
    pub fn take(&mut self) -> Option<Rewound> {
        let mut stream = self.0.take()?;
        stream.ahead.clear();
        Some(stream)
    }

    pub fn cork(&self) {
        self.0.iter().for_each(Stream::cork);
    }

    pub async fn close(&mut self, how: Close) {
        match (self.0.take(), how) {
            (None, _) => {}
            (Some(stream), Close::Reset) => stream.reset_on_close(),
            // A peer that is gone needs no goodbye.
            (Some(mut stream), Close::Clean) => _ = stream.shutdown().await,
        }
    }
}
