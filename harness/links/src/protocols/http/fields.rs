//! The parts of an HTTP request that a route's templates read.

use serde_json::Value;

use super::document::Document;
use super::head::RequestHead;
use crate::core::routing::{Fields, Source};

pub(super) struct RequestFields<'a> {
    pub head: &'a RequestHead,
    /// The values of the `{names}` in the route's path.
    pub path: Vec<(&'a str, String)>,
    /// The whole body, and one call's part of it. `None` if it is too long to be looked into.
    pub body: Option<(&'a [u8], Document<'a>)>,
}

impl RequestFields<'_> {
    /// A template that names a field says that the body has some, whatever its type.
    fn document(&self) -> Option<Document<'_>> {
        match self.body? {
            (_, Document::Other(bytes)) => Some(Document::Form(bytes)),
            (_, document) => Some(document),
        }
    }
}

impl Fields for RequestFields<'_> {
    fn get(&self, source: Source, name: &str) -> Option<Value> {
        match (source, name) {
            (Source::Path, _) => {
                let (_, value) = self.path.iter().find(|(key, _)| *key == name)?;
                Some(value.as_str().into())
            }
            (Source::Query, _) => Document::query(self.head).field(name),
            (Source::Header, _) => self.head.headers.get(name).map(Value::from),
            (Source::Body, "") => Some(String::from_utf8_lossy(self.body?.0).trim().into()),
            (Source::Body, _) => self.document()?.field(name),
        }
    }

    fn names(&self, source: Source) -> Result<Vec<String>, &'static str> {
        let headers = self.head.headers.iter();
        let unread = "the body is over 16 MiB, or cannot be decompressed";
        Ok(match source {
            Source::Path => self.path.iter().map(|(key, _)| key.to_string()).collect(),
            Source::Query => Document::query(self.head).names(),
            Source::Header => headers.map(|(name, _)| name.to_lowercase()).collect(),
            Source::Body => self.document().ok_or(unread)?.names(),
        })
    }
}
