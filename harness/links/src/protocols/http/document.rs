//! A body or a query, read as named values. Two that hold the same values are the same, however
//! they were written.

use std::borrow::Cow;

use serde_json::Value;

use super::grpc::protobuf;
use super::head::RequestHead;
use super::multipart;
use crate::Gate;
use crate::core::digest::{Digest, overhear, walk};
use crate::core::routing::json_field;

#[derive(Clone, Copy)]
pub(super) enum Document<'a> {
    Json(&'a Value),
    Form(&'a [u8]),
    /// With the delimiter of its parts.
    Multipart(&'a [u8], &'a [u8]),
    Other(&'a [u8]),
}

pub(super) fn json(body: &[u8]) -> Option<Value> {
    let text = body
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(body)
        .trim_ascii_start();
    matches!(text.first(), Some(b'{' | b'[')).then(|| serde_json::from_slice(text).ok())?
}

/// The values of a request's body, if it is JSON or a gRPC message.
pub(super) fn values(head: &RequestHead, body: &[u8]) -> Option<Value> {
    json(body).or_else(|| head.is_grpc().then(|| protobuf::decode(body))?)
}

impl<'a> Document<'a> {
    /// A body that is not JSON. Clients call anything a form, as curl's `-d` does, and a form
    /// anything, as `fetch` does.
    pub fn of(head: &RequestHead, body: &'a [u8], delimiter: Option<&'a [u8]>) -> Document<'a> {
        let kind = head.headers.content_type();
        let is_one_word =
            kind.starts_with("text/plain") && !body.iter().any(u8::is_ascii_whitespace);
        let may_be_form = is_one_word || kind.is_empty() || kind.contains("urlencoded");
        match delimiter {
            Some(delimiter) => Document::Multipart(body, delimiter),
            None if may_be_form && body.contains(&b'=') && str::from_utf8(body).is_ok() => {
                Document::Form(body)
            }
            None => Document::Other(body),
        }
    }

    pub fn query(head: &'a RequestHead) -> Document<'a> {
        Document::Form(head.query().as_bytes())
    }

    /// The value that a name such as `a.b` leads to. In a form that also finds `a[b]`.
    pub fn field(self, name: &str) -> Option<Value> {
        if let Document::Json(json) = self {
            return json_field(json, name).cloned();
        }
        let is_wanted = |key: &str| {
            key == name || (key.contains('[') && key.replace('[', ".").replace(']', "") == name)
        };
        let (_, value) = self.form().find(|(key, _)| is_wanted(key))?;
        Some(value.into())
    }

    /// The same, if it is a string or a number.
    pub fn get(self, name: &str) -> Option<String> {
        match self.field(name)? {
            Value::String(text) => Some(text),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    /// The names of the fields that are not inside another.
    pub fn names(self) -> Vec<String> {
        match self {
            Document::Json(Value::Object(fields)) => fields.keys().cloned().collect(),
            _ => self
                .form()
                .map(|(key, _)| key.chars().take(40).collect())
                .collect(),
        }
    }

    fn form(self) -> Box<dyn Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> + 'a> {
        match self {
            Document::Form(form) => Box::new(form_urlencoded::parse(form)),
            Document::Multipart(body, delimiter) => {
                let fields = multipart::fields(body, delimiter).into_iter();
                Box::new(fields.map(|(name, value)| (name.into(), String::from_utf8_lossy(value))))
            }
            Document::Json(_) | Document::Other(_) => Box::new(std::iter::empty()),
        }
    }

    /// Has the credentials among its values kept out of reports.
    pub fn tell_credentials(self, gate: &Gate) {
        self.digest(Some(gate), |_| false);
    }

    /// The fields whose paths `counts` refuses are no part of it. The gate is told of credentials
    /// on the same walk.
    pub fn digest(self, gate: Option<&Gate>, counts: impl Fn(&str) -> bool) -> Digest {
        let mut digest = Digest::default();
        self.each(&mut |path, value| {
            if let Some(gate) = gate {
                overhear(gate, path, value);
            }
            if counts(path) {
                digest.add(path, value);
            }
        });
        digest
    }

    /// Gives each value with its path. That of a JSON value which is no string ends in `#`.
    fn each(self, visit: &mut dyn FnMut(&str, &[u8])) {
        match self {
            Document::Json(json) => walk(json, &mut String::new(), visit),
            Document::Form(form) => {
                form_urlencoded::parse(form)
                    .for_each(|(name, value)| visit(&name, value.as_bytes()));
            }
            Document::Multipart(body, delimiter) => {
                let fields = multipart::fields(body, delimiter);
                if fields.is_empty() {
                    let mut stripper = multipart::Stripper::new(delimiter.to_vec());
                    visit("", &stripper.strip(body, |_| ()));
                }
                for (name, value) in fields {
                    visit(name, value);
                }
            }
            Document::Other(body) => visit("", body),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_or_a_number_is_a_text_and_nothing_else_is() {
        let json = serde_json::json!({ "a": "x", "b": 7, "c": true });
        let texts = ["a", "b", "c"].map(|name| Document::Json(&json).get(name));
        assert_eq!(texts, [Some("x".into()), Some("7".into()), None]);
    }
}
