//! Has the server raise an error in place of a statement, or decide what a replica would refuse.
//!
//! A forged ErrorResponse would leave the transaction alive, and a later COMMIT would succeed. So
//! the link puts statements of its own among the caller's, and hides their replies. After a block
//! that raises, the server does the rest: it fails the transaction, and skips what is left of the
//! unit.

use std::io;
use std::ops::Range;

use atmostonce_model::Answer;

use super::message::{HEADER, Message, build};
use super::replies::sqlstate;
use super::requests::{Form, Place};
use crate::core::relay::Queue;
use crate::protocols::sql::{Moment, Replica, Target, Unit};

/// The link's own statement and portal. The unnamed ones are the caller's.
const OURS: &[u8] = b"atmostonce\0";
/// How many replies one of the link's statements gets in the extended protocol.
pub(super) const REPLIES: usize = 5;
pub(super) const CONFLICT: &str = "could not serialize access due to concurrent update";
const READ_ONLY: &str = "SET transaction_read_only = on";
/// The transaction that has begun stays as it is, so a procedure can write until its first COMMIT.
pub(super) const READ_ONLY_AFTER_COMMIT: &str = "SET default_transaction_read_only = on";
pub(super) const WRITABLE_AGAIN: &str = "RESET default_transaction_read_only";

pub(super) enum Step {
    /// A statement of the link's, with a Sync of its own.
    Hidden(String),
    /// The caller's unit, with statements of the link's before these places.
    Request {
        statements: Vec<(Place, String)>,
        is_midway: bool,
    },
}

/// What the caller is not to see of the server's replies.
#[derive(Default)]
pub(super) enum Disguise {
    #[default]
    None,
    /// The replies with these numbers are to the link's statements.
    Replies(Vec<Range<usize>>),
    /// So are these, and a write that is refused as read-only is to be shown as a conflict.
    Midway(Vec<Range<usize>>),
    /// All are. The caller's own request had this answer.
    All(Answer),
}

impl Disguise {
    pub fn hides(&self, tag: u8, answered: usize) -> bool {
        match self {
            Disguise::None => false,
            Disguise::Midway(_) if tag == b'E' => true,
            Disguise::Replies(ours) | Disguise::Midway(ours) => {
                b"123CN".contains(&tag) && ours.iter().any(|range| range.contains(&answered))
            }
            Disguise::All(_) => b"123CNZ".contains(&tag),
        }
    }

    /// The body of the error to show for one that was hidden.
    pub fn reword(error: &Message) -> Vec<u8> {
        // Postgres 18 makes a pipeline a transaction block, so there the procedure's COMMIT fails
        // and rolls back.
        if matches!(&*sqlstate(error.head), "25006" | "2D000") {
            format!("SERROR\0VERROR\0C40001\0M{CONFLICT}\0\0").into_bytes()
        } else {
            error.head.to_vec()
        }
    }
}

/// If the procedure may not be replaced, it runs as it is: the caller must not get an error that is
/// the link's.
pub(super) fn replacing(definition: &str) -> String {
    let replace =
        format!("EXECUTE $atmostonce_1$CREATE OR REPLACE PROCEDURE {definition} $atmostonce_1$");
    format!("DO $atmostonce_2$BEGIN {replace}; EXCEPTION WHEN OTHERS THEN NULL; END$atmostonce_2$")
}

/// The statements that fail the target, each with the place that it goes before.
pub(super) fn failing(
    Target { place, moment }: Target<Place>,
    code: &str,
    message: &str,
) -> Vec<(Place, String)> {
    let raise = format!("DO $$BEGIN RAISE EXCEPTION '{message}' USING ERRCODE = '{code}'; END$$");
    // A real COMMIT that fails leaves no transaction to roll back.
    let rollback = (moment == Moment::Commit).then(|| "ROLLBACK".to_owned());
    rollback
        .into_iter()
        .chain([raise])
        .map(|sql| (place, sql))
        .collect()
}

pub(super) fn as_replica(unit: &Unit<Place>) -> Vec<(Place, String)> {
    let mut statements = Vec::new();
    for failure in &unit.on_replica {
        if failure.replica == Replica::Refuses {
            // Only letters are taken, so nothing of the caller's can end the string.
            let verb: String = failure
                .name
                .chars()
                .take_while(char::is_ascii_alphabetic)
                .collect();
            let message = format!("cannot execute {verb} in a read-only transaction");
            statements.extend(failing(failure.target, "25006", &message));
            break;
        }
        statements.push((failure.target.place, READ_ONLY.to_owned()));
    }
    statements
}

/// Sends a request with the link's statements put in.
pub(super) struct Splice<'a> {
    pub request: &'a mut Queue,
    pub server: &'a mut Queue,
    /// How much of the request has gone.
    pub sent: u64,
    /// How many replies have been added to those of the extended protocol.
    pub replies: usize,
    pub ours: Vec<Range<usize>>,
}

impl Splice<'_> {
    /// A Query or a function call can only be the last message of its unit.
    pub fn all(&mut self, statements: &[(Place, String)]) -> io::Result<()> {
        let in_messages = statements
            .iter()
            .take_while(|(place, _)| place.form == Form::Extended)
            .count();
        for (place, sql) in &statements[..in_messages] {
            self.send_up_to(place.bytes)?;
            self.server.push(&extended(sql))?;
            let first = place.replies + self.replies;
            self.ours.push(first..first + REPLIES);
            self.replies += REPLIES;
        }
        self.in_query(&statements[in_messages..])?;
        self.request.move_all(self.server)
    }

    fn in_query(&mut self, statements: &[(Place, String)]) -> io::Result<()> {
        let Some((query, sql)) = statements.first() else {
            return Ok(());
        };
        self.send_up_to(query.bytes)?;
        if query.form == Form::FunctionCall {
            self.request.clear();
            return self.server.push(&build(b'Q', &[sql.as_bytes(), b"\0"]));
        }
        self.request
            .move_some(HEADER as u64, &mut Queue::default())?;
        let added: usize = statements.iter().map(|(_, sql)| sql.len() + 1).sum();
        let length = (self.request.len() + added as u64 + 4) as u32;
        self.server
            .push(&[&b"Q"[..], &length.to_be_bytes()].concat())?;
        for (earlier, (place, sql)) in statements.iter().enumerate() {
            let Form::Text { offset, index } = place.form else {
                continue;
            };
            self.send_up_to(query.bytes + offset as u64)?;
            self.server.push(format!("{sql};").as_bytes())?;
            let reply = query.replies + self.replies + earlier + index;
            self.ours.push(reply..reply + 1);
        }
        Ok(())
    }

    fn send_up_to(&mut self, place: u64) -> io::Result<()> {
        let count = place.saturating_sub(self.sent);
        self.sent += count;
        self.request.move_some(count, self.server)
    }
}

pub(super) fn extended(sql: &str) -> Vec<u8> {
    let messages: [_; REPLIES] = [
        build(b'C', &[b"P", OURS]),
        build(b'C', &[b"S", OURS]),
        build(b'P', &[OURS, sql.as_bytes(), &[0; 3]]),
        build(b'B', &[OURS, OURS, &[0; 6]]),
        build(b'E', &[OURS, &[0; 4]]),
    ];
    messages.concat()
}
