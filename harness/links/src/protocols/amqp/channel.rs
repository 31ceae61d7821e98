//! What the link remembers of one channel, to know what its later commands mean: a delivery names
//! only its consumer, and an ack only a delivery's tag.

use std::collections::{BTreeMap, HashMap, VecDeque};

use amq_protocol::protocol::basic::{self, AMQPMethod as Basic};
use amq_protocol::protocol::{AMQPClass, channel, confirm, queue, tx};

use super::names::Purpose;
use super::state::Published;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Mode {
    #[default]
    Plain,
    Confirming,
    Transactional,
}

#[derive(Default)]
pub(super) struct Channel<'a> {
    pub mode: Mode,
    /// The code with which either side has closed it. The broker then answers no request on it.
    pub closed_with: Option<u16>,
    /// The messages whose fate is open: one, or those of a transaction.
    pub published: Vec<Published<'a>>,
    /// The name of the open transaction's first publish, or else of its first ack.
    pub first_staged: Option<String>,
    /// How many messages have gone to the broker to be confirmed.
    pub confirmed: u64,
    /// How many messages the link has nacked in the broker's place. The client's confirm tags are
    /// ahead of the broker's by that.
    pub refused: u64,
    /// An empty queue name stands for this one.
    last_declared: String,
    consumers: HashMap<String, Source>,
    /// Consumers that the broker has yet to give a tag.
    untagged: VecDeque<Source>,
    gets: VecDeque<Source>,
    unacked: BTreeMap<u64, Delivered>,
}

/// Where a client takes messages from.
#[derive(Clone)]
pub(super) struct Source {
    pub queue: String,
    pub is_acked: bool,
}

#[derive(Clone)]
pub(super) struct Delivered {
    pub queue: String,
    pub purpose: Purpose,
    pub content: u64,
}

impl Channel<'_> {
    pub fn client_said(&mut self, method: &AMQPClass) {
        match method {
            AMQPClass::Channel(channel::AMQPMethod::Open(_)) => *self = Channel::default(),
            AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                self.closed_with = Some(close.reply_code);
            }
            AMQPClass::Confirm(confirm::AMQPMethod::Select(_)) => self.mode = Mode::Confirming,
            AMQPClass::Tx(tx::AMQPMethod::Select(_)) => self.mode = Mode::Transactional,
            AMQPClass::Tx(tx::AMQPMethod::Rollback(_)) => {
                self.published.clear();
                self.first_staged = None;
            }
            AMQPClass::Queue(queue::AMQPMethod::Declare(declare)) => {
                self.last_declared = declare.queue.to_string();
            }
            AMQPClass::Basic(Basic::Consume(consume)) => {
                let source = self.source(consume.queue.as_str(), consume.no_ack);
                match consume.consumer_tag.as_str() {
                    "" if consume.nowait => {}
                    "" => self.untagged.push_back(source),
                    tag => _ = self.consumers.insert(tag.to_owned(), source),
                }
            }
            AMQPClass::Basic(Basic::Get(get)) => {
                let source = self.source(get.queue.as_str(), get.no_ack);
                self.gets.push_back(source);
            }
            _ => {}
        }
    }

    pub fn broker_said(&mut self, method: &AMQPClass) {
        match method {
            AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                self.closed_with = Some(close.reply_code);
            }
            AMQPClass::Queue(queue::AMQPMethod::DeclareOk(declared)) => {
                self.last_declared = declared.queue.to_string();
            }
            AMQPClass::Basic(Basic::ConsumeOk(consumer)) => {
                let tag = consumer.consumer_tag.as_str();
                if !self.consumers.contains_key(tag) {
                    let source = self.untagged.pop_front();
                    self.consumers.extend(source.map(|it| (tag.to_owned(), it)));
                }
            }
            AMQPClass::Basic(Basic::GetEmpty(_)) => _ = self.gets.pop_front(),
            _ => {}
        }
    }

    pub fn queue<'q>(&'q self, given: &'q str) -> &'q str {
        match given {
            "" => &self.last_declared,
            given => given,
        }
    }

    fn source(&self, queue: &str, no_ack: bool) -> Source {
        Source {
            queue: self.queue(queue).to_owned(),
            is_acked: !no_ack,
        }
    }

    /// That of this consumer's delivery, or with none that of the answer to a `basic.get`.
    pub fn source_of(&mut self, consumer: Option<&str>) -> Option<Source> {
        match consumer {
            Some(tag) => self.consumers.get(tag).cloned(),
            None => self.gets.pop_front(),
        }
    }

    pub fn await_ack(&mut self, tag: u64, delivered: Delivered) {
        self.unacked.insert(tag, delivered);
    }

    /// Forgets the deliveries that an ack, a nack or a reject is for, and returns the last of those
    /// that matter most.
    pub fn settle(&mut self, tag: u64, multiple: bool) -> Option<Delivered> {
        if !multiple {
            return self.unacked.remove(&tag);
        }
        // Zero stands for all.
        let later = match tag.checked_add(1).filter(|_| tag != 0) {
            Some(next) => self.unacked.split_off(&next),
            None => BTreeMap::new(),
        };
        let settled = std::mem::replace(&mut self.unacked, later).into_values();
        settled.max_by_key(|delivered| delivered.purpose == Purpose::Work)
    }

    /// Notes that a message has come back, and says whether its publisher asked for that.
    pub fn note_return(&mut self, returned: &basic::Return, body_hash: u64) -> bool {
        let found = self.published.iter_mut().find(|it| {
            !it.was_returned
                && it.body_hash == body_hash
                && it.method.exchange == returned.exchange
                && it.method.routing_key == returned.routing_key
        });
        found.is_none_or(|published| {
            published.was_returned = true;
            published.method.mandatory
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_consumer_that_waits_for_no_tag_does_not_take_the_next_ones() {
        let mut channel = Channel::default();
        for (queue, nowait) in [("unheard", true), ("orders", false)] {
            let consume = basic::Consume {
                queue: queue.into(),
                nowait,
                ..Default::default()
            };
            channel.client_said(&AMQPClass::Basic(Basic::Consume(consume)));
        }
        let tagged = basic::ConsumeOk {
            consumer_tag: "c".into(),
        };
        channel.broker_said(&AMQPClass::Basic(Basic::ConsumeOk(tagged)));
        assert_eq!(channel.source_of(Some("c")).unwrap().queue, "orders");
    }
}
