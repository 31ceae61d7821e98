//! The kinds of value in a scenario file. Each is parsed as it is read, so that its error points
//! at its line.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use atmostonce_model::{Unreadable, words};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::{Spanned, Value};

use super::flaw::Flaw;
use super::shell;

/// Tables by their names, as under `[job.NAME]`.
pub type Tables<T> = BTreeMap<At<String>, T>;

/// A value that remembers where it was written.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(transparent)]
pub struct At<T>(Spanned<T>);

impl<T> From<Spanned<T>> for At<T> {
    fn from(value: Spanned<T>) -> At<T> {
        At(value)
    }
}

impl<T> At<T> {
    pub fn flaw(&self, message: impl fmt::Display) -> Flaw {
        Flaw {
            span: Some(self.0.span()),
            message: message.to_string(),
        }
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get_ref()
    }
}

impl<T: JsonSchema> JsonSchema for At<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

macro_rules! schema {
    ($name:ty, $schema:tt $(, $generic:ident)?) => {
        impl$(<$generic>)? JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

/// A string with a syntax of its own.
#[derive(Debug, Clone)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err = Unreadable>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map(Parsed)
            .map_err(D::Error::custom)
    }
}

schema!(Parsed<T>, { "type": "string" }, T);

/// A string, or a number or a boolean that stands for one, as in `PORT = 80` or `faults = [503]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Word(pub String);

fn word(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) if text.contains('\0') => {
            Err("a NUL character cannot be passed to a program".to_owned())
        }
        Value::String(text) => Ok(text),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Ok(value.to_string()),
        other => Err(format!("expected a string, not this {}", other.type_str())),
    }
}

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        word(Value::deserialize(deserializer)?)
            .map(Word)
            .map_err(D::Error::custom)
    }
}

schema!(Word, { "type": ["string", "number", "boolean"] });

#[derive(Debug, Clone, Copy)]
pub struct Length(pub Duration);

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        words::parse_duration(&Word::deserialize(deserializer)?.0)
            .map(Length)
            .map_err(D::Error::custom)
    }
}

schema!(Length, { "type": "string", "examples": ["250ms", "10s", "2m"] });

/// A program and its arguments. A string in a scenario becomes `sh -c STRING`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Command(pub Vec<String>);

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let argv = match Value::deserialize(deserializer)? {
            Value::String(line) if !line.trim().is_empty() => {
                vec!["sh".into(), "-c".into(), shell::script(&line).into()]
            }
            Value::Array(argv) if !argv.is_empty() => argv,
            _ => {
                return Err(D::Error::custom(
                    "a command is a string for sh, or an array of a program and its arguments",
                ));
            }
        };
        argv.into_iter()
            .map(word)
            .collect::<Result<_, _>>()
            .map(Command)
            .map_err(D::Error::custom)
    }
}

schema!(Command, { "type": ["string", "array"], "items": { "type": ["string", "number", "boolean"] } });

/// A route's `dedupe`: whether the usual keys count, or the template of the key.
#[derive(Debug, Clone)]
pub enum FlagOr<T> {
    Flag(bool),
    Template(T),
}

impl<'de, T: FromStr<Err = Unreadable>> Deserialize<'de> for FlagOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Boolean(on) => Ok(FlagOr::Flag(on)),
            // A key with no field in it would make all requests one, and hide every duplicate.
            Value::String(text) if text.contains('{') => {
                text.parse().map(FlagOr::Template).map_err(D::Error::custom)
            }
            _ => Err(D::Error::custom(
                "`dedupe` is false, or a template such as \"{header.X-Request-Id}\"",
            )),
        }
    }
}

schema!(FlagOr<T>, { "type": ["string", "boolean"] }, T);

/// Any TOML value, as JSON.
#[derive(Debug, Clone)]
pub struct Json(pub serde_json::Value);

fn json(value: Value) -> serde_json::Value {
    match value {
        Value::String(text) => text.into(),
        Value::Integer(number) => number.into(),
        Value::Float(number) => number.into(),
        Value::Boolean(truth) => truth.into(),
        Value::Datetime(time) => time.to_string().into(),
        Value::Array(items) => items.into_iter().map(json).collect(),
        Value::Table(table) => table
            .into_iter()
            .map(|(key, value)| (key, json(value)))
            .collect(),
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(json).map(Json)
    }
}

schema!(Json, {});

/// One value, or a list of them.
#[derive(Debug, Clone)]
pub struct OneOrMore<T>(pub Vec<T>);

impl<'de, T: FromStr<Err = Unreadable>> Deserialize<'de> for OneOrMore<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = match Value::deserialize(deserializer)? {
            Value::Array(values) => values,
            one => vec![one],
        };
        let parse = |value| word(value)?.parse().map_err(|why: Unreadable| why.0);
        let parsed: Result<_, _> = values.into_iter().map(parse).collect();
        parsed.map(OneOrMore).map_err(D::Error::custom)
    }
}

schema!(OneOrMore<T>, { "type": ["string", "array"], "items": { "type": "string" } }, T);
