//! How a call ended. A reply's trailers say so, or its head if it has nothing else.

use atmostonce_model::Answer;

use crate::Ticket;
use crate::protocols::http::head::Headers;

/// In the order of their codes.
const NAMES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Status(pub u8);

impl Status {
    pub const HEADER: &str = "grpc-status";
    pub const OK: Status = Status(0);
    pub const UNKNOWN: Status = Status(2);

    pub fn of(headers: &Headers) -> Option<Status> {
        headers.get(Status::HEADER).map(|code| Status::read(&code))
    }

    pub fn read(code: &str) -> Status {
        code.trim().parse().map_or(Status::UNKNOWN, Status)
    }

    /// Records it in the place of the HTTP status, which is 200 however a call ends.
    pub fn report(self, ticket: &Ticket) {
        let name = NAMES.get(usize::from(self.0)).unwrap_or(&"UNKNOWN");
        let answer = Answer {
            text: (*name).to_owned(),
            success: self == Status::OK,
        };
        ticket.amend(|visit| visit.answer = Some(answer));
    }
}
