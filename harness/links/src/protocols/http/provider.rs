//! What the server behind a link is taken to remember: its effects, its idempotency keys and its
//! read-only tools.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use atmostonce_model::{Assumption, Counting, Field};
use serde_json::Value;

use super::dialect::{self, Access};
use super::head::RequestHead;
use super::key::{Key, Scope};
use super::meaning::{self, Meaning};
use super::{Config, Reply};
use crate::{Ticket, fingerprint};

#[derive(Default)]
pub(super) struct Provider {
    keys: HashMap<(Scope, String), Keyed>,
    happened: HashSet<String>,
    /// Those of PUT and DELETE, each with the first request to it.
    targets: HashMap<u64, u64>,
    read_only_tools: HashSet<String>,
}

/// The first request under a key.
pub(super) struct Keyed {
    /// What a repeat must share with it: on a stub the request, and behind an upstream its effect.
    pub content: u64,
    pub reply: Reply,
    pub setback: Option<Setback>,
}

/// What a fault has left under a key, for the tries that follow.
pub(super) enum Setback {
    InFlight,
    Stored500 {
        until: Duration,
        lifts: u32,
        tries_left: u32,
    },
}

/// A call that the server has accepted.
pub(super) struct Accepted<'a> {
    pub call: &'a Meaning<'a>,
    pub head: &'a RequestHead,
    /// The hash of its body, if that was not looked into.
    pub streamed: u64,
}

impl Provider {
    pub fn has_happened(&self, effect: &str) -> bool {
        self.happened.contains(effect)
    }

    pub fn is_read_only(&self, tool: &str) -> bool {
        self.read_only_tools.contains(tool)
    }

    /// Learns from a message of the server's.
    pub fn hear(&mut self, message: &Value) {
        self.read_only_tools
            .extend(dialect::read_only_tools(message).map(str::to_owned));
    }

    pub fn under(&mut self, key: &Key) -> Option<&mut Keyed> {
        self.keys.get_mut(&(key.scope.clone(), key.value.clone()))
    }

    pub fn remember(&mut self, key: &Key, content: u64, reply: Reply) {
        self.keys.insert(
            (key.scope.clone(), key.value.clone()),
            Keyed {
                content,
                reply,
                setback: None,
            },
        );
    }

    /// Counts the effect of a call that an upstream has accepted, unless it has seen its key.
    pub fn accepted_upstream(&mut self, accepted: &Accepted, config: &Config, ticket: &Ticket) {
        let Accepted { call, head, .. } = accepted;
        let is_tool = config.counts_tools
            && config.routes.is_empty()
            && matches!(call.access, Access::Tool(_));
        if !is_tool && !matches!(call.effect, Ok(Some(_))) {
            return;
        }
        if let Some(key) = call.honoured_key() {
            let address = Scope::Address(format!("{} {}", call.operation(), head.path()));
            let scope = if key.scope == Scope::Link {
                address
            } else {
                key.scope.clone()
            };
            let key = Key {
                scope,
                ..key.clone()
            };
            let effect = fingerprint(&[call
                .effect
                .iter()
                .flatten()
                .next()
                .map_or(&[], String::as_bytes)]);
            match self.under(&key) {
                None => self.remember(&key, effect, Reply::default()),
                Some(first) if first.content == effect => return note_reliance(call, &key, ticket),
                Some(_) => {
                    let what = format!(
                        "On `{}`, two effects of `{}`",
                        ticket.gate.link(),
                        call.operation()
                    );
                    let message = format!(
                        "{what} have one value in {}. Give each a key of its own.",
                        key.place
                    );
                    return meaning::complain(ticket.gate, &message);
                }
            }
        }
        self.act(accepted, config, ticket);
    }

    /// Counts the effect that the call's route names, or with no routes the one that it is taken to
    /// have.
    pub fn act(
        &mut self,
        Accepted {
            call,
            head,
            streamed,
        }: &Accepted,
        config: &Config,
        ticket: &Ticket,
    ) {
        if let (Some(route), Ok(Some(name))) = (call.route, &call.effect) {
            let of_route = format!("{} {}", ticket.gate.link(), route.request);
            ticket.effect(
                name,
                Counting::Named {
                    limit: route.limit,
                    route: Some(of_route),
                },
            );
            self.happened.insert(name.clone());
        }
        if !config.routes.is_empty() || !call.write || ticket.visit.is_none() {
            return;
        }
        match head.method.as_str() {
            "POST" | "PATCH" | "GET" => {
                ticket.effect(
                    &call.operation(),
                    Counting::Assumed(call.assumption(head, *streamed)),
                );
            }
            // It only ends an MCP session.
            "DELETE" if head.headers.get("mcp-session-id").is_some() => {}
            "PUT" | "DELETE" => {
                let request = call.assumption(head, *streamed);
                let values = Field::digest(&request.fields);
                match self.targets.entry(meaning::target(head)) {
                    Entry::Vacant(first) => {
                        first.insert(values);
                        ticket.effect(
                            &call.operation(),
                            Counting::Target(Assumption {
                                certain: true,
                                ..request
                            }),
                        );
                    }
                    Entry::Occupied(first) if *first.get() != values => ticket.amend(|visit| {
                        visit.unjudged.push(format!(
                            "{} (another body for the same target)",
                            visit.point.operation
                        ));
                    }),
                    Entry::Occupied(_) => {}
                }
            }
            _ => {}
        }
    }
}

/// Says that a repeat had no effect only because of its key.
pub(super) fn note_reliance(call: &Meaning, key: &Key, ticket: &Ticket) {
    ticket.gate.injector.note(format!(
        "This assumes that the provider behind `{}` honours {} on `{}`. If it does not, give that route \
         `dedupe = false`.",
        ticket.gate.link(),
        key.place,
        call.operation()
    ));
}
