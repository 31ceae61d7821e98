//! `[smtp.X]`: its keys, and the link that they describe. The doc comments of the keys become the
//! JSON Schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use super::pattern::Pattern;
use super::reply::Reply;
use crate::Server;
use crate::core::routing::{self, Dedupe, Source, Template};
use crate::table::{At, Context, FlagOr, Flaw, Parsed, Scheme};

const SCHEMES: [Scheme; 2] = [
    Scheme {
        name: "smtp",
        usual_port: Some(25),
        tls: false,
    },
    Scheme {
        name: "smtps",
        usual_port: Some(465),
        tls: true,
    },
];

/// An SMTP link.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Smtp {
    /// An smtp:// or smtps:// URL, or a service's name. Without it the link is a stub.
    upstream: Option<At<String>>,
    /// Mail that is safe to repeat and to lose, such as "DATA to alerts@example.com".
    harmless: Option<Vec<Parsed<Pattern>>>,
    /// Try delivering each message twice.
    pub duplicate: Option<bool>,
    route: Option<Vec<RouteTable>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "MailRoute")]
struct RouteTable {
    /// "DATA" for all mail, or "DATA to *@example.com" for some recipients.
    request: At<Parsed<Pattern>>,
    /// The effect's name, such as "receipt {header.Subject}".
    effect: Option<Parsed<Template>>,
    /// How often each effect may happen. 1 by default.
    limit: Option<At<u32>>,
    /// The template by which the receiver knows a mail again, such as "{header.Message-ID}".
    dedupe: Option<FlagOr<Template>>,
    reply: Option<At<ReplyTable>>,
    /// A template added to the point's name, to tell concurrent messages apart.
    point: Option<Parsed<Template>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { status = 550, text = \"No such user\" }"
)]
#[schemars(rename = "MailReply")]
struct ReplyTable {
    /// 250 takes the message. From 400 on, it refuses the recipient.
    status: Option<At<u16>>,
    /// With 250 it may use the message's templates, and {generated.id}.
    text: Option<String>,
}

/// Its reply is the text of a 250.
pub(super) type Route = routing::Route<Pattern, String>;

/// What a scenario says about an SMTP link.
#[derive(Debug, Clone, Default)]
pub(super) struct Config {
    pub routes: Vec<Route>,
    /// For each route, what its recipients are refused with.
    pub refusals: Vec<Option<Reply>>,
    pub harmless: Vec<Pattern>,
    /// The upstream's name, if it is another machine.
    pub remote_host: Option<String>,
    /// The connection to the upstream begins with TLS.
    pub upstream_has_tls: bool,
}

impl Smtp {
    pub fn link(&self, context: &Context) -> Result<(Config, Server), Flaw> {
        let harmless = self.harmless.iter().flatten();
        let mut config = Config {
            harmless: harmless.map(|pattern| pattern.0.clone()).collect(),
            ..Config::default()
        };
        for table in self.route.iter().flatten() {
            let (route, refusal) = table.route(self.upstream.is_some())?;
            if config.routes.iter().any(|it| it.request == route.request) {
                let why = "an earlier route has the same request, so this one would never match";
                return Err(table.request.flaw(why));
            }
            config.routes.push(route);
            config.refusals.push(refusal);
        }
        let server = match &self.upstream {
            Some(written) => context.upstream(written, &SCHEMES)?,
            None => Server::Stub,
        };
        if let Server::Outside { host, port, tls } = &server {
            let name = crate::Dialled::new(&host.to_string(), *port).host;
            config.remote_host = (!Context::is_this_machine(host)).then_some(name);
            config.upstream_has_tls = *tls;
        }
        Ok((config, server))
    }
}

impl RouteTable {
    fn route(&self, has_upstream: bool) -> Result<(Route, Option<Reply>), Flaw> {
        if let (Some(limit), None) = (&self.limit, &self.effect) {
            return Err(limit.flaw("`limit` needs an `effect`; without one the baseline sets it"));
        }
        let mut route = Route {
            effect: self.effect.clone().map(|template| template.0),
            limit: self.limit.as_ref().map_or(1, |limit| **limit),
            dedupe: match self.dedupe.clone() {
                Some(FlagOr::Template(key)) => Dedupe::By(key),
                None | Some(FlagOr::Flag(false)) => Dedupe::Never,
                Some(FlagOr::Flag(true)) => {
                    let why = "mail has no idempotency key; give `dedupe` a template, such as \
                               \"{header.Message-ID}\"";
                    return Err(self.request.flaw(why));
                }
            },
            point: self.point.clone().map(|template| template.0),
            ..Route::new(self.request.0.clone())
        };
        let is_foreign = |(source, _)| matches!(source, Source::Path | Source::Query);
        if route.templates().flat_map(Template::fields).any(is_foreign) {
            let why = "mail has no path or query; write {header.NAME}, {body.to} or {body.text}";
            return Err(self.request.flaw(why));
        }
        let Some(reply) = &self.reply else {
            return Ok((route, None));
        };
        let text = |usual: &str| reply.text.clone().unwrap_or_else(|| usual.to_owned());
        match reply.status.as_ref().map_or(250, |status| **status) {
            status @ 400..600 => return Ok((route, Some(Reply::new(status, &text("Refused"))))),
            250 if has_upstream => {
                return Err(reply.flaw("the upstream answers a message; take this `reply` out"));
            }
            250 => route.replies.push(text("")),
            _ => return Err(reply.flaw("a status is 250, or from 400 to 599")),
        }
        Ok((route, None))
    }
}
