//! `[http.X]`: its keys, and the link that they describe. The doc comments of the keys become the
//! JSON Schema's descriptions.

use std::sync::Arc;

use atmostonce_model::words;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Position;

use super::config::{Config, Route};
use super::events::ServerEvent;
use super::har::read_recording;
use super::pattern::Pattern;
use super::recording::RecordedHosts;
use super::reply::{Body, Reply};
use crate::Server;
use crate::core::routing::{Dedupe, Template};
use crate::table::{At, Context, FlagOr, Flaw, Json, Parsed, Tables, Word};

/// An HTTP link.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Http {
    /// A URL or a service's name. Without it the link is a stub.
    pub upstream: Option<At<String>>,
    /// A HAR file, from the scenario's folder, which answers in the server's place.
    recording: Option<At<String>>,
    /// Operations that are reads, such as "POST /oauth/token".
    harmless: Option<Vec<Parsed<Pattern>>>,
    /// Try delivering each request twice.
    pub duplicate: Option<bool>,
    route: Option<Vec<RouteTable>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Route")]
struct RouteTable {
    /// A method and a path. `{id}` matches one segment.
    request: At<Parsed<Pattern>>,
    /// The effect's name, such as "charge {body.order}".
    effect: Option<Parsed<Template>>,
    /// How often each effect may happen. 1 by default.
    limit: Option<At<u32>>,
    /// The template of the idempotency key, or false if the provider has none.
    dedupe: Option<FlagOr<Template>>,
    /// Its texts may use the request's templates, and {generated.id}.
    reply: Option<At<ReplyTable>>,
    /// Different requests get these in turn. One that is sent again gets the same reply again.
    replies: Option<At<Vec<At<ReplyTable>>>>,
    /// An effect's template. The route answers 404 until that effect has happened.
    lookup: Option<Parsed<Template>>,
    /// A template added to the point's name, to tell concurrent calls apart.
    point: Option<Parsed<Template>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { status = 200, json = { id = 1 } }"
)]
#[schemars(rename = "Reply")]
struct ReplyTable {
    status: Option<At<u16>>,
    headers: Option<Tables<Word>>,
    json: Option<Json>,
    text: Option<String>,
    /// A file with the body, from the scenario's folder.
    file: Option<At<String>>,
    /// Server-sent events. Each is its data, or a table such as { event = "ping", data = {} }.
    events: Option<Vec<At<Json>>>,
}

impl Http {
    pub fn link(&self, context: &Context) -> Result<(Config, Server), Flaw> {
        let harmless = self.harmless.iter().flatten();
        let mut config = Config {
            harmless: harmless.map(|pattern| pattern.0.clone()).collect(),
            recording: self.recording(context)?,
            suggests_routes: true,
            ..Config::default()
        };
        for table in self.route.iter().flatten() {
            let route = table.route(context)?;
            if config
                .routes
                .iter()
                .any(|earlier| earlier.request == route.request)
            {
                let why = "an earlier route has the same request, so this one would never match";
                return Err(table.request.flaw(why));
            }
            config.routes.push(route);
        }
        let server = match &self.upstream {
            Some(written) => upstream(written, &mut config, context)?,
            None => Server::Stub,
        };
        Ok((config, server))
    }

    fn recording(&self, context: &Context) -> Result<Option<Arc<RecordedHosts>>, Flaw> {
        let Some(written) = &self.recording else {
            return Ok(None);
        };
        if self.upstream.is_some() {
            let why = "a `recording` answers in the place of an `upstream`; take one of them out";
            return Err(written.flaw(why));
        }
        let read = read_recording(&context.existing_file(written)?);
        Ok(Some(Arc::new(read.map_err(|error| written.flaw(error))?)))
    }
}

