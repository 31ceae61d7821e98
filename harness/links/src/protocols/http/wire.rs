//! One side of a connection, with what has been read from it and not yet used.

use std::io;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::Stream;

/// A caller that pipelines more than this while its request is held is not read any further.
const READ_AHEAD: usize = 1024 * 1024;

pub(super) struct Wire<S> {
    pub stream: S,
    pub buffer: BytesMut,
}

impl<S: Stream> Wire<S> {
    pub fn new(stream: S) -> Wire<S> {
        Wire {
            stream,
            buffer: BytesMut::new(),
        }
    }

    pub async fn close(&mut self) {
        // It can only fail if the peer has gone already.
        let _ = self.stream.shutdown().await;
    }
}

/// Reads more. Returns false at the end of the stream.
pub(super) async fn fill(
    stream: &mut (impl AsyncRead + Unpin),
    buffer: &mut BytesMut,
    room: usize,
) -> io::Result<bool> {
    buffer.reserve(room);
    Ok(stream.read_buf(buffer).await? > 0)
}

/// Ends when the peer closes. What it sends meanwhile is kept for later.
pub(super) async fn hung_up(stream: &mut (impl AsyncRead + Unpin), buffer: &mut BytesMut) {
    while buffer.len() < READ_AHEAD {
        if !matches!(fill(stream, buffer, 1024).await, Ok(true)) {
            return;
        }
    }
    std::future::pending().await
}

pub(super) async fn closed_while_idle<S: Stream>(server: Option<&mut Wire<S>>) {
    match server {
        Some(server) => hung_up(&mut server.stream, &mut server.buffer).await,
        None => std::future::pending().await,
    }
}
