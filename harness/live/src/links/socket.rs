//! A connection as a link's stream, and the ways to open one on this machine.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use atmostonce_links::Stream;
use atmostonce_servers::Watcher;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};

/// A server that listens on `localhost` may have taken only one of its two addresses.
pub(super) async fn connect_locally(port: u16) -> io::Result<TcpStream> {
    match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
        Err(error) => TcpStream::connect((Ipv6Addr::LOCALHOST, port))
            .await
            .map_err(|_| error),
        connected => connected,
    }
}

/// A connection on either side of a link.
pub(super) struct Socket<S> {
    stream: S,
    /// Reads what goes to a database, for uses of the whole server.
    watcher: Option<Watcher>,
}

impl Socket<UnixStream> {
    pub fn unix(stream: UnixStream) -> Box<dyn Stream> {
        Box::new(Socket {
            stream,
            watcher: None,
        })
    }
}

impl Stream for Socket<UnixStream> {}

impl Socket<TcpStream> {
    pub fn boxed(stream: TcpStream, watcher: Option<Watcher>) -> Box<dyn Stream> {
        // It fails only on a connection that is already dead, and the first read says so.
        let _ = stream.set_nodelay(true);
        Box::new(Socket { stream, watcher })
    }
}

impl Stream for Socket<TcpStream> {
    fn cork(&self) {
        atmostonce_sandbox::cork(&self.stream);
    }

    fn reset_on_close(&self) {
        let _ = self.stream.set_zero_linger();
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(context, bytes))?;
        if let Some(watcher) = &mut self.watcher {
            watcher.read(&bytes[..written]);
        }
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
