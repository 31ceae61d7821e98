//! Fills the request's fields into a route's reply, as in `ch_{generated.id} for {body.order}`.
//! A reply is mostly plain text, so braces around anything but a field stay as they are.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

use super::template::{Fields, Source, parse_field};
use crate::fingerprint;

/// A protocol's reply, as a route gives it. The default is that of a stub with no route.
pub trait StubReply: Clone + Default {
    /// Every text of it that may have fields.
    fn texts(&self) -> Vec<&str>;

    /// The same, with values for its fields.
    fn filled(self, values: &ReplyValues) -> Self;

    /// The request's fields that it names, each with the text that names it.
    fn fields(&self) -> impl Iterator<Item = (&str, Source, &str)> {
        self.texts()
            .into_iter()
            .flat_map(slots)
            .filter_map(|(_, slot)| {
                let (source, name) = parse_field(slot)?;
                Some((slot, source, name))
            })
    }
}

impl StubReply for String {
    fn texts(&self) -> Vec<&str> {
        vec![self]
    }

    fn filled(self, values: &ReplyValues) -> String {
        values.text(&self, |value| value.into_owned())
    }
}

impl StubReply for Value {
    fn texts(&self) -> Vec<&str> {
        match self {
            Value::String(text) => vec![text],
            Value::Array(items) => items.iter().flat_map(Value::texts).collect(),
            Value::Object(fields) => fields.values().flat_map(Value::texts).collect(),
            _ => Vec::new(),
        }
    }

    fn filled(mut self, values: &ReplyValues) -> Value {
        values.json(&mut self);
        self
    }
}

/// Where the text has one word in braces, and that word. `{{word}}` is some other template's.
fn slots(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices('{').filter_map(|(start, _)| {
        let rest = &text[start + 1..];
        let length = rest.find(|c: char| !c.is_alphanumeric() && !"._-[]$".contains(c))?;
        let after = rest[length..].strip_prefix('}')?;
        let is_doubled = text[..start].ends_with('{') && after.starts_with('}');
        (!is_doubled).then(|| (start..start + length + 2, &rest[..length]))
    })
}

/// What one request gives to the fields of its route's replies.
#[derive(Debug, Clone, Default)]
pub struct ReplyValues {
    fields: Vec<(String, Value)>,
    /// Behind the generated ids. It is the same for a request and its retries.
    pub(super) seed: u64,
}

impl ReplyValues {
    pub(super) fn read<R: StubReply>(replies: &[R], request: &impl Fields) -> ReplyValues {
        let mut values = ReplyValues::default();
        for (slot, source, name) in replies.iter().flat_map(R::fields) {
            if values.get(slot).is_none()
                && let Some(value) = request.get(source, name)
            {
                values.fields.push((slot.to_owned(), value));
            }
        }
        values
    }

    pub(super) fn get(&self, slot: &str) -> Option<Value> {
        let seed = self.seed;
        match slot {
            "generated.id" => Some(format!("{seed:016x}").into()),
            // Nine digits fit any client's integer.
            "generated.number" => Some((100_000_000 + seed % 900_000_000).into()),
            "generated.uuid" => {
                let hex = format!("{seed:016x}{:016x}", fingerprint(&[&seed.to_le_bytes()]));
                let [a, b, c, d, e] = [0..8, 8..12, 13..16, 17..20, 20..32].map(|at| &hex[at]);
                Some(format!("{a}-{b}-4{c}-8{d}-{e}").into())
            }
            _ => {
                let (_, value) = self.fields.iter().find(|(other, _)| other == slot)?;
                Some(value.clone())
            }
        }
    }

    /// `write` is given the text since the last field, and the value of the next.
    fn replace(&self, text: &str, mut write: impl FnMut(&str, Value) -> String) -> String {
        let mut filled = String::new();
        let mut done = 0;
        for (at, slot) in slots(text) {
            if let Some(value) = self.get(slot) {
                let before = &text[done..at.start];
                filled += before;
                filled += &write(before, value);
                done = at.end;
            }
        }
        filled + &text[done..]
    }

    /// Fills in a text. `escape` keeps a value from being taken for more than data.
    pub fn text(&self, text: &str, escape: impl Fn(Cow<str>) -> String) -> String {
        self.replace(text, |_, value| escape(plain(&value)))
    }

    /// Fills in the strings of a JSON value. One that is only a field takes that field's type.
    pub fn json(&self, json: &mut Value) {
        match json {
            Value::String(text) => {
                let whole = slots(text).next().filter(|(at, _)| at.len() == text.len());
                let typed = whole.and_then(|(_, slot)| self.get(slot));
                *json = typed.unwrap_or_else(|| text.clone().filled(self).into());
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.json(field)),
            _ => {}
        }
    }

    /// Fills in a text that is JSON: inside a string a value is escaped, and elsewhere it is JSON.
    pub fn json_text(&self, text: &str) -> String {
        let mut in_string = false;
        self.replace(text, |before, value| {
            let mut is_escaped = false;
            for byte in before.bytes() {
                in_string ^= byte == b'"' && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
            }
            if !in_string {
                return value.to_string();
            }
            let quoted = Value::from(plain(&value)).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        })
    }
}

fn plain(value: &Value) -> Cow<'_, str> {
    value
        .as_str()
        .map_or_else(|| value.to_string().into(), Cow::from)
}
