//! Templates over a request, such as `charge {body.order}`. Routes name their effects, keys and
//! points with them, and each protocol supplies the [`Fields`].

use std::fmt;
use std::str::FromStr;

use atmostonce_model::{Unreadable, words};
use serde_json::Value;

/// The part of a request that a field is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// What it carries. The empty name stands for all of it.
    Body,
    /// What the route's pattern left open.
    Path,
    /// Its parameters.
    Query,
    Header,
}

/// What a template can read of a request.
pub trait Fields {
    fn get(&self, source: Source, name: &str) -> Option<Value>;

    /// The names that there are, for the message about one that is missing. The error says why
    /// that part of the request cannot be read.
    fn names(&self, _source: Source) -> Result<Vec<String>, &'static str> {
        Err("the request has no such field")
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template {
    text: String,
    parts: Vec<Part>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Part {
    Text(String),
    Field(Source, String),
}

impl Template {
    pub fn fields(&self) -> impl Iterator<Item = (Source, &str)> {
        self.parts.iter().filter_map(|part| match part {
            Part::Field(source, name) => Some((*source, name.as_str())),
            Part::Text(_) => None,
        })
    }

    /// The error says which field is missing, and which there are.
    pub fn render(&self, fields: &impl Fields) -> Result<String, String> {
        let render = |part: &Part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Field(source, name) => match fields.get(*source, name) {
                Some(Value::String(text)) => Ok(text),
                Some(other) => Ok(other.to_string()),
                None => Err(format!(
                    "the template \"{self}\" needs `{name}`, but {}",
                    describe(fields, *source)
                )),
            },
        };
        self.parts.iter().map(render).collect()
    }
}

fn describe(fields: &impl Fields, source: Source) -> String {
    let part = match source {
        Source::Body => "body",
        Source::Path => "path",
        Source::Query => "query",
        Source::Header => "headers",
    };
    match fields.names(source).map(|names| words::list(&names)) {
        Ok(names) => format!("the fields of the request's {part} are: {names}"),
        Err(why) => why.to_owned(),
    }
}

/// The value that a name such as `items.0.sku` leads to.
pub fn json_field<'a>(json: &'a Value, name: &str) -> Option<&'a Value> {
    let step = |value: &'a Value, key: &str| {
        let by_index = || value.get(key.parse::<usize>().ok()?);
        value.get(key).or_else(by_index)
    };
    json.get(name)
        .or_else(|| name.split('.').try_fold(json, step))
}

/// Reads what stands between a template's braces.
pub(super) fn parse_field(field: &str) -> Option<(Source, &str)> {
    match field.split_once('.').unwrap_or((field, "")) {
        ("body", name) => Some((Source::Body, name)),
        (_, "") => None,
        ("path", name) => Some((Source::Path, name)),
        ("query", name) => Some((Source::Query, name)),
        ("header", name) => Some((Source::Header, name)),
        _ => None,
    }
}

impl FromStr for Template {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let mut rest = text.trim();
        if rest.is_empty() {
            return Err(Unreadable(
                "a template cannot be empty; write a name, as in \"charge {body.order}\"".into(),
            ));
        }
        let mut parts = Vec::new();
        while let Some((before, after)) = rest.split_once('{') {
            let unclosed = || Unreadable(format!("the template {text:?} has a `{{` with no `}}`"));
            let (field, after) = after.split_once('}').ok_or_else(unclosed)?;
            let Some((source, name)) = parse_field(field.trim()) else {
                return Err(Unreadable(format!(
                    "`{{{field}}}` is not a field; write {{body.NAME}}, {{path.NAME}}, \
                     {{query.NAME}} or {{header.NAME}}"
                )));
            };
            parts.push(Part::Text(before.to_owned()));
            parts.push(Part::Field(source, name.to_owned()));
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        let text = text.trim().to_owned();
        Ok(Template { text, parts })
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
