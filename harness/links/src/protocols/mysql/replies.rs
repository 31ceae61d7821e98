//! Knows when the server has said all that it will about a command.

use atmostonce_model::Answer;

use super::handshake::Flags;
use super::packet::{FULL, Fields, Payload};
use crate::core::relay::{Awaits, Unspoken};

pub(super) const IN_TRANSACTION: usize = 1;
pub(super) const AUTOCOMMIT: usize = 1 << 1;
const MORE_RESULTS: usize = 1 << 3;
const CURSOR_EXISTS: usize = 1 << 6;
pub(super) const NO_BACKSLASH_ESCAPES: usize = 1 << 9;

/// What comes next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Next {
    #[default]
    Nothing,
    /// OK, an error, a result set, or a request for a file.
    Result,
    /// The caller's file for LOAD DATA LOCAL, up to an empty packet.
    File,
    Columns(usize),
    EndOfColumns,
    Rows,
    /// The reply to a prepare.
    Prepared,
    /// This many packets that need no reading.
    Packets(usize),
}

/// What a packet tells of the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum News {
    Status(usize),
    Error(usize),
    Prepared { id: u32, parameters: usize },
}

#[derive(Default)]
pub(super) struct Replies {
    pub next: Next,
    pub error: Option<usize>,
    /// A row has come, or has been changed.
    has_rows: bool,
}

impl Replies {
    pub fn expect(&mut self, next: Next) {
        *self = Replies {
            next,
            ..Replies::default()
        };
    }

    pub fn awaits(&self) -> Awaits {
        match self.next {
            Next::Nothing => Awaits::Nobody,
            Next::File => Awaits::Caller,
            _ => Awaits::Server,
        }
    }

    pub fn server_said(
        &mut self,
        payload: &Payload,
        agreed: Flags,
    ) -> Result<Option<News>, Unspoken> {
        let step = self
            .step(payload, agreed)
            .ok_or(Unspoken("a reply is cut short"))?;
        self.has_rows |= match (self.next, payload.head) {
            (Next::Result, [0x00, changed, ..]) => *changed != 0,
            (next, _) => next == Next::Rows && step.0 == Next::Rows,
        };
        self.next = step.0;
        if let Some(News::Error(code)) = step.1 {
            self.error = Some(code);
        }
        Ok(step.1)
    }

    fn step(&self, payload: &Payload, agreed: Flags) -> Option<(Next, Option<News>)> {
        let mut fields = Fields(payload.head.get(1..).unwrap_or_default());
        let eof = usize::from(!agreed.deprecate_eof());
        let ended = |status: usize| {
            (
                if status & MORE_RESULTS == 0 {
                    Next::Nothing
                } else {
                    Next::Result
                },
                Some(News::Status(status)),
            )
        };
        Some(match (self.next, payload.head.first()) {
            (_, Some(0xFF)) => (Next::Nothing, Some(News::Error(fields.integer(2)?))),
            (Next::Result, Some(0x00)) => ended(ok_status(fields)?),
            (Next::Result, Some(0xFB)) => (Next::File, None),
            // A row can begin with this byte too, but only if its first value fills a packet.
            (Next::Result | Next::Rows, Some(0xFE)) if payload.length < FULL => {
                ended(if eof == 1 {
                    eof_status(fields)?
                } else {
                    ok_status(fields)?
                })
            }
            (Next::Result, _) => (Next::Columns(Fields(payload.head).encoded()?), None),
            (Next::Columns(0 | 1), _) => (
                if eof == 1 {
                    Next::EndOfColumns
                } else {
                    Next::Rows
                },
                None,
            ),
            (Next::Columns(left), _) => (Next::Columns(left - 1), None),
            (Next::EndOfColumns, _) => match eof_status(fields)? {
                status if status & CURSOR_EXISTS != 0 => ended(status),
                _ => (Next::Rows, None),
            },
            (Next::Prepared, _) => {
                let id = fields.integer(4)? as u32;
                let columns = fields.integer(2)?;
                let parameters = fields.integer(2)?;
                let packets = [columns, parameters]
                    .iter()
                    .filter(|&&count| count > 0)
                    .map(|count| count + eof)
                    .sum();
                let next = if packets == 0 {
                    Next::Nothing
                } else {
                    Next::Packets(packets)
                };
                (next, Some(News::Prepared { id, parameters }))
            }
            (Next::Packets(0 | 1), _) => (Next::Nothing, None),
            (Next::Packets(left), _) => (Next::Packets(left - 1), None),
            (next @ (Next::Nothing | Next::File | Next::Rows), _) => (next, None),
        })
    }

    pub fn caller_said(&mut self, payload: &Payload) {
        if self.next == Next::File && payload.length == 0 {
            self.next = Next::Result;
        }
    }

    pub fn found_nothing(&self) -> bool {
        !self.has_rows
    }

    pub fn answer(&self) -> Answer {
        Answer {
            text: self
                .error
                .map_or("ok".to_owned(), |code| format!("error {code}")),
            success: self.error.is_none(),
        }
    }
}

pub(super) fn error_of(payload: &Payload) -> Option<usize> {
    Fields(payload.head.strip_prefix(&[0xFF])?).integer(2)
}

/// The status comes after the number of rows and the last id.
fn ok_status(mut fields: Fields) -> Option<usize> {
    fields.encoded()?;
    fields.encoded()?;
    fields.integer(2)
}

/// The status comes after the number of warnings.
fn eof_status(mut fields: Fields) -> Option<usize> {
    fields.bytes(2)?;
    fields.integer(2)
}
