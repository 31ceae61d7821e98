//! Counts the effects of the requests that a provider has accepted: those that routes name, and
//! with no routes those that are inferred.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use atmostonce_model::{Assumption, Counting, Field};

use super::reply::StubReply;
use super::routed::Routed;
use crate::core::gate::Ticket;

/// What is known of a request once all of it has been read.
#[derive(Debug, Clone)]
pub struct Contents {
    /// The same for a request and its retries.
    pub hash: u64,
    /// Its values, but for those that tell one try from the next, such as times and signatures.
    pub fields: Vec<Field>,
    /// A hash of where exactly it went, if the operation's name leaves that open.
    pub address: u64,
    /// Its effect, where [one is inferred](Routed::infers_effect).
    pub inferred: Option<Inferred>,
}

#[derive(Debug, Clone)]
pub enum Inferred {
    /// Each such request has an effect.
    Each(Assumption),
    /// Only the first to the target with this hash has, as when a thing is set or deleted.
    PerTarget(u64, Assumption),
}

impl Contents {
    /// Those of a request that is one value, and has an effect each time.
    pub fn of(request: &[u8]) -> Contents {
        let hash = crate::fingerprint(&[request]);
        let fields = vec![Field::new("", request)];
        let assumption = Assumption {
            content: hash,
            fields: fields.clone(),
            certain: true,
        };
        Contents {
            hash,
            fields,
            address: 0,
            inferred: Some(Inferred::Each(assumption)),
        }
    }
}

#[derive(Default)]
pub(super) struct EffectLog {
    named: HashSet<String>,
    /// Each target, with the values of the first request to it.
    targets: HashMap<u64, u64>,
}

impl EffectLog {
    pub fn has(&self, effect: &str) -> bool {
        self.named.contains(effect)
    }

    pub fn count<P: Display, R: StubReply>(
        &mut self,
        call: &Routed<P, R>,
        inferred: Option<Inferred>,
        ticket: &Ticket,
    ) {
        if let (Some(route), Ok(Some(name))) = (call.route, &call.effect) {
            let limit = route.limit;
            let route = Some(format!("{} {}", ticket.gate.link(), route.request));
            ticket.effect(name, Counting::Named { limit, route });
            self.named.insert(name.clone());
        }
        match inferred.filter(|_| call.infers_effect() && ticket.visit.is_some()) {
            None => {}
            Some(Inferred::Each(request)) => ticket.effect(&call.name, Counting::Assumed(request)),
            Some(Inferred::PerTarget(target, request)) => {
                let values = Field::digest(&request.fields);
                match self.targets.entry(target) {
                    Entry::Vacant(first) => {
                        first.insert(values);
                        ticket.effect(&call.name, Counting::Target(request));
                    }
                    Entry::Occupied(first) if *first.get() != values => ticket.amend(|visit| {
                        let name = &visit.point.operation;
                        let other = format!("{name} (another body for the same target)");
                        visit.unjudged.push(other);
                    }),
                    Entry::Occupied(_) => {}
                }
            }
        }
    }
}
