//! Asking the other side whether a call took effect.

use serde_json::value::RawValue;
use subject_http::{Bytes, http::Method};

use crate::{Endpoint, Invalid, Request, Server, json, plain::without_bom, request::Action};

/// A read, and a field by which its JSON answer is known to be about the call. No write can be
/// expressed as one.
#[derive(Clone)]
pub struct Lookup {
    pub(crate) request: Request,
    pointer: String,
    expected: String,
}

impl Lookup {
    /// A GET whose answer must have the string, number or boolean `expected` at the JSON pointer
    /// `pointer`.
    pub fn http(endpoint: Endpoint, pointer: &str, expected: &str) -> Result<Self, Invalid> {
        Self::new(
            Request::new(Action::Http {
                endpoint,
                method: Method::GET,
                body: Bytes::new(),
            }),
            pointer,
            expected,
        )
    }

    /// The same for the text of an MCP resource.
    pub fn resource(
        server: impl Into<Server>,
        uri: &str,
        pointer: &str,
        expected: &str,
    ) -> Result<Self, Invalid> {
        Self::new(Request::resource(server, uri), pointer, expected)
    }

    fn new(request: Request, pointer: &str, expected: &str) -> Result<Self, Invalid> {
        if !pointer.starts_with('/') {
            return Err(Invalid(
                "a JSON pointer starts with a slash, as in /order/id",
            ));
        }
        Ok(Self {
            request,
            pointer: pointer.to_owned(),
            expected: expected.to_owned(),
        })
    }

    pub(crate) fn matches(&self, body: &[u8]) -> bool {
        match self.request.action {
            Action::Http { .. } => self.is_about_the_call(body),
            Action::Mcp(..) => texts(body)
                .iter()
                .flatten()
                .any(|text| self.is_about_the_call(text.as_bytes())),
        }
    }

    fn is_about_the_call(&self, document: &[u8]) -> bool {
        let found = parse(document).and_then(|document| json::at(document, &self.pointer));
        let Some(found) = found.map(RawValue::get) else {
            return false;
        };
        match found {
            "true" | "false" => found == self.expected,
            _ if found.starts_with('"') => {
                serde_json::from_str::<String>(found).is_ok_and(|it| it == self.expected)
            }
            _ => json::decimal(found)
                .is_some_and(|number| json::decimal(&self.expected) == Some(number)),
        }
    }
}

fn parse(document: &[u8]) -> Option<&RawValue> {
    serde_json::from_slice(without_bom(document)).ok()
}

/// The texts in the result of reading a resource.
fn texts(result: &[u8]) -> Option<Vec<String>> {
    let contents = json::items(json::at(parse(result)?, "/contents")?)?;
    Some(
        contents
            .into_iter()
            .filter_map(|it| serde_json::from_str(json::at(it, "/text")?.get()).ok())
            .collect(),
    )
}
