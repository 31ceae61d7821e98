//! A reply that the link gives itself: a route's, a stub's refusal, or a fault's.

use std::path::PathBuf;
use std::str::FromStr;

use atmostonce_model::Unreadable;
use bytes::Bytes;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde_json::Value;

use super::events::ServerEvent;
use crate::core::routing::{ReplyValues, StubReply};

#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Body,
}

#[derive(Debug, Clone)]
pub enum Body {
    Json(Value),
    Text(String),
    File(PathBuf),
    Events(Vec<ServerEvent>),
    /// As it was recorded.
    Bytes(Bytes),
}

impl Body {
    /// The JSON that it holds: one value, or each event's.
    pub(super) fn messages(&self) -> impl Iterator<Item = &Value> {
        let (whole, events) = match self {
            Body::Json(json) => (Some(json), &[][..]),
            Body::Events(events) => (None, &events[..]),
            Body::Text(_) | Body::File(_) | Body::Bytes(_) => (None, &[][..]),
        };
        whole
            .into_iter()
            .chain(events.iter().map(|event| &event.data))
    }

    pub(super) fn change_messages(&mut self, mut change: impl FnMut(&mut Value)) {
        match self {
            Body::Json(json) => change(json),
            Body::Events(events) => events.iter_mut().for_each(|event| change(&mut event.data)),
            Body::Text(_) | Body::File(_) | Body::Bytes(_) => {}
        }
    }
}

impl StubReply for Reply {
    fn texts(&self) -> Vec<&str> {
        let mut texts: Vec<&str> = self.headers.iter().map(|(_, it)| it.as_str()).collect();
        if let Body::Text(text) = &self.body {
            texts.push(text);
        }
        let mut unread: Vec<&Value> = self.body.messages().collect();
        while let Some(json) = unread.pop() {
            match json {
                Value::String(text) => texts.push(text),
                Value::Array(items) => unread.extend(items),
                Value::Object(fields) => unread.extend(fields.values()),
                _ => {}
            }
        }
        texts
    }

    fn filled(mut self, values: &ReplyValues) -> Reply {
        for (_, value) in &mut self.headers {
            *value = values.text(value, |it| utf8_percent_encode(&it, CONTROLS).to_string());
        }
        let says_json = self.has_type("json");
        match &mut self.body {
            Body::Text(text) if !text.contains('{') => {}
            Body::Text(text) if says_json || serde_json::from_str::<Value>(text).is_ok() => {
                *text = values.json_text(text);
            }
            Body::Text(text) => *text = std::mem::take(text).filled(values),
            body => body.change_messages(|json| values.json(json)),
        }
        self
    }
}

impl Default for Reply {
    fn default() -> Reply {
        Reply {
            status: 200,
            headers: Vec::new(),
            body: Body::Json(serde_json::json!({})),
        }
    }
}

impl Reply {
    /// Refuses a header that would break the reply's head.
    pub fn check_header(name: &str, value: &str) -> Result<(), Unreadable> {
        let name_is = |own: &str| own.eq_ignore_ascii_case(name);
        if name_is("content-length") || name_is("transfer-encoding") {
            return Err(Unreadable(format!(
                "the link sets `{name}` itself; take it out"
            )));
        }
        if http::HeaderName::from_str(name).is_err()
            || http::HeaderValue::from_bytes(value.as_bytes()).is_err()
        {
            return Err(Unreadable(format!(
                "{name:?} is not a valid header: no spaces in a name, no line ends in a value"
            )));
        }
        Ok(())
    }

    /// Whether it has a `Content-Type` with this in it.
    pub(super) fn has_type(&self, part: &str) -> bool {
        self.headers.iter().any(|(name, kind)| {
            name.eq_ignore_ascii_case("content-type") && kind.to_ascii_lowercase().contains(part)
        })
    }

    /// What a fault with this status answers.
    pub(super) fn injected(status: u16) -> Reply {
        Reply::error(status, "a fault injected by atmostonce")
    }

    pub(super) fn error(status: u16, message: &str) -> Reply {
        Reply {
            status,
            headers: Vec::new(),
            body: Body::Json(serde_json::json!({ "error": { "message": message } })),
        }
    }
}
