//! Knows when the server has said all that it will about a unit.

use atmostonce_model::Answer;

use super::message::{Message, string};
use crate::core::relay::Awaits;

pub(super) const TAGS: &[u8] = b"123ACDEGHIKNRSTVWZcdnstv";

/// What ends a unit, and so its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    /// ReadyForQuery.
    Sync,
    /// ReadyForQuery, unless an earlier message has failed: then the server skips the Query too.
    Query,
    /// The reply to the last message, or an error.
    Flush,
    /// The server closes the connection.
    Close,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Expected {
    /// One for each Parse, Bind, Describe, Execute and Close.
    pub replies: usize,
    pub end: End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    Password,
    Rows,
    /// A COPY that an Execute began has ignored its Sync, and needs another.
    SyncOrFlush,
}

#[derive(Default)]
pub(super) struct Replies {
    expected: Option<Expected>,
    input: Option<Input>,
    /// A message has failed, and the server ignores all up to the next Sync.
    pub skipping: bool,
    /// How many of the unit's messages have been answered, and then how many statements of its
    /// Query.
    pub answered: usize,
    /// The first error's SQLSTATE.
    error: Option<String>,
    /// The last CommandComplete's tag.
    completed: Vec<u8>,
}

impl Replies {
    pub fn expect(&mut self, expected: Expected) {
        self.answered = 0;
        self.error = None;
        self.completed.clear();
        let silent = match expected.end {
            End::Sync | End::Close => false,
            End::Query => self.skipping,
            End::Flush => self.skipping || expected.replies == 0,
        };
        self.expected = Some(expected).filter(|_| !silent);
    }

    pub fn awaits(&self) -> Awaits {
        match (self.expected, self.input) {
            (None, _) => Awaits::Nobody,
            (Some(_), None) => Awaits::Server,
            (Some(_), Some(_)) => Awaits::Caller,
        }
    }

    pub fn server_said(&mut self, message: &Message) {
        let Some(expected) = &mut self.expected else {
            return;
        };
        let mut over = false;
        match message.tag {
            // AuthenticationOk and the last message of SASL want no answer.
            b'R' if !matches!(message.head, [0, 0, 0, 0 | 12, ..]) => {
                self.input = Some(Input::Password)
            }
            b'G' | b'W' => self.input = Some(Input::Rows),
            b'1' | b'2' | b'3' | b'T' | b'n' | b'C' | b'I' | b's' => {
                if message.tag == b'C' {
                    message.head.clone_into(&mut self.completed);
                }
                self.answered += usize::from(expected.replies > 0 || message.tag == b'C');
                expected.replies = expected.replies.saturating_sub(1);
                over = expected.replies == 0 && expected.end == End::Flush;
            }
            b'E' => {
                self.error.get_or_insert_with(|| sqlstate(message.head));
                self.skipping = expected.replies > 0;
                over = self.skipping && matches!(expected.end, End::Flush | End::Query);
            }
            b'Z' => {
                self.skipping = false;
                over = true;
            }
            _ => {}
        }
        if over {
            (self.expected, self.input) = (None, None);
        }
    }

    pub fn caller_said(&mut self, tag: u8) {
        let (Some(expected), Some(input)) = (&mut self.expected, self.input) else {
            return;
        };
        self.input = match (input, tag) {
            (Input::Password, _) => None,
            (Input::Rows, b'c' | b'f') => (expected.replies > 0).then_some(Input::SyncOrFlush),
            (Input::SyncOrFlush, b'S' | b'H') => {
                expected.end = if tag == b'S' { End::Sync } else { End::Flush };
                None
            }
            _ => Some(input),
        };
        if self.input.is_none() && self.skipping && expected.end == End::Flush {
            self.expected = None;
        }
    }

    /// A tag ends with its number of rows.
    pub fn found_nothing(&self) -> bool {
        string(&self.completed).0.ends_with(b" 0")
    }

    pub fn answer(&self) -> Answer {
        let text = match (&self.error, string(&self.completed).0) {
            (Some(code), _) => format!("error {code}"),
            (None, []) => "ok".to_owned(),
            (None, tag) => tag[..tag.len().min(40)].escape_ascii().to_string(),
        };
        Answer {
            text,
            success: self.error.is_none(),
        }
    }
}

pub(super) fn sqlstate(fields: &[u8]) -> String {
    let code = fields
        .split(|&byte| byte == 0)
        .find_map(|field| field.strip_prefix(b"C"))
        .unwrap_or_default();
    code[..code.len().min(5)].escape_ascii().to_string()
}
