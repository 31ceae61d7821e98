//! Has the server raise an error in place of a statement.
//!
//! A forged ErrorResponse would leave the transaction alive, and a later COMMIT would succeed. So the link runs a
//! block that raises, and the server does the rest: it fails the transaction, and skips to the next Sync.

use std::io;

use super::Postgres;
use super::message::{HEADER, build};
use super::replies::{End, Expected};
use super::requests::Place;
use crate::relay::{Protocol, Queue, Refusal};
use crate::sql::Target;

/// The link's own statement and portal. The unnamed ones are the caller's.
const OURS: &[u8] = b"atmostonce\0";

impl Postgres {
    pub(super) fn raise(
        &mut self,
        why: Refusal,
        step: usize,
        request: &mut Queue,
        server: &mut Queue,
    ) -> io::Result<bool> {
        let Some((name, Target { place, commits })) = self.target.clone() else {
            return self.send(request, server).map(|()| false);
        };
        self.hiding = false;
        match step {
            0 if place.bytes > 0 => {
                request.move_some(place.bytes, server)?;
                server.push(&build(b'H', &[]))?;
                self.replies.expect(Expected { replies: place.replies, end: End::Flush });
            }
            0 => {}
            // Something has failed by itself, and the server will skip the statement anyway.
            _ if self.replies.skipping => return self.send(request, server).map(|()| false),
            1 => {
                self.hiding = true;
                let (messages, expected) = preparation(place, commits, &raising(why, &name));
                server.push(&messages)?;
                self.replies.expect(expected);
            }
            _ => {
                match place.text {
                    Some(length) => {
                        let before = request.front().get(HEADER..HEADER + length).filter(|_| !commits);
                        server
                            .push(&build(b'Q', &[before.unwrap_or_default(), raising(why, &name).as_bytes(), b"\0"]))?;
                        self.replies.expect(Expected { replies: 0, end: End::Query });
                    }
                    None => {
                        server.push(&execute())?;
                        request.move_all(server)?;
                        self.replies.expect(Expected { replies: 1, ..self.expected });
                    }
                }
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// What must run before the error, unseen by the caller. A real COMMIT that fails leaves no transaction to roll
/// back, so one is rolled back first.
fn preparation(place: Place, commits: bool, raising: &str) -> (Vec<u8>, Expected) {
    let flushed = |replies| Expected { replies, end: End::Flush };
    match (place.text, commits) {
        (Some(_), false) => (Vec::new(), flushed(0)),
        (Some(_), true) => (build(b'Q', &[b"ROLLBACK\0"]), Expected { replies: 0, end: End::Query }),
        (None, false) => ([bind(raising), build(b'H', &[])].concat(), flushed(BIND_REPLIES)),
        (None, true) => {
            ([bind("ROLLBACK"), execute(), bind(raising), build(b'H', &[])].concat(), flushed(2 * BIND_REPLIES + 1))
        }
    }
}

const BIND_REPLIES: usize = 4;

fn bind(text: &str) -> Vec<u8> {
    let messages: [_; BIND_REPLIES] = [
        build(b'C', &[b"P", OURS]),
        build(b'C', &[b"S", OURS]),
        build(b'P', &[OURS, text.as_bytes(), &[0; 3]]),
        build(b'B', &[OURS, OURS, &[0; 6]]),
    ];
    messages.concat()
}

fn execute() -> Vec<u8> {
    build(b'E', &[OURS, &[0; 4]])
}

fn raising(why: Refusal, operation: &str) -> String {
    let (code, message) = match why {
        Refusal::Abort => ("40001", "could not serialize access due to concurrent update".to_owned()),
        Refusal::ReadOnly => {
            // Only letters are taken, so nothing of the caller's can end the string.
            let verb: String = operation.chars().take_while(char::is_ascii_alphabetic).collect();
            ("25006", format!("cannot execute {verb} in a read-only transaction"))
        }
    };
    format!("DO $$BEGIN RAISE EXCEPTION '{message}' USING ERRCODE = '{code}'; END$$")
}
