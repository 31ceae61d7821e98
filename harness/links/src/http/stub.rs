//! The stub provider: counts effects, honours idempotency keys, and answers look-ups.

use std::collections::{HashMap, HashSet};

use atmostonce_model::Counting;

use super::request::{Meaning, Request};
use super::{Config, Dedupe, Reply};
use crate::Ticket;

#[derive(Default)]
pub(super) struct Provider {
    /// By operation and key: the first request's body hash, and its reply.
    keys: HashMap<(String, String), (u64, Reply)>,
    happened: HashSet<String>,
}

impl Provider {
    /// Acts on a request that has been read to its end.
    pub fn answer(&mut self, request: &Request, config: &Config, ticket: &Ticket) -> Reply {
        let meaning = &request.meaning;
        if meaning.route.is_none() && !config.routes.is_empty() && !meaning.harmless {
            let (link, operation) = (ticket.gate.link(), &meaning.operation);
            let why = format!("The stub `{link}` answered 404 to `{operation}`: no route matches it.");
            ticket.gate.conductor.note(why.clone());
            return Reply::error(404, &why);
        }
        match (&meaning.effect, &meaning.lookup) {
            (Err(missing), _) | (_, Err(missing)) => return Reply::error(400, missing),
            (_, Ok(Some(effect))) if !self.happened.contains(effect) => return Reply::error(404, "not found"),
            _ => {}
        }
        if let Some((first_body, first_reply)) = self.seen(meaning, ticket) {
            if *first_body == request.body.outline.hash() {
                return first_reply.clone();
            }
            return Reply::error(422, "this idempotency key was used before, with another body");
        }
        let reply = meaning.route.and_then(|route| route.reply.clone()).unwrap_or_default();
        if config.routes.is_empty() && !meaning.harmless && ["POST", "PATCH"].contains(&request.head.method.as_str()) {
            ticket.effect(&meaning.operation, Counting::Assumed);
        }
        self.act(meaning, (request.body.outline.hash(), reply.clone()), ticket);
        reply
    }

    /// Counts the effect that a route names, if the upstream accepted the request.
    pub fn answered_upstream(&mut self, meaning: &Meaning, status: u16, ticket: &Ticket) {
        if status < 400 && matches!(meaning.effect, Ok(Some(_))) && self.seen(meaning, ticket).is_none() {
            self.act(meaning, Default::default(), ticket);
        }
    }

    fn act(&mut self, meaning: &Meaning, first: (u64, Reply), ticket: &Ticket) {
        if let (Some(route), Ok(Some(name))) = (meaning.route, &meaning.effect) {
            let of_route = format!("{} {}", ticket.gate.link(), route.request);
            ticket.effect(name, Counting::Named { limit: route.limit, route: Some(of_route) });
            self.happened.insert(name.clone());
        }
        self.keys.extend(key_of(meaning).map(|key| (key, first)));
    }

    fn seen(&self, meaning: &Meaning, ticket: &Ticket) -> Option<&(u64, Reply)> {
        let first = self.keys.get(&key_of(meaning)?)?;
        let key = match meaning.route.map(|route| &route.dedupe) {
            Some(Dedupe::By(template)) => format!("the idempotency key {template}"),
            _ => "the Idempotency-Key header".to_owned(),
        };
        ticket.gate.conductor.note(format!(
            "This assumes that the provider behind `{}` honours {key} on `{}`. If it does not, give that route \
             `dedupe = false`.",
            ticket.gate.link(),
            meaning.operation
        ));
        Some(first)
    }
}

fn key_of(meaning: &Meaning) -> Option<(String, String)> {
    let honoured = meaning.write && !meaning.route.is_some_and(|route| matches!(route.dedupe, Dedupe::Never));
    Some((meaning.operation.clone(), meaning.key.clone().filter(|_| honoured)?))
}
