//! What one call of a request is. This describes it to the routes, and then to the provider.

use atmostonce_model::{Assumption, Field, describes_a_try, general_path};

use super::dialect::{Access, Call, Dialect};
use super::document::Document;
use super::fields::RequestFields;
use super::head::RequestHead;
use super::pattern::Pattern;
use super::reply::Reply;
use super::state::LinkState;
use super::{grpc, key, recording};
use crate::core::digest::Digest;
use crate::core::routing::{self, Contents, Fields, Inferred, Key, Routed, is_key_field};
use crate::{Gate, fingerprint};

/// A call while its request's body is still at hand.
pub(super) struct Unrouted<'a, 'r> {
    pub link: &'a LinkState,
    pub head: &'r RequestHead,
    /// Decompressed. `None` if it is too long to be looked into.
    pub body: Option<&'r [u8]>,
    pub call: Call<'r>,
    /// Its place in its batch.
    pub index: usize,
}

impl routing::Request for Unrouted<'_, '_> {
    type Pattern = Pattern;

    fn matches(&self, pattern: &Pattern) -> bool {
        let qualifier = self.call.qualifier.as_deref();
        pattern.matches(&self.head.method, self.head.path(), qualifier)
    }

    fn name(&self, pattern: Option<&Pattern>) -> String {
        let general = || match self.call.dialect {
            Dialect::Grpc => self.head.path().to_owned(),
            _ => general_path(self.head.path()),
        };
        let path = pattern.map_or_else(general, |pattern| pattern.path.clone());
        match &self.call.qualifier {
            Some(qualifier) => format!("{} {path} {qualifier}", self.head.method),
            None => format!("{} {path}", self.head.method),
        }
    }

    fn fields<'f>(&'f self, pattern: &'f Pattern) -> impl Fields {
        let path = pattern.captures(&self.head.method, self.head.path());
        RequestFields {
            head: self.head,
            path: path.unwrap_or_default(),
            body: self.body.zip(self.call.document),
        }
    }

    fn is_write(&self) -> bool {
        match &self.call.access {
            Access::Read => false,
            Access::Write => true,
            Access::Tool(tool) => !self.link.read_only_tools.borrow().contains(tool),
            Access::Unstated if self.head.is_grpc() => !grpc::is_read(self.head.path()),
            Access::Unstated => !["GET", "HEAD", "OPTIONS"].contains(&self.head.method.as_str()),
        }
    }

    fn usual_key(&self) -> Option<Key> {
        key::usual(self.head, &self.call, self.index)
    }

    /// A route for all of an address is about its writes, and not about the queries that go there
    /// too.
    fn is_meant_by(&self, pattern: &Pattern) -> bool {
        self.call.access != Access::Read || pattern.qualifier.is_some()
    }
}

pub(super) struct Meaning<'a> {
    pub routed: Routed<'a, Pattern, Reply>,
    pub qualifier: Option<String>,
    pub dialect: Dialect,
    pub access: Access,
    /// `None` if the body was not looked into.
    body: Option<Digest>,
}

impl<'a> Meaning<'a> {
    pub fn of(request: Unrouted<'a, '_>, gate: &Gate) -> Meaning<'a> {
        let config = &request.link.config;
        // This learns the body's credentials, so it comes before the routes can quote any of it.
        let body = request.call.digest(Some(gate));
        let mut routed = Routed::new(&request, &config.routes, &config.harmless, gate);
        routed.recorded = config.recording.as_ref().map(|recorded| {
            let head = request.head;
            let qualifier = request.call.qualifier.as_deref();
            let operation = recording::operation(&head.method, head.path(), qualifier);
            recorded.requests(&head.headers.get("host").unwrap_or_default(), &operation)
        });
        Meaning {
            routed,
            qualifier: request.call.qualifier,
            dialect: request.call.dialect,
            access: request.call.access,
            body,
        }
    }

    /// The same for requests that mean the same. `streamed` is the hash of a body that was not
    /// looked into.
    pub fn content(&self, head: &RequestHead, streamed: u64) -> u64 {
        let query = Document::query(head).digest(None, |_| true);
        self.hash(head, &query, streamed)
    }

    fn hash(&self, head: &RequestHead, query: &Digest, streamed: u64) -> u64 {
        let body = self.body.as_ref().map_or(streamed, |body| body.hash);
        let qualifier = self.qualifier.as_deref().unwrap_or_default();
        let [method, path, qualifier] = [&head.method, head.path(), qualifier].map(str::as_bytes);
        let [query, body] = [query.hash, body].map(u64::to_le_bytes);
        fingerprint(&[method, path, qualifier, &query, &body])
    }

    pub fn contents(&self, head: &RequestHead, streamed: u64) -> Contents {
        let query = lasting_query(head);
        let fields = lasting_fields(head, self.body.as_ref(), streamed);
        let path = head.path().as_bytes();
        // GraphQL that could not be read, as a persisted query cannot, may be a mutation.
        let may_mutate = self.access == Access::Write || head.path().contains("graphql");
        let assumption = || Assumption {
            content: self.content(head, streamed),
            fields: fields.clone(),
            certain: may_mutate || self.routed.key.is_some(),
        };
        let inferred = match head.method.as_str() {
            _ if !self.routed.infers_effect() => None,
            "POST" | "PATCH" | "GET" => Some(Inferred::Each(assumption())),
            // It only ends an MCP session.
            "DELETE" if head.headers.get("mcp-session-id").is_some() => None,
            method @ ("PUT" | "DELETE") => {
                let target = fingerprint(&[method.as_bytes(), path, &query.hash.to_le_bytes()]);
                let mut request = assumption();
                request.certain = true;
                Some(Inferred::PerTarget(target, request))
            }
            _ => None,
        };
        Contents {
            hash: self.hash(head, &query, streamed),
            fields,
            address: fingerprint(&[path]),
            inferred,
        }
    }
}

/// A client makes some parameters anew for each try, as it does a signature.
fn lasting_query(head: &RequestHead) -> Digest {
    Document::query(head).digest(None, |name| !describes_a_try(name) && !is_key_field(name))
}

/// What is needed to tell whether another request is a repeat of this one.
pub(super) fn lasting_fields(
    head: &RequestHead,
    body: Option<&Digest>,
    streamed: u64,
) -> Vec<Field> {
    let segments = head.path().split('/').enumerate();
    let mut fields: Vec<Field> = segments
        .map(|(at, part)| Field::new(&format!("/{at}"), part.as_bytes()))
        .collect();
    fields.extend(lasting_query(head).fields());
    match body {
        Some(body) => fields.extend(body.fields()),
        None => fields.push(Field::new("", &streamed.to_le_bytes())),
    }
    fields
}
