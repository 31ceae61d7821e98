//! The way from one caller's connection to the upstream: a connection of its own, made when it is
//! first needed, and made anew after the upstream has closed it or sent GOAWAY.

use std::io::{self, ErrorKind};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use h2::client::{Connection, ResponseFuture, SendRequest};
use h2::{Ping, SendStream};
use tokio::io::DuplexStream;
use tokio::sync::{Mutex, mpsc};

use super::socket::Socket;
use super::{to_http1, window};
use crate::protocols::http::head::greets_in_http2;
use crate::protocols::http::relay::note_unreachable;
use crate::{Backend, Gate};

const NO_HTTP2: &str = "the upstream does not speak HTTP/2, which a gRPC call needs. Is `upstream` \
                        its gRPC port, with https:// if that speaks TLS?";

pub(super) struct Servers<'a> {
    backend: &'a dyn Backend,
    gate: &'a Gate,
    current: Mutex<Option<SendRequest<Bytes>>>,
    work: mpsc::UnboundedSender<Work>,
}

/// Does the reading and writing of the connections that [`Servers`] makes.
pub(super) struct Driver<'a> {
    backend: &'a dyn Backend,
    gate: &'a Gate,
    work: mpsc::UnboundedReceiver<Work>,
}

enum Work {
    Connection(Box<Connection<Socket>>),
    /// The far end of a connection that is to be translated.
    ToHttp1(DuplexStream),
}

impl<'a> Servers<'a> {
    pub fn new(backend: &'a dyn Backend, gate: &'a Gate) -> (Servers<'a>, Driver<'a>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let servers = Servers {
            backend,
            gate,
            current: Mutex::default(),
            work: sender,
        };
        let driver = Driver {
            backend,
            gate,
            work: receiver,
        };
        (servers, driver)
    }

    /// Opens a stream.
    pub async fn send(
        &self,
        request: http::Request<()>,
        has_ended: bool,
        is_grpc: bool,
    ) -> io::Result<(ResponseFuture, SendStream<Bytes>)> {
        // A clone queues the request if the server has as many streams as it allows.
        let open =
            |sender: &SendRequest<_>| sender.clone().send_request(request.clone(), has_ended);
        let mut current = self.current.lock().await;
        if let Some(Ok(opened)) = current.as_ref().map(open) {
            return Ok(opened);
        }
        let sender = match self.connect().await {
            Err(error) if error.kind() == ErrorKind::InvalidData && is_grpc => {
                self.gate.refuse(NO_HTTP2);
                Err(error)
            }
            // Some servers of HTTP/1.1 hang up on the preface with no word.
            Err(error) if !is_grpc && is_refusal(&error) => self.translate().await,
            connected => connected.inspect_err(|error| note_unreachable(self.gate, error)),
        };
        open(current.insert(sender?)).map_err(io::Error::other)
    }

    /// Fails with `InvalidData` if the server speaks something else.
    async fn connect(&self) -> io::Result<SendRequest<Bytes>> {
        let socket = Socket::new(self.backend.connect_offering(&["h2"]).await?);
        let handshake = window::as_client().handshake(socket.clone()).await;
        let (sender, mut connection) = handshake.map_err(io::Error::other)?;
        // No request is sent before the server has shown that it understands.
        let mut pings = connection.ping_pong().ok_or(ErrorKind::Other)?;
        let understands = tokio::select! {
            biased;
            pong = pings.ping(Ping::opaque()) => pong.is_ok(),
            _ = &mut connection => false,
        };
        match socket.greeting() {
            _ if understands => {
                self.start(Work::Connection(Box::new(connection)));
                Ok(sender)
            }
            greeting if greeting.is_empty() => Err(ErrorKind::UnexpectedEof.into()),
            greeting if greets_in_http2(&greeting) => Err(ErrorKind::ConnectionAborted.into()),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    }

    async fn translate(&self) -> io::Result<SendRequest<Bytes>> {
        let (near, far) = tokio::io::duplex(64 * 1024);
        self.start(Work::ToHttp1(far));
        let socket = Socket::new(Box::new(near));
        let handshake = window::as_client().handshake(socket).await;
        let (sender, connection) = handshake.map_err(io::Error::other)?;
        self.start(Work::Connection(Box::new(connection)));
        Ok(sender)
    }

    fn start(&self, work: Work) {
        // The driver lives as long as this does.
        let _ = self.work.send(work);
    }
}

fn is_refusal(error: &io::Error) -> bool {
    [ErrorKind::InvalidData, ErrorKind::UnexpectedEof].contains(&error.kind())
}

impl Driver<'_> {
    pub async fn run(mut self) {
        let Driver { backend, gate, .. } = self;
        let run = async |work| match work {
            // Its streams are told how it ended.
            Work::Connection(connection) => drop(connection.await),
            Work::ToHttp1(far) => to_http1::serve(far, backend, gate).await,
        };
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(work) = self.work.recv() => running.push(run(work)),
                Some(()) = running.next() => {}
                else => return,
            }
        }
    }
}
