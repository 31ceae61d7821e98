//! A body or a query, read as named values. Two that hold the same values are the same, however
//! they were written.

use std::borrow::Cow;

use atmostonce_model::Field;
use serde_json::Value;

use super::head::RequestHead;
use super::multipart;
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
    /// Those that would be the same in a retry.
    pub fields: Vec<Field>,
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
        let is_one_word = head.has_type("text/plain") && !body.iter().any(u8::is_ascii_whitespace);
        let may_be_form = is_one_word
            || head
                .headers
                .get("content-type")
                .is_none_or(|kind| kind.contains("urlencoded"));
        match delimiter {
            Some(delimiter) => Document::Multipart(body, delimiter),
            None if may_be_form && body.contains(&b'=') && str::from_utf8(body).is_ok() => {
                Document::Form(body)
            }
            None => Document::Other(body),
        }
    }

    /// The value of a field that is not inside another.
    pub fn get(self, name: &str) -> Option<Cow<'a, str>> {
        match self {
            Document::Json(json) => match json.get(name)? {
                Value::String(text) => Some(text.into()),
                Value::Number(number) => Some(number.to_string().into()),
                _ => None,
            },
            Document::Form(form) => form_urlencoded::parse(form)
                .find(|(key, _)| key == name)
                .map(|(_, value)| value),
            Document::Multipart(body, delimiter) => {
                let (_, value) = multipart::fields(body, delimiter)
                    .into_iter()
                    .find(|(key, _)| *key == name)?;
                Some(String::from_utf8_lossy(value))
            }
            Document::Other(_) => None,
        }
    }

    /// Has the credentials among its values kept out of reports.
    pub fn tell_credentials(self, gate: &Gate) {
        self.each(&mut |path, value| {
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
        });
    }

    /// The fields whose paths `counts` refuses are no part of it.
    pub fn digest(self, counts: impl Fn(&str) -> bool) -> Digest {
        let mut digest = Digest::default();
        let mut rest = 0_u64;
        self.each(&mut |path, value| {
            if !counts(path) {
                return;
            }
            digest.hash = digest
                .hash
                .wrapping_add(fingerprint(&[path.as_bytes(), value]));
            match Field::lasting(path.trim_end_matches('#'), value) {
                Some(field) if digest.fields.len() < MOST_FIELDS => digest.fields.push(field),
                Some(field) => rest = rest.wrapping_add(Field::digest([&field])),
                None => {}
            }
        });
        digest
            .fields
            .extend((rest != 0).then(|| Field::new("...", &rest.to_le_bytes())));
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
                    visit(
                        "",
                        &multipart::Stripper::new(delimiter.to_vec()).strip(body, |_| ()),
                    );
                }
                fields
                    .into_iter()
                    .for_each(|(name, value)| visit(name, value));
            }
            Document::Other(body) => visit("", body),
        }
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
            items
                .iter()
                .enumerate()
                .for_each(|(index, inner)| descend(&index.to_string(), inner));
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
