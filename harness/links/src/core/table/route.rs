//! `[[TABLE.NAME.route]]`, for a protocol with its own kind of request and of reply.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::Deserialize;

use super::flaw::Flaw;
use super::values::{At, FlagOr, Parsed};
use crate::routing::{Dedupe, Route, Template};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RouteWith{T}")]
pub(crate) struct RouteTable<T> {
    /// An operation, or its first words.
    request: At<String>,
    /// The effect's name, as a template.
    effect: Option<Parsed<Template>>,
    /// How often each effect may happen. 1 by default.
    limit: Option<At<u32>>,
    /// The template of the idempotency key, or false if none is honoured.
    dedupe: Option<FlagOr<Template>>,
    /// The link answers with this. Its texts may use the request's templates, and {generated.id}.
    reply: Option<At<T>>,
    /// Different requests get these in turn. One that is sent again gets the same reply again.
    replies: Option<At<Vec<At<T>>>>,
    /// An effect's template. The route answers "not found" until that effect has happened.
    lookup: Option<Parsed<Template>>,
    /// A template added to the point's name, to tell concurrent calls apart.
    point: Option<Parsed<Template>>,
}

impl<T> RouteTable<T> {
    /// `pattern` reads a route's `request`, and is shown its templates so that it can refuse them.
    pub fn read_all<P: Display + PartialEq, R>(
        tables: &[RouteTable<T>],
        pattern: impl Fn(&str, &[&Template]) -> Result<P, String>,
        reply: impl Fn(&At<T>) -> Result<R, Flaw>,
    ) -> Result<Vec<Route<P, R>>, Flaw> {
        let mut routes: Vec<Route<P, R>> = Vec::new();
        for table in tables {
            let bare = table.bare_route()?;
            let request = pattern(&table.request, &Vec::from_iter(bare.templates()));
            let request = request.map_err(|why| table.request.flaw(why))?;
            if routes.iter().any(|earlier| earlier.request == request) {
                let why = "an earlier route has the same request, so this one would never match";
                return Err(table.request.flaw(why));
            }
            let replies = table.reply_tables()?.iter().map(&reply);
            routes.push(Route {
                request,
                replies: replies.collect::<Result<_, _>>()?,
                effect: bare.effect,
                limit: bare.limit,
                dedupe: bare.dedupe,
                lookup: bare.lookup,
                point: bare.point,
            });
        }
        Ok(routes)
    }

    fn bare_route(&self) -> Result<Route<(), ()>, Flaw> {
        if let (Some(limit), None) = (&self.limit, &self.effect) {
            let why = "`limit` needs an `effect`: a route has an effect only if it names one";
            return Err(limit.flaw(why));
        }
        let template = |written: &Option<Parsed<Template>>| written.clone().map(|it| it.0);
        Ok(Route {
            effect: template(&self.effect),
            limit: self.limit.as_ref().map_or(1, |limit| **limit),
            dedupe: match self.dedupe.clone() {
                None | Some(FlagOr::Flag(true)) => Dedupe::IdempotencyKey,
                Some(FlagOr::Flag(false)) => Dedupe::Never,
                Some(FlagOr::Template(key)) => Dedupe::By(key),
            },
            lookup: template(&self.lookup),
            point: template(&self.point),
            ..Route::new(())
        })
    }

    fn reply_tables(&self) -> Result<&[At<T>], Flaw> {
        match (&self.reply, &self.replies) {
            (one, None) => Ok(one.as_slice()),
            (None, Some(many)) if !many.is_empty() => Ok(many),
            (None, Some(none)) => Err(none.flaw("list a reply, or take `replies` out")),
            (Some(_), Some(many)) => {
                Err(many.flaw("a route has `reply` or `replies`; take one of them out"))
            }
        }
    }
}
