//! The way from a link to its database. What goes along it is read for uses of the whole server.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use atmostonce_links::{Stream, Upstream};
use atmostonce_servers::{Database, Watcher};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::trial::Socket;

pub(super) struct Route<'a>(pub &'a Database);

pub(super) struct Watched {
    socket: Socket,
    watcher: Watcher,
}

impl Upstream for Route<'_> {
    type Stream = Watched;

    async fn connect(&self) -> io::Result<Watched> {
        Ok(Watched {
            socket: Socket::new(TcpStream::connect(self.0.address()).await?),
            watcher: self.0.watcher(),
        })
    }
}

impl Stream for Watched {}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.socket).poll_write(context, bytes))?;
        self.watcher.read(&bytes[..written]);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
