//! Which requests a route, or an entry of `harmless`, is for.

use std::fmt;
use std::str::FromStr;

use atmostonce_model::Unreadable;
use percent_encoding::percent_decode_str;

use crate::core::routing::{Source, Template};

/// `POST /v1/charges/{id}`, and optionally a JSON-RPC method and tool or an AWS action after it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern {
    pub(super) method: String,
    pub(super) path: String,
    pub(super) qualifier: Option<String>,
}

impl Pattern {
    pub(super) fn matches(&self, method: &str, path: &str, qualifier: Option<&str>) -> bool {
        let qualified = |wanted: &String| {
            qualifier.is_some_and(|actual| {
                actual == wanted
                    || actual.starts_with(&format!("{wanted} "))
                    || actual.ends_with(&format!(".{wanted}"))
            })
        };
        self.captures(method, path).is_some() && self.qualifier.as_ref().is_none_or(qualified)
    }

    /// The values of the path's `{names}`, if the method and the path match.
    pub(super) fn captures(&self, method: &str, path: &str) -> Option<Vec<(&str, String)>> {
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
                    fields.push((name, value.to_owned()));
                }
                None if wanted == actual || wanted == decoded => {}
                None => return None,
            }
        }
        Some(fields)
    }

    /// Refuses a template that names a part of the path which this pattern does not have.
    pub fn check(&self, template: &Template) -> Result<(), Unreadable> {
        let open = || self.path.split('/').filter_map(placeholder);
        let lacks = |(source, name): &(Source, &str)| {
            *source == Source::Path && !open().any(|(_, other, _)| other == *name)
        };
        match template.fields().find(lacks) {
            Some((_, name)) => Err(Unreadable(format!(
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
        let method = words.next().unwrap_or_default();
        let path = words.next().unwrap_or_default();
        let is_letter = |byte: u8| byte.is_ascii_alphabetic() || byte == b'-';
        if !path.starts_with('/') || !method.bytes().all(is_letter) {
            return Err(Unreadable(format!(
                "{text:?} is not a method and a path, as in \"POST /v1/charges\""
            )));
        }
        if path.contains('?') {
            return Err(Unreadable(format!(
                "a query is not matched; take it off {text:?}, and use {{query.NAME}} in \
                 templates"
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_is_letters_and_dashes() {
        assert!("m-search /".parse::<Pattern>().is_ok());
        assert!("POST: /".parse::<Pattern>().is_err());
    }

    #[test]
    fn a_template_may_name_only_the_parts_of_the_path_that_its_request_has() {
        let pattern: Pattern = "post /a/{id} tools/call".parse().unwrap();
        let check = |template: &str| pattern.check(&template.parse().unwrap());
        assert_eq!(check("{path.id} {body.other}"), Ok(()));
        assert_eq!(
            check("{path.other}").unwrap_err().0,
            "`{path.other}` needs a `{other}` in the request \"POST /a/{id} tools/call\""
        );
    }
}
