//! Serves a caller's connection, whose streams go through their points side by side.
//!
//! A client loses a reply when its connection closes, and that is what it must be shown. But the
//! other streams are points of their own, which the plan does not hit. So a connection is closed
//! only once they are done. If they go on, the stream is broken off alone, as a proxy would do it.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::io::{self, ErrorKind};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use h2::RecvStream;
use h2::server::SendResponse;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Notify, SetOnce, oneshot};

use super::exchange::StreamExchange;
use super::inbound::Inbound;
use super::outbound::{Dropped, Outbound};
use super::servers::Servers;
use super::socket::Socket;
use super::{heads, window};
use crate::protocols::http::request::Request;
use crate::protocols::http::state::LinkState;
use crate::{Backend, Close, Exchange, Gate, Stream, carry, front};

/// Streams that a client opens together have all arrived once none has for this long.
const QUIET: Duration = Duration::from_millis(20);

/// How many times that long a dropped stream waits for the others.
const TURNS: u32 = 10;

type Accepted = (http::Request<RecvStream>, SendResponse<Bytes>);

/// What the streams of one connection share.
struct Connection<'a> {
    link: &'a LinkState,
    gate: &'a Gate,
    servers: Option<Servers<'a>>,
    /// The streams that may yet be answered.
    open: Cell<usize>,
    /// Goes up whenever `open` changes.
    changes: Cell<u64>,
    going_away: Notify,
    /// Asks for a close, if nothing has changed since this count.
    closing: Cell<Option<(Close, u64)>>,
    asked_to_close: Notify,
    closed: SetOnce<()>,
}

pub(super) async fn serve(
    link: &LinkState,
    gate: &Gate,
    client: Box<dyn Stream>,
    backend: Option<&dyn Backend>,
) -> io::Result<()> {
    let (servers, driver) = backend.map(|it| Servers::new(it, gate)).unzip();
    let connection = Connection {
        link,
        gate,
        servers,
        open: Cell::new(0),
        changes: Cell::new(0),
        going_away: Notify::new(),
        closing: Cell::new(None),
        asked_to_close: Notify::new(),
        closed: SetOnce::new(),
    };
    let drive = async {
        if let Some(driver) = driver {
            driver.run().await;
        }
        pending().await
    };
    tokio::select! {
        biased;
        result = connection.serve(Socket::new(client)) => result,
        never = drive => never,
    }
}

