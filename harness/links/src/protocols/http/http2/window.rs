//! Flow control. A peer may send only one window ahead of what the link has taken, and the link
//! writes only what its peer has room for, so no stream needs more memory than that.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::{RecvStream, SendStream};
use http::HeaderMap;
use tokio::io::AsyncWrite;

const MOST_STREAMS: u32 = 1000;
const STREAM_WINDOW: u32 = 256 * 1024;
/// Streams that faults hold can then never use up the others' share.
const CONNECTION_WINDOW: u32 = STREAM_WINDOW * (MOST_STREAMS + 1);
const LONGEST_HEAD: u32 = 256 * 1024;

pub(super) fn as_server() -> h2::server::Builder {
    let mut builder = h2::server::Builder::new();
    builder
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(LONGEST_HEAD)
        .max_concurrent_streams(MOST_STREAMS)
        .max_pending_accept_reset_streams(MOST_STREAMS as usize);
    builder
}

pub(super) fn as_client() -> h2::client::Builder {
    let mut builder = h2::client::Builder::new();
    builder
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(LONGEST_HEAD)
        .enable_push(false);
    builder
}

/// The next bytes of a body, for which the peer may send as many more. `None` at its end. May be
/// dropped at any moment.
pub(super) async fn read(body: &mut RecvStream) -> Result<Option<Bytes>, h2::Error> {
    let bytes = body.data().await.transpose()?;
    if let Some(bytes) = &bytes {
        body.flow_control().release_capacity(bytes.len())?;
    }
    Ok(bytes)
}

pub(super) struct Writer(pub SendStream<Bytes>);

impl Writer {
    pub fn end(&mut self, trailers: Option<HeaderMap>) -> io::Result<()> {
        let sent = match trailers {
            Some(trailers) => self.0.send_trailers(trailers),
            None => self.0.send_data(Bytes::new(), true),
        };
        sent.map_err(io::Error::other)
    }
}

impl AsyncWrite for Writer {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let stream = &mut self.0;
        stream.reserve_capacity(bytes.len().min(STREAM_WINDOW as usize));
        while stream.capacity() == 0 && !bytes.is_empty() {
            if !matches!(ready!(stream.poll_capacity(context)), Some(Ok(_))) {
                return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
            }
        }
        let count = stream.capacity().min(bytes.len());
        let sent = stream.send_data(Bytes::copy_from_slice(&bytes[..count]), false);
        Poll::Ready(sent.map(|()| count).map_err(io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(self.end(None))
    }
}
