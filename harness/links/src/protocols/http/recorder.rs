//! Collects what links and their upstreams say to each other, and writes it as a HAR file.
//!
//! Credentials are taken out only then, since a later exchange can show an earlier value to be one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::grpc;
use super::scrub::Scrubber;
use crate::Redactor;

/// A clone adds to the same recording, from any thread.
#[derive(Debug, Clone, Default)]
pub struct Recorder(Arc<Mutex<Vec<Overheard>>>);

/// A request and its reply, with their credentials.
#[derive(Debug)]
pub(super) struct Overheard {
    pub began: SystemTime,
    pub method: String,
    pub url: String,
    pub request: Message,
    pub status: u16,
    pub reply: Message,
    pub redactor: Redactor,
}

#[derive(Debug, Default)]
pub(super) struct Message {
    pub headers: Vec<(String, String)>,
    /// Decompressed. `None` if it was too long, or damaged.
    pub body: Option<Vec<u8>>,
}

impl Recorder {
    pub(super) fn add(&self, exchange: Overheard) {
        self.exchanges().push(exchange);
    }

    fn exchanges(&self) -> MutexGuard<'_, Vec<Overheard>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The number of requests so far.
    pub fn count(&self) -> usize {
        self.exchanges().len()
    }

    /// The text of a HAR file, with no credentials in it.
    pub fn har(&self) -> String {
        let entries: Vec<Value> = self.exchanges().iter().map(Overheard::entry).collect();
        let creator = json!({ "name": "atmostonce", "version": env!("CARGO_PKG_VERSION") });
        let file = json!({ "log": { "version": "1.2", "creator": creator, "entries": entries } });
        format!("{file:#}\n")
    }
}

impl Overheard {
    fn entry(&self) -> Value {
        let scrubber = Scrubber(&self.redactor);
        let url = scrubber.url(&self.url);
        let query = url.split_once('?').map_or("", |(_, query)| query);
        let mut request = self.request.part(&scrubber);
        request["method"] = self.method.as_str().into();
        request["queryString"] = pairs(form_urlencoded::parse(query.as_bytes()));
        request["url"] = url.as_str().into();
        // An upload may be a key's file, and no reply depends on having it.
        let is_upload = self.request.content_type().starts_with("multipart/");
        let sent = self.request.content(&scrubber);
        if !is_upload && sent["encoding"].is_null() && sent["text"].as_str() > Some("") {
            request["postData"] = json!({ "mimeType": sent["mimeType"], "text": sent["text"] });
        }
        let mut response = self.reply.part(&scrubber);
        response["status"] = self.status.into();
        response["statusText"] = "".into();
        response["redirectURL"] = "".into();
        response["content"] = self.reply.content(&scrubber);
        json!({
            "startedDateTime": humantime::format_rfc3339_millis(self.began).to_string(),
            "time": 0,
            "request": request,
            "response": response,
            "cache": {},
            "timings": { "send": 0, "wait": 0, "receive": 0 },
        })
    }
}

impl Message {
    fn content_type(&self) -> String {
        let mut headers = self.headers.iter();
        let found = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        found.map_or_else(String::new, |(_, kind)| kind.to_ascii_lowercase())
    }

    /// What a request and a response of the format have in common.
    fn part(&self, scrubber: &Scrubber) -> Value {
        let headers = self.headers.iter();
        json!({
            "httpVersion": "HTTP/1.1",
            "headers": pairs(headers.map(|(name, value)| (name, scrubber.header(name, value)))),
            "cookies": [],
            "headersSize": -1,
            "bodySize": -1,
        })
    }

    fn content(&self, scrubber: &Scrubber) -> Value {
        let kind = self.content_type();
        let Some(body) = &self.body else {
            // A size with no text is how browsers say so too.
            return json!({ "mimeType": kind, "size": 1, "comment": "The body was not kept." });
        };
        match str::from_utf8(body) {
            // A message must keep its length, even if it happens to be text.
            Ok(text) if !grpc::is_its_type(&kind) => {
                let text = scrubber.body(text, &kind);
                json!({ "mimeType": kind, "size": text.len(), "text": text })
            }
            _ => {
                let text = STANDARD.encode(scrubber.binary(body));
                json!({ "mimeType": kind, "size": body.len(), "text": text, "encoding": "base64" })
            }
        }
    }
}

fn pairs(pairs: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Value {
    pairs
        .map(|(name, value)| json!({ "name": name.as_ref(), "value": value.as_ref() }))
        .collect()
}
