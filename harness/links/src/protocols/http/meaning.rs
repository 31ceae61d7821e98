//! What one call of a request is, by its protocol and the link's routes.

use atmostonce_model::{Assumption, Event, Field, describes_a_try};

use super::dialect::{Access, Call, Dialect};
use super::document::{Digest, Document};
use super::head::RequestHead;
use super::key::{self, Key, Scope};
use super::template::Fields;
use super::{Dedupe, Link, Pattern, Route, Template};
use crate::{Gate, fingerprint};

pub(super) struct Meaning<'a> {
    pub route: Option<&'a Route>,
    /// The method and the path, without ids.
    pub address: String,
    pub qualifier: Option<String>,
    /// What the route adds to the point's name.
    pub point: Option<String>,
    pub dialect: Dialect,
    pub access: Access,
    pub harmless: bool,
    pub write: bool,
    pub key: Option<Key>,
    /// The names of the route's effect and of the one that it looks up, or the field that one of
    /// them lacks.
    pub effect: Result<Option<String>, String>,
    pub lookup: Result<Option<String>, String>,
    /// `None` if the body was not looked into.
    body: Option<Digest>,
}

/// A request that is being named.
pub(super) struct Context<'a, 'r> {
    pub link: &'a Link,
    pub gate: &'r Gate,
    pub head: &'r RequestHead,
    /// Decompressed. `None` if it is too long to be looked into.
    pub body: Option<&'r [u8]>,
}

impl<'a> Meaning<'a> {
    pub fn of(call: Call, index: usize, context: &Context<'a, '_>) -> Meaning<'a> {
        let Context {
            link,
            gate,
            head,
            body,
        } = *context;
        let matches = |pattern: &Pattern| {
            pattern.matches(&head.method, head.path(), call.qualifier.as_deref())
        };
        let (route, path) = link
            .config
            .routes
            .iter()
            .find_map(|route| Some((route, matches(&route.request)?)))
            .unzip();
        let general = route.map_or_else(
            || atmostonce_model::general_path(head.path()),
            |route| route.request.path.clone(),
        );
        let address = format!("{} {general}", head.method);

        let json = if let Some(Document::Json(json)) = call.document {
            Some(json)
        } else {
            None
        };
        let fields = Fields {
            head,
            path: &path.unwrap_or_default(),
            body,
            json,
        };
        let render = |template: Option<&Template>| {
            template
                .map(|template| template.render(&fields))
                .transpose()
                .inspect_err(|missing| {
                    complain(
                        gate,
                        &format!(
                            "{} {}: {missing}",
                            gate.link,
                            joined(&address, &call.qualifier)
                        ),
                    );
                })
        };
        // A route for all of an address is about its writes, and not about the queries that go
        // there too.
        let acting =
            route.filter(|route| call.access != Access::Read || route.request.qualifier.is_some());
        let key = match acting.map(|route| (route, &route.dedupe)) {
            Some((route, Dedupe::By(template))) => {
                let value = render(Some(template))
                    .ok()
                    .flatten()
                    .filter(|value| !value.is_empty());
                let place = format!("the idempotency key {template}");
                value.map(|value| Key {
                    value,
                    place,
                    scope: Scope::Route(route.request.to_string()),
                })
            }
            _ => key::usual(head, &call, index),
        };
        let harmless = link
            .config
            .harmless
            .iter()
            .any(|pattern| matches(pattern).is_some());
        let only_reads = match &call.access {
            Access::Read => true,
            Access::Tool(tool) => link.provider.borrow().is_read_only(tool),
            Access::Write => false,
            Access::Unstated => ["GET", "HEAD", "OPTIONS"].contains(&head.method.as_str()),
        };
        let effect = render(acting.and_then(|route| route.effect.as_ref()));
        let point = render(route.and_then(|route| route.point.as_ref()))
            .ok()
            .flatten();
        let lookup = render(route.and_then(|route| route.lookup.as_ref()));
        Meaning {
            route,
            point,
            harmless,
            write: !(harmless || only_reads) || !matches!(effect, Ok(None)),
            key,
            lookup,
            effect,
            body: call
                .document
                .map(|body| body.digest(|path| call.dialect.counts(path) && !key::is_field(path))),
            address,
            qualifier: call.qualifier,
            dialect: call.dialect,
            access: call.access,
        }
    }

    pub fn operation(&self) -> String {
        joined(&self.address, &self.qualifier)
    }

    /// Its key, if the provider is taken to honour it.
    pub fn honoured_key(&self) -> Option<&Key> {
        let is_ignored = self
            .route
            .is_some_and(|route| matches!(route.dedupe, Dedupe::Never));
        self.key.as_ref().filter(|_| self.write && !is_ignored)
    }

    /// Whether the route answers, even if there is an upstream.
    pub fn is_stubbed(&self) -> bool {
        self.route
            .is_some_and(|route| route.reply.is_some() || route.lookup.is_some())
    }

    /// The same for requests that mean the same. `streamed` is the hash of a body that was not
    /// looked into.
    pub fn content(&self, head: &RequestHead, streamed: u64) -> u64 {
        self.hash(head, head.query_document().digest(|_| true).hash, streamed)
    }

    /// Like [`Meaning::content`], but for what a client makes anew for each try, as it does a
    /// signature.
    pub fn content_of_any_try(&self, head: &RequestHead, streamed: u64) -> u64 {
        self.hash(head, lasting_query(head).hash, streamed)
    }

    fn hash(&self, head: &RequestHead, query: u64, streamed: u64) -> u64 {
        let body = self.body.as_ref().map_or(streamed, |body| body.hash);
        let qualifier = self.qualifier.as_deref().unwrap_or_default();
        let [method, path, qualifier] = [&head.method, head.path(), qualifier].map(str::as_bytes);
        fingerprint(&[
            method,
            path,
            qualifier,
            &query.to_le_bytes(),
            &body.to_le_bytes(),
        ])
    }

    /// What is needed to tell whether another request is a repeat of this one.
    pub fn assumption(&self, head: &RequestHead, streamed: u64) -> Assumption {
        let segments = head.path().split('/').enumerate();
        let mut fields: Vec<Field> = segments
            .map(|(at, part)| Field::new(&format!("/{at}"), part.as_bytes()))
            .collect();
        fields.extend(lasting_query(head).fields);
        match &self.body {
            Some(body) => fields.extend(&body.fields),
            None => fields.push(Field::new("", &streamed.to_le_bytes())),
        }
        // GraphQL that could not be read, as a persisted query cannot, may be a mutation.
        let certain =
            self.access == Access::Write || self.key.is_some() || head.path().contains("graphql");
        Assumption {
            content: self.content(head, streamed),
            fields,
            certain,
        }
    }
}

/// What a PUT or a DELETE is aimed at.
pub(super) fn target(head: &RequestHead) -> u64 {
    fingerprint(&[
        head.method.as_bytes(),
        head.path().as_bytes(),
        &lasting_query(head).hash.to_le_bytes(),
    ])
}

fn lasting_query(head: &RequestHead) -> Digest {
    head.query_document()
        .digest(|name| !describes_a_try(name) && !key::is_field(name))
}

fn joined(address: &str, qualifier: &Option<String>) -> String {
    qualifier.as_ref().map_or_else(
        || address.to_owned(),
        |qualifier| format!("{address} {qualifier}"),
    )
}

/// Records what makes a baseline prove nothing. Under a fault it is only worth a note.
pub(super) fn complain(gate: &Gate, message: &str) {
    if gate.watched().is_some() {
        let message = gate.injector.redactor().text(message);
        gate.injector.record_once(Event::Malformed(message));
    }
}
