//! Routes: which requests they match, and what those mean.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use atmostonce_model::Unreadable;
use percent_encoding::percent_decode_str;

use super::Template;

/// `POST /v1/charges/{id}`, and optionally a JSON-RPC method and tool or an AWS action after it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern {
    pub(super) method: String,
    pub(super) path: String,
    pub(super) qualifier: Option<String>,
}

impl Pattern {
    /// The values of the path's `{names}`, if the request matches.
    pub(super) fn matches(
        &self,
        method: &str,
        path: &str,
        qualifier: Option<&str>,
    ) -> Option<Vec<(String, String)>> {
        let qualified = |wanted: &String| {
            qualifier.is_some_and(|actual| {
                actual == wanted
                    || actual.starts_with(&format!("{wanted} "))
                    || actual.ends_with(&format!(".{wanted}"))
            })
        };
        self.matches_path(method, path)
            .filter(|_| self.qualifier.as_ref().is_none_or(qualified))
    }

    pub(super) fn matches_path(&self, method: &str, path: &str) -> Option<Vec<(String, String)>> {
        if self.method != method || self.path.split('/').count() != path.split('/').count() {
            return None;
        }
        let mut fields = Vec::new();
        for (wanted, actual) in self.path.split('/').zip(path.split('/')) {
            let decoded = percent_decode_str(actual).decode_utf8_lossy();
            match placeholder(wanted) {
                Some((before, name, after)) => {
                    let value = decoded
                        .strip_prefix(before)?
                        .strip_suffix(after)
                        .filter(|value| !value.is_empty())?;
                    fields.push((name.to_owned(), value.to_owned()));
                }
                None if wanted == actual || wanted == decoded => {}
                None => return None,
            }
        }
        Some(fields)
    }

    /// Refuses a template that names a part of the path which this pattern does not have.
    pub fn check(&self, template: &Template) -> Result<(), Unreadable> {
        let has = |name: &&str| {
            self.path
                .split('/')
                .filter_map(placeholder)
                .any(|(_, other, _)| other == *name)
        };
        match template.path_fields().find(|name| !has(name)) {
            Some(name) => Err(Unreadable(format!(
                "`{{path.{name}}}` needs a `{{{name}}}` in the request \"{self}\""
            ))),
            None => Ok(()),
        }
    }
}

fn placeholder(segment: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = segment.split_once('{')?;
    let (name, after) = rest.split_once('}')?;
    Some((before, name, after))
}

impl FromStr for Pattern {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let mut words = text.split_whitespace();
        let (method, path) = (
            words.next().unwrap_or_default(),
            words.next().unwrap_or_default(),
        );
        if !path.starts_with('/')
            || !method
                .bytes()
                .all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
        {
            return Err(Unreadable(format!(
                "{text:?} is not a method and a path, as in \"POST /v1/charges\""
            )));
        }
        if path.contains('?') {
            return Err(Unreadable(format!(
                "a query is not matched; take it off {text:?}, and use {{query.NAME}} in templates"
            )));
        }
        let qualifier = Some(words.collect::<Vec<_>>().join(" ")).filter(|words| !words.is_empty());
        Ok(Pattern {
            method: method.to_uppercase(),
            path: path.to_owned(),
            qualifier,
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)?;
        self.qualifier
            .as_ref()
            .map_or(Ok(()), |qualifier| write!(f, " {qualifier}"))
    }
}

#[derive(Debug, Clone)]
pub struct Route {
    pub request: Pattern,
    pub effect: Option<Template>,
    pub limit: u32,
    pub dedupe: Dedupe,
    /// Without one, a stub answers `200 {}` and an upstream answers for itself.
    pub reply: Option<Reply>,
    /// The route answers 404 until this effect has happened.
    pub lookup: Option<Template>,
    /// Added to the point's name, to tell concurrent calls apart.
    pub point: Option<Template>,
}

impl Route {
    /// A route that only answers.
    pub fn new(request: Pattern) -> Route {
        Route {
            request,
            effect: None,
            limit: 1,
            dedupe: Dedupe::default(),
            reply: None,
            lookup: None,
            point: None,
        }
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        let key = if let Dedupe::By(template) = &self.dedupe {
            Some(template)
        } else {
            None
        };
        [
            self.effect.as_ref(),
            self.lookup.as_ref(),
            self.point.as_ref(),
            key,
        ]
        .into_iter()
        .flatten()
    }
}

/// How the provider recognises a request that it has seen before.
#[derive(Debug, Clone, Default)]
pub enum Dedupe {
    #[default]
    IdempotencyKey,
    By(Template),
    Never,
}

#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Body,
}

#[derive(Debug, Clone)]
pub enum Body {
    Json(serde_json::Value),
    Text(String),
    File(PathBuf),
}

impl Default for Reply {
    fn default() -> Reply {
        Reply {
            status: 200,
            headers: Vec::new(),
            body: Body::Json(serde_json::json!({})),
        }
    }
}

impl Reply {
    /// Refuses a header that would break the reply's head.
    pub fn check_header(name: &str, value: &str) -> Result<(), Unreadable> {
        if ["content-length", "transfer-encoding"]
            .iter()
            .any(|own| own.eq_ignore_ascii_case(name))
        {
            return Err(Unreadable(format!(
                "the link sets `{name}` itself; take it out"
            )));
        }
        if http::HeaderName::from_str(name).is_err()
            || http::HeaderValue::from_bytes(value.as_bytes()).is_err()
        {
            return Err(Unreadable(format!(
                "{name:?} is not a valid header: no spaces in a name, no line ends in a value"
            )));
        }
        Ok(())
    }

    pub(super) fn error(status: u16, message: &str) -> Reply {
        Reply {
            status,
            headers: Vec::new(),
            body: Body::Json(serde_json::json!({ "error": { "message": message } })),
        }
    }
}
