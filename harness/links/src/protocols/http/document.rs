//! A body or a query, read as named values. Two that hold the same values are the same, however
//! they were written.

use std::borrow::Cow;

use atmostonce_model::Field;
use serde_json::Value;

use super::head::RequestHead;
use super::multipart;
use crate::core::routing::json_field;
use crate::{Gate, fingerprint};

/// Fields beyond this many are remembered as one.
const MOST_FIELDS: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Document<'a> {
    Json(&'a Value),
    Form(&'a [u8]),
    /// With the delimiter of its parts.
    Multipart(&'a [u8], &'a [u8]),
    Other(&'a [u8]),
}

/// What is remembered of a document.
#[derive(Debug, Clone, Default)]
pub(super) struct Digest {
    pub hash: u64,
    /// The fields that would be the same in a retry.
    lasting: Vec<Field>,
    /// A hash of those beyond the most.
    rest: u64,
}

impl Digest {
    fn add(&mut self, path: &str, value: &[u8]) {
        self.hash = self
            .hash
            .wrapping_add(fingerprint(&[path.as_bytes(), value]));
        match Field::lasting(path.trim_end_matches('#'), value) {
            Some(field) if self.lasting.len() < MOST_FIELDS => self.lasting.push(field),
            Some(field) => self.rest = self.rest.wrapping_add(Field::digest([&field])),
            None => {}
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = Field> {
        let rest = (self.rest != 0).then(|| Field::new("...", &self.rest.to_le_bytes()));
        self.lasting.iter().copied().chain(rest)
    }
}

pub(super) fn json(body: &[u8]) -> Option<Value> {
    let text = body
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(body)
        .trim_ascii_start();
    matches!(text.first(), Some(b'{' | b'[')).then(|| serde_json::from_slice(text).ok())?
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

fn overhear(gate: &Gate, path: &str, value: &[u8]) {
    let Ok(value) = str::from_utf8(value) else {
        return;
    };
    let mut names = path
        .rsplit(['.', '[', ']', '#'])
        .filter(|name| name.contains(char::is_alphabetic));
    let name = names.next().unwrap_or_default();
    let mut redactor = gate.injector.redactor.borrow_mut();
    redactor.overhear(name, value);
    // As in `"secrets": {"stripe": ...}`.
    if let Some(parent) = names.next() {
        redactor.overhear(&format!("{parent}.{name}"), value);
    }
}

fn walk(json: &Value, path: &mut String, visit: &mut dyn FnMut(&str, &[u8])) {
    let length = path.len();
    let mut descend = |step: &str, inner: &Value| {
        path.extend([".", step]);
        walk(inner, path, visit);
        path.truncate(length);
    };
    match json {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(name, inner)| descend(name, inner))
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, inner) in items.iter().enumerate() {
                descend(&index.to_string(), inner);
            }
        }
        Value::String(text) => visit(path, text.as_bytes()),
        other => {
            // Rust writes the float 1.0 as `1`, and JSON does not tell the two apart.
            let float = other.as_f64().filter(|_| other.is_f64());
            let text = float.map_or_else(|| other.to_string(), |float| float.to_string());
            path.push('#');
            visit(path, text.as_bytes());
            path.truncate(length);
        }
    }
}