fn upstream(written: &At<String>, config: &mut Config, context: &Context) -> Result<Server, Flaw> {
    let text = written.as_str();
    if context.services.contains(&text) {
        return Ok(Server::Service(text.to_owned()));
    }
    if !text.contains("://") {
        let services = words::suggest(text, &context.services);
        let why = format!("`{text}` is no http:// URL and no service; of services, {services}");
        return Err(written.flaw(why));
    }
    let (url, host) = context.server_url(written)?;
    let tls = url.scheme() == "https";
    if !(tls || url.scheme() == "http") || url.password().is_some() || url.query().is_some() {
        let why = "an upstream is an http:// or https:// URL with no password or query";
        return Err(written.flaw(why));
    }
    config.is_https = tls;
    config.base_path = url.path().trim_end_matches('/').to_owned();
    config.host = (!Context::is_this_machine(&host))
        .then(|| url[Position::BeforeHost..Position::AfterPort].to_owned());
    let port = url.port_or_known_default().unwrap_or(80);
    Ok(Server::Outside { host, port, tls })
}

impl RouteTable {
    fn route(&self, context: &Context) -> Result<Route, Flaw> {
        if let (Some(limit), None) = (&self.limit, &self.effect) {
            return Err(
                limit.flaw("`limit` needs an `effect`: a route has an effect only if it names one")
            );
        }
        let tables = match (&self.reply, &self.replies) {
            (one, None) => one.as_slice(),
            (None, Some(many)) if !many.is_empty() => many,
            (None, Some(none)) => return Err(none.flaw("list a reply, or take `replies` out")),
            (Some(_), Some(many)) => {
                return Err(many.flaw("a route has `reply` or `replies`; take one of them out"));
            }
        };
        let replies = tables.iter().map(|table| reply(table, context));
        let route = Route {
            request: self.request.0.clone(),
            effect: self.effect.clone().map(|template| template.0),
            limit: self.limit.as_ref().map_or(1, |limit| **limit),
            dedupe: match self.dedupe.clone() {
                None | Some(FlagOr::Flag(true)) => Dedupe::IdempotencyKey,
                Some(FlagOr::Flag(false)) => Dedupe::Never,
                Some(FlagOr::Template(key)) => Dedupe::By(key),
            },
            replies: replies.collect::<Result<_, _>>()?,
            lookup: self.lookup.clone().map(|template| template.0),
            point: self.point.clone().map(|template| template.0),
        };
        for template in route.templates() {
            route
                .request
                .check(template)
                .map_err(|error| self.request.flaw(error))?;
        }
        Ok(route)
    }
}

fn reply(table: &At<ReplyTable>, context: &Context) -> Result<Reply, Flaw> {
    let body = match (&table.json, &table.text, &table.file, &table.events) {
        (None, None, None, None) => Reply::default().body,
        (Some(json), None, None, None) => Body::Json(json.0.clone()),
        (None, Some(text), None, None) => Body::Text(text.clone()),
        (None, None, Some(file), None) => Body::File(context.existing_file(file)?),
        (None, None, None, Some(events)) => {
            Body::Events(events.iter().map(event).collect::<Result<_, _>>()?)
        }
        _ => return Err(table.flaw("a reply has one body: `json`, `text`, `file` or `events`")),
    };
    let status = match &table.status {
        Some(status) if !(200..600).contains(&**status) => {
            return Err(status.flaw("a status is from 200 to 599"));
        }
        status => status.as_ref().map_or(200, |status| **status),
    };
    let mut headers = Vec::new();
    for (name, value) in table.headers.iter().flatten() {
        Reply::check_header(name, &value.0).map_err(|error| name.flaw(error))?;
        headers.push((name.to_string(), value.0.clone()));
    }
    Ok(Reply {
        status,
        headers,
        body,
    })
}

fn event(written: &At<Json>) -> Result<ServerEvent, Flaw> {
    let is_part = |key: &String| ["event", "id", "data"].contains(&key.as_str());
    let parts = written.0.as_object();
    let Some(parts) = parts.filter(|it| it.contains_key("data") && it.keys().all(is_part)) else {
        return Ok(ServerEvent {
            data: written.0.clone(),
            ..ServerEvent::default()
        });
    };
    let line = |key: &str| match parts.get(key) {
        None => Ok(None),
        Some(Value::String(text)) if !text.contains(['\r', '\n']) => Ok(Some(text.clone())),
        Some(Value::Number(number)) => Ok(Some(number.to_string())),
        Some(_) => Err(written.flaw(format!("an event's `{key}` is one line of text"))),
    };
    Ok(ServerEvent {
        name: line("event")?,
        id: line("id")?,
        data: parts["data"].clone(),
    })
}
