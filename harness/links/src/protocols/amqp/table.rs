//! `[amqp.X]`: its keys, and the link that they describe. The doc comments of the keys become the
//! JSON Schema's descriptions.

use std::rc::Rc;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::link::AmqpLink;
use super::pattern::Pattern;
use super::state::{Config, LinkState, Route};
use crate::routing::{Dedupe, Source, Template};
use crate::table::{At, Context, FlagOr, Flaw, Parsed};
use crate::{LinkSpec, ManagedServer, Server};

/// An AMQP 0-9-1 link.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Amqp {
    /// A broker of your own. Without it, each trial gets an empty virtual host on a RabbitMQ.
    upstream: Option<At<String>>,
    /// The container image of that RabbitMQ.
    image: Option<At<String>>,
    /// Also try killing the broker and starting it again.
    restart: Option<At<bool>>,
    /// Operations that are safe to repeat and to lose, such as "publish metrics".
    harmless: Option<Vec<At<String>>>,
    route: Option<Vec<RouteTable>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "AmqpRoute")]
struct RouteTable {
    /// A publish, or its first words. `{name}` matches one part between dots.
    request: At<Parsed<Pattern>>,
    /// The effect's name, such as "order {body.id}".
    effect: Option<Parsed<Template>>,
    /// How often each effect may happen. 1 by default.
    limit: Option<At<u32>>,
    /// The template of a key by which consumers drop repeats, such as "{header.message_id}".
    dedupe: Option<At<FlagOr<Template>>>,
    /// A template added to the point's name, to tell concurrent publishes apart.
    point: Option<Parsed<Template>>,
}

impl Amqp {
    pub fn link(self, context: &Context) -> Result<LinkSpec, Flaw> {
        let server = self.server(context)?;
        let mut config = Config::default();
        for table in self.route.iter().flatten() {
            let route = table.route()?;
            if config.routes.iter().any(|it| it.request == route.request) {
                let why = "an earlier route has the same request, so this one would never match";
                return Err(table.request.flaw(why));
            }
            config.routes.push(route);
        }
        let harmless = self.harmless.unwrap_or_default();
        for text in &harmless {
            let pattern = text.parse().map_err(|why| text.flaw(why))?;
            config.harmless.push(pattern);
        }
        let names_effects = config.routes.iter().any(|route| route.effect.is_some());
        let config = Arc::new(config);
        let start = move |counted| Rc::new(AmqpLink(LinkState::new(config.clone(), counted)));
        Ok(LinkSpec {
            harmless,
            names_effects,
            ..LinkSpec::new(Server::Managed(server), start)
        })
    }

    fn server(&self, context: &Context) -> Result<ManagedServer, Flaw> {
        let restart = self.restart.as_ref().filter(|restart| ***restart);
        if self.upstream.is_some() {
            if let Some(restart) = restart {
                return Err(restart.flaw("the harness restarts only its own broker, no `upstream`"));
            }
            if let Some(image) = &self.image {
                return Err(image.flaw("an `upstream` needs no `image`; take one of them out"));
            }
        }
        Ok(ManagedServer {
            url: context.users_server(self.upstream.as_ref())?,
            image: self.image.as_ref().map(|image| image.to_string()),
            restart: restart.is_some(),
            is_shared: self.upstream.is_some(),
            ..ManagedServer::default()
        })
    }
}

impl RouteTable {
    fn route(&self) -> Result<Route, Flaw> {
        let request = &self.request.0;
        if request.words.first().is_none_or(|verb| verb != "publish") {
            let why = "a route is for published messages, as in \"publish orders\"";
            return Err(self.request.flaw(why));
        }
        if let (None, Some(limit)) = (&self.effect, &self.limit) {
            return Err(limit.flaw("`limit` needs an `effect`, which this route lacks"));
        }
        let route = Route {
            effect: self.effect.clone().map(|template| template.0),
            limit: self.limit.as_ref().map_or(1, |limit| **limit),
            dedupe: self.dedupe()?,
            point: self.point.clone().map(|template| template.0),
            ..Route::new(request.clone())
        };
        for (source, name) in route.templates().flat_map(Template::fields) {
            let why = match source {
                Source::Query => "a message has no query; use {body.NAME} or {header.NAME}".into(),
                Source::Path if !request.leaves_open(name) => {
                    format!("a template uses {{path.{name}}}, and this has no `{{{name}}}`")
                }
                _ => continue,
            };
            return Err(self.request.flaw(why));
        }
        Ok(route)
    }

    fn dedupe(&self) -> Result<Dedupe, Flaw> {
        let Some(written) = &self.dedupe else {
            return Ok(Dedupe::Never);
        };
        match &**written {
            FlagOr::Flag(false) => Ok(Dedupe::Never),
            FlagOr::Template(key) => Ok(Dedupe::By(key.clone())),
            FlagOr::Flag(true) => Err(written.flaw(
                "a broker drops no repeats, so name the key by which consumers do, as in \
                 \"{header.message_id}\"",
            )),
        }
    }
}
