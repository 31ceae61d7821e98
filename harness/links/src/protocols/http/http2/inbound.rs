//! The request on a caller's stream, as it comes in.
//!
//! Nothing in a gRPC request says whether more will follow before the caller needs an answer. So a
//! caller that falls silent between two messages is taken to be waiting for one.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use h2::RecvStream;
use http::HeaderMap;

use super::window;
use crate::protocols::http::config::Config;
use crate::protocols::http::framing::Framing;
use crate::protocols::http::grpc::{self, Messages};
use crate::protocols::http::head::RequestHead;
use crate::protocols::http::request::{self, BodySource, Incoming};
use crate::{Gate, TrialControl};

/// It is no round number, which a program's own sleeps are.
pub(super) const SILENCE: Duration = Duration::from_millis(700);

/// A request that goes on for this long may never end.
const LONGEST_REQUEST: Duration = Duration::from_secs(10);

pub(super) struct Inbound<'a> {
    stream: RecvStream,
    pub control: &'a dyn TrialControl,
    /// `None` unless it is a gRPC call.
    pub messages: Option<Messages>,
    pub trailers: Option<HeaderMap>,
    /// When the caller will give up, on the trial's clock.
    pub deadline: Option<Duration>,
    last_heard: Duration,
    /// How long the point's name waits for a call's first message.
    naming_patience: Duration,
}

impl<'a> Inbound<'a> {
    pub fn new(stream: RecvStream, head: &RequestHead, config: &Config, gate: &'a Gate) -> Self {
        let control = &*gate.injector.control;
        let now = control.now();
        Inbound {
            stream,
            control,
            messages: head.is_grpc().then(Messages::default),
            trailers: None,
            deadline: grpc::timeout(&head.headers).map(|timeout| now + timeout),
            last_heard: now,
            naming_patience: match request::is_read_by_a_route(head, config) {
                true => LONGEST_REQUEST,
                false => SILENCE,
            },
        }
    }

    /// The number of whole gRPC messages so far.
    pub fn count(&self) -> u64 {
        self.messages.as_ref().map_or(0, Messages::count)
    }

    /// This length, or less if the caller's deadline would come near.
    pub fn in_time(&self, length: Duration) -> Duration {
        let left = |deadline: Duration| deadline.saturating_sub(self.control.now());
        self.deadline.map_or(length, |it| length.min(left(it) / 2))
    }

    pub fn silent_for(&self) -> Duration {
        self.control.now().saturating_sub(self.last_heard)
    }

    /// The next bytes. `None` at the end. May be dropped at any moment.
    pub async fn next(&mut self, body: &mut Incoming) -> io::Result<Option<Bytes>> {
        if body.abandoned {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let bytes = self.read(&mut body.framing).await?;
        bytes.iter().for_each(|bytes| body.outline.add(bytes));
        Ok(bytes)
    }

    /// Reads until the request ends, or its caller must be taken to wait for the reply.
    pub async fn read_on(&mut self, body: &mut Incoming, keep: bool) -> io::Result<()> {
        let control = self.control;
        let may_not_end = self.messages.is_some() || !matches!(body.framing, Framing::Length(_));
        let give_up = control.now() + self.in_time(LONGEST_REQUEST);
        while !body.framing.is_done() {
            let patience = match &self.messages {
                Some(messages) if !messages.is_between() => None,
                Some(_) if control.now() >= give_up => break,
                Some(_) => Some(self.in_time(SILENCE)),
                // Only an upstream can answer half a request.
                None => (keep && may_not_end).then_some(LONGEST_REQUEST),
            };
            let wait = patience.map(|patience| patience.saturating_sub(self.silent_for()));
            let bytes = tokio::select! {
                biased;
                bytes = self.next(body) => bytes?,
                () = control.sleep(wait.unwrap_or_default()), if wait.is_some() => break,
            };
            if let Some(bytes) = bytes.filter(|_| keep) {
                body.kept.push(&bytes)?;
            }
        }
        Ok(())
    }

    async fn read(&mut self, framing: &mut Framing) -> io::Result<Option<Bytes>> {
        if framing.is_done() {
            return Ok(None);
        }
        let bytes = window::read(&mut self.stream).await;
        let bytes = bytes.map_err(io::Error::other)?;
        self.last_heard = self.control.now();
        match (&bytes, &mut self.messages) {
            (None, _) => self.trailers = self.stream.trailers().await.map_err(io::Error::other)?,
            (Some(bytes), Some(messages)) => messages.advance(bytes),
            (Some(_), None) => {}
        }
        if bytes.is_none() || self.stream.is_end_stream() {
            *framing = Framing::DONE;
        }
        Ok(bytes)
    }
}

/// A gRPC call is named by its first message, so that the name never depends on timing.
impl BodySource for Inbound<'_> {
    async fn take(
        &mut self,
        framing: &mut Framing,
        mut payload: impl FnMut(&[u8]),
    ) -> io::Result<Option<Bytes>> {
        if self.count() > 0 {
            return Ok(None);
        }
        let control = self.control;
        let may_wait_for_us = self.messages.as_ref().is_some_and(Messages::is_between);
        let patience = self.in_time(self.naming_patience);
        let bytes = tokio::select! {
            biased;
            bytes = self.read(framing) => bytes?,
            () = control.sleep(patience), if may_wait_for_us => None,
        };
        bytes.iter().for_each(|bytes| payload(bytes));
        Ok(bytes)
    }
}
