//! Reads an upstream's reply as it goes by, to learn which calls the server accepted. Only those
//! are effects. The recorder's tap hears the reply from here too.

use atmostonce_model::FaultKind;
use serde_json::Value;

use super::dialect::{Access, Dialect};
use super::framing::Framing;
use super::head::{Headers, ReplyHead, RequestHead, is_acceptance};
use super::meaning::Meaning;
use super::state::LinkState;
use super::tap::Tap;
use super::{document, encoding, grpc};
use crate::Ticket;
use crate::core::json_rpc;

/// The most of a reply, or of one event, that is read for an error.
const LONGEST: usize = 4 * 1024 * 1024;

/// A reply that hands out a token is no longer than this.
const SHORT: u64 = 16 * 1024;

/// A call whose answer never comes is counted when this is dropped, since the server may well have
/// acted.
pub(super) struct Acceptance<'a> {
    link: &'a LinkState,
    ticket: &'a Ticket<'a>,
    head: &'a RequestHead,
    calls: &'a [Meaning<'a>],
    /// The indexes of the calls that the status has accepted, and the body may yet refuse.
    undecided: Vec<usize>,
    has_begun: bool,
    reading: Option<Reading>,
    tap: Option<Tap<'a>>,
}

struct Reading {
    headers: Headers,
    /// The body is a stream of server-sent events, which are read as they come.
    has_events: bool,
    bytes: Vec<u8>,
}

impl<'a> Acceptance<'a> {
    pub fn new(
        link: &'a LinkState,
        ticket: &'a Ticket<'a>,
        head: &'a RequestHead,
        calls: &'a [Meaning<'a>],
        tap: Option<Tap<'a>>,
    ) -> Self {
        Acceptance {
            link,
            ticket,
            head,
            calls,
            undecided: Vec::new(),
            has_begun: false,
            reading: None,
            tap,
        }
    }

    pub fn begin(&mut self, reply: &ReplyHead) {
        self.has_begun = true;
        reply.report(self.ticket);
        if let Some(tap) = &mut self.tap {
            tap.begin(reply);
        }
        if !is_acceptance(reply.status) {
            self.accept_unscripted_repeats(reply.status);
            return;
        }
        if self.head.is_grpc() {
            // Its status is in the trailers, unless the head is all there is.
            self.undecided.extend(0..self.calls.len());
            return self.hear_status(&reply.headers);
        }
        for (index, call) in self.calls.iter().enumerate() {
            if call.dialect.has_errors_in_body() {
                self.undecided.push(index);
            } else {
                self.accept(call);
            }
        }
        let kind = reply.headers.content_type();
        let is_short_json =
            kind.contains("json") && matches!(reply.framing, Framing::Length(..=SHORT));
        if !self.undecided.is_empty() || is_short_json {
            let has_events =
                kind.contains("event-stream") && !encoding::is_compressed(&reply.headers);
            self.reading = Some(Reading {
                headers: reply.headers.clone(),
                has_events,
                bytes: Vec::new(),
            });
        }
    }

    /// Takes the next of the body's own bytes, before the caller gets them.
    pub fn add(&mut self, payload: &[u8]) {
        if let Some(tap) = &mut self.tap {
            tap.add(payload);
        }
        let Some(reading) = &mut self.reading else {
            return;
        };
        let mut searched = reading.bytes.len().saturating_sub(1);
        let is_kept = |byte: &&u8| !reading.has_events || **byte != b'\r';
        reading.bytes.extend(payload.iter().filter(is_kept));
        let mut events = Vec::new();
        while let Some(end) =
            memchr::memmem::find(&reading.bytes[searched..], b"\n\n").filter(|_| reading.has_events)
        {
            let event = reading.bytes.drain(..searched + end + 2);
            events.extend(data_of(event.as_slice()));
            searched = 0;
        }
        if reading.bytes.len() > LONGEST {
            self.reading = None;
        }
        events.iter().for_each(|event| self.hear(event));
    }

    pub fn trailers(&mut self, trailers: &Headers) {
        trailers.tell_credentials(self.ticket.gate);
        if let Some(tap) = &mut self.tap {
            tap.trailers(trailers);
        }
        self.hear_status(trailers);
    }

    fn hear_status(&mut self, headers: &Headers) {
        if let Some(status) = grpc::Status::of(headers) {
            status.report(self.ticket);
            self.undecided.retain(|_| status == grpc::Status::OK);
        }
    }

    /// Called when the link stops waiting for a server that has the request. One that has not begun
    /// to reply may have acted.
    pub fn give_up(&mut self) {
        if !self.has_begun {
            self.undecided.extend(0..self.calls.len());
        }
    }

    /// Called once the body has ended, before the caller gets its last bytes.
    pub fn end(&mut self) {
        if let Some(tap) = self.tap.take() {
            tap.end();
        }
        if let Some(Reading { headers, bytes, .. }) = self.reading.take()
            && let Some(json) =
                encoding::decoded(&headers, &bytes).and_then(|plain| document::json(&plain))
        {
            self.hear(&json);
        }
        for index in std::mem::take(&mut self.undecided) {
            self.accept(&self.calls[index]);
        }
    }

    fn hear(&mut self, json: &Value) {
        self.link.learn_from(json, self.ticket.gate);
        let messages = json_rpc::messages(json);
        for (place, message) in messages.iter().enumerate() {
            for index in std::mem::take(&mut self.undecided) {
                let call = &self.calls[index];
                // GraphQL answers a batch in order. In JSON-RPC's, an error with no id may be for
                // any of the calls.
                let may_be_ours = match call.dialect {
                    Dialect::GraphQl => !json.is_array() || place == index,
                    _ => messages.len() == 1 || !message["id"].is_null(),
                };
                match call.dialect.is_refused_by(message).filter(|_| may_be_ours) {
                    None => self.undecided.push(index),
                    Some(false) => self.accept(call),
                    Some(true) => {}
                }
            }
        }
    }

    /// A mock that was told to expect one request has no answer for the repeat that a fault brings.
    /// The provider that it stands for would have acted again.
    fn accept_unscripted_repeats(&self, status: u16) {
        if !self.link.config.is_mock || !matches!(status, 404 | 500 | 501) {
            return;
        }
        for call in self.calls {
            let content = call.content(self.head, 0);
            if self.link.accepted_under_fault.borrow().contains(&content) {
                self.accept(call);
            }
        }
    }

    fn accept(&self, call: &Meaning) {
        let mut contents = call.contents(self.head, 0);
        let is_mock = self.link.config.is_mock;
        if is_mock && self.ticket.is_faulted() {
            let mut accepted = self.link.accepted_under_fault.borrow_mut();
            accepted.insert(contents.hash);
        }
        // Of an upstream's writes, only the calls of its tools are taken for effects.
        let is_tool = matches!(call.access, Access::Tool(_));
        if !(is_mock || (self.link.config.counts_tools && is_tool)) {
            contents.inferred = None;
        }
        let mut provider = self.link.provider.borrow_mut();
        provider.accepted(&call.routed, contents, self.ticket);
    }
}

impl Drop for Acceptance<'_> {
    fn drop(&mut self) {
        // A mock on its test's own event loop cannot answer what lands as that test ends.
        if self.link.config.is_mock && self.ticket.kind == Some(FaultKind::Late) {
            self.give_up();
        }
        self.end();
    }
}

fn data_of(event: &[u8]) -> Option<Value> {
    let lines = event
        .split(|byte| *byte == b'\n')
        .filter_map(|line| line.strip_prefix(b"data:"));
    document::json(&lines.collect::<Vec<_>>().join(&b'\n'))
}
