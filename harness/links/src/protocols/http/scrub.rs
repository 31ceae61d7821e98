//! Takes the credentials out of what is recorded, and keeps its form: JSON stays JSON, and a cookie
//! keeps its name. What stands under a credential's name goes, however short or plain it is.

use serde_json::Value;

use super::events::ServerEvent;
use crate::Redactor;

pub(super) struct Scrubber<'a>(pub &'a Redactor);

impl Scrubber<'_> {
    fn value(&self, name: &str, value: &str) -> String {
        if Redactor::is_credential(name) && !value.is_empty() {
            Redactor::mark(1)
        } else {
            self.0.text(value)
        }
    }

    pub fn header(&self, name: &str, value: &str) -> String {
        let cookie = |pair: &str| {
            let name = pair.split_once('=').map_or("", |(name, _)| name);
            format!("{}={}", self.0.text(name), Redactor::mark(1))
        };
        match name.to_ascii_lowercase().as_str() {
            "cookie" => value.split(';').map(cookie).collect::<Vec<_>>().join(";"),
            "set-cookie" => {
                let (pair, attributes) = value.split_at(value.find(';').unwrap_or(value.len()));
                cookie(pair) + &self.0.text(attributes)
            }
            "location" | "referer" => self.url(value),
            _ => self.value(name, value),
        }
    }

    pub fn url(&self, url: &str) -> String {
        match url.split_once('?') {
            Some((address, query)) => format!("{}?{}", self.0.text(address), self.form(query)),
            None => self.0.text(url),
        }
    }

    fn form(&self, form: &str) -> String {
        let pair = |pair: &str| match form_urlencoded::parse(pair.as_bytes()).next() {
            Some((name, value)) if self.value(&name, &value) != value => {
                let mut clean = form_urlencoded::Serializer::new(String::new());
                clean.append_pair(&self.0.text(&name), &self.value(&name, &value));
                clean.finish()
            }
            _ => self.0.text(pair),
        };
        form.split('&').map(pair).collect::<Vec<_>>().join("&")
    }

    /// A text with no credentials stays as it is, byte for byte.
    pub fn body(&self, text: &str, content_type: &str) -> String {
        let unmarked = text.trim_start_matches('\u{feff}');
        if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(unmarked) {
            let clean = self.json("", &json);
            return if clean == json {
                text.to_owned()
            } else {
                clean.to_string()
            };
        }
        if content_type.contains("event-stream") {
            return self.events(text);
        }
        if content_type.contains("json") && text.trim().contains('\n') {
            let lines = text.split('\n').map(|line| self.body(line, ""));
            return lines.collect::<Vec<_>>().join("\n");
        }
        if text.contains('=') && !text.trim_end().contains([' ', '\n', '<']) {
            return self.form(text);
        }
        self.0.text(text)
    }

    fn events(&self, stream: &str) -> String {
        let events = ServerEvent::all_in(stream);
        let clean = events.iter().map(|event| ServerEvent {
            name: event.name.as_ref().map(|name| self.0.text(name)),
            id: event.id.as_ref().map(|id| self.0.text(id)),
            data: self.json("", &event.data),
        });
        let clean: Vec<ServerEvent> = clean.collect();
        if clean == events && self.0.find(stream).is_empty() {
            return stream.to_owned();
        }
        clean.iter().map(ServerEvent::to_string).collect()
    }

    /// `name` is that of the field which holds it.
    fn json(&self, name: &str, json: &Value) -> Value {
        match json {
            Value::String(text) => self.value(name, text).into(),
            Value::Number(number) => {
                let text = number.to_string();
                if self.value(name, &text) == text {
                    json.clone()
                } else {
                    0.into()
                }
            }
            Value::Array(items) => items.iter().map(|item| self.json(name, item)).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(name, field)| (self.0.text(name), self.json(name, field)))
                .collect(),
            Value::Bool(_) | Value::Null => json.clone(),
        }
    }

    /// Lengths are kept, since a binary format may state them.
    pub fn binary(&self, body: &[u8]) -> Vec<u8> {
        let mut clean = Vec::with_capacity(body.len());
        for chunk in body.utf8_chunks() {
            let text = self
                .0
                .replace(chunk.valid(), |found| "x".repeat(found.len()));
            clean.extend(text.as_bytes());
            clean.extend(chunk.invalid());
        }
        clean
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_in_a_header_is_still_one_without_its_credential() {
        let scrubbed = Scrubber(&Redactor::default()).header("Location", "/a?b=c&access_token=abc");
        assert_eq!(scrubbed, "/a?b=c&access_token=%5Bredacted%5D");
    }
}
