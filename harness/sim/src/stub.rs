//! An HTTP link's routes, as a test writes them.

use std::str::FromStr;

use atmostonce_links::protocols::http::{self, Body, Config, Dedupe, Reply};
use atmostonce_model::Unreadable;

/// A provider that counts effects. With no routes it answers `200 {}`, and takes each POST and
/// PATCH for an effect. With routes it answers 404 to the rest. It honours `Idempotency-Key`.
#[derive(Debug, Clone, Default)]
pub struct Stub {
    routes: Vec<Route>,
    harmless: Vec<String>,
    pub(crate) duplicate: bool,
}

impl Stub {
    /// A stub with no routes.
    pub fn new() -> Stub {
        Stub::default()
    }

    /// Adds a route that has this effect: `effect("POST /v1/charges", "charge {body.order}")`.
    pub fn effect(self, request: &str, effect: &str) -> Stub {
        self.route(Route::new(request).effect(effect))
    }

    /// Adds a route. The first that matches a request is used.
    pub fn route(mut self, route: Route) -> Stub {
        self.routes.push(route);
        self
    }

    /// Takes this operation for a read, whatever its method.
    pub fn harmless(mut self, request: &str) -> Stub {
        self.harmless.push(request.to_owned());
        self
    }

    /// Also explores `duplicate` on this link.
    pub fn duplicate(mut self) -> Stub {
        self.duplicate = true;
        self
    }

    pub(crate) fn config(&self) -> Result<Config, Unreadable> {
        let routes = self.routes.iter().map(Route::parse);
        let harmless = self.harmless.iter().map(|request| request.parse());
        Ok(Config {
            routes: routes.collect::<Result<_, _>>()?,
            harmless: harmless.collect::<Result<_, _>>()?,
            ..Config::default()
        })
    }
}

/// What one kind of request means. Templates may use `{path.id}`, `{query.q}`, `{header.h}` and
/// `{body.a.b}`.
#[derive(Debug, Clone)]
pub struct Route {
    request: String,
    effect: Option<String>,
    limit: u32,
    key: Option<String>,
    dedupes: bool,
    reply: Option<(u16, String)>,
    headers: Vec<(String, String)>,
    lookup: Option<String>,
    point: Option<String>,
}

impl Route {
    /// Matches a method and a path, in which `{id}` is one segment: `"GET /orders/{id}"`.
    pub fn new(request: &str) -> Route {
        Route {
            request: request.to_owned(),
            effect: None,
            limit: 1,
            key: None,
            dedupes: true,
            reply: None,
            headers: Vec::new(),
            lookup: None,
            point: None,
        }
    }

    /// Names the request's effect.
    pub fn effect(mut self, template: &str) -> Route {
        self.effect = Some(template.to_owned());
        self
    }

    /// How often each effect may happen. The default is 1.
    pub fn limit(mut self, limit: u32) -> Route {
        self.limit = limit;
        self
    }

    /// Takes this for the idempotency key, in place of the header.
    pub fn dedupe(mut self, template: &str) -> Route {
        self.key = Some(template.to_owned());
        self.dedupes = true;
        self
    }

    /// Honours no idempotency key.
    pub fn no_dedupe(mut self) -> Route {
        self.dedupes = false;
        self
    }

    /// Answers with this status and body: as JSON if it is JSON, and otherwise as text. The body
    /// and the headers may use the templates, and `{generated.id}`.
    pub fn reply(self, status: u16, body: &str) -> Route {
        Route {
            reply: Some((status, body.to_owned())),
            ..self
        }
    }

    /// Adds a header to the reply.
    pub fn header(mut self, name: &str, value: &str) -> Route {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Answers 404 until this effect has happened.
    pub fn lookup(mut self, template: &str) -> Route {
        self.lookup = Some(template.to_owned());
        self
    }

    /// Adds this to the point's name, to tell concurrent calls apart.
    pub fn point(mut self, template: &str) -> Route {
        self.point = Some(template.to_owned());
        self
    }

    fn parse(&self) -> Result<http::Route, Unreadable> {
        let template =
            |text: &Option<String>| text.as_deref().map(http::Template::from_str).transpose();
        let dedupe = if self.dedupes {
            template(&self.key)?.map_or(Dedupe::IdempotencyKey, Dedupe::By)
        } else {
            Dedupe::Never
        };
        let route = http::Route {
            effect: template(&self.effect)?,
            limit: self.limit,
            dedupe,
            replies: Vec::from_iter(self.parse_reply()?),
            lookup: template(&self.lookup)?,
            point: template(&self.point)?,
            ..http::Route::new(self.request.parse()?)
        };
        route
            .templates()
            .try_for_each(|template| route.request.check(template))?;
        Ok(route)
    }

    fn parse_reply(&self) -> Result<Option<Reply>, Unreadable> {
        self.headers
            .iter()
            .try_for_each(|(name, value)| Reply::check_header(name, value))?;
        let mut reply = Reply {
            headers: self.headers.clone(),
            ..Reply::default()
        };
        let Some((status, text)) = &self.reply else {
            return Ok((!self.headers.is_empty()).then_some(reply));
        };
        if !(200..600).contains(status) {
            return Err(Unreadable(format!(
                "{status} is not a final status; use one from 200 to 599"
            )));
        }
        let mut headers = self.headers.iter();
        let is_typed = headers.any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        if !is_typed && serde_json::from_str::<serde_json::Value>(text).is_ok() {
            let json = ("Content-Type".into(), "application/json".into());
            reply.headers.push(json);
        }
        Ok(Some(Reply {
            status: *status,
            body: Body::Text(text.clone()),
            ..reply
        }))
    }
}
