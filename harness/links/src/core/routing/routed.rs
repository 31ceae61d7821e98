//! What a link's routes make of one request: its name, its effect, its key and who answers it.
//! This is settled before the request's point, and changes nothing.

use std::fmt::Display;

use atmostonce_model::{Capabilities, Event, FaultKind};

use super::key::{Key, Scope};
use super::recording::Recorded;
use super::reply::{ReplyValues, StubReply};
use super::route::{Dedupe, Route};
use super::template::{Fields, Template};
use crate::core::gate::Gate;
use crate::core::operation::Operation;

/// A request, as its protocol describes it to the routes.
pub trait Request {
    /// What a route, or an entry of `harmless`, says of the requests that it is for.
    type Pattern: Display;

    fn matches(&self, pattern: &Self::Pattern) -> bool;

    /// The name of its operation, given the pattern of the route that it matches.
    fn name(&self, pattern: Option<&Self::Pattern>) -> String;

    /// What the templates of the route with this pattern can read.
    fn fields<'a>(&'a self, pattern: &'a Self::Pattern) -> impl Fields;

    /// Whether it changes anything, as far as its protocol can tell.
    fn is_write(&self) -> bool;

    /// The idempotency key in one of the protocol's usual places.
    fn usual_key(&self) -> Option<Key> {
        None
    }

    /// Whether the effect and the key of a route that matches are meant for this request.
    fn is_meant_by(&self, _pattern: &Self::Pattern) -> bool {
        true
    }
}

/// Who answers a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Responder {
    /// The route's replies, or the protocol's default.
    Stub,
    Recording,
    Upstream,
}

pub struct Routed<'a, P, R> {
    pub route: Option<&'a Route<P, R>>,
    pub name: String,
    /// What the route adds to the point's name.
    pub point: Option<String>,
    pub write: bool,
    pub key: Option<Key>,
    /// The name of the route's effect, or the field that its template lacks.
    pub effect: Result<Option<String>, String>,
    /// The same, of the effect that the route looks up.
    pub(super) lookup: Result<Option<String>, String>,
    /// If the link has a recording, its protocol puts this operation's requests here.
    pub recorded: Option<&'a [Recorded<R>]>,
    /// Its protocol knows what it does, so it needs no route, and has that effect unless a route
    /// names another.
    pub has_usual_effect: bool,
    pub(super) values: ReplyValues,
    pub(super) harmless: bool,
    pub(super) link_has_routes: bool,
}

impl<'a, P: Display, R: StubReply> Routed<'a, P, R> {
    /// Uses the first route that matches.
    pub fn new(
        request: &impl Request<Pattern = P>,
        routes: &'a [Route<P, R>],
        harmless: &[P],
        gate: &Gate,
    ) -> Self {
        let route = routes.iter().find(|route| request.matches(&route.request));
        let harmless = harmless.iter().any(|pattern| request.matches(pattern));
        let mut routed = Routed {
            route,
            name: request.name(route.map(|route| &route.request)),
            point: None,
            write: !harmless && request.is_write(),
            key: request.usual_key(),
            effect: Ok(None),
            lookup: Ok(None),
            recorded: None,
            has_usual_effect: false,
            values: ReplyValues::default(),
            harmless,
            link_has_routes: !routes.is_empty(),
        };
        let Some(route) = route else {
            return routed;
        };
        let fields = request.fields(&route.request);
        let render = |template: Option<&Template>| {
            let rendered = template.map(|template| template.render(&fields));
            rendered.transpose().inspect_err(|missing| {
                complain(gate, &format!("{} {}: {missing}", gate.link(), routed.name));
            })
        };
        if request.is_meant_by(&route.request) {
            if let Dedupe::By(template) = &route.dedupe {
                let value = render(Some(template)).ok().flatten();
                routed.key = value.filter(|value| !value.is_empty()).map(|value| Key {
                    value,
                    place: format!("the idempotency key {template}"),
                    scope: Scope::Route(route.request.to_string()),
                });
            }
            routed.effect = render(route.effect.as_ref());
            routed.write |= routed.effect != Ok(None);
        }
        routed.point = render(route.point.as_ref()).ok().flatten();
        routed.lookup = render(route.lookup.as_ref());
        routed.values = ReplyValues::read(&route.replies, &fields);
        routed
    }

    /// A route that has an answer of its own gives it, even if there is an upstream.
    pub fn responder(&self, has_upstream: bool) -> Responder {
        match self.route {
            Some(route) if !route.replies.is_empty() => Responder::Stub,
            _ if self.recorded.is_some() => Responder::Recording,
            Some(route) if route.lookup.is_some() => Responder::Stub,
            _ if has_upstream => Responder::Upstream,
            _ => Responder::Stub,
        }
    }

    /// Its key, if the provider is taken to honour it.
    pub fn honoured_key(&self) -> Option<&Key> {
        let is_ignored = |route: &Route<P, R>| matches!(route.dedupe, Dedupe::Never);
        let is_honoured = self.write && !self.route.is_some_and(is_ignored);
        self.key.as_ref().filter(|_| is_honoured)
    }

    /// Whether it is a write that is answered with no route to name its effect, so that one is
    /// inferred.
    pub fn infers_effect(&self) -> bool {
        if self.has_usual_effect {
            return self.write && self.effect == Ok(None);
        }
        self.write && self.route.is_none() && (!self.link_has_routes || self.recorded.is_some())
    }

    /// What to [`carry`](crate::carry). `content` is the same for requests that mean the same.
    pub fn operation(
        &self,
        capabilities: &'static Capabilities,
        content: u64,
        responder: Responder,
    ) -> Operation {
        let name = match &self.point {
            Some(point) => format!("{} {point}", self.name),
            None => self.name.clone(),
        };
        let key = self.key.as_ref().map(|key| key.value.as_bytes());
        Operation {
            shape: content,
            content,
            key: key.map(|key| crate::fingerprint(&[key])),
            declines: match (responder, self.honoured_key()) {
                (Responder::Stub | Responder::Recording, Some(_)) => &[],
                _ => &[FaultKind::InFlight],
            },
            ..Operation::new(capabilities, name, self.write)
        }
    }
}

/// Records what makes a baseline prove nothing. Under a fault it is only worth a note.
pub(super) fn complain(gate: &Gate, message: &str) {
    if gate.watched().is_some() {
        let message = gate.injector.redactor().text(message);
        gate.injector.record_once(Event::Malformed(message));
    }
}
