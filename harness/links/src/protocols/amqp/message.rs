//! A message as routes and templates see it, and what makes another one the same.

use amq_protocol::protocol::basic::AMQPProperties;
use amq_protocol::types::{AMQPValue, FieldTable};
use atmostonce_model::Assumption;
use serde_json::{Map, Value};

use super::command::Content;
use super::names::{self, Purpose};
use super::pattern::Pattern;
use crate::core::digest::{Digest, overhear, walk};
use crate::routing::{self, Contents, Fields, Inferred, Source, json_field};
use crate::{Gate, fingerprint};

pub(super) struct Message<'a> {
    exchange: &'a str,
    routing_key: &'a str,
    content: &'a Content,
    /// An object of its headers, its properties and its address.
    headers: Value,
    json: Option<Value>,
}

impl<'a> Message<'a> {
    pub fn new(exchange: &'a str, routing_key: &'a str, content: &'a Content) -> Message<'a> {
        let mut headers = content.properties.as_ref().map_or_else(Map::new, headers);
        headers.insert("exchange".into(), exchange.into());
        headers.insert("routing_key".into(), routing_key.into());
        let body = content.body.as_deref();
        Message {
            exchange,
            routing_key,
            content,
            headers: headers.into(),
            json: body.and_then(|body| serde_json::from_slice(body).ok()),
        }
    }

    /// What is remembered of it, with the effect that is inferred for it. The gate is told of its
    /// credentials.
    pub fn contents(&self, gate: &Gate) -> Contents {
        let mut digest = Digest::default();
        let mut visit = |path: &str, value: &[u8]| {
            overhear(gate, path, value);
            digest.add(path, value);
        };
        walk(&self.headers, &mut "header".to_owned(), &mut visit);
        match &self.json {
            Some(json) => walk(json, &mut "body".to_owned(), &mut visit),
            None => digest.add("body", &self.content.body_hash.to_le_bytes()),
        }
        if self.content.properties.is_none() {
            digest.add("header", &self.content.header);
        }
        let fields: Vec<_> = digest.fields().collect();
        let assumption = Assumption {
            content: digest.hash,
            fields: fields.clone(),
            certain: false,
        };
        Contents {
            hash: digest.hash,
            fields,
            address: fingerprint(&[self.exchange.as_bytes(), self.routing_key.as_bytes()]),
            inferred: Some(Inferred::Each(assumption)),
        }
    }

    fn words(&self) -> Vec<&'a str> {
        names::publish(self.exchange, self.routing_key)
    }

    fn general_words(&self) -> Vec<String> {
        self.words().into_iter().map(names::general).collect()
    }
}

impl routing::Request for Message<'_> {
    type Pattern = Pattern;

    fn matches(&self, pattern: &Pattern) -> bool {
        let general = self.general_words();
        let general = Vec::from_iter(general.iter().map(String::as_str));
        pattern.captures(&self.words()).is_some() || pattern.captures(&general).is_some()
    }

    fn name(&self, pattern: Option<&Pattern>) -> String {
        let given = pattern.map_or(&[][..], |pattern| &pattern.words);
        let rest = self.general_words().into_iter().skip(given.len());
        Vec::from_iter(given.iter().cloned().chain(rest)).join(" ")
    }

    fn fields<'f>(&'f self, pattern: &'f Pattern) -> impl Fields {
        MessageFields {
            message: self,
            path: pattern.captures(&self.words()).unwrap_or_default(),
        }
    }

    fn is_write(&self) -> bool {
        Purpose::of(self.exchange) == Purpose::Work
    }
}

struct MessageFields<'a> {
    message: &'a Message<'a>,
    path: Vec<(&'a str, &'a str)>,
}

