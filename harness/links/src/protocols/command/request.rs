//! One run of a command, described to the routes and to the provider.

use atmostonce_model::Assumption;
use serde_json::Value;

use super::arguments::Arguments;
use super::pattern::Pattern;
use crate::Gate;
use crate::core::digest::{self, Digest};
use crate::routing::{self, Contents, Fields, Inferred, Key, Source, json_field};

pub(super) struct Request<'a> {
    arguments: Arguments<'a>,
    /// What a stub has read from its standard input.
    input: &'a [u8],
    json: Option<Value>,
}

impl<'a> Request<'a> {
    /// The gate is told of its credentials, before anything can quote them.
    pub fn new(arguments: Arguments<'a>, input: &'a [u8], gate: &Gate) -> Request<'a> {
        let line = format!("{}\0{}", arguments.program, arguments.words.join("\0"));
        gate.injector.redactor().learn_from_command(&line);
        let json: Option<Value> = serde_json::from_slice(input).ok();
        if let Some(json) = &json {
            digest::tell_credentials(json, gate);
        }
        Request {
            arguments,
            input,
            json,
        }
    }

    pub fn contents(&self) -> Contents {
        let mut digest = Digest::default();
        for (at, word) in self.arguments.without_key().enumerate() {
            digest.add(&at.to_string(), word.as_bytes());
        }
        match &self.json {
            Some(json) => digest::walk(json, &mut String::new(), &mut |path, value| {
                digest.add(path, value);
            }),
            None => digest.add("", self.input),
        }
        let assumption = Assumption {
            content: digest.hash,
            fields: digest.fields().collect(),
            certain: self.arguments.key().is_some(),
        };
        Contents {
            hash: digest.hash,
            fields: assumption.fields.clone(),
            address: 0,
            inferred: Some(Inferred::Each(assumption)),
        }
    }
}

impl routing::Request for Request<'_> {
    type Pattern = Pattern;

    fn matches(&self, pattern: &Pattern) -> bool {
        pattern.captures(self.arguments).is_some()
    }

    fn name(&self, pattern: Option<&Pattern>) -> String {
        let pattern = pattern.filter(|pattern| pattern.has_operands());
        pattern.map_or_else(|| self.arguments.name(), Pattern::to_string)
    }

    fn fields<'f>(&'f self, pattern: &'f Pattern) -> impl Fields {
        RequestFields {
            request: self,
            captures: pattern.captures(self.arguments).unwrap_or_default(),
        }
    }

    fn is_write(&self) -> bool {
        true
    }

    fn usual_key(&self) -> Option<Key> {
        let (option, value) = self.arguments.key()?;
        Some(Key::new(value, format!("the option {option}")))
    }
}

struct RequestFields<'a> {
    request: &'a Request<'a>,
    captures: Vec<(&'a str, &'a str)>,
}

impl RequestFields<'_> {
    fn named(&self, source: Source) -> Vec<(&str, &str)> {
        if source == Source::Path {
            return self.captures.clone();
        }
        let options = self.request.arguments.options();
        options
            .map(|(option, value)| (option.trim_start_matches('-'), value))
            .collect()
    }
}

impl Fields for RequestFields<'_> {
    fn get(&self, source: Source, name: &str) -> Option<Value> {
        let request = self.request;
        match (source, name) {
            (Source::Body, "") => {
                let input = String::from_utf8_lossy(request.input);
                let all = format!("{} {}", request.arguments.words.join(" "), input.trim());
                Some(all.trim().into())
            }
            (Source::Body, _) => json_field(request.json.as_ref()?, name).cloned(),
            (Source::Header, _) => None,
            (Source::Path | Source::Query, _) => {
                let mut named = self.named(source).into_iter();
                Some(named.find(|(other, _)| *other == name)?.1.into())
            }
        }
    }

    fn names(&self, source: Source) -> Result<Vec<String>, &'static str> {
        match (source, &self.request.json) {
            (Source::Body, Some(Value::Object(fields))) => Ok(fields.keys().cloned().collect()),
            (Source::Body, _) => Err(
                "the command was given no JSON on its standard input, or is \
                                      the real one, which reads that itself",
            ),
            _ => Ok(Vec::from_iter(
                self.named(source).iter().map(|it| it.0.to_owned()),
            )),
        }
    }
}
