//! Stands in for an upstream of HTTP/1.1 before a caller of HTTP/2, as a load balancer does. Each
//! stream gets a connection of its own.

use std::future::{pending, poll_fn};
use std::io;

use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream};

use super::heads;
use super::window::{self, Writer};
use crate::protocols::http::framing::Framing;
use crate::protocols::http::head::{ReplyHead, RequestHead};
use crate::protocols::http::relay::note_unreachable;
use crate::{Backend, Gate};

/// A body up to this long is sent with its length, since simple servers cannot read chunks.
const SHORT_BODY: usize = 1024 * 1024;

pub(super) async fn serve(caller: DuplexStream, backend: &dyn Backend, gate: &Gate) {
    let Ok(mut caller) = window::as_server().handshake(caller).await else {
        return;
    };
    let serve_stream = async |(request, mut respond): (_, SendResponse<Bytes>)| {
        if let Err(error) = forward(request, &mut respond, backend, gate).await {
            if error.kind() == io::ErrorKind::InvalidData {
                gate.refuse("the upstream speaks neither HTTP/2 nor HTTP/1.1");
            }
            respond.send_reset(Reason::INTERNAL_ERROR);
        }
    };
    let mut streams = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some(()) = streams.next() => {}
            accepted = caller.accept() => match accepted {
                Some(Ok(accepted)) => streams.push(serve_stream(accepted)),
                _ => return,
            },
        }
    }
}

async fn forward(
    request: http::Request<RecvStream>,
    respond: &mut SendResponse<Bytes>,
    backend: &dyn Backend,
    gate: &Gate,
) -> io::Result<()> {
    let (parts, mut body) = request.into_parts();
    let mut head = heads::request_head(&parts, body.is_end_stream());
    let start = read_start(&mut head, &mut body).await?;
    let server = backend.connect_offering(&["http/1.1"]).await;
    let server = server.inspect_err(|error| {
        note_unreachable(gate, error);
        // A stream keeps its first reset, and any other would say that the server may have acted.
        respond.send_reset(Reason::REFUSED_STREAM);
    })?;
    let (mut from_server, mut to_server) = tokio::io::split(server);
    let send = async {
        // A server that stops reading has usually said why.
        let _ = send(&head, start, &mut body, &mut to_server).await;
        pending().await
    };
    tokio::select! {
        biased;
        never = send => never,
        result = receive(&head.method, &mut from_server, respond) => result,
    }
}

/// Reads a short body whole, and has the head say how the body will end.
async fn read_start(head: &mut RequestHead, body: &mut RecvStream) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    let headers = &mut head.headers;
    let lacks_length = match head.framing {
        Framing::DONE => ["POST", "PUT", "PATCH"].contains(&head.method.as_str()),
        framing => !matches!(framing, Framing::Length(_)),
    };
    if lacks_length {
        while start.len() <= SHORT_BODY
            && let Some(bytes) = window::read(body).await.map_err(io::Error::other)?
        {
            start.extend(bytes);
        }
        headers.remove("content-length");
        if start.len() <= SHORT_BODY {
            head.framing = Framing::Length(start.len() as u64);
            headers.add("content-length", start.len().to_string());
        } else {
            headers.add("transfer-encoding", "chunked");
        }
    }
    // HTTP/2 may give each cookie a line of its own (RFC 9113, section 8.2.3).
    let cookies = headers.remove("cookie");
    if !cookies.is_empty() {
        headers.add("cookie", cookies.join(&b"; "[..]));
    }
    headers.add("connection", "close");
    Ok(start)
}

async fn send(
    head: &RequestHead,
    start: Vec<u8>,
    body: &mut RecvStream,
    server: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let is_chunked = matches!(head.framing, Framing::Chunked(_));
    let framed = |bytes: &[u8]| match is_chunked {
        true => heads::chunk(bytes),
        false => bytes.to_vec(),
    };
    let line = format!("{} {} HTTP/1.1\r\n", head.method, head.target);
    let first = [line.into(), heads::lines(&head.headers), framed(&start)];
    server.write_all(&first.concat()).await?;
    while let Some(bytes) = window::read(body).await.map_err(io::Error::other)? {
        server.write_all(&framed(&bytes)).await?;
    }
    if is_chunked {
        let trailers = body.trailers().await.map_err(io::Error::other)?;
        let last = heads::last_chunk(trailers.as_ref());
        server.write_all(&last).await?;
    }
    Ok(())
}

/// Stops early if the caller cancels the stream.
async fn receive(
    method: &str,
    server: &mut (impl AsyncRead + Unpin),
    respond: &mut SendResponse<Bytes>,
) -> io::Result<()> {
    let mut buffer = BytesMut::new();
    let head = loop {
        tokio::select! {
            biased;
            head = ReplyHead::read(server, &mut buffer, method) => match head? {
                head if head.is_interim() => {}
                head => break head,
            },
            _ = poll_fn(|context| respond.poll_reset(context)) => return Ok(()),
        }
    };
    let mut framing = head.framing;
    let body = respond.send_response(heads::response(&head)?, framing.is_done());
    let mut body = Writer(body.map_err(io::Error::other)?);
    while !framing.is_done() {
        let mut payload: Vec<u8> = Vec::new();
        tokio::select! {
            biased;
            taken = framing.take(server, &mut buffer, |_, bytes| payload.extend(bytes)) => taken?,
            _ = poll_fn(|context| body.0.poll_reset(context)) => return Ok(()),
        };
        body.write_all(&payload).await?;
        if framing.is_done() {
            body.end(None)?;
        }
    }
    Ok(())
}
