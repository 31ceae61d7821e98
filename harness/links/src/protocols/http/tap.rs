//! Copies one exchange with an upstream for the link's recorder, as it goes by.

use std::time::SystemTime;

use super::config::Config;
use super::document::{self, Document};
use super::encoding;
use super::events::ServerEvent;
use super::head::{Headers, ReplyHead};
use super::recorder::{Message, Overheard, Recorder};
use super::request::Request;
use crate::Gate;

/// The most of a reply that is recorded.
const LONGEST: usize = 16 * 1024 * 1024;

pub(super) struct Tap<'a> {
    recorder: &'a Recorder,
    gate: &'a Gate,
    exchange: Overheard,
    /// `None` until the upstream has answered.
    reply_headers: Option<Headers>,
    reply_body: Vec<u8>,
}

impl<'a> Tap<'a> {
    /// `None` if the link has no recorder.
    pub fn new(config: &'a Config, request: &Request, gate: &'a Gate) -> Option<Tap<'a>> {
        let recorder = config.recorder.as_ref()?;
        let head = &request.head;
        let host = head.headers.get("host").unwrap_or_default();
        let exchange = Overheard {
            began: SystemTime::now(),
            method: head.method.clone(),
            url: format!("http://{host}{}", head.target),
            request: message(&head.headers, request.body.recorded.clone()),
            status: 0,
            reply: Message::default(),
            redactor: gate.injector.redactor().clone(),
        };
        Some(Tap {
            recorder,
            gate,
            exchange,
            reply_headers: None,
            reply_body: Vec::new(),
        })
    }

    pub fn begin(&mut self, reply: &ReplyHead) {
        self.exchange.status = reply.status;
        self.reply_headers = Some(reply.headers.clone());
    }

    pub fn add(&mut self, payload: &[u8]) {
        if self.reply_body.len() <= LONGEST {
            self.reply_body.extend(payload);
        }
    }

    /// A HAR file has no place for them but among the headers.
    pub fn trailers(&mut self, trailers: &Headers) {
        if let Some(headers) = &mut self.reply_headers {
            headers.0.extend_from_slice(&trailers.0);
        }
    }

    pub fn end(mut self) {
        let Some(headers) = self.reply_headers else {
            return;
        };
        let body = match self.reply_body.len() {
            0 => Some(Vec::new()),
            1..=LONGEST => encoding::decoded(&headers, &self.reply_body).map(Vec::from),
            _ => None,
        };
        if let Some(body) = &body {
            tell_credentials(body, &headers, self.gate);
        }
        self.exchange.reply = message(&headers, body);
        self.recorder.add(self.exchange);
    }
}

/// A token that a reply hands out may be in any other exchange too, under any name.
fn tell_credentials(body: &[u8], headers: &Headers, gate: &Gate) {
    if let Some(json) = document::json(body) {
        Document::Json(&json).tell_credentials(gate);
    } else if headers.content_type().contains("event-stream") {
        for event in ServerEvent::all_in(&String::from_utf8_lossy(body)) {
            Document::Json(&event.data).tell_credentials(gate);
        }
    } else if headers.content_type().contains("urlencoded") {
        Document::Form(body).tell_credentials(gate);
    }
}

fn message(headers: &Headers, body: Option<Vec<u8>>) -> Message {
    let headers = headers
        .iter()
        .map(|(name, value)| (name.into(), value.into()));
    Message {
        headers: headers.collect(),
        body,
    }
}
