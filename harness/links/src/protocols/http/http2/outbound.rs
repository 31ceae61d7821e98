//! The reply on a caller's stream, as it goes out.

use std::future::poll_fn;
use std::io::{self, ErrorKind};

use bytes::Bytes;
use h2::Reason;
use h2::server::SendResponse;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use tokio::io::AsyncWriteExt;
use tokio::sync::oneshot;

use super::heads;
use super::window::Writer;
use crate::Close;
use crate::protocols::http::grpc::Status;
use crate::protocols::http::head::{ReplyHead, RequestHead};

/// One step of a reply.
pub(super) enum Part {
    Head(ReplyHead),
    Data(Bytes),
    End(Option<HeaderMap>),
    /// The server broke the stream off. `REFUSED_STREAM` promises that it did not act.
    Reset(Reason),
    /// The server's connection broke.
    Lost,
}

impl Part {
    pub fn is_refusal(&self) -> bool {
        matches!(self, Part::Reset(Reason::REFUSED_STREAM))
    }

    pub fn is_last(&self) -> bool {
        match self {
            Part::Head(head) => head.framing.is_done(),
            Part::Data(_) => false,
            Part::End(_) | Part::Reset(_) | Part::Lost => true,
        }
    }
}

/// `None` once a fault has dropped the stream.
pub(super) struct Outbound(Option<(Sender, oneshot::Sender<Dropped>)>);

struct Sender {
    head: SendResponse<Bytes>,
    /// `None` until the head has been sent.
    body: Option<Writer>,
    is_grpc: bool,
    has_ended: bool,
}

/// A stream whose reply is lost, of which its caller does not yet know.
pub(super) struct Dropped {
    sender: Sender,
    pub how: Close,
}

impl Outbound {
    pub fn new(
        head: SendResponse<Bytes>,
        request: &RequestHead,
        on_drop: oneshot::Sender<Dropped>,
    ) -> Outbound {
        let sender = Sender {
            head,
            body: None,
            is_grpc: request.is_grpc(),
            has_ended: false,
        };
        Outbound(Some((sender, on_drop)))
    }

    fn sender(&mut self) -> io::Result<&mut Sender> {
        let sender = self.0.as_mut().map(|(sender, _)| sender);
        sender.ok_or(ErrorKind::BrokenPipe.into())
    }

    /// Answers `Expect: 100-continue`.
    pub fn ask_for_body(&mut self) {
        let mut interim = Response::new(());
        *interim.status_mut() = StatusCode::CONTINUE;
        if let Ok(sender) = self.sender() {
            // It fails only if the caller has gone, and reading the body says so.
            let _ = sender.head.send_informational(interim);
        }
    }

    pub async fn send(&mut self, part: Part) -> io::Result<()> {
        let is_last = part.is_last();
        match part {
            Part::Head(head) => self.send_head(&head)?,
            Part::Data(bytes) => self.body()?.write_all(&bytes).await?,
            Part::End(trailers) => self.body()?.end(trailers)?,
            Part::Reset(reason) => self.sender()?.head.send_reset(reason),
            Part::Lost => return Err(ErrorKind::UnexpectedEof.into()),
        }
        self.sender()?.has_ended = is_last;
        Ok(())
    }

    fn send_head(&mut self, head: &ReplyHead) -> io::Result<()> {
        let sender = self.sender()?;
        let has_ended = head.framing.is_done();
        let body = sender.head.send_response(heads::response(head)?, has_ended);
        sender.body = Some(Writer(body.map_err(io::Error::other)?));
        Ok(())
    }

    pub fn body(&mut self) -> io::Result<&mut Writer> {
        let body = self.sender()?.body.as_mut();
        body.ok_or(ErrorKind::NotConnected.into())
    }

    /// Ends when the caller has cancelled the stream, or closed its connection.
    pub async fn hung_up(&mut self) {
        if let Ok(sender) = self.sender() {
            sender.hung_up().await;
        }
    }

    /// Leaves it to the connection to show the caller that the rest of the reply is lost.
    pub fn drop_reply(&mut self, how: Close) {
        if let Some((sender, on_drop)) = self.0.take().filter(|(sender, _)| !sender.has_ended) {
            let _ = on_drop.send(Dropped { sender, how });
        }
    }
}

impl Sender {
    async fn hung_up(&mut self) {
        let reset = poll_fn(|context| match &mut self.body {
            Some(body) => body.0.poll_reset(context),
            None => self.head.poll_reset(context),
        });
        let _ = reset.await;
    }
}

impl Dropped {
    pub fn is_grpc(&self) -> bool {
        self.sender.is_grpc
    }

    pub async fn hung_up(&mut self) {
        self.sender.hung_up().await;
    }

    /// Ends the stream alone. A gRPC client gets the status that a closed connection gives it. Of
    /// the resets only `REFUSED_STREAM` would do that, with a promise that is not true.
    pub fn break_off(self) {
        let Sender { mut head, body, .. } = self.sender;
        if !self.sender.is_grpc {
            return head.send_reset(Reason::INTERNAL_ERROR);
        }
        let mut trailers = HeaderMap::new();
        trailers.insert(Status::HEADER, HeaderValue::from_static("14"));
        trailers.insert("grpc-message", HeaderValue::from_static("connection lost"));
        // Either fails only if the caller has gone.
        if let Some(mut body) = body {
            let _ = body.end(Some(trailers));
        } else {
            trailers.insert("content-type", HeaderValue::from_static("application/grpc"));
            let mut response = Response::new(());
            *response.headers_mut() = trailers;
            let _ = head.send_response(response, true);
        }
    }
}
