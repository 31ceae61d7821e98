//! One request of the client's, described to the routes and to the provider. It means what it would
//! over HTTP.

use atmostonce_model::Assumption;
use serde_json::Value;

use super::link::Link;
use super::reply::Reply;
use crate::Gate;
use crate::core::digest::{self, Digest};
use crate::core::json_rpc;
use crate::routing::{
    Contents, Fields, Inferred, KEY_FIELDS, Key, Request, Routed, Source, is_key_field, json_field,
};

/// An operation's first words, joined by single spaces.
pub(super) type Pattern = String;

pub(super) struct Call<'a> {
    pub id: Value,
    pub routed: Routed<'a, Pattern, Reply>,
    pub contents: Contents,
}

/// A notification has no id, and an answer to the server has no method.
pub(super) fn is_request(message: &Value) -> bool {
    message["method"].is_string() && !message["id"].is_null()
}

impl<'a> Call<'a> {
    pub fn of(json: &Value, link: &'a Link, gate: &Gate) -> Call<'a> {
        // This comes before the routes can quote any of it.
        digest::tell_credentials(json, gate);
        let mut digest = Digest::default();
        digest::walk(json, &mut String::new(), &mut |path, value| {
            if json_rpc::counts(path) && !is_key_field(path) {
                digest.add(path, value);
            }
        });
        let message = Message {
            json,
            name: &json_rpc::name(json).unwrap_or_default(),
            link,
        };
        let routed = Routed::new(&message, &link.config.routes, &link.config.harmless, gate);
        let assumption = Assumption {
            content: digest.hash,
            fields: digest.fields().collect(),
            certain: routed.key.is_some(),
        };
        let is_counted = link.counts_tools && json_rpc::tool(json).is_some();
        Call {
            id: json["id"].clone(),
            routed,
            contents: Contents {
                hash: digest.hash,
                fields: assumption.fields.clone(),
                address: 0,
                inferred: is_counted.then_some(Inferred::Each(assumption)),
            },
        }
    }
}

#[derive(Clone, Copy)]
struct Message<'a> {
    json: &'a Value,
    name: &'a str,
    link: &'a Link,
}

impl Request for Message<'_> {
    type Pattern = Pattern;

    fn matches(&self, pattern: &Pattern) -> bool {
        let rest = self.name.strip_prefix(pattern.as_str());
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    }

    fn name(&self, _: Option<&Pattern>) -> String {
        self.name.to_owned()
    }

    fn fields<'f>(&'f self, _: &'f Pattern) -> impl Fields {
        *self
    }

    fn is_write(&self) -> bool {
        match json_rpc::tool(self.json) {
            Some(tool) => !self.link.read_only_tools.borrow().contains(tool),
            None => !json_rpc::is_read(self.json),
        }
    }

    fn usual_key(&self) -> Option<Key> {
        KEY_FIELDS.iter().find_map(|name| {
            let mut places = json_rpc::ARGUMENTS.iter();
            let value = match places.find_map(|path| self.json.pointer(path)?.get(name))? {
                Value::String(text) if !text.is_empty() => text.clone(),
                Value::Number(number) => number.to_string(),
                _ => return None,
            };
            Some(Key::new(value, format!("the field {name}")))
        })
    }
}

impl Fields for Message<'_> {
    fn get(&self, source: Source, name: &str) -> Option<Value> {
        match (source, name) {
            // The rest of a message differs between a call and its retry.
            (Source::Body, "") => {
                let mut params = self.json["params"].clone();
                if let Some(params) = params.as_object_mut() {
                    params.remove("_meta");
                }
                Some(params)
            }
            (Source::Body, _) => json_field(self.json, name).cloned(),
            _ => None,
        }
    }

    fn names(&self, _: Source) -> Result<Vec<String>, &'static str> {
        let mut names = Vec::new();
        digest::walk(
            &self.json["params"],
            &mut "params".to_owned(),
            &mut |path, _| {
                names.push(path.trim_end_matches('#').to_owned());
            },
        );
        Ok(names)
    }
}