impl Fields for MessageFields<'_> {
    fn get(&self, source: Source, name: &str) -> Option<Value> {
        let message = self.message;
        match (source, name) {
            (Source::Body, "") => {
                let body = message.content.body.as_ref()?;
                Some(String::from_utf8_lossy(body).trim().into())
            }
            (Source::Body, _) => json_field(message.json.as_ref()?, name).cloned(),
            (Source::Header, _) => json_field(&message.headers, name).cloned(),
            (Source::Path, _) => {
                let (_, value) = self.path.iter().find(|(key, _)| *key == name)?;
                Some((*value).into())
            }
            (Source::Query, _) => None,
        }
    }

    fn names(&self, source: Source) -> Result<Vec<String>, &'static str> {
        let keys = |json: &Value| match json {
            Value::Object(fields) => fields.keys().cloned().collect(),
            Value::Array(items) => (0..items.len().min(10)).map(|at| at.to_string()).collect(),
            _ => Vec::new(),
        };
        let message = self.message;
        match source {
            Source::Body => (message.json.as_ref().map(keys))
                .ok_or("the message's body is not JSON, or is over 1 MiB"),
            Source::Header => Ok(keys(&message.headers)),
            Source::Path | Source::Query => Err("the message has no such field"),
        }
    }
}

/// A property takes the place of a header with its name.
fn headers(properties: &AMQPProperties) -> Map<String, Value> {
    let mut all = properties.headers().as_ref().map_or_else(Map::new, table);
    let texts = [
        ("app_id", properties.app_id()),
        ("content_encoding", properties.content_encoding()),
        ("content_type", properties.content_type()),
        ("correlation_id", properties.correlation_id()),
        ("message_id", properties.message_id()),
        ("reply_to", properties.reply_to()),
        ("type", properties.kind()),
        ("user_id", properties.user_id()),
    ];
    for (name, text) in texts {
        all.extend(text.iter().map(|text| (name.into(), text.as_str().into())));
    }
    all.extend(
        properties
            .priority()
            .map(|it| ("priority".into(), it.into())),
    );
    all.extend(
        properties
            .timestamp()
            .map(|it| ("timestamp".into(), it.into())),
    );
    all
}

fn table(fields: &FieldTable) -> Map<String, Value> {
    let fields = fields.into_iter();
    Map::from_iter(fields.map(|(name, value)| (name.to_string(), json(value))))
}

fn json(value: &AMQPValue) -> Value {
    let bytes = |bytes: &[u8]| match str::from_utf8(bytes) {
        Ok(text) => Value::from(text),
        Err(_) => bytes.escape_ascii().to_string().into(),
    };
    match value {
        AMQPValue::Boolean(truth) => (*truth).into(),
        AMQPValue::ShortShortInt(number) => (*number).into(),
        AMQPValue::ShortShortUInt(number) => (*number).into(),
        AMQPValue::ShortInt(number) => (*number).into(),
        AMQPValue::ShortUInt(number) => (*number).into(),
        AMQPValue::LongInt(number) => (*number).into(),
        AMQPValue::LongUInt(number) => (*number).into(),
        AMQPValue::LongLongInt(number) => (*number).into(),
        AMQPValue::Timestamp(number) => (*number).into(),
        AMQPValue::Float(number) => (*number).into(),
        AMQPValue::Double(number) => (*number).into(),
        AMQPValue::DecimalValue(decimal) => {
            (f64::from(decimal.value) / 10_f64.powi(decimal.scale.into())).into()
        }
        AMQPValue::ShortString(text) => text.as_str().into(),
        AMQPValue::LongString(text) => bytes(text.as_bytes()),
        AMQPValue::ByteArray(array) => bytes(array.as_slice()),
        AMQPValue::FieldArray(items) => items.into_iter().map(json).collect(),
        AMQPValue::FieldTable(fields) => table(fields).into(),
        AMQPValue::Void => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_header_is_the_number_that_it_stands_for() {
        let decimal = amq_protocol::types::DecimalValue {
            scale: 2,
            value: 1250,
        };
        assert_eq!(json(&AMQPValue::DecimalValue(decimal)), 12.5);
    }
}
