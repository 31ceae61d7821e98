//! What the connections of one link share in a trial: its routes, the effects that it has counted,
//! and what it knows of the broker's queues.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use amq_protocol::protocol::{AMQPClass, basic, exchange, queue};

use super::command::Content;
use super::message::Message;
use super::pattern::Pattern;
use crate::routing::{self, Contents, Provider, Routed};
use crate::{Counted, Gate, Ticket};

pub(super) type Route = routing::Route<Pattern, String>;

#[derive(Default)]
pub(super) struct Config {
    pub routes: Vec<Route>,
    pub harmless: Vec<Pattern>,
}

pub(super) struct LinkState {
    config: Arc<Config>,
    counted: Counted,
    provider: RefCell<Provider<String>>,
    /// The queues that the trial has declared.
    queues: RefCell<HashSet<String>>,
    /// The exchanges to which it has bound something.
    bound_exchanges: RefCell<HashSet<String>>,
}

/// A message on its way to the broker.
pub(super) struct Published<'a> {
    pub routed: Routed<'a, Pattern, String>,
    pub contents: Contents,
    pub method: basic::Publish,
    pub body_hash: u64,
    /// The broker had no queue for it.
    pub was_returned: bool,
}

impl LinkState {
    pub fn new(config: Arc<Config>, counted: Counted) -> LinkState {
        LinkState {
            config,
            counted,
            provider: RefCell::default(),
            queues: RefCell::default(),
            bound_exchanges: RefCell::default(),
        }
    }

    pub fn route(&self, method: &basic::Publish, content: &Content, gate: &Gate) -> Published<'_> {
        let message = Message::new(
            method.exchange.as_str(),
            method.routing_key.as_str(),
            content,
        );
        // This learns the message's credentials, so it comes before a route can quote any.
        let mut contents = message.contents(gate);
        if self.counted == Counted::Declared {
            contents.inferred = None;
        }
        let mut routed = Routed::new(&message, &self.config.routes, &self.config.harmless, gate);
        routed.has_usual_effect = true;
        Published {
            routed,
            contents,
            method: method.clone(),
            body_hash: content.body_hash,
            was_returned: false,
        }
    }

    /// Counts the effect of a message that the broker has taken.
    pub fn count(&self, taken: Published, ticket: &Ticket) {
        let mut provider = self.provider.borrow_mut();
        provider.accepted(&taken.routed, taken.contents, ticket);
    }

    pub fn learn_topology(&self, method: &AMQPClass) {
        let (known, name) = match method {
            AMQPClass::Queue(queue::AMQPMethod::Declare(it)) if !it.passive => {
                (&self.queues, &it.queue)
            }
            AMQPClass::Queue(queue::AMQPMethod::DeclareOk(it)) => (&self.queues, &it.queue),
            AMQPClass::Queue(queue::AMQPMethod::Bind(it)) => (&self.bound_exchanges, &it.exchange),
            AMQPClass::Exchange(exchange::AMQPMethod::Bind(it)) => {
                (&self.bound_exchanges, &it.source)
            }
            _ => return,
        };
        known.borrow_mut().insert(name.to_string());
    }

    /// Whether the trial has set up the queues for this address. If not, that is left to a consumer
    /// which is no part of the scenario, and the lack of a queue says nothing about the message.
    pub fn has_topology_for(&self, publish: &basic::Publish) -> bool {
        match publish.exchange.as_str() {
            "" => self.queues.borrow().contains(publish.routing_key.as_str()),
            exchange => self.bound_exchanges.borrow().contains(exchange),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn asking_whether_a_queue_is_there_does_not_set_it_up() {
        let state = LinkState::new(Arc::default(), Counted::Inferred);
        let publish = basic::Publish {
            routing_key: "orders".into(),
            ..Default::default()
        };
        for passive in [true, false] {
            let declare = queue::Declare {
                queue: "orders".into(),
                passive,
                ..Default::default()
            };
            state.learn_topology(&AMQPClass::Queue(queue::AMQPMethod::Declare(declare)));
            assert_eq!(state.has_topology_for(&publish), !passive);
        }
    }
}
