//! Gathers the caller's messages into units: up to a Sync, a Flush or a Query.

use std::collections::HashMap;

use super::message::{HEADER, Message, string};
use super::replies::{End, Expected};
use crate::relay::hash;
use crate::sql::{Dialect, Session, Statement, Unit};

pub(super) const TAGS: &[u8] = b"BCDEFHPQSXcdfp";
const SYNC: &[u8] = b"S\0\0\0\x04";
/// Portals end with their transaction, so only a leak makes this many.
const MOST_PORTALS: usize = 10_000;

/// Where a statement is in its unit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    /// The length of the messages before its own.
    pub bytes: u64,
    /// How many replies those messages get.
    pub replies: usize,
    /// In a Query, the length of the text before it.
    pub text: Option<usize>,
}

pub(super) struct Requests {
    pub session: Session<Place>,
    /// What each portal runs, and a hash of its parameters.
    portals: HashMap<Vec<u8>, (Statement, u64)>,
    /// The place of the next message.
    next: Place,
}

const START: Place = Place { bytes: 0, replies: 0, text: None };

impl Requests {
    pub fn new() -> Self {
        Requests { session: Session::new(Dialect::Postgres), portals: HashMap::new(), next: START }
    }

    /// Adds a message to the unit. If that ends it, says what it is and which replies it gets. `following`
    /// is what has arrived behind the message.
    pub fn add(&mut self, message: &Message, following: &[u8]) -> Option<(Option<Unit<Place>>, Expected)> {
        let place = self.next;
        self.next.bytes += (HEADER + message.length) as u64;
        let end = match message.tag {
            b'Q' => {
                for statement in self.session.parse(string(message.head).0, message.is_whole()) {
                    self.session.execute(&statement, 0, Place { text: Some(statement.offset), ..place });
                }
                End::Query
            }
            // Large objects are read and written this way. Only a number says which function is called.
            b'F' => {
                let parameters = hash((message.head, message.length));
                self.session.execute(&Statement::unread("FUNCTION"), parameters, Place { text: Some(0), ..place });
                End::Query
            }
            b'S' => {
                self.session.commit_implicit(place);
                End::Sync
            }
            // pg8000 sends the two together, so no fault can come between its statement and the commit.
            b'H' if following.starts_with(SYNC) => return None,
            b'H' => End::Flush,
            b'X' => End::Close,
            // The rest of a COPY that has failed, which the server ignores.
            b'c' | b'd' | b'f' | b'p' if place.bytes == 0 => End::Flush,
            b'c' | b'd' | b'f' | b'p' => return None,
            _ => {
                self.extended(message, place);
                self.next.replies += 1;
                return None;
            }
        };
        self.next = START;
        Some((self.session.end_unit(), Expected { replies: place.replies, end }))
    }

    fn extended(&mut self, message: &Message, place: Place) {
        let (name, rest) = string(message.head);
        match (message.tag, name) {
            (b'P', _) => {
                let statement = self.session.parse_one(string(rest).0, message.is_whole());
                self.session.prepare(name, statement);
            }
            (b'B', _) => {
                if self.portals.len() >= MOST_PORTALS {
                    self.portals.clear();
                }
                let (statement, parameters) = string(rest);
                let parameters = hash((parameters, message.length - message.head.len()));
                self.portals.insert(name.to_vec(), (self.session.prepared(statement), parameters));
            }
            (b'E', _) => match self.portals.get(name) {
                Some((statement, parameters)) => self.session.execute(statement, *parameters, place),
                None => self.session.execute(&Statement::unread("EXECUTE"), 0, place),
            },
            (b'C', [b'S', name @ ..]) => self.session.forget(name),
            (b'C', [b'P', name @ ..]) => _ = self.portals.remove(name),
            _ => {}
        }
    }

    /// Takes the server's word on whether a transaction is open.
    pub fn set_open(&mut self, open: bool) {
        self.session.set_open(open);
        if !open {
            self.portals.clear();
        }
    }
}
