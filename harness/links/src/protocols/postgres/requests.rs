//! Gathers the caller's messages into units: up to a Sync, a Flush or a Query.

use std::collections::HashMap;

use super::dialect::DIALECT;
use super::message::{HEADER, Message, string};
use super::parameters;
use super::replies::{End, Expected};
use crate::core::relay::Values;
use crate::protocols::sql::{Catalog, Replica, Session, Statement, Unit};

pub(super) const TAGS: &[u8] = b"BCDEFHPQSXcdfp";
const SYNC: &[u8] = b"S\0\0\0\x04";
/// Portals end with their transaction, so only a leak makes this many.
const MOST_PORTALS: usize = 10_000;
/// The functions that open a large object, close it, read it, or seek in it.
const READING_FUNCTIONS: [u32; 7] = [952, 953, 954, 956, 958, 3170, 3171];

/// Where a statement is in its unit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    /// The length of the messages before its own.
    pub bytes: u64,
    /// How many replies those messages get.
    pub replies: usize,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// An Execute or a Sync.
    Extended,
    /// A part of a Query, after this much text and this many statements.
    Text {
        offset: usize,
        index: usize,
    },
    FunctionCall,
}

pub(super) struct Requests {
    pub session: Session<Place>,
    /// What each portal runs, and its parameters.
    portals: HashMap<Vec<u8>, (Statement, Values)>,
    /// The place of the next message.
    next: Place,
}

const START: Place = Place {
    bytes: 0,
    replies: 0,
    form: Form::Extended,
};

impl Requests {
    pub fn new(catalog: Catalog) -> Self {
        Requests {
            session: Session::new(DIALECT, catalog),
            portals: HashMap::new(),
            next: START,
        }
    }

    /// Adds a message to the unit. If that ends it, says what it is and which replies it gets.
    /// `following` is what has arrived behind the message.
    pub fn add(
        &mut self,
        message: &Message,
        following: &[u8],
    ) -> Option<(Option<Unit<Place>>, Expected)> {
        let place = self.next;
        self.next.bytes += (HEADER + message.length) as u64;
        let end = match message.tag {
            b'Q' => {
                let statements = self
                    .session
                    .parser
                    .parse(string(message.head).0, message.rest);
                for (index, statement) in statements.iter().enumerate() {
                    let form = Form::Text {
                        offset: statement.offset,
                        index,
                    };
                    self.session
                        .execute(statement, &Values::default(), Place { form, ..place });
                }
                End::Query
            }
            // Large objects are read and written this way. Only a number says which function is
            // called.
            b'F' => {
                let reads = READING_FUNCTIONS
                    .iter()
                    .any(|id| message.head.starts_with(&id.to_be_bytes()));
                let statement = Statement::unread(
                    "FUNCTION",
                    if reads {
                        Replica::Runs
                    } else {
                        Replica::Refuses
                    },
                );
                let mut parameters = Values::default();
                parameters.add(message.head);
                if let Some(rest) = message.rest {
                    parameters.add_hashed(rest);
                }
                self.session.execute(
                    &statement,
                    &parameters,
                    Place {
                        form: Form::FunctionCall,
                        ..place
                    },
                );
                End::Query
            }
            b'S' => {
                self.session.commit_implicit(place);
                End::Sync
            }
            // pg8000 sends the two together, so no fault can come between its statement and the
            // commit.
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
        Some((
            self.session.end_unit(),
            Expected {
                replies: place.replies,
                end,
            },
        ))
    }

    fn extended(&mut self, message: &Message, place: Place) {
        let (name, rest) = string(message.head);
        match (message.tag, name) {
            (b'P', _) => {
                let statement = self.session.parser.parse_one(string(rest).0, message.rest);
                self.session.parser.prepare(name, statement);
            }
            (b'B', _) => {
                if self.portals.len() >= MOST_PORTALS {
                    self.portals.clear();
                }
                let (statement, parameters) = string(rest);
                let mut parameters = parameters::values(parameters);
                if let Some(rest) = message.rest {
                    parameters.add_hashed(rest);
                }
                self.portals.insert(
                    name.to_vec(),
                    (self.session.parser.prepared(statement), parameters),
                );
            }
            (b'E', _) => match self.portals.get(name) {
                Some((statement, parameters)) => self.session.execute(statement, parameters, place),
                None => self.session.execute(
                    &Statement::unread("EXECUTE", Replica::Decides),
                    &Values::default(),
                    place,
                ),
            },
            (b'C', [b'S', name @ ..]) => self.session.parser.forget(name),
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
