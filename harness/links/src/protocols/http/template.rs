//! Templates over a request, such as `charge {body.order}`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use atmostonce_model::{Unreadable, words};
use serde_json::Value;

use super::head::RequestHead;
use super::multipart;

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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Source {
    Body,
    Path,
    Query,
    Header,
}

const SOURCES: [(&str, Source); 4] = [
    ("body", Source::Body),
    ("path", Source::Path),
    ("query", Source::Query),
    ("header", Source::Header),
];

/// The parts of a request that a template can name.
pub(super) struct Fields<'a> {
    pub head: &'a RequestHead,
    pub path: &'a [(String, String)],
    /// `None` if the body is too long to be looked into.
    pub body: Option<&'a [u8]>,
    pub json: Option<&'a Value>,
}

impl Template {
    pub(super) fn reads_body(&self) -> bool {
        self.parts
            .iter()
            .any(|part| matches!(part, Part::Field(Source::Body, _)))
    }

    pub(super) fn path_fields(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Field(Source::Path, name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// The error says which field is missing, and which there are.
    pub(super) fn render(&self, fields: &Fields) -> Result<String, String> {
        let render = |part: &Part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Field(source, name) => fields.get(*source, name).ok_or_else(|| {
                format!(
                    "the template \"{self}\" needs `{name}`, but {}",
                    fields.describe(*source)
                )
            }),
        };
        self.parts.iter().map(render).collect()
    }
}

impl Fields<'_> {
    fn get(&self, source: Source, name: &str) -> Option<String> {
        match source {
            Source::Path => self
                .path
                .iter()
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.clone()),
            Source::Query => form_field(urlencoded(self.head.query().as_bytes()), name),
            Source::Header => self.head.headers.get(name).map(Cow::into_owned),
            Source::Body if name.is_empty() => {
                Some(String::from_utf8_lossy(self.body?).trim().to_owned())
            }
            Source::Body => match self.json {
                Some(json) => json_field(json, name),
                None => form_field(self.form(self.body?), name),
            },
        }
    }

    fn form<'b>(&self, body: &'b [u8]) -> Form<'b> {
        let Some(delimiter) = multipart::delimiter(self.head) else {
            return urlencoded(body);
        };
        let fields = multipart::fields(body, &delimiter).into_iter();
        Box::new(fields.map(|(name, contents)| (name.into(), String::from_utf8_lossy(contents))))
    }

    fn describe(&self, source: Source) -> String {
        let form_keys = |form: Form| {
            form.map(|(key, _)| key.chars().take(40).collect())
                .collect()
        };
        let (what, names): (&str, Vec<String>) = match (source, self.body, self.json) {
            (Source::Path, ..) => (
                "path",
                self.path.iter().map(|(key, _)| key.clone()).collect(),
            ),
            (Source::Query, ..) => ("query", form_keys(urlencoded(self.head.query().as_bytes()))),
            (Source::Header, ..) => (
                "headers",
                self.head
                    .headers
                    .iter()
                    .map(|(name, _)| name.to_lowercase())
                    .collect(),
            ),
            (Source::Body, None, _) => {
                return "the body is over 16 MiB, or cannot be decompressed".to_owned();
            }
            (Source::Body, _, Some(json)) => (
                "body",
                json.as_object()
                    .into_iter()
                    .flat_map(|map| map.keys().cloned())
                    .collect(),
            ),
            (Source::Body, Some(body), None) => ("body", form_keys(self.form(body))),
        };
        format!(
            "the fields of the request's {what} are: {}",
            words::list(&names)
        )
    }
}

fn json_field(json: &Value, name: &str) -> Option<String> {
    let step = |value, key: &str| {
        Value::get(value, key).or_else(|| Value::get(value, key.parse::<usize>().ok()?))
    };
    match json
        .get(name)
        .or_else(|| name.split('.').try_fold(json, step))?
    {
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

/// Names and their values.
type Form<'a> = Box<dyn Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> + 'a>;

fn urlencoded(form: &[u8]) -> Form<'_> {
    Box::new(form_urlencoded::parse(form))
}

/// `a.b` also finds `a[b]`, as forms nest.
fn form_field(mut form: Form, name: &str) -> Option<String> {
    let is_wanted = |key: &str| key == name || key.replace('[', ".").replace(']', "") == name;
    form.find(|(key, _)| is_wanted(key))
        .map(|(_, value)| value.into_owned())
}

impl FromStr for Template {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let mut parts = Vec::new();
        let mut rest = text.trim();
        while let Some((before, after)) = rest.split_once('{') {
            let unclosed = || Unreadable(format!("the template {text:?} has a `{{` with no `}}`"));
            let (field, after) = after.split_once('}').ok_or_else(unclosed)?;
            let (source, name) = field.trim().split_once('.').unwrap_or((field.trim(), ""));
            let known = SOURCES.iter().find(|(word, kind)| {
                *word == source && (!name.is_empty() || *kind == Source::Body)
            });
            let Some((_, source)) = known else {
                return Err(Unreadable(format!(
                    "`{{{field}}}` is not a field; write {{body.NAME}}, {{path.NAME}}, {{query.NAME}} or {{header.NAME}}"
                )));
            };
            parts.extend([
                Part::Text(before.to_owned()),
                Part::Field(*source, name.to_owned()),
            ]);
            rest = after;
        }
        if text.trim().is_empty() {
            return Err(Unreadable(
                "a template cannot be empty; write a name, as in \"charge {body.order}\"".into(),
            ));
        }
        parts.push(Part::Text(rest.to_owned()));
        Ok(Template {
            text: text.trim().to_owned(),
            parts,
        })
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