impl Connection<'_> {
    async fn serve(&self, socket: Socket) -> io::Result<()> {
        let handshake = window::as_server().handshake(socket.clone()).await;
        let mut client = handshake.map_err(|error| self.complain(error))?;
        socket.hide_end();
        let mut streams = FuturesUnordered::new();
        let how = loop {
            tokio::select! {
                biased;
                Some(result) = streams.next() => result?,
                () = self.going_away.notified() => client.graceful_shutdown(),
                accepted = accept(&mut client, &socket) => match accepted {
                    Some(Ok(accepted)) => streams.push(self.serve_stream(accepted)),
                    Some(Err(error)) => {
                        self.complain(error);
                        break Close::Clean;
                    }
                    None => break Close::Clean,
                },
                () = self.asked_to_close.notified() => match self.closing.take() {
                    Some((how, seen)) if seen == self.changes.get() && !socket.is_full() => {
                        break how;
                    }
                    _ => {}
                },
            }
        };
        drop(client);
        let _ = self.closed.set(());
        // What has been sent still takes its course, as a late request must.
        let finish = async {
            while let Some(result) = streams.next().await {
                result?;
            }
            Ok(())
        };
        tokio::join!(close(socket, how), finish).1
    }

    /// Fails only for trouble of the harness's own, since one stream must not end the others.
    async fn serve_stream(&self, (request, respond): Accepted) -> io::Result<()> {
        let (parts, body) = request.into_parts();
        if parts.method == http::Method::CONNECT {
            self.gate.refuse(
                "the caller asked for a tunnel inside HTTP/2, which links do not make. Let it \
                 speak HTTP/1.1 to its proxy",
            );
            return Ok(());
        }
        let head = heads::request_head(&parts, body.is_end_stream());
        let mut inbound = Inbound::new(body, &head, &self.link.config, self.gate);
        let (on_drop, dropped) = oneshot::channel();
        let mut outbound = Outbound::new(respond, &head, on_drop);
        let deadline = inbound.deadline;
        let work = async {
            if head.expects_continue() && !head.framing.is_done() {
                outbound.ask_for_body();
            }
            let servers = self.servers.as_ref();
            let request =
                Request::read(head, &mut inbound, self.link, servers.is_some(), self.gate);
            let request = request.await?;
            let operation = request.operation(servers.is_some());
            let away = &self.going_away;
            let mut exchange =
                StreamExchange::new(self.link, request, inbound, outbound, servers, away);
            let carried = carry(self.gate, operation, &mut exchange).await;
            if carried.is_err() {
                exchange.close(Close::Clean).await;
            }
            carried.map(drop)
        };
        let end = async {
            self.count(1);
            let dropped = dropped.await;
            self.count(-1);
            if let Ok(dropped) = dropped {
                self.lose(dropped, deadline).await;
            }
        };
        let own = [ErrorKind::StorageFull, ErrorKind::OutOfMemory];
        match tokio::join!(end, work).1 {
            Err(error) if own.contains(&error.kind()) => Err(error),
            _ => Ok(()),
        }
    }

    fn count(&self, opened: isize) {
        self.open.set(self.open.get().saturating_add_signed(opened));
        self.changes.set(self.changes.get() + 1);
    }

    /// Shows the caller that a stream's reply will not come, before its own deadline does.
    async fn lose(&self, mut dropped: Dropped, deadline: Option<Duration>) {
        let control = &self.gate.injector.control;
        for _ in 0..TURNS {
            if deadline.is_some_and(|deadline| control.now() + 3 * QUIET > deadline) {
                break;
            }
            let seen = self.changes.get();
            if self.ends_within(QUIET, &mut dropped).await {
                return;
            }
            if self.open.get() == 0 && self.changes.get() == seen {
                // gRPC's C core puts a prompt retry on the dying connection, where it is lost too
                // and no duplicate shows, unless a GOAWAY came first. This one refuses no stream.
                if dropped.is_grpc() {
                    self.going_away.notify_one();
                }
                self.closing.set(Some((dropped.how, seen)));
                self.asked_to_close.notify_one();
                if self.ends_within(QUIET, &mut dropped).await {
                    return;
                }
            }
        }
        dropped.break_off();
    }

    async fn ends_within(&self, length: Duration, dropped: &mut Dropped) -> bool {
        tokio::select! {
            biased;
            _ = self.closed.wait() => true,
            () = dropped.hung_up() => true,
            () = self.gate.injector.control.sleep(length) => false,
        }
    }

    fn complain(&self, error: h2::Error) -> io::Error {
        if error.is_library() {
            self.gate
                .refuse(&format!("the caller breaks the rules of HTTP/2 ({error})"));
        }
        io::Error::other(error)
    }
}

/// Also does all the reading and writing of the connection, and answers its PINGs.
async fn accept(
    client: &mut h2::server::Connection<Socket, Bytes>,
    socket: &Socket,
) -> Option<Result<Accepted, h2::Error>> {
    poll_fn(|context| match client.poll_accept(context) {
        Poll::Pending if socket.show_end() => client.poll_accept(context),
        polled => polled,
    })
    .await
}

async fn close(socket: Socket, how: Close) {
    let Some(mut stream) = socket.into_stream() else {
        return;
    };
    match how {
        Close::Reset => stream.reset_on_close(),
        Close::Clean => {
            let _ = stream.shutdown().await;
            // A client goes on acknowledging. Unread, that would reset the connection, and cost it
            // the replies that it has yet to read.
            front::sink(stream).await;
        }
    }
}
