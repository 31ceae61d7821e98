//! Stands in for an upstream that speaks only HTTP/2 before a caller of HTTP/1.1. To the link it is
//! one more connection to a server of HTTP/1.1.

use std::future::pending;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use h2::client::{ResponseFuture, SendRequest};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream, ReadBuf};

use super::heads;
use super::socket::Socket;
use super::window::{self, Writer};
use crate::protocols::http::config::Config;
use crate::protocols::http::framing::Framing;
use crate::protocols::http::head::RequestHead;
use crate::protocols::http::state::LinkState;
use crate::protocols::http::wire::Wire;
use crate::{Backend, LocalFuture, Stream, Upstream};

/// Leads to the upstream itself, until that has refused HTTP/1.1.
pub(super) struct AnyVersion<'a> {
    pub backend: &'a dyn Backend,
    pub link: &'a LinkState,
}

impl Upstream for AnyVersion<'_> {
    type Stream = Box<dyn Stream>;

    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        if !self.link.needs_http2.get() {
            match self.backend.connect_offering(&["http/1.1"]).await {
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    self.link.needs_http2.set(true);
                }
                connected => return connected,
            }
        }
        let server = Socket::new(self.backend.connect_offering(&["h2"]).await?);
        let (near, far) = tokio::io::duplex(64 * 1024);
        // The link has already put the upstream's host and base path in.
        let config = Config {
            is_https: self.link.config.is_https,
            ..Config::default()
        };
        let work = async move {
            // However it ends, the link sees its connection close.
            let _ = translate(Wire::new(far), server, &config).await;
        };
        let work = Some(Box::pin(work) as LocalFuture);
        Ok(Box::new(Translated { near, work }))
    }
}

async fn translate(
    mut caller: Wire<DuplexStream>,
    server: Socket,
    config: &Config,
) -> io::Result<()> {
    let handshake = window::as_client().handshake(server).await;
    let (sender, connection) = handshake.map_err(io::Error::other)?;
    let has_closed = tokio::sync::Notify::new();
    let drive = async {
        let _ = connection.await;
        has_closed.notify_one();
        pending().await
    };
    let serve = async {
        loop {
            let head = tokio::select! {
                biased;
                () = has_closed.notified() => return Ok(()),
                head = RequestHead::read(&mut caller) => head,
            };
            let head = head.map_err(|_| ErrorKind::UnexpectedEof)?;
            exchange(&head, &mut caller, sender.clone(), config).await?;
        }
    };
    tokio::select! {
        biased;
        result = serve => result,
        never = drive => never,
    }
}

async fn exchange(
    head: &RequestHead,
    caller: &mut Wire<DuplexStream>,
    mut sender: SendRequest<Bytes>,
    config: &Config,
) -> io::Result<()> {
    let mut framing = head.framing;
    let opened = sender.send_request(heads::request(head, config)?, framing.is_done());
    let (reply, body) = opened.map_err(io::Error::other)?;
    let (mut from_caller, mut to_caller) = tokio::io::split(&mut caller.stream);
    let send = async {
        // A server that stops reading has usually said why.
        let _ = send(
            &mut framing,
            &mut from_caller,
            &mut caller.buffer,
            Writer(body),
        )
        .await;
        pending().await
    };
    tokio::select! {
        biased;
        never = send => never,
        received = receive(head, reply, &mut to_caller) => received?,
    }
    match framing.is_done() {
        true => Ok(()),
        false => Err(ErrorKind::BrokenPipe.into()),
    }
}

async fn send(
    framing: &mut Framing,
    caller: &mut (impl AsyncRead + Unpin),
    buffer: &mut BytesMut,
    mut body: Writer,
) -> io::Result<()> {
    while !framing.is_done() {
        let mut payload: Vec<u8> = Vec::new();
        let keep = |_, bytes: &[u8]| payload.extend(bytes);
        framing.take(caller, buffer, keep).await?;
        body.write_all(&payload).await?;
        if framing.is_done() {
            body.end(None)?;
        }
    }
    Ok(())
}

async fn receive(
    request: &RequestHead,
    reply: ResponseFuture,
    caller: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let (parts, mut body) = reply.await.map_err(io::Error::other)?.into_parts();
    let mut head = heads::reply_head(&parts, body.is_end_stream());
    let may_have_body = request.method != "HEAD" && ![204, 304].contains(&head.status);
    let is_chunked = may_have_body && matches!(head.framing, Framing::Chunked(_));
    if is_chunked {
        head.headers.remove("content-length");
        head.headers.add("transfer-encoding", "chunked");
    } else if may_have_body && head.headers.get("content-length").is_none() {
        head.headers.add("content-length", "0");
    }
    let line = format!("HTTP/1.1 {}\r\n", parts.status);
    let first = [line.into(), heads::lines(&head.headers)].concat();
    caller.write_all(&first).await?;
    while let Some(bytes) = window::read(&mut body).await.map_err(io::Error::other)? {
        match is_chunked {
            true => caller.write_all(&heads::chunk(&bytes)).await?,
            false => caller.write_all(&bytes).await?,
        }
    }
    if is_chunked {
        let trailers = body.trailers().await.map_err(io::Error::other)?;
        let last = heads::last_chunk(trailers.as_ref());
        caller.write_all(&last).await?;
    }
    Ok(())
}

/// The link's end of a translation, which goes on whenever the link waits for it.
struct Translated {
    near: DuplexStream,
    work: Option<LocalFuture<'static>>,
}

impl Translated {
    fn advance(&mut self, context: &mut Context) -> Pin<&mut DuplexStream> {
        self.work
            .take_if(|work| work.as_mut().poll(context).is_ready());
        Pin::new(&mut self.near)
    }
}

impl Stream for Translated {}

impl AsyncRead for Translated {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.advance(context).poll_read(context, buffer)
    }
}

impl AsyncWrite for Translated {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.advance(context).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.advance(context).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.advance(context).poll_shutdown(context)
    }
}
