//! Asking the other side whether a call took effect.

use serde_json::Value;
use subject_http::{Bytes, http::Method};

use crate::{Endpoint, Invalid, Request, plain::without_bom, request::Action};

/// A read, and a field by which its JSON answer is known to be about the call. No write can be expressed as one.
#[derive(Clone)]
pub struct Lookup {
    pub(crate) request: Request,
    pointer: String,
    expected: String,
}

impl Lookup {
    /// A GET whose answer must have the string, number or boolean `expected` at the JSON pointer `pointer`.
    pub fn http(endpoint: Endpoint, pointer: &str, expected: &str) -> Result<Self, Invalid> {
        Self::new(
            Request { endpoint, action: Action::Http { method: Method::GET, body: Bytes::new() } },
            pointer,
            expected,
        )
    }

    /// The same for the text of an MCP resource.
    pub fn resource(endpoint: Endpoint, uri: &str, pointer: &str, expected: &str) -> Result<Self, Invalid> {
        Self::new(Request::resource(endpoint, uri), pointer, expected)
    }

    fn new(request: Request, pointer: &str, expected: &str) -> Result<Self, Invalid> {
        if !pointer.starts_with('/') {
            return Err(Invalid("a JSON pointer starts with a slash, as in /order/id"));
        }
        Ok(Self { request, pointer: pointer.to_owned(), expected: expected.to_owned() })
    }

    pub(crate) fn matches(&self, body: &[u8]) -> bool {
        let parse = |bytes| serde_json::from_slice::<Value>(without_bom(bytes)).unwrap_or_default();
        let answer = parse(body);
        match self.request.action {
            Action::Http { .. } => self.is_about_the_call(&answer),
            Action::Mcp(_) => (answer["contents"].as_array().into_iter().flatten())
                .filter_map(|content| content["text"].as_str())
                .any(|text| self.is_about_the_call(&parse(text.as_bytes()))),
        }
    }

    fn is_about_the_call(&self, document: &Value) -> bool {
        match document.pointer(&self.pointer) {
            Some(Value::String(text)) => *text == self.expected,
            Some(scalar @ (Value::Number(_) | Value::Bool(_))) => self.expected.parse().ok().as_ref() == Some(scalar),
            _ => false,
        }
    }
}
